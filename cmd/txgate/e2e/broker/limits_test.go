package broker_test

import (
	"bytes"
	"fmt"
	"net"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	mqtt "github.com/txgate/txgate/mqttside/broker/mqtttest"
)

func limited(t *testing.T, limits string) gateway {
	return start(t, "limits: {"+limits+"}\nusers:\n"+user("al", everything)+user("bo", everything))
}

func TestConnectionLimits(t *testing.T) {
	g := limited(t, "connections: 3, user_connections: 2")
	first := g.connect(as("al"))
	g.connect(as("al"), mqtt.ID("second"))
	g.refuses(quotaExceeded, as("al"))
	g.WaitLog("limits.user_connections")
	g.connect(as("bo"))
	g.refuses(3, as("bo"), mqtt.Level(4))
	g.WaitLog("limits.connections")

	// A device whose last connection is still counted gets back in.
	g.connect(as("al"), mqtt.ID("second"))
	first.Leave()
	g.connect(as("bo"))
}

func TestConnectionsBeforeLoginAreLimited(t *testing.T) {
	g := limited(t, "pending_connections: 2")
	admitted := g.connect(as("al"))
	admitted.Sync()
	waiting := []*mqtt.Client{mqtt.Dial(t, g.MQTT), mqtt.Dial(t, g.MQTT)}
	mqtt.Dial(t, g.MQTT).Closed()
	g.WaitLog("limits.pending_connections")
	admitted.Quiet()
	waiting[0].Connect(as("al")).Sync()
	g.connect(as("bo"))
}

func TestOneAddressCannotKeepOthersFromLoggingIn(t *testing.T) {
	g := limited(t, "pending_connections: 10")
	for range 9 {
		mqtt.Dial(t, g.MQTT)
	}
	mqtt.Dial(t, g.MQTT).Closed()
	elsewhere, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}).Dial("tcp", g.MQTT)
	if err != nil {
		t.Skipf("this system has one loopback address: %v", err)
	}
	mqtt.Over(t, elsewhere).Connect(as("al")).Sync()
}

func TestSessionLimitOutlastsARestart(t *testing.T) {
	g := limited(t, "user_sessions: 2")
	g.connect(as("al"), mqtt.Persistent("a")).Leave()
	g.connect(as("al"), mqtt.Persistent("b")).Leave()
	g.Restart()
	g.refuses(quotaExceeded, as("al"), mqtt.Persistent("c"))
	g.WaitLog("limits.user_sessions")
	g.connect(as("bo"), mqtt.Persistent("c"))
	g.connect(as("al"), mqtt.Persistent("a"))
	g.connect(as("al"), mqtt.ID("b")).Leave()
	g.connect(as("al"), mqtt.Persistent("c"))
}

func TestSubscriptionLimits(t *testing.T) {
	g := limited(t, "subscriptions: 2, user_subscriptions: 3")
	more := packets.SubOptions{Topic: "more"}
	first := g.connect(as("al")).Subscribe(1, "a", "b")
	equal(t, "past the session's limit", first.TrySubscribe(more, 0), quotaExceeded)
	first.Subscribe(0, "a")
	second := g.connect(as("al")).Subscribe(1, "a")
	equal(t, "past the user's limit", second.TrySubscribe(more, 0), quotaExceeded)
	g.WaitLog("limits.user_subscriptions")
	first.Leave()
	second.Subscribe(0, "more")

	flood := &packets.Subscribe{PacketID: 1}
	for _, n := range numbers(1000) {
		flood.Subscriptions = append(flood.Subscriptions, packets.SubOptions{Topic: n, QoS: 1})
	}
	bo := g.connect(as("bo"))
	bo.Send(flood)
	equal(t, "SUBACK", mqtt.Expect[*packets.Suback](bo).Reasons, append([]byte{1, 1}, bytes.Repeat([]byte{quotaExceeded}, 998)...))
}

func TestRetainedLimit(t *testing.T) {
	g := limited(t, "user_retained: 2")
	g.connect(as("al")).PublishAll(retained("a", "1"), retained("b", "1"))
	g.Restart()
	al := g.connect(as("al"))
	equal(t, "a third", al.TryPublish(retained("c", "1")), quotaExceeded)
	al.PublishAll(retained("a", "replaced"), retained("b", ""), retained("c", "fits now"))
	g.connect(as("bo")).PublishAll(retained("a", "bo's"))
	al.PublishAll(retained("d", "fits too"))
	al.Subscribe(1, "#").Gets("bo's", "fits now", "fits too")
}

func TestGuessingIsToldBusyAndLocksNobodyElseOut(t *testing.T) {
	g := limited(t, "failed_logins: 3")
	for range 10 {
		g.refuses(badLogin, mqtt.Login("al", "misconfigured"))
	}
	g.connect(as("al"))
	for n := range 2 {
		g.refuses(badLogin, mqtt.Login("al", fmt.Sprint("guess", n)))
	}
	g.refuses(serverBusy, mqtt.Login("al", "one more"))
	g.refuses(3, mqtt.Login("al", "and another"), mqtt.Level(4))
	g.WaitLog("limits.failed_logins")
	g.connect(as("al"))
	g.connect(as("bo"))
}
