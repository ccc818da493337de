package queues_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	mqtt "github.com/txgate/txgate/mqttside/broker/mqtttest"
)

func TestPriorityDelayAndTTLReachASubscriber(t *testing.T) {
	eachStore(t, gatewaytest.Open, func(t *testing.T, g gateway) {
		g.put("q", "priority=0 body=low", "body=normal", "priority=9 body=high", "priority=9 ttl=1ms body=stale")
		dead := g.consumer("dead").Holds("stale")
		equal(t, "reason", properties(dead, "reason"), []string{"expired"})
		g.Restart()
		c := g.consumer("q")
		c.Gets("high", "normal", "low")

		began := time.Now()
		g.put("q", "delay=300ms priority=9 body=later", "body=now")
		c.Gets("now", "later")
		if waited := time.Since(began); waited < 290*time.Millisecond {
			t.Errorf("a delay of 300ms ended after %v", waited)
		}
	})
}

func TestLimitsCountWhatIsDelayedOrOut(t *testing.T) {
	g := start(t, gatewaytest.Anyone+"queues: {few: {max_depth: 2}, small: {max_bytes: 10}}")
	for _, queue := range []string{"few", "small"} {
		g.put(queue, "delay=1h body=later", "body=taken")
		c := g.consumer(queue)
		out := c.Holds("taken")
		equal(t, "reason", c.TryPublish(mqtt.Message(queueTopic+queue, "x")), packets.PubackQuotaExceeded)
		c.Acknowledge(out...)
		c.Publish(queueTopic+queue, "fits")
		c.Gets("fits")
	}
}

func TestASubscriberHoldsASessionUntilItEndsOrLeaves(t *testing.T) {
	eachStore(t, gatewaytest.Open, func(t *testing.T, g gateway) {
		first := g.consumer("q")
		g.put("q", "session=s body=1")
		first.Gets("1")
		second := g.consumer("q")
		g.put("q", "session=s body=2", "session=s priority=9 body=3", "session=s body=4")
		first.Acknowledge(first.Holds("2", "3", "4")[0])
		second.Quiet()

		first.Crash()
		second.Acknowledge(second.Holds("3", "4")[0])
		second.Sync()
		g.Restart()

		third := g.consumer("q", mqtt.ReceiveMaximum(1))
		g.put("q", "session=s end body=5", "session=s body=anew")
		d := g.Device("d")
		for _, body := range []string{"4", "5"} {
			held := third.Holds(body)
			d.Expect("get tx=X begin id=1 queue=q session=s", "ok empty=true")
			if body == "5" {
				third.Unsubscribe(queueTopic + "q")
			}
			third.Acknowledge(held...)
		}
		equal(t, "the name's next use", d.Take("q").Body(), "anew")
	})
}

func TestAnIdleGetHolderLosesItsSession(t *testing.T) {
	g := start(t, gatewaytest.Anyone+"queues: {q: {session_timeout: 300ms}}")
	g.put("q", "session=s body=1", "session=s body=2")
	began := time.Now()
	equal(t, "first", g.Device("idle").Take("q").Body(), "1")
	g.consumer("q").Gets("2")
	if waited := time.Since(began); waited < 290*time.Millisecond {
		t.Errorf("the hold ended after %v", waited)
	}
}

func TestDelayedAndHeldBacklogsHideNothingBehindThem(t *testing.T) {
	g := start(t, gatewaytest.Open)
	g.put("q", slices.Repeat([]string{"delay=1h priority=9 body=delayed", "session=held priority=9 body=held"}, 1000)...)
	g.Device("holder").Expect("get tx=X begin id=1 queue=q", "ok session=held")
	g.put("q", "session=late delay=1h body=late", "session=late body=behind it", "body=free", "session=other body=other")
	g.consumer("q").Gets("free", "other")
}

func TestAQueueThatLeavesTheConfigKeepsItsMessages(t *testing.T) {
	const withQueue = gatewaytest.Anyone + `queues: {q: {topics: [t, "+"]}}` + "\ngroups: {both: {queues: [q], topics: [t]}}"
	g := start(t, withQueue)
	g.Device("d").Expect("multicast group=both body=one copy", "ok state=committed")
	g.Configure(gatewaytest.Anyone)
	g.Restart()
	g.Device("d").Expect("get tx=X begin id=1 queue=q", "error code=NO_SUCH_QUEUE")
	g.Configure(withQueue)
	g.Restart()
	g.consumer("q").Gets("one copy")
}

func TestACommandQueueServesAProducerThatOnlyPuts(t *testing.T) {
	eachStore(t, gatewaytest.Anyone+"queues: {commands: {commands: true}, answers: {}, q: {}}", func(t *testing.T, g gateway) {
		send := func(command, corr, replyTo string) {
			msg := mqtt.Message(queueTopic+"commands", command)
			msg.Properties.CorrelationData, msg.Properties.ResponseTopic = []byte(corr), queueTopic+replyTo
			g.connect().PublishAll(msg)
		}
		send("fragment tx=X begin msg=m part=1 queue=q body=Hello ", "1", "answers")
		g.Restart()
		send("fragment tx=X msg=m part=2 last body=world", "2", "answers")
		send("put queue=q body=loop", "-", "commands")
		send("commit tx=X count=1", "3", "answers")

		answers := g.consumer("answers")
		for _, want := range []string{"1 state=assembling", "2 state=open", "3 state=committed"} {
			corr, words, _ := strings.Cut(want, " ")
			if msg := answers.Take(); string(msg.Properties.CorrelationData) != corr || !gatewaytest.Reply(msg.Payload).Has("ok "+words) {
				t.Fatalf("want %s, got %v", want, msg)
			}
		}
		answers.Quiet()
		g.consumer("q").Gets("Hello world")
		g.consumer("dead").Gets("put queue=q body=loop")
	})
}
