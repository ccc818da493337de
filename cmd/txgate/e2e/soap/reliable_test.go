package soap

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

func (c client) tryCreateSequence(acksTo string, more ...string) *reply {
	c.t.Helper()
	return c.call("wsrm:CreateSequence", tag("wsrm:CreateSequence", endpoint("wsrm:AcksTo", acksTo), strings.Join(more, "")))
}

func (c client) createSequence(more ...string) string {
	c.t.Helper()
	return c.tryCreateSequence(c.anonymous(), more...).is("wsrm:CreateSequenceResponse").text("wsrm:CreateSequenceResponse/wsrm:Identifier")
}

func (c client) control(message, id string, more ...string) *reply {
	c.t.Helper()
	return c.call("wsrm:"+message, tag("wsrm:"+message, tag("wsrm:Identifier", id), strings.Join(more, "")))
}

func (c client) ackRequested(id string) *reply {
	c.t.Helper()
	return c.call("wsrm:AckRequested", "", tag("wsrm:AckRequested", tag("wsrm:Identifier", id), tag("wsrm:MessageNumber", 9)))
}

func inSequence(id string, number any, more ...string) string {
	return tag(`wsrm:Sequence s:mustUnderstand="1"`, tag("wsrm:Identifier", id), tag("wsrm:MessageNumber", number), strings.Join(more, ""))
}

// send enqueues in a sequence. With no MessageID, only its number tells a repeat.
func (c client) send(id string, number any, queue, body string) *reply {
	c.t.Helper()
	return c.post(without(without(c.enqueueMessage(queue, body, inSequence(id, number)), "wsa:MessageID"), "wsa:ReplyTo"))
}

const acknowledgement = "wsrm:SequenceAcknowledgement"

func TestTheLifeOfASequence(t *testing.T) {
	g, c := start(t, gatewaytest.Anyone+`queues: {"soap*": {max_depth: 2}}`)
	device := g.Device("kitchen")
	c.eachVersion(func(c client, queue string) {
		c.tryCreateSequence("http://"+g.HTTP+"/acks").fault("Sender", "wsrm:CreateSequenceRefused")
		r := c.tryCreateSequence(c.anonymous(), tag("wsrm:Expires", "PT0S"), tag("wsrm:Offer", tag("wsrm:Identifier", "urn:offer"))).is("wsrm:CreateSequenceResponse")
		r.require(!r.has("wsrm:Accept") && !r.has("wsrm:Expires"), "no Accept and no Expires")
		r.require((r.text("wsrm:IncompleteSequenceBehavior") == "DiscardFollowingFirstGap") == (c.rm == rm11), "the behaviour in 1.1 alone")
		id := r.text("wsrm:Identifier")
		for _, r := range []*reply{c.ackRequested(id), c.send(id, 2, queue, "early")} {
			if c.rm == rm10 {
				r.empty()
			} else {
				r.is(acknowledgement).require(r.has("wsrm:SequenceAcknowledgement/wsrm:None"), "None")
			}
		}
		r = c.send(id, 1, queue, "one").is(acknowledgement).acknowledges("1-1")
		r.require(r.text("wsrm:SequenceAcknowledgement/wsrm:Identifier") == id && !r.has("wsrm:Final"), "an open sequence")
		c.send(id, 1, queue, "one").is(acknowledgement).acknowledges("1-1")
		c.send(id, 3, queue, "early").is(acknowledgement).acknowledges("1-1")
		for range 2 { // What is refused for good takes its number, and stays refused.
			c.send(id, 2, "absent", "x").fault("Sender", "nq:NoSuchQueue").acknowledges("1-2")
		}
		c.send(id, " +3 ", queue, "two").acknowledges("1-3")
		c.send(id, 4, queue, "three").fault("Receiver", "nq:QueueFull").acknowledges("1-3")
		same(c.t, device.Drain(queue), "one", "two")
		c.send(id, 4, queue, "three").is(acknowledgement).acknowledges("1-4")
		c.ackRequested(id).is(acknowledgement).acknowledges("1-4")

		c.send(id, 0, queue, "x").invalid("MessageNumber")
		c.send(id, "9223372036854775808", queue, "x").fault("Sender", "wsrm:MessageNumberRollover")
		stray := tag("wsrm:SequenceAcknowledgement", tag("wsrm:Identifier", id), `<wsrm:AcknowledgementRange Lower="1" Upper="2"/>`)
		r = c.call(acknowledgement, "", stray).fault("Sender", "wsrm:InvalidAcknowledgement")
		r.require(r.has("wsrm:AcknowledgementRange"), "the acknowledgement in the detail")

		if c.rm == rm10 {
			c.call("wsrm:LastMessage", "", inSequence(id, 5, "<wsrm:LastMessage/>")).is(acknowledgement).acknowledges("1-5")
			c.send(id, 6, queue, "late").fault("Sender", "wsrm:LastMessageNumberExceeded")
			c.send(id, 4, queue, "three").is(acknowledgement).acknowledges("1-5")
			c.control("TerminateSequence", id).empty()
		} else {
			r = c.control("CloseSequence", id, tag("wsrm:LastMsgNumber", 4)).is("wsrm:CloseSequenceResponse").acknowledges("1-4")
			r.require(r.has("wsrm:Final") && r.text("wsrm:CloseSequenceResponse/wsrm:Identifier") == id, "Final, and the identifier")
			c.send(id, 5, queue, "late").fault("Sender", "wsrm:SequenceClosed").acknowledges("1-4")
			c.send(id, 4, queue, "three").is(acknowledgement).acknowledges("1-4")
			c.control("TerminateSequence", id).is("wsrm:TerminateSequenceResponse").acknowledges("1-4")
		}
		for _, r := range []*reply{c.send(id, 1, queue, "x"), c.ackRequested(id), c.control("TerminateSequence", id)} {
			r.fault("Sender", "wsrm:UnknownSequence").require(r.text("wsrm:Identifier") == id, "the identifier in the detail")
		}
		same(c.t, device.Drain(queue), "three")
	})

	id := c.createSequence()
	c.send(id, 1, "soap.a", "one")
	c.send(id, 2, "soap.b", "two").acknowledges("1-2")
	c.in(versions{soap12, wsa10, rm10}).send(id, 3, "soap.a", "x").fault("Sender", "wsrm:UnknownSequence")
	c.control("CloseSequence", id, tag("wsrm:LastMsgNumber", 1)).fault("Sender", "wsrm:SequenceTerminated")
	c.call(rm10+"/LastMessage", "").fault("Sender", "wsrm:WSRMRequired")
	same(t, append(device.Drain("soap.a"), device.Drain("soap.b")...), "one", "two")

	brief := c.createSequence(tag("wsrm:Expires", "PT0.1S"))
	for deadline := time.Now().Add(servertest.Patience); c.ackRequested(brief).status == http.StatusOK && time.Now().Before(deadline); {
		time.Sleep(50 * time.Millisecond)
	}
	c.ackRequested(brief).fault("Sender", "wsrm:UnknownSequence")
}

func TestASequenceRepeatsThePullsThatItAnswered(t *testing.T) {
	eachStore(t, func(t *testing.T, store string) {
		g, c := start(t, store+gatewaytest.Open)
		long := strings.Repeat("long", 5000)
		c.enqueue("q", "one")
		c.enqueue("q", long)
		id, context := c.createSequence(), c.accept("q")
		c.pull(context, 1, inSequence(id, 2)).is(acknowledgement).acknowledges("")
		c.pull(context, 1, inSequence(id, 1)).gives("one").acknowledges("1-1")
		c.pull(context, 1, inSequence(id, 2)).gives(long).acknowledges("1-2")
		c.pull(context, 1, inSequence(id, 3)).fault("Receiver", "wsen:TimedOut").acknowledges("1-3")
		c.enqueue("q", "three")
		g.Restart()
		c.pull(context, 1, inSequence(id, 1)).gives("one").acknowledges("1-3")
		c.pull(context, 1, inSequence(id, 2)).gives(long)
		c.pull(context, 1, inSequence(id, 3)).fault("Receiver", "wsen:TimedOut")
		c.pull(context, 1, inSequence(id, 4)).gives("three").acknowledges("1-4")
	})
}

// lossy drops a fifth of the requests and a fifth of the responses.
type lossy struct {
	http.RoundTripper
	dice *rand.Rand
}

var errDropped = errors.New("dropped")

func (l lossy) RoundTrip(request *http.Request) (*http.Response, error) {
	fate := l.dice.IntN(5)
	if fate == 0 {
		return nil, errDropped
	}
	response, err := l.RoundTripper.RoundTrip(request)
	if err == nil && fate == 1 {
		io.Copy(io.Discard, response.Body)
		response.Body.Close()
		return nil, errDropped
	}
	return response, err
}

func (c client) lossy(seed uint64) client {
	c.http = &http.Client{Transport: lossy{c.http.Transport, rand.New(rand.NewPCG(seed, 7))}}
	return c
}

// insist repeats a request until it is answered. It gives nil once the test is over.
func (c client) insist(document string) *reply {
	for c.t.Context().Err() == nil {
		r, err := c.try(document)
		if err == nil && r.code("s:Subcode/s:Value") != "wsa:EndpointUnavailable" {
			return r
		}
		if !errors.Is(err, errDropped) {
			time.Sleep(20 * time.Millisecond)
		}
	}
	return nil
}

func TestExactlyOnceAndInOrderThroughLossesAndKills(t *testing.T) {
	const messages, killEvery = 90, 20
	eachStore(t, func(t *testing.T, store string) {
		g, c := start(t, store+gatewaytest.Open)
		var want, got []string
		for n := 1; n <= messages; n++ {
			want = append(want, fmt.Sprint("message ", n))
		}
		sending, pulling := c.createSequence(), c.createSequence()
		c.send(sending, 1, "q", want[0]).acknowledges("1-1")
		context := c.accept("q")

		go func() {
			sender, dice := c.lossy(1), rand.New(rand.NewPCG(2, 7))
			for acknowledged := 1; acknowledged < messages; {
				// Some come too early, and some again.
				n := min(max(1, acknowledged+1+[]int{0, 0, 0, 0, 1, -1}[dice.IntN(6)]), messages)
				r := sender.insist(without(c.enqueueMessage("q", want[n-1], inSequence(sending, n)), "wsa:MessageID"))
				if r == nil {
					return
				}
				if _, err := fmt.Sscanf(r.ranges(), "1-%d", &acknowledged); err != nil {
					t.Errorf("message %d got %s", n, r.raw)
					return
				}
			}
		}()
		replies := make(chan *reply, messages)
		go func() {
			receiver := c.lossy(3)
			for n := 1; n <= messages; n++ {
				replies <- receiver.insist(without(c.pullMessage(context, longWait, 1, inSequence(pulling, n)), "wsa:MessageID"))
			}
		}()
		for len(got) < messages {
			select {
			case r := <-replies:
				if got = append(got, r.bodies()...); len(got)%killEvery == 0 {
					g.Restart()
				}
			case <-time.After(servertest.Patience):
				t.Fatalf("nothing came after %q", got)
			}
		}
		same(t, got, want...)
		c.ackRequested(sending).acknowledges(fmt.Sprint("1-", messages))
		same(t, g.Device("kitchen").Drain("q"))
	})
}
