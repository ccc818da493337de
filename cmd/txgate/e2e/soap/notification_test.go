package soap

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
)

func TestWakeupWhileMessagesWaitAndNobodyConsumes(t *testing.T) {
	host := newPeer(t)
	g, c := start(t, gatewaytest.Anyone+fmt.Sprintf(`queues: {asleep: {wakeup: %q}, "app.*": {wakeup: %[1]q}}`, host.URL+"/wake"))
	// A context is open on this one by the time that its message waits.
	g.Device("till").Expect("put id=1 queue=app.busy session=s body=first", "ok")
	c.pull(c.accept("app.busy"), 1).gives("first")
	c.enqueue("app.busy", "waits")
	c.enqueue("app.volatile", "x", "<nq:Volatile/>")
	c.enqueue("asleep", "x")

	first := host.await("nq:Wakeup", ">asleep<")
	if first.path != "/wake" || first.text("s:Header/nq:QueueName") != "asleep" || first.text("wsa:To") != host.URL+"/wake" || first.has("nq:Volatile") {
		t.Errorf("got %s", first.raw)
	}
	if volatile := host.await("nq:Wakeup", "app.volatile"); !volatile.has("s:Header/nq:Volatile") {
		t.Errorf("got %s", volatile.raw)
	}
	second := host.await("nq:Wakeup", ">asleep<")
	host.never(func(h heard) bool {
		return about("nq:Wakeup", "app.busy")(h) && h.at.After(first.at.Add(second.at.Sub(first.at)/2))
	})
	g.Restart()
	restarted := time.Now()
	for host.await("nq:Wakeup", ">asleep<").at.Before(restarted) {
		continue
	}
}

func TestNotificationsGoToTheListenersReplyTo(t *testing.T) {
	eachStore(t, func(t *testing.T, store string) {
		app := newPeer(t)
		g, c := start(t, store+gatewaytest.Open+app.allow())
		c = c.in(versions{soap11, wsa04, rm10})
		replyTo := endpoint("wsa:ReplyTo", app.URL+"/allowed/app", tag("wsa:ReferenceProperties", `<x:App xmlns:x="urn:x">7</x:App>`))
		listener, other := c.listen("q", filter("//o:total > 100"), replyTo), c.listen("q", filter("//o:total > 1000"), replyTo)
		g.Restart()
		check := func(name string) {
			t.Helper()
			h := app.await(name, listener)
			same(t, []string{h.soap, h.wsa, h.path, h.user, h.text("s:Header/{urn:x}App"), h.text("s:Body/" + name + "/nq:QueueName"), h.text(name + "/nq:Identifier")},
				soap11, wsa04, "/allowed/app", "gateway", "7", "q", listener)
		}
		c.enqueue("q", order("eu", 500), session("urn:s"))
		check("nq:SessionAvailable")
		context := c.tryAccept("q", listener, noWait).context()
		c.pull(context, 1).gives(order("eu", 500))
		c.enqueue("q", "more", session("urn:s"))
		check("nq:MessageAvailable")
		app.never(about("nq:SessionAvailable", other))
	})
}

func TestOnlyAllowedAddressesAreContacted(t *testing.T) {
	allowed, stranger := newPeer(t), newPeer(t)
	g, c := start(t, gatewaytest.Open+allowed.allow())
	for _, address := range []string{
		stranger.URL + "/allowed", allowed.URL, allowed.URL + "/allowed-not", allowed.URL + "/allowed/../forbidden",
		allowed.URL + "/allowed/%2e%2e/forbidden", allowed.URL + "/allowed%2f..%2fforbidden",
		allowed.URL + "@" + strings.TrimPrefix(stranger.URL, "http://") + "/allowed", "urn:nowhere",
	} {
		c.call("nq:Listen", "<nq:Listen/>", queueName("q"), endpoint("wsa:ReplyTo", address)).fault("Sender", "wsa:DestinationUnreachable", "soap.allow")
		c.tryEnqueue("q", "x", coordinationContext(newID(), address, "")).fault("Sender", "wscoor:CannotRegisterParticipant", "soap.allow")
	}
	c.tryEnqueue("q", "x", coordinationContext(newID(), allowed.URL+"/allowed/moved", "")).fault("Sender", "wscoor:CannotRegisterParticipant", "307")
	c.tryEnqueue("q", "x", coordinationContext(newID(), allowed.URL+"/allowed/astray", "")).fault("Sender", "wscoor:CannotRegisterParticipant", "soap.allow")
	// Replies and faults take the HTTP response, whatever is asked.
	c.enqueue("q", "taken", endpoint("wsa:ReplyTo", stranger.URL))
	c.tryEnqueue("no queue", "x", endpoint("wsa:FaultTo", stranger.URL)).fault("Sender", "nq:NoSuchQueue")
	same(t, g.Device("kitchen").Drain("q"), "taken")

	g.Configure(gatewaytest.Open)
	g.Restart()
	c.call("nq:Listen", "<nq:Listen/>", queueName("q"), endpoint("wsa:ReplyTo", allowed.URL+"/allowed")).fault("Sender", "wsa:DestinationUnreachable")
	stranger.never(func(heard) bool { return true })
	allowed.never(func(h heard) bool { return !strings.HasPrefix(h.path, "/allowed/") })
	if strings.Contains(g.Log(), "secret") {
		t.Errorf("the log has a password:\n%s", g.Log())
	}
}
