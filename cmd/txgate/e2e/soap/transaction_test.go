package soap

import (
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
)

const (
	atomicType        = "http://docs.oasis-open.org/ws-tx/wsat/2006/06"
	transactionHeader = "s:Header/{urn:coordinator}Transaction"
)

func transactionParameter(id string) string {
	return tag("wsa:ReferenceParameters", tag(`co:Transaction xmlns:co="urn:coordinator"`, id))
}

func coordinationContext(id, registration, expires string) string {
	return tag(`wscoor:CoordinationContext s:mustUnderstand="1"`, tag("wscoor:Identifier", id), expires,
		tag("wscoor:CoordinationType", atomicType), endpoint("wscoor:RegistrationService", registration, transactionParameter(id)))
}

// transaction is the coordinator's side of one.
type transaction struct {
	c           client
	coordinator *peer
	// context is the header for its requests.
	id, context string
	// participant is the gateway's reference parameter, once it has registered.
	participant string
}

func (p *peer) begin(c client, expires ...string) *transaction {
	id := newID()
	return &transaction{c: c, coordinator: p, id: id, context: coordinationContext(id, p.URL+"/allowed/register", strings.Join(expires, ""))}
}

func (x *transaction) registered() {
	x.c.t.Helper()
	if x.participant == "" {
		h := x.coordinator.await("wscoor:Register", x.id)
		same(x.c.t, []string{h.soap, h.text(transactionHeader), h.text("wscoor:ProtocolIdentifier"), h.text("wscoor:ParticipantProtocolService/wsa:Address")},
			x.c.soap, x.id, atomicType+"/Durable2PC", x.c.url)
		x.participant = h.text("wscoor:ParticipantProtocolService/wsa:ReferenceParameters/nq:Participant")
	}
}

// send posts a notification as a coordinator would: with no login.
func (x *transaction) send(message string) *reply {
	x.c.t.Helper()
	x.registered()
	return x.c.with("Authorization", "").call("wsat:"+message, "<wsat:"+message+"/>",
		tag(`nq:Participant wsa:IsReferenceParameter="true"`, x.participant), endpoint("wsa:ReplyTo", wsa10+"/none"),
		endpoint("wsa:From", x.coordinator.URL+"/allowed/protocol", transactionParameter(x.id)))
}

func (x *transaction) hears(answer string) {
	x.c.t.Helper()
	x.registered()
	h := x.coordinator.await("wsat:"+answer, x.id)
	same(x.c.t, []string{h.path, h.text(transactionHeader), h.text("wsa:ReplyTo/wsa:Address"), h.text("wsa:From/wsa:ReferenceParameters/nq:Participant")},
		"/allowed/protocol", x.id, wsa10+"/none", x.participant)
	if !h.has("s:Body/wsat:" + answer) {
		x.c.t.Fatalf("got %s", h.raw)
	}
}

func (x *transaction) step(message, answer string) {
	x.c.t.Helper()
	x.send(message).empty()
	x.hears(answer)
}

func TestAPreparedTransactionOutlivesKillsAndItsTimeout(t *testing.T) {
	eachStore(t, func(t *testing.T, store string) {
		coordinator := newPeer(t)
		g, c := start(t, store+gatewaytest.Open+coordinator.allow())
		for _, body := range []string{"for the commit", "for the rollback"} {
			c.enqueue("in", body)
		}
		context := c.accept("in")
		kept, undone := coordinator.begin(c), coordinator.begin(c.in(versions{soap11, wsa10, rm11}))
		c.pull(context, 1, kept.context).gives("for the commit")
		undone.c.pull(context, 1, undone.context).gives("for the rollback")
		c.enqueue("out", "undone", undone.context)
		request := c.enqueueMessage("out", "one", kept.context)
		c.post(request).is("nq:EnqueueMessageResponse")
		g.Restart()

		c.post(request).is("nq:EnqueueMessageResponse")
		c.enqueue("out", "two", kept.context)
		kept.step("Prepare", "Prepared")
		undone.step("Prepare", "Prepared")
		c.tryEnqueue("out", "late", kept.context).fault("Sender", "wscoor:InvalidState")
		g.Kill()
		for found := true; found; {
			_, found, _ = coordinator.take(about("wsat:Prepared", ""))
		}
		g.Start()

		kept.hears("Prepared")
		kept.step("Prepare", "Prepared")
		device := g.Device("kitchen")
		same(t, append(device.Drain("in"), device.Drain("out")...))
		kept.step("Commit", "Committed")
		undone.step("Rollback", "Aborted")
		g.Restart()

		kept.step("Commit", "Committed")
		undone.step("Rollback", "Aborted")
		undone.step("Prepare", "Aborted")
		undone.send("Commit").fault("Sender", "wsat:InconsistentInternalState")
		device = g.Device("kitchen")
		same(t, device.Drain("out"), "one", "two")
		same(t, device.Drain("in"), "for the rollback")
		coordinator.never(about("wscoor:Register", ""))
	})
}

func TestOnlyAnActiveTransactionTimesOut(t *testing.T) {
	coordinator := newPeer(t)
	g, c := start(t, gatewaytest.Open+coordinator.allow())
	// The shortest life in which one gets prepared on this machine.
	var prepared *transaction
	life := 250
	for ; prepared == nil; life *= 2 {
		x := coordinator.begin(c, tag("wscoor:Expires", life))
		c.tryEnqueue("q", "prepared", x.context)
		x.send("Prepare").empty()
		if coordinator.await("wsat:", x.id).has("wsat:Prepared") {
			prepared = x
		}
	}
	active := coordinator.begin(c, tag("wscoor:Expires", life))
	c.tryEnqueue("q", "active", active.context)
	active.hears("Aborted")
	c.tryEnqueue("q", "late", active.context).fault("Sender", "wscoor:InvalidState")
	prepared.step("Commit", "Committed")
	same(t, g.Device("kitchen").Drain("q"), "prepared")
}

func TestTheParticipantsStatesAndFaults(t *testing.T) {
	coordinator := newPeer(t)
	g, c := start(t, gatewaytest.Anyone+coordinator.allow()+"queues: {q: {}, small: {max_depth: 1}}\nlimits: {user_transactions: 1}")
	device := g.Device("kitchen")

	x := coordinator.begin(c)
	c.enqueue("q", "rolled back", x.context)
	c.tryEnqueue("q", "x", coordinator.begin(c).context).fault("Sender", "wscoor:CannotCreateContext", "user_transactions")
	x.step("Rollback", "Aborted")

	x = coordinator.begin(c)
	c.enqueue("q", "never prepared", x.context)
	x.send("Commit").fault("Sender", "wscoor:InvalidState")
	x.hears("Aborted")

	x = coordinator.begin(c)
	c.enqueue("q", "beside a failure", x.context)
	c.tryEnqueue("absent", "x", x.context).fault("Sender", "nq:NoSuchQueue")
	x.step("Prepare", "Aborted")

	x = coordinator.begin(c)
	c.enqueue("small", "no room by the time of Prepare", x.context)
	c.enqueue("small", "first")
	x.step("Prepare", "Aborted")

	// A resend mends its own failure, even with no MessageID.
	x, id := coordinator.begin(c), c.createSequence()
	request := without(c.enqueueMessage("small", "second", x.context, inSequence(id, 1)), "wsa:MessageID")
	c.post(request).fault("Receiver", "nq:QueueFull")
	context := c.accept("small")
	c.pull(context, 1).gives("first")
	c.post(request).acknowledges("1-1")
	x.step("Prepare", "Prepared")
	x.step("Commit", "Committed")
	c.pull(context, 5).gives("second")

	x = coordinator.begin(c)
	c.pull(context, 1, x.context).fault("Receiver", "wsen:TimedOut")
	x.step("Prepare", "ReadOnly")

	x.participant = "A" + x.participant[1:]
	x.send("Commit").fault("Sender", "wsat:UnknownTransaction")
	good := coordinator.begin(c).context
	c.tryEnqueue("q", "x", strings.Replace(good, atomicType, "urn:other", 1)).fault("Sender", "wscoor:InvalidProtocol")
	c.tryEnqueue("q", "x", `<CoordinationContext xmlns="http://schemas.xmlsoap.org/ws/2004/10/wscoor"/>`).fault("Sender", "wscoor:InvalidProtocol")
	c.tryEnqueue("q", "x", without(good, "wscoor:RegistrationService")).fault("Sender", "wscoor:InvalidParameters")
	c.tryEnqueue("q", "x", coordinator.begin(c, tag("wscoor:Expires", "PT1S")).context).fault("Sender", "wscoor:InvalidParameters")
	c.call("nq:Listen", "<nq:Listen/>", queueName("q"), good).fault("MustUnderstand", "")
	same(t, device.Drain("q"))
}

func TestRequestsThatComeTogetherRegisterOnce(t *testing.T) {
	coordinator := newPeer(t)
	g, c := start(t, gatewaytest.Open+coordinator.allow())
	x := coordinator.begin(c)
	var replies []func() *reply
	for range 4 {
		replies = append(replies, c.later(c.enqueueMessage("q", "x", x.context)))
	}
	for _, reply := range replies {
		reply().is("nq:EnqueueMessageResponse")
	}
	x.step("Prepare", "Prepared")
	x.step("Commit", "Committed")
	coordinator.never(about("wscoor:Register", ""))
	same(t, g.Device("kitchen").Drain("q"), "x", "x", "x", "x")
}

func TestARollbackGivesBackASessionsNumbersAndMessages(t *testing.T) {
	coordinator := newPeer(t)
	_, c := start(t, gatewaytest.Open+coordinator.allow())
	c.enqueue("q", "1", session("urn:s"))
	x := coordinator.begin(c)
	c.enqueue("q", "undone", session("urn:s", number(2), lastMessage), x.context)
	c.eachVersion(func(c client, _ string) {
		c.tryEnqueue("q", "2", session("urn:s", number(2))).fault("Receiver", "wsa:EndpointUnavailable")
	})
	x.step("Rollback", "Aborted")
	x = coordinator.begin(c)
	c.enqueue("q", "2", session("urn:s", number(2), lastMessage), x.context)
	x.step("Prepare", "Prepared")
	x.step("Commit", "Committed")

	x = coordinator.begin(c)
	c.pull(c.accept("q"), 5, x.context).gives("1", "2").ends()
	c.tryAccept("q", c.listen("q", ""), noWait).fault("Receiver", "nq:NoSessionAvailable")
	x.step("Rollback", "Aborted")
	c.pull(c.accept("q"), 5).gives("1", "2").ends()
}

func TestAbortCountDeadLettersAPoisonMessage(t *testing.T) {
	coordinator := newPeer(t)
	_, c := start(t, gatewaytest.Open+coordinator.allow())
	c.enqueue("q", "poison", session("urn:s"), tag("nq:ErrorQueueName", "errors"))
	c.enqueue("q", "next", session("urn:s"))
	context, limit := c.accept("q"), tag("nq:AbortCount", 1)
	for range 2 {
		x := coordinator.begin(c)
		c.pull(context, 1, x.context, limit).gives("poison")
		c.pull(context, 1).fault("Receiver", "wsen:TimedOut")
		x.step("Rollback", "Aborted")
	}
	x := coordinator.begin(c)
	c.pull(context, 1, x.context, limit).fault("Receiver", "nq:PoisonMessage")
	c.pull(context, 1, x.context, limit).gives("next")
	x.step("Prepare", "Prepared")
	r := c.pull(c.accept("errors"), 1).gives("poison")
	same(t, []string{r.first("nq:ApplicationMessage").attributes["Reason"]}, "abort_count")
}
