package soap

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
)

func order(region string, total int) string {
	return latest.envelope("", fmt.Sprintf(`<order xmlns="urn:shop" region=%q><total>%d</total></order>`, region, total))
}

func filter(expression string) string { return tag(`nq:Filter xmlns:o="urn:shop"`, expression) }

func TestListenersFilterSessions(t *testing.T) {
	eachStore(t, func(t *testing.T, store string) {
		g, c := start(t, store+gatewaytest.Open+patient)
		for _, bad := range []string{"//o:order[", "//unknown:order", "dance()", "1) or (1", "", "replace (., 'a', 'aa')"} {
			c.call("nq:Listen", tag("nq:Listen", filter(bad)), queueName("q")).fault("Sender", "nq:InvalidFilter")
		}
		c.call("nq:Listen", tag("nq:Listen", tag("Filter", "//a")), queueName("q")).invalid("nq:Filter")
		c.tryAccept("q", "urn:nobody", noWait).fault("Sender", "nq:NoSuchListener")

		large := c.listen("q", filter(`//o:order[@region != 'us' and o:total > 100]`))
		american := c.listen("q", filter(`contains(s:Body/o:order/@region, 'us')`))
		c.tryAccept("other", large, noWait).fault("Sender", "nq:NoSuchListener")
		c.enqueue("q", "not XML", session("urn:text"))
		c.enqueue("q", order("eu", 500)) // in no session
		c.enqueue("q", order("eu", 5), session("urn:small"))
		c.enqueue("q", order("eu", 500), session("urn:small"))
		c.enqueue("q", order("us", 500), session("urn:american"))
		c.enqueue("q", order("eu", 900), session("urn:volatile"), "<nq:Volatile/>")
		g.Restart()

		c.tryAccept("q", large, "PT0.05S").fault("Receiver", "nq:NoSessionAvailable")
		waiting := c.later(c.acceptMessage("q", large, longWait))
		c.pull(c.tryAccept("q", american, noWait).context(), 5).gives(order("us", 500))
		c.enqueue("q", order("eu", 101), session("urn:large"))
		c.enqueue("q", "later messages are not tested", session("urn:large"))
		c.pull(waiting().context(), 5).gives(order("eu", 101), "later messages are not tested")

		volatile := c.listen("q", filter("//o:total > 100"), "<nq:Volatile/>")
		c.pull(c.tryAccept("q", volatile, noWait).context(), 5).gives(order("eu", 900))
	})
}

func TestAFilterFindsItsSessionBehindManyOthers(t *testing.T) {
	g, c := start(t, gatewaytest.Open+patient)
	batch := "batch id=1"
	for i := range 200 {
		batch += fmt.Sprintf("\nput queue=q session=s%d body=<n>%d</n>", i, i)
	}
	device := g.Device("till")
	device.Expect(batch, "ok count=200")
	c.pull(c.tryAccept("q", c.listen("q", filter("/n = 190")), noWait).context(), 1).gives("<n>190</n>")
	waiting := c.later(c.acceptMessage("q", c.listen("q", filter("/n = 300")), longWait))
	c.tryAccept("q", c.listen("q", filter("/n = 301")), noWait).fault("Receiver", "nq:NoSessionAvailable")
	device.Expect("put id=2 queue=q session=new body=<n>300</n>", "ok")
	c.pull(waiting().context(), 1).gives("<n>300</n>")
}

func TestAContextHoldsItsSessionUntilReleased(t *testing.T) {
	eachStore(t, func(t *testing.T, store string) {
		g, c := start(t, store+gatewaytest.Open+patient)
		listener := c.listen("q", "")
		for _, body := range []string{"a1", "b1", "a2", "a3"} {
			c.enqueue("q", body, session("urn:"+body[:1]))
		}
		request := c.acceptMessage("q", listener, noWait)
		r := c.post(request)
		a := r.context()
		for _, notification := range []string{"s:Header/nq:SessionAvailable", "s:Header/nq:MessageAvailable"} {
			same(t, []string{r.text(notification + "/nq:QueueName"), r.text(notification + "/nq:Identifier")}, "q", listener)
		}
		same(t, []string{c.post(request).context()}, a)
		b := c.tryAccept("q", listener, noWait).context()
		c.tryAccept("q", listener, noWait).fault("Receiver", "nq:NoSessionAvailable")

		r = c.call("wsen:Pull", tag("wsen:Pull", tag("wsen:EnumerationContext", a)), queueName("q"), session("urn:a")).gives("a1").goesOn()
		r.require(r.text("s:Header/nq:MessageAvailable/nq:Identifier") == listener, "MessageAvailable")
		c.pull(a, 1, session("urn:b")).fault("Sender", "nq:InvalidSession")
		c.pull(a, 1, queueName("other")).fault("Sender", "wsen:InvalidEnumerationContext")
		c.pull("urn:nothing", 1).fault("Sender", "wsen:InvalidEnumerationContext")
		g.Restart()

		c.pull(a, 1).gives("a2")
		next := c.later(c.acceptMessage("q", listener, longWait))
		c.release(a).is("wsen:ReleaseResponse")
		c.pull(a, 1).fault("Sender", "wsen:InvalidEnumerationContext")
		r = c.pull(next().context(), 5).gives("a3").goesOn()
		r.require(!r.has("nq:MessageAvailable"), "no MessageAvailable")

		c.pull(b, 5).gives("b1")
		began := time.Now()
		c.post(c.pullMessage(b, "PT00H00M00.1S", 1)).fault("Receiver", "wsen:TimedOut")
		if waited := time.Since(began); waited < 100*time.Millisecond {
			t.Errorf("it waited only %v", waited)
		}
		waiting := c.later(c.pullMessage(b, longWait, 5))
		c.enqueue("q", "b2", session("urn:b"))
		waiting().gives("b2")

		waiting = c.later(c.pullMessage(b, longWait, 5))
		c.pull(b, 1).fault("Receiver", "wsen:TimedOut")
		c.release(b).is("wsen:ReleaseResponse")
		waiting().fault("Sender", "wsen:InvalidEnumerationContext")
	})
}

func TestMessagesInNoSessionAreShared(t *testing.T) {
	_, c := start(t, gatewaytest.Open+"soap: {max_wait: 50ms}")
	listener := c.listen("q", "")
	c.call("nq:Accept", tag("nq:Accept", tag("nq:Identifier", listener)), queueName("q")).fault("Receiver", "nq:NoSessionAvailable")
	long := strings.Repeat("x", 3000)
	for _, body := range []string{"1", "2", "3", long, "5"} {
		c.enqueue("q", body)
	}
	one, two := c.accept("q"), c.accept("q")
	c.enqueue("q", "in a session", session("urn:s"))
	r := c.pull(one, 1).gives("1").goesOn()
	r.require(!r.has("nq:Sequence"), "no Sequence")

	capped := func(characters int) *reply {
		return c.call("wsen:Pull", tag("wsen:Pull", tag("wsen:EnumerationContext", two), tag("wsen:MaxElements", 9), tag("wsen:MaxCharacters", characters)))
	}
	r = capped(4000).gives("2", "3")
	r.require(strings.Index(r.raw, "</wsen:Items>")-strings.Index(r.raw, "<wsen:Items") < 4000, "Items within MaxCharacters")
	capped(4000).invalid("MaxCharacters")
	capped(5000).gives(long, "5").goesOn()
	c.call("wsen:Pull", tag("wsen:Pull", tag("wsen:EnumerationContext", one))).fault("Receiver", "wsen:TimedOut")
	c.post(c.pullMessage(one, "soon", 1)).invalid("PT30S")
	c.pull(one, 0).invalid("MaxElements")
}

func TestARepeatedPullGetsTheSameItems(t *testing.T) {
	g, c := start(t, gatewaytest.Open+patient)
	c.enqueue("q", "1", session("urn:s"))
	context := c.accept("q")
	first := c.pullMessage(context, noWait, 1)
	c.post(first).gives("1")

	// A client that gave up on a connection repeats a Pull that is still waiting.
	second := c.pullMessage(context, longWait, 1)
	original, repeat := c.later(second), c.later(second)
	c.post(first).gives("1")
	c.enqueue("q", "2", session("urn:s"))
	original().gives("2")
	repeat().gives("2")

	c.enqueue("q", "3", session("urn:s", lastMessage))
	c.post(first).invalid("earlier Pull")
	last := c.pullMessage(context, noWait, 1)
	c.post(last).gives("3").ends()
	g.Restart()
	c.post(last).gives("3").ends()
}

func TestASessionWhoseLastMessageExpiredEnds(t *testing.T) {
	g, c := start(t, gatewaytest.Open+patient)
	device := g.Device("operator")
	c.enqueue("q", "1", session("urn:before"))
	c.enqueueBriefly("q", "2", session("urn:before", lastMessage))
	device.Take("dead")
	c.pull(c.accept("q"), 5).gives("1").ends()

	c.enqueue("q", "1", session("urn:after"))
	context := c.accept("q")
	c.pull(context, 5).gives("1").goesOn()
	c.enqueueBriefly("q", "2", session("urn:after", lastMessage))
	device.Take("dead")
	c.pull(context, 5).gives().ends()
}

func TestAnIdleContextLosesItsSession(t *testing.T) {
	_, c := start(t, gatewaytest.Anyone+patient+"queues: {q: {session_timeout: 200ms}}")
	c.enqueue("q", "1", session("urn:s"))
	idle := c.accept("q")
	c.accept("q")
	c.pull(idle, 1).fault("Sender", "wsen:InvalidEnumerationContext", "idle")
}

func TestEachUserHasALimitOnRecords(t *testing.T) {
	_, c := start(t, gatewaytest.Open+"soap: {user_records: 1}")
	c.enqueue("q", "1", session("urn:a"))
	c.tryEnqueue("q", "1", session("urn:b")).fault("Receiver", "nq:QueueFull", "soap.user_records")
	c.enqueue("q", "2", session("urn:a", lastMessage))
	c.enqueue("q", "1", session("urn:b"))

	listener := c.listen("q", "")
	same(t, []string{c.listen("q", "")}, listener)
	c.call("nq:Listen", "<nq:Listen/>", queueName("other")).fault("Receiver", "nq:QueueFull", "listeners")
	context := c.accept("q")
	c.tryAccept("q", listener, noWait).fault("Receiver", "nq:QueueFull", "contexts")
	c.release(context).is("wsen:ReleaseResponse")
	c.accept("q")

	id := c.createSequence()
	c.tryCreateSequence(c.anonymous()).fault("Receiver", "wsrm:CreateSequenceRefused", "sequences")
	c.control("TerminateSequence", id).is("wsrm:TerminateSequenceResponse")
	c.createSequence()
}
