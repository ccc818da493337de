package transfer_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/txgate/txgate/queueside/servertest"
)

func TestDeliveryAcknowledgements(t *testing.T) {
	eachWay(t, func(t *testing.T, relayed bool) {
		c := startChain(t, relayed, "", "assurance: delivery")
		bob, back := c.devices(t)

		// The copy stays until the message is consumed, whoever is killed meanwhile.
		commit(bob, "batch\nput queue=hub.orders body=one\nput queue=hub.orders body=two\npublish topic=hub/news body=three")
		c.edge.awaitLoad(load{Awaiting: 2})
		expect(t, back, "hub.orders", "one", "ok")
		c.edge.awaitLoad(load{Awaiting: 1})
		c.edge.Kill()
		expect(t, back, "hub.orders", "two", "ok")
		c.hub.Restart()
		c.first.Restart()
		c.edge.Start()
		c.edge.awaitLoad(load{})
		bob, back = c.devices(t)
		expectOnly(t, bob, "dead")

		commit(bob, "put queue=hub.orders ttl=3s body=unread")
		expectDead(t, bob, "unread", "MessageExpired: It expired unread on hub.orders")
		expect(t, back, "dead", "unread", "reason=expired")

		// The consumer's acknowledgement overtakes the lost answer to the transfer.
		commit(bob, "put queue=hub.held body=held")
		c.edge.awaitLoad(load{Awaiting: 1})
		answer := map[bool]string{false: "nq:Outcome", true: "ForwardMessageResponse"}[relayed]
		cut := c.first.link.CutBefore(servertest.ToClient, answer)
		commit(bob, "put queue=hub.orders body=quick")
		expect(t, back, "hub.orders", "quick", "ok")
		await(t, "the cut", cut)
		expect(t, back, "hub.held", "held", "ok")
		c.edge.awaitLoad(load{})
		expectOnly(t, bob, "dead")
		expectOnly(t, back, "hub.orders")
	})
}

func TestStagesTimeOut(t *testing.T) {
	t.Parallel()
	c := startChain(t, true, "", "assurance: delivery, ack_timeout: 3s")
	bob, back := c.devices(t)
	commit(bob, "put queue=hub.orders body=unread")
	expectDead(t, bob, "unread", "timeout: it arrived, but no delivery acknowledgement came")
	expect(t, back, "hub.orders", "unread", "ok")

	// What the edge gave up on never arrives, so a redrive does not double it.
	c.hub.link.Down()
	commit(bob, "put queue=hub.orders body=stuck")
	var dead struct{ Depth int }
	eventually(t, "a dead letter", func() bool { c.edge.api("GET", "/queues/dead", "", &dead); return dead.Depth == 1 })
	got := bob.Expect("get tx=look begin id=1 queue=dead", "ok")
	if want := "timeout: no transfer acknowledgement came, so it may or may not have arrived"; got.Field("reason") != want {
		t.Fatalf("the dead letter is %q", got)
	}
	bob.Expect("backout tx=look", "ok")
	c.hub.link.Restore()
	c.relay.awaitLoad(load{})
	c.edge.api("POST", "/queues/dead/redrive", "{}", &struct{}{})
	commit(bob, "put queue=hub.orders body=after")
	expect(t, back, "hub.orders", "stuck", "ok")
	expect(t, back, "hub.orders", "after", "ok")
}

func TestEachAssuranceKeepsItsCopy(t *testing.T) {
	t.Parallel()
	c := startChain(t, true, "", "assurance: forward")
	c.hub.link.Down()
	commit(c.edge.as("bob"), "put queue=hub.orders body=forward")
	c.relay.awaitLoad(load{Backlog: 1})
	c.edge.awaitLoad(load{})

	c.edge.Stop()
	c.edge.start(edgeConfig(c.relay, fmt.Sprintf("mode: forward, to: %q", c.hub.address())))
	commit(c.edge.as("bob"), "put queue=hub.orders body=transfer")
	c.edge.awaitLoad(load{Awaiting: 1})
	// A message that is enqueued by SOAP may ask for more than the remote's setting.
	enqueue(t, c.edge, `<nq:QueueName>hub.orders</nq:QueueName><nq:Assurance>delivery</nq:Assurance>`, "delivery")
	c.edge.awaitLoad(load{Awaiting: 2})
	c.hub.link.Restore()
	c.relay.awaitLoad(load{})
	c.edge.awaitLoad(load{Awaiting: 1})
	expectOnly(t, c.hub.Device("back"), "hub.orders", "forward", "transfer", "delivery")
	c.edge.awaitLoad(load{})

	// It may name its error queue too.
	enqueue(t, c.edge, queue("lost.letters")+"<nq:ErrorQueueName>errors</nq:ErrorQueueName>", "refused")
	if got := expect(t, c.edge.as("bob"), "errors", "refused", "origin=$remote/hub"); !strings.HasPrefix(got.Field("reason"), "NO_SUCH_QUEUE") {
		t.Errorf("the failed message is %q", got)
	}
}

func TestWhatExpiresInDoubtIsCancelled(t *testing.T) {
	t.Parallel()
	c := startChain(t, false, "", "")
	bob, back := c.devices(t)
	commit(bob, "put queue=hub.orders body=first")
	expect(t, back, "hub.orders", "first", "ok")
	for _, arrives := range []bool{false, true} {
		c.edge.awaitLoad(load{})
		var cut <-chan struct{}
		if arrives {
			cut = c.hub.link.CutBefore(servertest.ToClient, "nq:Outcome")
		} else {
			cut = c.hub.link.CutBefore(servertest.ToServer, "TransferMessage")
		}
		// The edge needs two round trips to recover, and the link is down by then.
		c.hub.link.Delay(250 * time.Millisecond)
		commit(bob, "batch\nput queue=hub.orders ttl=3s body=brief\nput queue=near ttl=3100ms body=clock")
		await(t, "the cut", cut)
		c.hub.link.Down()
		if arrives {
			expect(t, back, "hub.orders", "brief", "ok")
		}
		expect(t, bob, "dead", "clock", "origin=near")
		commit(bob, "put queue=hub.orders body=lasting")
		c.edge.Kill()
		c.hub.link.Restore()
		cancelled := c.hub.link.CutAfter(servertest.ToServer, "</nq:CancelTransfer>")
		c.edge.Start()
		bob = c.edge.as("bob")
		await(t, "CancelTransfer", cancelled)
		expect(t, back, "hub.orders", "lasting", "ok")
		if c.edge.awaitLoad(load{}); !arrives {
			expectDead(t, bob, "brief", "expired")
		}
		expectOnly(t, bob, "dead")
		expectOnly(t, back, "dead")
	}
}
