package bridge_test

import (
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
)

func TestDevicesOnMosquittoCommitTransactions(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	g := s.gateway()
	till, backend := s.device("till-7"), s.device("backend")
	till.Subscribe("announcements/#")

	backend.Send("get tx=G begin id=1 queue=orders wait=60s")
	till.Expect("put tx=X begin id=1 queue=orders body=tea", "ok state=open count=1")
	till.Expect("put tx=Y begin id=2 queue=orders body=never", "ok state=open")
	till.Expect("publish tx=Y id=3 topic=announcements/x body=no", "error code=SECURITY_ERROR_PUBLISH_NOT_ALLOWED")
	till.Expect("backout tx=Y", "ok state=backed_out")
	till.Expect("commit tx=X", "ok state=committed count=1")
	if got := wantReply(t, backend, "ok op=get from=till-7").Body(); got != "tea" {
		t.Errorf("got %q", got)
	}
	backend.Expect("commit tx=G", "ok state=committed")

	backend.Expect("publish tx=P begin id=1 topic=announcements/a body=backed out", "ok")
	backend.Expect("backout tx=P", "ok")
	backend.Expect("publish id=2 topic=announcements/a body=closing", "ok state=committed")
	wantNext(t, till, "closing")

	till.Publish("/proxy/commands/till-7/put/queue=orders/id=4", "by topic")
	wantReply(t, till, "ok id=4 state=committed")
	till.Subscribe("proxy/responses/till-7")
	till.Client.Publish("proxy/commands/till-7", 0, false, "put id=5 queue=orders body=no slash")
	if m := till.Next(); m.Topic() != "proxy/responses/till-7" || m.Qos() != 0 || !gatewaytest.Reply(m.Payload()).Has("ok id=5") {
		t.Errorf("got %q on %s at QoS %d", m.Payload(), m.Topic(), m.Qos())
	}
	till.Expect("put tx=T begin timeout=100ms id=1 queue=orders body=late", "ok state=open")
	wantReply(t, till, "error op=timeout tx=T state=backed_out")
	wantQueue(t, backend, "orders", "by topic", "no slash")
	g.Stop()
}

func TestTheShippedRulesKeepDevicesApart(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	g := s.gateway()
	till := s.device("till-7")
	g.Stop()
	till.Send("put id=1 queue=orders body=private")

	// It asks for the gateway's session, every topic, and another's name.
	other := s.device("till-8", gatewaytest.Persistent("txgate"))
	for _, filter := range []string{"#", "/proxy/commands/#", "/proxy/responses/till-7"} {
		other.TrySubscribe(filter)
	}
	other.Publish("/proxy/commands/till-7", "put id=2 queue=orders body=posed")
	other.Publish("proxy/commands/backend/put/queue=orders", "posed")
	other.Publish("/proxy/responses/till-7", "ok id=forged")
	g.Start()
	wantReply(t, till, "ok id=1 state=committed")
	till.Expect("put id=3 queue=orders body=private too", "ok id=3")

	backend := s.device("backend")
	backend.Expect("publish id=1 topic=announcements/a body=for all", "ok")
	wantNext(t, other, "for all")
	wantQueue(t, backend, "orders", "private", "private too")
}

func TestIdentityCommandTakesTheUserFromEachCommand(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	g := s.gateway("identity: topic", "identity: command")
	till := s.device("till-7")
	till.Expect("put id=1 queue=orders body=a", "error code=SECURITY_ERROR_NOT_AUTHENTICATED")
	till.Expect("put id=1 user=till-8 pass=wrong queue=orders body=b", "error code=SECURITY_ERROR_NOT_AUTHENTICATED")
	till.Expect("put id=1 user=till-8 pass=till-8-secret queue=orders body=c", "ok state=committed")
	till.Expect("get tx=G begin id=1 user=till-8 pass=till-8-secret queue=orders", "error code=SECURITY_ERROR_GET_NOT_ALLOWED")
	if got := till.Expect("get tx=H begin id=1 user=backend pass=backend-secret queue=orders", "ok from=till-8").Body(); got != "c" {
		t.Errorf("got %q", got)
	}
	if strings.Contains(g.Log(), "-secret") {
		t.Error("a password is in the log")
	}
}

func TestAUserThatOnlyTheBrokerKnowsIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	g := s.newGateway()
	g.WriteFile("mosquitto.passwd", "")
	g.Start()
	s.device("till-7").Expect("put id=1 queue=orders body=a", "error code=SECURITY_ERROR_NOT_AUTHENTICATED")
}

func TestARetainedCommandIsNeverReplayed(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	till := s.device("till-7")
	retain := func(topic, payload string) { till.Client.Publish(topic, 1, true, payload).Wait() }
	// They have no id, so each run would count.
	retain("/proxy/commands/till-7", "put queue=orders body=from before")
	g := s.gateway()
	g.WaitLog("retained command")
	retain("/proxy/commands/till-7/put/queue=orders", "live")
	wantReply(t, till, "ok state=committed")
	retain("sensors/till-7/t", "21")
	till.Expect("status tx=X", "error")

	g.Stop()
	g.Start()
	till.Publish("sensors/till-7/t", "end")
	till.Expect("put queue=orders body=end", "ok")
	backend := s.device("backend")
	wantUpTo(t, backend, "orders", "live")
	wantUpTo(t, backend, "telemetry", "21")
}

func TestWhatTheBrokerCannotTakeBlocksNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, "max_packet_size 16777216", "max_packet_size 2000")
	g := s.gateway("identity: topic", "identity: topic\n    max_packet: 8KiB")
	till, backend := s.device("till-7"), g.Device("backend", login("backend"))
	till.Subscribe("announcements/#")
	backend.Expect("publish id=1 topic=announcements/a\n"+strings.Repeat("x", 9000), "error code=TOO_LARGE")

	// The setting is wrong, so Mosquitto hangs up on this one.
	backend.Expect("publish id=2 topic=announcements/a\n"+strings.Repeat("x", 4000), "ok")
	backend.Expect("publish id=3 topic=announcements/a body=next", "ok")
	wantNext(t, till, "next")
	if dead := backend.Take("dead"); len(dead.Body()) != 4000 {
		t.Errorf("the dead letter is %.200q", dead)
	}
	g.WaitLog("mqtt.broker.max_packet")
}
