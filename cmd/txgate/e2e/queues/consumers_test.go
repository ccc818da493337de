package queues_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	mqtt "github.com/txgate/txgate/mqttside/broker/mqtttest"
)

func TestSubscribersCompeteWithinTheirWindows(t *testing.T) {
	g := start(t, gatewaytest.Anyone+"queues: {q: {prefetch: 3}}")
	wide, narrow := g.consumer("q", mqtt.ReceiveMaximum(5)), g.consumer("q", mqtt.ReceiveMaximum(1))
	old, unstated := g.consumer("q", mqtt.Level(4)), g.consumer("q")
	source := g.connect()
	source.Publish(queueTopic+"q", strings.Split("abcdefghijklmn", "")...)

	var all []string
	held := map[*mqtt.Client][]*packets.Publish{}
	for c, window := range map[*mqtt.Client]int{wide: 5, narrow: 1, old: 3, unstated: 3} {
		held[c] = c.Waiting()
		equal(t, "messages out", len(held[c]), window)
		all = append(all, mqtt.Payloads(held[c])...)
	}
	slices.Sort(all)
	equal(t, "all that are out", strings.Join(all, ""), "abcdefghijkl")

	// Each acknowledgement, in any order, makes room for one more.
	old.Acknowledge(held[old][2])
	equal(t, "the next", mqtt.Payloads(old.Waiting()), []string{"m"})
	narrow.Acknowledge(held[narrow]...)
	narrow.Gets("n")
}

func TestOnlyThePubackRemovesAMessage(t *testing.T) {
	eachStore(t, gatewaytest.Open, func(t *testing.T, g gateway) {
		g.connect().Publish(queueTopic+"q", "a", "b", "c", "d")
		first := g.consumer("q", mqtt.Persistent("first"), mqtt.ReceiveMaximum(3))
		first.Holds("a", "b", "c")
		first.Leave()

		// A disconnect and a kill each count against the oldest message alone.
		second := g.consumer("q")
		held := second.Holds("a", "b", "c", "d")
		equal(t, "deliveries after a disconnect", properties(held, "deliveries"), []string{"2", "1", "1", "1"})
		second.Acknowledge(held[0], held[2])
		second.Sync()
		g.Restart()

		// A stored session consumes again without subscribing.
		first = g.connect(mqtt.Persistent("first"))
		held = first.Holds("b", "d")
		equal(t, "deliveries after a kill", properties(held, "deliveries"), []string{"2", "1"})

		// What is out may be acknowledged after unsubscribing.
		first.Unsubscribe(queueTopic + "q")
		first.Publish(queueTopic+"q", "e")
		first.Acknowledge(held...)
		first.Quiet()
		first.Leave()
		g.consumer("q").Gets("e")
	})
}

func TestAPoisonMessageIsDeadLetteredAlone(t *testing.T) {
	g := start(t, gatewaytest.Anyone+"queues: {q: {max_deliveries: 2, dead_letter: failed}, failed: {}}")
	g.connect().Publish(queueTopic+"q", "crashes", "refused", "good")
	for range 2 {
		c := g.consumer("q")
		c.Holds("crashes", "refused", "good")
		c.Crash()
	}
	c := g.consumer("q", mqtt.ReceiveMaximum(1))
	for range 2 {
		c.Send(&packets.Puback{PacketID: c.Holds("refused")[0].PacketID, ReasonCode: packets.PubackUnspecifiedError})
	}
	c.Gets("good")

	dead := g.consumer("failed").Holds("crashes", "refused")
	equal(t, "origin", properties(dead, "origin"), []string{"q", "q"})
	equal(t, "reason", properties(dead, "reason"), []string{"max_deliveries", "max_deliveries"})
}

func TestQueueSubscriptionsThatCouldLoseAreRefused(t *testing.T) {
	g := start(t, gatewaytest.Anyone+"queues: {q: {}}")
	c := g.connect()
	c.Publish(queueTopic+"q", "x")
	equal(t, "QoS 0", c.TrySubscribe(packets.SubOptions{Topic: queueTopic + "q"}, 0), 0x83)
	equal(t, "no such queue", c.TrySubscribe(packets.SubOptions{Topic: queueTopic + "nowhere", QoS: 1}, 0), 0x8F)
	c.Subscribe(1, "#", "/proxy/+/q").Quiet()
	g.WaitLog("Subscribe at QoS 1")
	equal(t, "QoS 2", c.TrySubscribe(packets.SubOptions{Topic: "$share/g/proxy/queues/q", QoS: 2}, 0), 1)
	equal(t, "topic", c.Holds("x")[0].Topic, "proxy/queues/q")
}

func TestFieldsArriveAsMQTT5Properties(t *testing.T) {
	g := start(t, gatewaytest.Anyone+`queues: {q: {topics: ["sensors/#"]}}`)
	g.put("q", "priority=7 session=s end ttl=1h type=text/plain corr=c7 reply_to=answers p.colour=red p.FROM=forged body=x")
	c := g.connect()
	c.TrySubscribe(packets.SubOptions{Topic: queueTopic + "q", QoS: 1}, 42)
	got := c.Take().Properties
	if id := got.User[0]; id.Key != "message_id" || len(id.Value) != 24 || *got.MessageExpiry > 3600 || *got.MessageExpiry < 3000 {
		t.Errorf("got %v", got)
	}
	got.User, got.MessageExpiry = got.User[1:], nil
	equal(t, "properties", got, &packets.Properties{
		ContentType: "text/plain", CorrelationData: []byte("c7"), ResponseTopic: queueTopic + "answers", SubscriptionIdentifier: new(42),
		User: []packets.User{
			{Key: "from", Value: "anonymous"}, {Key: "deliveries", Value: "1"}, {Key: "priority", Value: "7"}, {Key: "session", Value: "s"},
			{Key: "end", Value: "true"}, {Key: "reply_to", Value: "answers"}, {Key: "colour", Value: "red"}, {Key: "p.FROM", Value: "forged"},
		},
	})
	c.Publish("sensors/1", "21")
	equal(t, "topic of a bound copy", mqtt.Property(c.Take(), "topic"), "sensors/1")
	c.Leave()

	// And the reverse.
	msg := mqtt.Message(queueTopic+"q", "y")
	msg.Properties = &packets.Properties{
		ContentType: "a/b", CorrelationData: []byte("c8"), ResponseTopic: queueTopic + "answers", User: []packets.User{{Key: "colour", Value: "blue"}},
	}
	g.connect().PublishAll(msg)
	g.Device("d").Expect("get tx=X begin id=1 queue=q", "ok type=a/b corr=c8 reply_to=answers p.colour=blue")
}

func TestAWorkerWhoseWindowIsFullStillGetsItsReplies(t *testing.T) {
	g := start(t, gatewaytest.Open)
	g.connect().Publish(queueTopic+"jobs", "a", "b")
	worker := g.connect(mqtt.ReceiveMaximum(1)).Subscribe(1, "/proxy/responses/w", queueTopic+"jobs")
	for _, name := range []string{"a", "b"} {
		job := worker.Holds(name)
		worker.Publish("/proxy/commands/w", "put queue=results id="+name)
		equal(t, "QoS of the reply", worker.Holds("ok op=put id=" + name + " state=committed count=1")[0].QoS, 0)
		worker.Acknowledge(job...)
	}
}

func TestAMessageLargerThanAPacketIsStreamedOrDeadLettered(t *testing.T) {
	g := start(t, gatewaytest.Open+"limits: {packet: 256KiB}")
	d, whole := g.Device("d"), ""
	for _, queue := range []string{"q", "small"} {
		whole = ""
		for part, fields := range []string{"queue=" + queue, "", "", "last"} {
			piece := strings.Repeat(fmt.Sprint(part), 200_000)
			whole += piece
			d.Expect(fmt.Sprintf("fragment msg=%s part=%d %s\n%s", queue, part+1, fields, piece), "ok")
		}
		d.Publish(queueTopic+queue, "next")
	}
	g.consumer("q", mqtt.Level(4)).Gets(whole, "next")
	g.consumer("small", mqtt.MaximumPacket(1000)).Gets("next")
	equal(t, "origin", mqtt.Property(g.consumer("dead").Holds(whole)[0], "origin"), "small")
}

func TestWaitingGets(t *testing.T) {
	g := start(t, gatewaytest.Open)
	gone := g.connect()
	gone.Publish("/proxy/commands/gone", "get tx=X begin id=1 queue=q wait=1m")
	gone.Crash()

	// A waiting get and a subscriber take turns.
	waiter := g.Device("waiter")
	waiter.Send("get tx=X begin id=1 queue=q wait=1m")
	subscriber := g.consumer("q")
	g.put("q", "body=a", "body=b")
	equal(t, "the get's message", waiter.Reply().Body(), "a")
	subscriber.Gets("b")
	subscriber.Leave()

	waiter.Send("get tx=X id=2 queue=q wait=1m")
	g.put("q", "delay=50ms body=delayed")
	equal(t, "the get's message", waiter.Reply().Body(), "delayed")
}
