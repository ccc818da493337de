package broker_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	mqtt "github.com/txgate/txgate/mqttside/broker/mqtttest"
)

func TestPersistentSessionsSurviveAKillInOrder(t *testing.T) {
	eachStore(t, gatewaytest.Open, func(t *testing.T, g gateway) {
		levels := []byte{3, 4, 5}
		session := func(level byte) *mqtt.Client {
			return g.connect(mqtt.Level(level), mqtt.Persistent(fmt.Sprint("v", level)))
		}
		for _, level := range levels {
			c := session(level)
			equal(t, "Session Present at first", c.Connack.SessionPresent, false)
			c.Subscribe(2, "news/#", "dropped").Unsubscribe("dropped")
			c.Leave()
		}
		large := strings.Repeat("large ", 60_000)
		source := g.connect()
		source.Publish("news/a", "one", large)
		source.TryPublish(message("news/a", "not kept at QoS 0", 0))
		source.TryPublish(message("news/b", "three", 2))
		g.Restart()
		source = g.connect()
		source.Publish("dropped", "unsubscribed")
		source.Publish("news/c", "four")

		for _, level := range levels {
			c := session(level)
			equal(t, "Session Present, which 3.1 lacks", c.Connack.SessionPresent, level > 3)
			c.Gets("one", large, "three", "four")
		}
		g.Restart()
		for _, level := range levels {
			session(level).Quiet()
		}
	})
}

func TestQoS2FromAClientIsExactlyOnceAcrossKills(t *testing.T) {
	eachStore(t, gatewaytest.Open, func(t *testing.T, g gateway) {
		send := func(c *mqtt.Client, payload string, repeat bool) {
			c.Send(&packets.Publish{Topic: "/proxy/queues/q", Payload: []byte(payload), QoS: 2, PacketID: 7, Duplicate: repeat})
			equal(t, "PUBREC code", mqtt.Expect[*packets.Pubrec](c).ReasonCode, 0)
		}
		release := func(c *mqtt.Client) byte {
			c.Send(&packets.Pubrel{PacketID: 7})
			return mqtt.Expect[*packets.Pubcomp](c).ReasonCode
		}
		both := func() (old, modern *mqtt.Client) {
			return g.connect(mqtt.Level(4), mqtt.Persistent("old")), g.connect(mqtt.Persistent("modern"))
		}
		old, modern := both()
		send(old, "a1", false)
		send(modern, "b1", false)

		// The PUBREC is taken as lost.
		g.Restart()
		old, modern = both()
		send(old, "a1", true)
		send(modern, "b1", true)
		release(old)
		equal(t, "PUBCOMP code", release(modern), 0)

		// The PUBCOMP is taken as lost. After it, the id names a new message.
		g.Restart()
		old, modern = both()
		release(old)
		equal(t, "PUBCOMP code of a free id", release(modern), 0x92)
		send(old, "a2", false)
		send(modern, "b2", false)

		// So it does after a clean start.
		send(g.connect(mqtt.ID("modern")), "b3", false)
		g.connect().Subscribe(1, "/proxy/queues/q").Gets("a1", "b1", "a2", "b2", "b3")
	})
}

func TestQoS2ToAClientIsExactlyOnceAcrossKills(t *testing.T) {
	eachStore(t, gatewaytest.Open, func(t *testing.T, g gateway) {
		c, source := g.connect(mqtt.Persistent("c")).Subscribe(2, "t"), g.connect()
		for _, payload := range []string{"done", "received", "unanswered"} {
			source.TryPublish(message("t", payload, 2))
		}
		sent := c.Holds("done", "received", "unanswered")
		c.Acknowledge(sent[0])
		c.Send(&packets.Pubrec{PacketID: sent[1].PacketID})
		mqtt.Expect[*packets.Pubrel](c)

		g.Restart()
		c = g.connect(mqtt.Persistent("c"))
		equal(t, "id of the PUBREL", mqtt.Expect[*packets.Pubrel](c).PacketID, sent[1].PacketID)
		again := c.Holds("unanswered")[0]
		equal(t, "id of the resend", again.PacketID, sent[2].PacketID)
		equal(t, "DUP", again.Duplicate, true)
		c.Send(&packets.Pubcomp{PacketID: sent[1].PacketID})
		c.Acknowledge(again)
		c.Quiet()

		g.Restart()
		g.connect(mqtt.Persistent("c")).Quiet()
	})
}

func TestCleanStartDiscardsTheSession(t *testing.T) {
	g := start(t, gatewaytest.Open)
	g.eachLevel(func(t *testing.T, g gateway, level mqtt.Option) {
		g.connect(level, mqtt.Persistent("c")).Subscribe(1, "t").Leave()
		source := g.connect()
		source.Publish("t", "before")
		c := g.connect(level, mqtt.ID("c"))
		equal(t, "Session Present", c.Connack.SessionPresent, false)
		source.Publish("t", "after")
		c.Quiet()
		c.Subscribe(1, "t").Leave()
		c = g.connect(level, mqtt.Persistent("c"))
		equal(t, "Session Present after a clean one", c.Connack.SessionPresent, false)
	})
	g.deadLetters(0)
}

func TestTakeoverMovesTheSessionToTheNewConnection(t *testing.T) {
	g := start(t, gatewaytest.Open)
	g.eachLevel(func(t *testing.T, g gateway, level mqtt.Option) {
		first := g.connect(level, mqtt.Persistent(t.Name())).Subscribe(1, t.Name())
		g.connect().Publish(t.Name(), "in flight")
		first.Holds("in flight")
		second := g.connect(level, mqtt.Persistent(t.Name()))
		first.Ended(takenOver)
		second.Gets("in flight")
	})
}

func TestSessionExpiryOutlastsAKillAndDeadLettersTheBacklog(t *testing.T) {
	eachStore(t, gatewaytest.Open, func(t *testing.T, g gateway) {
		brief := g.connect(mqtt.Expiring("brief", 1)).Subscribe(1, "t")
		extended := g.connect(mqtt.Expiring("extended", 1)).Subscribe(1, "t")
		ended := g.connect(mqtt.Persistent("ended")).Subscribe(1, "t")
		g.connect().Publish("t", "unread")
		brief.Holds("unread")
		for c, expiry := range map[*mqtt.Client]uint32{extended: 3600, ended: 0} {
			c.Send(&packets.Disconnect{Properties: &packets.Properties{SessionExpiryInterval: &expiry}})
			c.Closed()
		}
		g.Restart()

		equal(t, "dead letters", g.deadLetters(1), []string{"unread session_ended"})
		equal(t, "brief is present", g.connect(mqtt.Persistent("brief")).Connack.SessionPresent, false)
		equal(t, "ended is present", g.connect(mqtt.Persistent("ended")).Connack.SessionPresent, false)
		g.connect(mqtt.Persistent("extended")).Gets("unread")

		c := g.connect()
		c.Send(&packets.Disconnect{Properties: &packets.Properties{SessionExpiryInterval: new(uint32(60))}})
		c.Ended(protocolError) // [MQTT-3.14.2-2]
	})
}

func TestAFullSessionDeadLettersAndFailsNoPublisher(t *testing.T) {
	g := start(t, gatewaytest.Open+"limits: {session_messages: 3, session_bytes: 100}")
	g.connect(mqtt.Persistent("few")).Subscribe(1, "few").Leave()
	g.connect(mqtt.Persistent("small")).Subscribe(1, "small").Leave()
	live, source := g.connect().Subscribe(1, "few"), g.connect(mqtt.Level(4))
	sixty := strings.Repeat("x", 60)
	source.Publish("few", numbers(5)...)
	source.Publish("small", sixty, sixty+"y", "fits")

	live.Gets(numbers(5)...)
	g.connect(mqtt.Persistent("few")).Gets(numbers(3)...)
	g.connect(mqtt.Persistent("small")).Gets(sixty, "fits")
	equal(t, "dead letters", g.deadLetters(3), []string{"3 QUEUE_FULL", "4 QUEUE_FULL", sixty + "y QUEUE_FULL"})
	g.WaitLog("client=few", "limits.session_messages")
}

func TestRepliesWaitForAnOfflineDevice(t *testing.T) {
	g := start(t, gatewaytest.Open)
	c := g.connect(mqtt.Level(4), mqtt.Persistent("d")).Subscribe(1, responses)
	c.Publish(commands, "put id=1 queue=q body=x")
	g.Restart()
	g.connect(mqtt.Level(4), mqtt.Persistent("d")).Gets("ok op=put id=1 state=committed count=1")
}
