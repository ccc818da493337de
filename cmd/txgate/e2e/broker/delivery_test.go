package broker_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	mqtt "github.com/txgate/txgate/mqttside/broker/mqtttest"
)

func TestEveryQoSInBothDirections(t *testing.T) {
	g := start(t, gatewaytest.Open)
	g.eachLevel(func(t *testing.T, g gateway, level mqtt.Option) {
		source := g.connect(level)
		for _, session := range []mqtt.Option{mqtt.ID("clean"), mqtt.Persistent(t.Name())} {
			c := g.connect(level, session)
			for granted := range byte(3) {
				c.Subscribe(granted, t.Name())
				for sent := range byte(3) {
					equal(t, "reason", source.TryPublish(message(t.Name(), "x", sent)), 0)
					equal(t, fmt.Sprintf("QoS %d to a subscription at %d", sent, granted), c.Take().QoS, min(sent, granted))
					c.Quiet()
				}
			}
		}
	})
}

func TestPropertiesReachSubscribersUnchanged(t *testing.T) {
	g := start(t, gatewaytest.Open)
	g.connect(mqtt.Persistent("stored")).Subscribe(1, "t").Leave()
	live, old := g.connect().Subscribe(1, "t"), g.connect(mqtt.Level(4)).Subscribe(1, "t")
	msg := retained("t", "body")
	msg.Properties = &packets.Properties{
		PayloadFormat: new(byte(1)), ContentType: "text/plain", ResponseTopic: "answers/ü", CorrelationData: []byte{0, 0xFF},
		User: []packets.User{{Key: "z", Value: "1"}, {Key: "from", Value: ""}, {Key: "z", Value: "2"}},
	}
	g.connect().PublishAll(msg)
	old.Gets("body")
	equal(t, "live", live.Take().Properties, msg.Properties)
	g.Restart()
	equal(t, "stored", g.connect(mqtt.Persistent("stored")).Take().Properties, msg.Properties)
	equal(t, "retained", g.connect().Subscribe(1, "t").Take().Properties, msg.Properties)
}

func TestAClientThatExceedsTheBrokersReceiveMaximumIsEnded(t *testing.T) {
	g := start(t, gatewaytest.Open)
	c := g.connect()
	var flood []packets.Packet
	for id := range uint16(1025) {
		flood = append(flood, &packets.Publish{Topic: "t", QoS: 2, PacketID: id + 1})
	}
	c.Send(flood...)
	for range 1024 {
		mqtt.Expect[*packets.Pubrec](c)
	}
	c.Ended(0x93)
}

func TestResendsKeepWithinASmallerReceiveMaximum(t *testing.T) {
	g := start(t, gatewaytest.Open)
	c := g.connect(mqtt.Persistent("c")).Subscribe(1, "t")
	g.connect().Publish("t", "a", "b", "c")
	c.Holds("a", "b", "c")
	c = g.connect(mqtt.Persistent("c"), mqtt.ReceiveMaximum(1))
	g.connect().Publish("t", "d")
	for _, want := range []string{"a", "b", "c", "d"} {
		held := c.Holds(want)
		c.Quiet()
		c.Acknowledge(held...)
	}
}

func TestClientsMaximumPacketSizeIsExact(t *testing.T) {
	g := start(t, gatewaytest.Open)
	// 130 bytes is the most that has a length of one byte, and 132 the least with two.
	for _, limit := range []int{64, 129, 131, 300} {
		topic := fmt.Sprint(limit)
		c, fits := g.connect(mqtt.MaximumPacket(uint32(limit))).Subscribe(1, topic), ""
		for len(mqtt.Encode(5, mqtt.Message(topic, fits+"x"))) <= limit {
			fits += "x"
		}
		g.connect().Publish(topic, fits+"x", fits)
		c.Gets(fits)
		equal(t, "dead letters", g.deadLetters(1), []string{fits + "x TOO_LARGE"})
	}

	// A get is cut to fit, and a Reason String is left out.
	c := g.connect(mqtt.MaximumPacket(256)).Subscribe(1, responses)
	c.Publish("/proxy/queues/q", strings.Repeat("x", 1000))
	c.Publish(commands, "get tx=X begin id=1 queue=q")
	contains(t, string(c.Receive().Payload), "more=true")
	tiny := g.connect(mqtt.MaximumPacket(20))
	equal(t, "reason", tiny.TryPublish(mqtt.Message(responses, "forged")), notAuthorized)
	if len(tiny.Last) > 20 {
		t.Errorf("the PUBACK has %d bytes", len(tiny.Last))
	}
}

func TestTopicAliases(t *testing.T) {
	g := start(t, gatewaytest.Open)
	c, source := g.connect().Subscribe(1, "#"), g.connect(mqtt.Persistent("source"))
	aliased := func(topic string, alias uint16) *packets.Publish {
		msg := mqtt.Message(topic, "")
		msg.Properties.TopicAlias = &alias
		return msg
	}
	source.PublishAll(aliased("a", 1), aliased("b", 64), aliased("", 1), aliased("c", 1), aliased("", 1), aliased("", 64))
	for _, want := range []string{"a", "b", "a", "c", "c", "b"} {
		equal(t, "topic", c.Take().Topic, want)
	}

	// They end with the connection, though the session goes on [MQTT-3.3.2-7].
	source = g.connect(mqtt.Persistent("source"))
	source.Send(&packets.Publish{Properties: aliased("", 1).Properties})
	source.Ended(protocolError)
}

func TestNoLocal(t *testing.T) {
	g := start(t, gatewaytest.Open)
	c, other := g.connect(mqtt.Persistent("c")), g.connect().Subscribe(1, "t")
	c.TrySubscribe(packets.SubOptions{Topic: "t", QoS: 1, NoLocal: true}, 0)
	c = g.connect(mqtt.Persistent("c"))
	c.Publish("t", "own")
	c.Publish(commands, "publish topic=t body=own command")
	other.Publish("t", "other's")
	c.Gets("other's")
	other.Gets("own", "own command", "other's")
}

// A small store has small groups, so most of the batch is handed out in later ones.
func TestNoLocalWhenTheCopiesWait(t *testing.T) {
	g := start(t, "limits: {store: 4MiB}"+gatewaytest.Open)
	g.connect(mqtt.Persistent("away")).Subscribe(1, "t").Leave()
	c, other := g.connect(), g.connect()
	c.TrySubscribe(packets.SubOptions{Topic: "t", QoS: 1, NoLocal: true}, 0)
	c.Publish(commands, "batch"+strings.Repeat("\npublish topic=t body="+strings.Repeat("x", 4000), 30))
	other.Publish("t", "other's")
	c.Gets("other's")
}

func TestOverlappingSubscriptionsShareOneCopyWithAllIdentifiers(t *testing.T) {
	g := start(t, gatewaytest.Open)
	g.connect().PublishAll(retained("kept", "x"))
	c := g.connect(mqtt.Persistent("c"))
	c.TrySubscribe(packets.SubOptions{Topic: "kept"}, 268_435_455)
	equal(t, "identifier on a retained message", *c.Take().Properties.SubscriptionIdentifier, 268_435_455)
	c.TrySubscribe(packets.SubOptions{Topic: "a/b", QoS: 1}, 99)
	c.TrySubscribe(packets.SubOptions{Topic: "a/b", QoS: 0}, 11)
	c.TrySubscribe(packets.SubOptions{Topic: "a/+", QoS: 2}, 22)
	c.Subscribe(1, "a/#")
	g.Restart()
	g.connect().TryPublish(message("a/b", "x", 2))

	c = g.connect(mqtt.Persistent("c"))
	equal(t, "QoS", c.Receive().QoS, 2)
	// Paho keeps only one identifier, so this reads the four bytes of properties.
	if !bytes.HasSuffix(c.Last, []byte{4, 0x0B, 11, 0x0B, 22, 'x'}) && !bytes.HasSuffix(c.Last, []byte{4, 0x0B, 22, 0x0B, 11, 'x'}) {
		t.Errorf("the packet % x lacks the identifiers 11 and 22", c.Last)
	}
	c.Quiet()
	equal(t, "UNSUBACK codes", c.Unsubscribe("a/b", "a/b"), []byte{0, 0x11})
}

func TestFiltersThatAreRefused(t *testing.T) {
	g := start(t, gatewaytest.Open)
	modern, old := g.connect(), g.connect(mqtt.Level(4))
	for filter, code := range map[string]byte{
		"": filterInvalid, "a/#/b": filterInvalid, "a+": filterInvalid, strings.Repeat("x", 4097): filterInvalid,
		"$share/g": filterInvalid, "$share//a": filterInvalid, "$share/+/a": filterInvalid, strings.Repeat("+/", 64) + "#": filterInvalid,
		"/proxy/commands/#": notAuthorized, "$share/g/proxy/commands/d": notAuthorized, "/proxy/queues/+": 0xA2,
	} {
		equal(t, filter, modern.TrySubscribe(packets.SubOptions{Topic: filter, QoS: 1}, 0), code)
		equal(t, filter, old.TrySubscribe(packets.SubOptions{Topic: filter, QoS: 1}, 0), 0x80)
	}
	modern.Subscribe(1, strings.Repeat("+/", 63)+"#", strings.Repeat("a/", 1000))
	equal(t, "a control character", modern.TryPublish(mqtt.Message("a\nb", "")), 0x90)
}

func TestRequestAndResponse(t *testing.T) {
	g := start(t, "queues: {q: {}}\nusers:\n"+user("al", `put: [q], publish: ["al/#"], subscribe: ["#"]`)+user("eve", everything))
	c, eve := g.connect(as("al")).Subscribe(1, "#"), g.connect(as("eve")).Subscribe(1, "#")
	for asked, want := range map[string]string{
		"/proxy/responses/other/1": "/proxy/responses/other/1", "al/inbox": "al/inbox",
		"eve/inbox": responses, "/proxy/queues/q": responses, commands: responses,
	} {
		request := mqtt.Message(commands, "put queue=q body=x")
		request.Properties.ResponseTopic, request.Properties.CorrelationData = asked, []byte{0, 1, 0xFF}
		c.PublishAll(request)
		reply := c.Take()
		equal(t, "topic of the reply", reply.Topic, want)
		equal(t, "Correlation Data", reply.Properties.CorrelationData, []byte{0, 1, 0xFF})
	}
	for qos := range byte(3) {
		c.TryPublish(message(commands, "put queue=q body=x", qos))
		equal(t, "QoS of the reply", c.Take().QoS, min(qos, 1))
	}
	c.Quiet()
	eve.Quiet()
}

func TestSharedSubscriptionsTakeTurns(t *testing.T) {
	g := start(t, gatewaytest.Open)
	a, b := g.connect().Subscribe(1, "$share/g/jobs/+"), g.connect(mqtt.Level(4)).Subscribe(1, "$share/g/jobs/+")
	otherGroup, plain := g.connect().Subscribe(1, "$share/h/jobs/+"), g.connect().Subscribe(1, "jobs/+")
	source := g.connect()
	source.Publish("jobs/x", numbers(10)...)
	first, second := mqtt.Payloads(a.Waiting()), mqtt.Payloads(b.Waiting())
	equal(t, "one member's share", len(first), 5)
	equal(t, "both shares", slices.Sorted(slices.Values(append(first, second...))), numbers(10))
	otherGroup.Gets(numbers(10)...)
	plain.Gets(numbers(10)...)

	// A member whose window is full loses its turn.
	slow, quick := g.connect(mqtt.ReceiveMaximum(1)).Subscribe(1, "$share/g/t"), g.connect().Subscribe(1, "$share/g/t")
	source.Publish("t", numbers(10)...)
	equal(t, "the shares", []int{len(slow.Waiting()), len(quick.Waiting())}, []int{1, 9})

	// A reply is tried under both spellings of the prefix, and still comes once.
	audit := g.connect().Subscribe(1, "$share/audit/#")
	source.Publish(commands, "begin tx=X")
	audit.Gets("ok op=begin tx=X state=open count=0")
}

func TestAnEndedMembersMessagesGoToAnother(t *testing.T) {
	eachStore(t, gatewaytest.Open, func(t *testing.T, g gateway) {
		crashing, source := g.connect(mqtt.ReceiveMaximum(3)).Subscribe(2, "$share/g/t"), g.connect()
		for i, qos := range []byte{1, 1, 2, 1, 2} {
			source.TryPublish(message("t", []string{"done", "sent", "sent at QoS 2", "waiting", "waiting at QoS 2"}[i], qos))
		}
		crashing.Acknowledge(crashing.Holds("done")...)
		heir := g.connect(mqtt.Persistent("heir"))
		heir.TrySubscribe(packets.SubOptions{Topic: "$share/g/t", QoS: 2}, 5)
		crashing.Crash()
		inherited := heir.Holds("sent", "waiting", "waiting at QoS 2")
		equal(t, "identifier", *inherited[0].Properties.SubscriptionIdentifier, 5)
		heir.Acknowledge(inherited...)
		heir.Leave()
		equal(t, "dead letters", g.deadLetters(1), []string{"sent at QoS 2 session_ended"}) // [MQTT-4.8.2-5]

		// A kill ends every clean session.
		doomed := g.connect().Subscribe(1, "$share/g/t")
		source.Publish("t", "held")
		doomed.Holds("held")
		g.Restart()
		g.connect(mqtt.Persistent("heir")).Gets("held")
	})
}
