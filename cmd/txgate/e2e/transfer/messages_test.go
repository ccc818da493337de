package transfer_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/remotetest"
	"github.com/txgate/txgate/queueside/servertest"
)

func TestMessages(t *testing.T) {
	eachWay(t, func(t *testing.T, relayed bool) {
		c := startChain(t, relayed, "limits: {message: 300KiB}\n", "")
		for _, test := range []struct {
			name string
			run  func(*testing.T, *chain)
		}{
			{"fields", allFieldsArrive}, {"delay", delayAndPriorityHold}, {"publish", publishesArrive}, {"refusals", refusalsAreDeadLetters},
			{"posing", nobodyPoses}, {"commands", commandsHaveTheEdgesRights}, {"full", aFullQueueMakesMessagesWait},
		} {
			t.Run(test.name, func(t *testing.T) { test.run(t, c) })
		}
		c.edge.awaitLoad(load{})
		expectOnly(t, c.edge.Device("last"), "dead")
		for _, n := range []*node{c.edge, c.first, c.hub} {
			if strings.Contains(n.Log(), password) {
				t.Errorf("a log has the password:\n%s", n.Log())
			}
		}
	})
}

// devices connects bob to the edge, and anyone to the hub.
func (c *chain) devices(t *testing.T) (bob, back *gatewaytest.Device) {
	t.Helper()
	return gatewaytest.Connect(t, c.edge.MQTTURL(), "bob", gatewaytest.Login("bob", password)), gatewaytest.Connect(t, c.hub.MQTTURL(), "back")
}

func allFieldsArrive(t *testing.T, c *chain) {
	bob, back := c.devices(t)
	body := "<a>&amp;\x00\xff\r\n]]>"
	commit(bob, "multicast queues=hub.orders,near p.Colour=%3Cred%20%26%3E p.empty= p.x=%01 type=text/x-odd corr=c%2F1 reply_to=answers "+
		"priority=7 ttl=1h session=s1 end\n"+body)
	here, there := bob.Take("near"), expect(t, back, "hub.orders", body, "priority=7 session=s1 end=true p.Colour=<red%20&> from="+c.from)
	for word := range strings.FieldsSeq(here.Line()) {
		if key, _, _ := strings.Cut(word, "="); key != "tx" && key != "from" && key != "queue" && key != "ttl" && !there.Has(word) {
			t.Errorf("the hub's copy lacks %s: %s", word, there.Line())
		}
	}
	commit(bob, "put queue=hub.orders")
	expect(t, back, "hub.orders", "", "size=0 deliveries=1")

	// The time to live goes on at the hub.
	commit(bob, "put queue=hub.brief ttl=3s body=brief")
	t.Cleanup(func() { expect(t, back, "dead", "brief", "origin=hub.brief reason=expired") })
}

func delayAndPriorityHold(t *testing.T, c *chain) {
	bob, back := c.devices(t)
	began := time.Now()
	commit(bob, "batch\nput queue=hub.timed delay=1500ms priority=0 body=late\nput queue=hub.timed priority=1 body=low\nput queue=hub.timed priority=9 body=high")
	for _, body := range []string{"high", "low", "late"} {
		expect(t, back, "hub.timed", body, "ok")
	}
	if took := time.Since(began); took < 1400*time.Millisecond {
		t.Errorf("a delay of 1.5 s was over after %v", took)
	}
}

func publishesArrive(t *testing.T, c *chain) {
	bob, back := c.devices(t)
	commit(bob, "publish topic=hub/%3Ca%20 retain body=news")
	expect(t, back, "hub.news", "news", "from="+c.from)
	back.Subscribe("hub/#")
	if m := back.Next(); m.Topic() != "hub/<a " || string(m.Payload()) != "news" || !m.Retained() {
		t.Errorf("the subscriber got %q on %q, retained %t", m.Payload(), m.Topic(), m.Retained())
	}
}

func refusalsAreDeadLetters(t *testing.T, c *chain) {
	bob, back := c.devices(t)
	// The last case is refused when the start of its transaction is already staged.
	large, medium := strings.Repeat("L", 400<<10), strings.Repeat("M", 290<<10)
	for _, refused := range []struct{ first, queue, body, reason string }{
		{"good", "hub.private", "x", "SECURITY_ERROR_PUT_NOT_ALLOWED"}, {"good", "lost.letters", "y", "NO_SUCH_QUEUE"},
		{medium, "hub.whole", large, "TOO_LARGE"},
	} {
		tx := refused.reason
		for i := range 5 {
			bob.Expect(fmt.Sprintf("put tx=%s begin=%t id=%d queue=hub.whole\n%s", tx, i == 0, i, refused.first), "ok")
		}
		bob.Expect(fmt.Sprintf("put tx=%s id=bad queue=%s\n%s", tx, refused.queue, refused.body), "ok")
		bob.Expect(fmt.Sprintf("put tx=%s id=last queue=hub.whole body=last", tx), "ok")
		commit(bob, "commit tx="+tx)
		commit(bob, "put queue=hub.whole body=next")
		expect(t, back, "hub.whole", "next", "ok")
		for _, body := range []string{refused.first, refused.first, refused.first, refused.first, refused.first, refused.body, "last"} {
			expectDead(t, bob, body, refused.reason)
		}
	}
	if open := c.hub.openTransactions(); open != 0 {
		t.Errorf("the hub has %d transactions open", open)
	}
}

func nobodyPoses(t *testing.T, c *chain) {
	_, back := c.devices(t)
	// The hub's root may put anywhere, but the edge's is somebody else.
	root := gatewaytest.Connect(t, c.edge.MQTTURL(), "root", gatewaytest.Login("root", password))
	commit(root, "put queue=hub.private body=posed")
	expectDead(t, root, "posed", "SECURITY_ERROR_PUT_NOT_ALLOWED")
	commit(root, "put queue=hub.orders body=plain")
	expect(t, back, "hub.orders", "plain", "from="+strings.TrimSuffix(c.from, "bob")+"root")
	if c.relay == nil {
		eve := gatewaytest.Connect(t, c.edge.MQTTURL(), "eve", gatewaytest.Login("eve", password))
		commit(eve, "put queue=hub.orders body=namesake")
		expectDead(t, eve, "namesake", "would pass for the user edge1/eve")
	}
}

func commandsHaveTheEdgesRights(t *testing.T, c *chain) {
	bob, back := c.devices(t)
	root := gatewaytest.Connect(t, c.edge.MQTTURL(), "root", gatewaytest.Login("root", password))
	answer := func(d *gatewaytest.Device, command, words string) {
		t.Helper()
		commit(d, "put queue=hub.commands reply_to=hub.answers\n"+command)
		if got := gatewaytest.Reply(back.Take("hub.answers").Body()); !got.Has(words) {
			t.Fatalf("%s: got %q, want %s", command, got, words)
		}
	}
	answer(bob, "put tx=X begin id=1 queue=hub.orders body=commanded", "ok state=open")
	answer(root, "commit tx=X", "error code=TX_UNKNOWN")
	answer(bob, "commit tx=X", "ok state=committed")
	expect(t, back, "hub.orders", "commanded", "from="+c.from)
	answer(root, "put queue=hub.private body=x", "error code=SECURITY_ERROR_PUT_NOT_ALLOWED")
	answer(root, "get tx=G begin id=1 queue=hub.orders", "error code=SECURITY_ERROR_GET_NOT_ALLOWED")
}

func aFullQueueMakesMessagesWait(t *testing.T, c *chain) {
	bob, back := c.devices(t)
	// The pair spans parcels, and finds room for only its first message.
	pair := strings.Repeat("P", 299<<10)
	bodies := []string{"0", "1", pair, pair, "4", "5", "6", "7"}
	commit(bob, "batch\nput queue=hub.small body=0\nput queue=hub.small body=1")
	bob.Expect("put tx=pair begin id=a queue=hub.small\n"+pair, "ok")
	for i := range 4 {
		bob.Expect(fmt.Sprintf("put tx=pair id=%d queue=hub.ballast\n%s", i, pair), "ok")
	}
	bob.Expect("put tx=pair id=b queue=hub.small\n"+pair, "ok")
	commit(bob, "commit tx=pair")
	for _, body := range bodies[4:] {
		commit(bob, "put queue=hub.small body="+body)
	}
	if c.relay == nil {
		commit(bob, "put queue=hub.orders body=passes")
		expect(t, back, "hub.orders", "passes", "ok")
	} else {
		c.relay.WaitLog("cannot take a transaction yet")
	}
	expectOnly(t, back, "hub.ballast")
	for _, body := range bodies {
		expect(t, back, "hub.small", body, "ok")
	}
	expectOnly(t, back, "hub.ballast", pair, pair, pair, pair)
}

func TestDirectModeGivesTheHubsVerdict(t *testing.T) {
	t.Parallel()
	hub := startHub(t, "")
	edge := startEdge(t, hub, "mode: direct")
	bob, back := edge.as("bob"), hub.Device("back")
	remotetest.Expect(t, bob, "put tx=A begin id=1 queue=hub.orders ttl=1h body=one", "ok state=open")
	remotetest.Expect(t, bob, "put tx=A id=2 queue=hub.private body=x", "error code=SECURITY_ERROR_PUT_NOT_ALLOWED")
	remotetest.Expect(t, bob, "put tx=A id=3 queue=lost.letters body=x", "error code=NO_SUCH_QUEUE")
	remotetest.Expect(t, bob, "publish tx=A id=4 topic=hub/news body=two", "ok state=open")
	expectOnly(t, back, "hub.orders")
	remotetest.Expect(t, bob, "commit tx=A count=2", "ok state=committed")
	expectOnly(t, back, "hub.orders", "one")
	expectOnly(t, back, "hub.news", "two")

	remotetest.Expect(t, bob, "batch id=b\nput queue=near body=x"+strings.Repeat("\nput queue=hub.small body=x", 4), "error state=backed_out code=QUEUE_FULL")
	expectOnly(t, back, "hub.small")
	expectOnly(t, bob, "near")
	hub.link.Down()
	bob.Expect("put id=down queue=hub.other body=x", "error code=UNAVAILABLE")

	// With as_user, the device's own rights at the hub decide.
	hub.link.Restore()
	edge.Stop()
	edge.start(edgeConfig(hub, "as_user: true"))
	bob = edge.as("bob")
	remotetest.Expect(t, bob, "put id=c queue=hub.orders body=x", "error code=SECURITY_ERROR_PUT_NOT_ALLOWED")
	remotetest.Expect(t, bob, "put id=d queue=hub.bobs body=own", "ok state=committed")
	expect(t, back, "hub.bobs", "own", "from=bob/bob")
	remotetest.Expect(t, edge.as("root"), "put id=e queue=hub.orders body=x", "error code=SECURITY_ERROR_NOT_AUTHENTICATED")
}

// The edge has no HTTP listener, and logs in over TLS.
func TestAnEdgeNeedsNoInboundPort(t *testing.T) {
	t.Parallel()
	ca, hub := servertest.NewCA(t), newNode(t)
	hub.start(hubConfig + fmt.Sprintf("http: {tls: true}\ntls: {cert: %q, key: %q}\n", ca.Server.CertFile, ca.Server.KeyFile))
	edge := newNode(t)
	start := func(secret string) {
		edge.WriteFile("txgate.yaml", edgeUsers+fmt.Sprintf(`mqtt: {listen: [%s]}
remotes:
  hub: {url: "https://edge1:%s@%s/soap", queues: ["hub.*"], mode: forward, assurance: delivery, tls: {ca: %q}}
`, edge.MQTTURL(), secret, hub.HTTP, ca.CertFile))
		edge.Start()
	}
	start("wrong")
	commit(edge.as("bob"), "put queue=hub.fragile body=poison")
	edge.WaitLog("refused the login of edge1")
	edge.Stop()
	start(password)
	back := hub.Device("back")
	back.Expect("get tx=G begin id=1 queue=hub.fragile wait=30s", "ok from=edge1/bob")
	back.Expect("backout tx=G", "ok")
	expectDead(t, edge.as("bob"), "poison", "max_deliveries")
}
