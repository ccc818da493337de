package soap

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
)

func expiresIn(d time.Duration) string {
	return tag("wsu:Expires", time.Now().Add(d).Format(time.RFC3339Nano))
}

func TestBodiesCrossBetweenDoorsByteForByte(t *testing.T) {
	eachStore(t, func(t *testing.T, store string) {
		g, c := start(t, store+gatewaytest.Open)
		noise := make([]byte, 100_000)
		rand.NewChaCha8([32]byte{}).Read(noise)
		const contentType = `application/soap+xml; charset=utf-16; action="urn:a>b"`
		bodies := []string{
			"", "\xff\xfe<\x00a\x00/\x00>\x00", string(noise), "<!DOCTYPE a>\r\n<a  b='&#x9;' />\r\n",
			// Its headers must not affect the outer message.
			c.enqueueMessage("elsewhere", "inner", `<x:Odd xmlns:x="urn:x" s:mustUnderstand="1"/>`),
		}
		device := g.Device("till")
		for i, body := range bodies {
			for _, queue := range []string{"to.device", "to.soap"} {
				c.call("nq:EnqueueMessage", payload(body, contentType), queueName(queue)).is("nq:EnqueueMessageResponse")
			}
			device.Expect(fmt.Sprintf("put id=%d queue=from.device type=image/png corr=a<b reply_to=answers\n%s", i, body), "ok state=committed")
		}
		g.Restart()

		device = g.Device("kitchen")
		for _, body := range bodies {
			if got := device.Take("to.device"); got.Body() != body || got.Field("type") != contentType || got.Field("from") != "anonymous" {
				t.Errorf("want %.80q, got %.300q", body, got)
			}
		}
		r := c.pull(c.accept("to.soap"), 10).gives(bodies...)
		r.require(r.first("nq:WrappedXmlBase64").attributes["nq:ContentType"] == contentType, "the content type")
		r = c.pull(c.accept("from.device"), 10).gives(bodies...)
		fields := r.first("nq:ApplicationMessage").attributes
		same(t, []string{r.first("nq:WrappedXmlBase64").attributes["nq:ContentType"], fields["Corr"], fields["ReplyTo"], fields["From"]}, "image/png", "a<b", "answers", "anonymous")
		for _, queue := range []string{"elsewhere", "to.soap", "from.device"} {
			same(t, device.Drain(queue))
		}
	})
}

func TestARepeatedMessageIDMakesNoSecondCopy(t *testing.T) {
	eachStore(t, func(t *testing.T, store string) {
		g, c := start(t, store+gatewaytest.Open)
		lone, last := c.enqueueMessage("q", "lone"), c.enqueueMessage("q", "last", session("urn:s", lastMessage))
		for round := range 3 {
			c.post(lone).is("nq:EnqueueMessageResponse")
			c.post(last).is("nq:EnqueueMessageResponse")
			if round == 1 {
				g.Restart()
			}
		}
		encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
		c.post(strings.Replace(lone, encode("lone"), encode("other"), 1)).invalid("MessageID")
		same(t, g.Device("kitchen").Drain("q"), "lone", "last")
	})
}

func TestQueuesRefuseAndExpire(t *testing.T) {
	g, c := start(t, gatewaytest.Anyone+`
queues: {q: {}, errors: {}, small: {max_depth: 1}, brief: {ttl: 100ms}, orders: {commands: true}}`)
	device := g.Device("kitchen")
	c.eachVersion(func(c client, _ string) {
		c.tryEnqueue("absent", "x").fault("Sender", "nq:NoSuchQueue", "absent")
		c.tryEnqueue("$delayed", "x").fault("Sender", "nq:NoSuchQueue")
		c.call("nq:Listen", "<nq:Listen/>", queueName("absent")).fault("Sender", "nq:NoSuchQueue")
		r := c.tryEnqueue("q", "x", expiresIn(-time.Second), session("urn:late")).fault("Receiver", "nq:MessageExpired")
		r.require(r.text("nq:QueueName") == "q" && r.text("nq:Sequence/nq:Identifier") == "urn:late", "the queue and the session in the detail")
	})
	c.tryEnqueue("q", "x", tag("nq:ErrorQueueName", "absent")).fault("Sender", "nq:NoSuchQueue", "absent")
	c.tryEnqueue("q", "x", tag("nq:ErrorQueueName", "orders")).invalid("failed messages")

	c.enqueue("small", "first")
	second := c.enqueueMessage("small", "second")
	c.post(second).fault("Receiver", "nq:QueueFull", "max_depth")
	same(t, device.Drain("small"), "first")
	c.post(second).is("nq:EnqueueMessageResponse")
	same(t, device.Drain("small"), "second")

	c.enqueue("brief", "lasts", expiresIn(time.Hour))
	c.enqueue("brief", "lasts too", tag("wsu:Expires", "9999-12-31T23:59:59.9999999Z"))
	c.enqueue("brief", "by default")
	c.enqueue("brief", "by default, named", tag("nq:ErrorQueueName", "urn:txgate:queue:errors"))
	if got := device.Take("dead"); got.Body() != "by default" {
		t.Errorf("got %s", got)
	}
	r := c.pull(c.accept("errors"), 1).gives("by default, named")
	fields := r.first("nq:ApplicationMessage").attributes
	same(t, []string{fields["Origin"], fields["Reason"]}, "brief", "expired")

	c.enqueueBriefly("q", "by its header", tag("nq:ErrorQueueName", "errors"))
	if got := device.Take("errors"); got.Body() != "by its header" {
		t.Errorf("got %s", got)
	}
	same(t, device.Drain("q"))
	same(t, device.Drain("brief"), "lasts", "lasts too")
}

// enqueueBriefly gives a message the shortest life in which it arrives.
func (c client) enqueueBriefly(queue, body string, headers ...string) {
	c.t.Helper()
	for life := 100 * time.Millisecond; ; life *= 2 {
		r := c.tryEnqueue(queue, body, append(headers, expiresIn(life))...)
		if r.code("s:Subcode/s:Value") != "nq:MessageExpired" || life > time.Minute {
			r.is("nq:EnqueueMessageResponse")
			return
		}
	}
}

func TestSessionsAreNumberedDetachedAndEnded(t *testing.T) {
	eachStore(t, func(t *testing.T, store string) {
		g, c := start(t, store+gatewaytest.Open)
		detach := func(id string) *reply {
			return c.call("nq:Detach", tag("nq:Detach", tag("nq:Identifier", id)), queueName("q"))
		}
		detach("urn:a").fault("Sender", "nq:InvalidSession")
		c.tryEnqueue("q", "skipped", session("urn:a", number(2))).fault("Sender", "nq:InvalidSession", "message 1")
		c.enqueue("q", "a1", session("urn:a"))
		c.enqueue("q", "b1", tag("nq:Sequence", tag("wsu:Identifier", "urn:b"), tag("wsrm:MessageNumber", 1), "<wsrm:LastMessage/>"))
		c.enqueue("q", "a2", session("urn:a", number(2)))
		c.enqueue("q", "a duplicate", session("urn:a", number(1)))
		r := detach("urn:a").is("nq:DetachResponse")
		same(t, []string{r.text("nq:DetachResponse/nq:Identifier"), r.text("nq:DetachResponse/nq:MessageNumber")}, "urn:a", "2")
		g.Restart()

		c.tryEnqueue("q", "skipped", session("urn:a", number(4))).fault("Sender", "nq:InvalidSession", "message 3")
		c.enqueue("q", "a3", session("urn:a", lastMessage))
		c.enqueue("q", "a duplicate", session("urn:a", number(3), lastMessage))
		c.tryEnqueue("q", "late", session("urn:a")).fault("Sender", "nq:InvalidSession", "ended")
		detach("urn:a").fault("Sender", "nq:InvalidSession")

		a, b := c.accept("q"), c.accept("q")
		place := func(r *reply) string {
			header := "s:Header/nq:Sequence"
			return fmt.Sprintln(r.text(header+"/nq:Identifier"), r.text(header+"/nq:MessageNumber"), r.first(header).attributes["Ordered"] == "1", r.has(header+"/nq:LastMessage"))
		}
		same(t, []string{
			place(c.pull(b, 5).gives("b1").ends()), place(c.pull(a, 2).gives("a1", "a2").goesOn()), place(c.pull(a, 2).gives("a3").ends()),
		}, "urn:b 1 false true\n", "urn:a 2 true false\n", "urn:a 3 true true\n")
		c.pull(a, 1).fault("Sender", "wsen:InvalidEnumerationContext")
		c.release(a).fault("Sender", "wsen:InvalidEnumerationContext")
	})
}

func TestSessionsCrossBetweenDoors(t *testing.T) {
	g, c := start(t, gatewaytest.Open)
	device := g.Device("till")
	device.Expect("put id=1 queue=q session=sale body=tea", "ok")
	context := c.accept("q")
	device.Expect("put id=2 queue=q session=sale end body=total", "ok")
	same(t, device.Drain("q"))
	c.pull(context, 5, session("sale")).gives("tea", "total").ends()

	c.enqueue("q", "one", session("urn:s"))
	c.enqueue("q", "two", session("urn:s", lastMessage))
	device.Expect("get tx=t begin id=1 queue=q", "ok session=urn:s")
	c.tryAccept("q", c.listen("q", ""), noWait).fault("Receiver", "nq:NoSessionAvailable")
	device.Expect("get tx=t id=2 queue=q", "ok session=urn:s end=true")
}
