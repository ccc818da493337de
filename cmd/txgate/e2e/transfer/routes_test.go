package transfer_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestRoutes(t *testing.T) {
	t.Parallel()
	hub, first, second := startHub(t, ""), newNode(t), newNode(t)
	const circle, nowhere = "http://circle.invalid/soap", "http://nowhere.invalid/soap"
	first.start(relayConfig("*", second))
	second.start(relayConfig(hub.address(), hub) + fmt.Sprintf("  back: {to: [%q], url: %q, users: [relay]}\n", circle, first.login("relay")))
	remote := func(name, user, to string) string {
		return fmt.Sprintf("  %s: {url: %q, to: %q, queues: [%[1]s.*], mode: forward}\n", name, first.login(user), to)
	}
	edge := newNode(t).start(edgeUsers + "remotes:\n" + remote("hub", "edge1", hub.address()) +
		remote("circle", "edge1", circle) + remote("nowhere", "edge1", nowhere) + remote("barred", "bob", hub.address()))
	bob := edge.as("bob")

	for name, reason := range map[string]string{"circle": "send it in a loop", "nowhere": "has no route to"} {
		commit(bob, fmt.Sprintf("batch\nput queue=%s.a body=one\nput queue=%[1]s.b body=two", name))
		for _, body := range []string{"one", "two"} {
			if got := expect(t, bob, "dead", body, "origin=$remote/"+name).Field("reason"); !strings.Contains(got, reason) {
				t.Errorf("the reason for %s is %q", name, got)
			}
		}
	}
	commit(bob, "put queue=hub.orders body=far")
	expect(t, hub.Device("back"), "hub.orders", "far", "from=relay/relay/edge1/bob")
	for _, n := range []*node{edge, first, second} {
		n.awaitLoad(load{})
	}

	// A user whom the route does not list gets nothing in, and loses nothing.
	commit(bob, "put queue=barred.a body=waits")
	edge.WaitLog("bob may not send by the route onward")
	edge.awaitLoad(load{Backlog: 1})
}

// Two gateways that each take the other for the queue's home.
func TestALoopOfRemotesEnds(t *testing.T) {
	t.Parallel()
	one, other := newNode(t), newNode(t)
	users := strings.Replace(edgeUsers, "  bob:", "  edge1: {password: "+hash+", roles: [all]}\n  bob:", 1)
	for n, next := range map[*node]*node{one: other, other: one} {
		n.start(users + strings.TrimPrefix(edgeConfig(next, "mode: forward"), edgeUsers))
	}
	bob := one.as("bob")
	commit(bob, "put queue=hub.orders body=round")
	expectDead(t, bob, "round", "send it in a loop")
}
