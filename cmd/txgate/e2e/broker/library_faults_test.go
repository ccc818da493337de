package broker_test

// Each test here is a way in which mochi-mqtt's own server loop loses, doubles or
// leaks a message, or stops serving. Those that need a short timeout or a failing
// listener are in mqttside/broker.

import (
	"fmt"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	mqtt "github.com/txgate/txgate/mqttside/broker/mqtttest"
)

func TestMochiFaultRefusedPublishIsAcknowledgedAndRouted(t *testing.T) {
	g := start(t, "queues: {full: {max_depth: 1, topics: [bound]}}\nusers:\n"+user("al", everything+", deny: {publish: [denied]}"))
	watcher, modern := g.connect(as("al")).Subscribe(1, "#"), g.connect(as("al"))
	modern.Publish("/proxy/queues/full", "fills it")
	for topic, code := range map[string]byte{
		"denied": notAuthorized, responses: notAuthorized, "bound": quotaExceeded, "/proxy/queues/full": quotaExceeded, "/proxy/queues/nowhere": 0x90,
	} {
		for _, qos := range []byte{1, 2} {
			equal(t, topic, modern.TryPublish(message(topic, "x", qos)), code)
			old := g.connect(as("al"), mqtt.Level(4))
			old.Send(&packets.Publish{Topic: topic, QoS: qos, PacketID: 1}, &packets.Publish{Topic: "behind it", QoS: 1, PacketID: 2})
			old.Closed()
		}
		g.connect(as("al"), mqtt.Level(4)).TryPublish(message(topic, "x", 0))
	}
	watcher.Quiet()
	g.WaitLog(`what="publish to denied"`, "user=al", "Ask for the publish right")
}

func TestMochiFaultAcknowledgesBeforeStoring(t *testing.T) {
	g := start(t, gatewaytest.Open)
	g.connect(mqtt.Persistent("c")).Subscribe(1, "t").Leave()
	source := g.connect(mqtt.Level(4))
	var burst []packets.Packet
	for i, n := range numbers(1000) {
		burst = append(burst, &packets.Publish{Topic: "t", QoS: 1, PacketID: uint16(i + 1), Payload: []byte(n)})
	}
	source.Send(burst...)
	const acknowledged = 300
	for id := range uint16(acknowledged) {
		equal(t, "PUBACK", mqtt.Expect[*packets.Puback](source).PacketID, id+1)
	}
	g.Restart()
	g.connect(mqtt.Persistent("c")).Holds(numbers(acknowledged)...)
}

func TestMochiFaultBothDirectionsSharePacketIDs(t *testing.T) {
	g := start(t, gatewaytest.Open)
	g.eachLevel(func(t *testing.T, g gateway, level mqtt.Option) {
		c := g.connect(level, mqtt.Persistent(t.Name())).Subscribe(1, t.Name())
		g.connect().Publish(t.Name(), "unacknowledged")
		id := c.Holds("unacknowledged")[0].PacketID
		c.Send(&packets.Publish{Topic: "other", QoS: 1, PacketID: id})
		mqtt.Expect[*packets.Puback](c)
		c.Send(&packets.Subscribe{PacketID: id, Subscriptions: []packets.SubOptions{{Topic: "more", QoS: 1}}})
		equal(t, "SUBACK", mqtt.Expect[*packets.Suback](c).Reasons, []byte{1})
		g.connect(level, mqtt.Persistent(t.Name())).Gets("unacknowledged")
	})
}

func TestMochiFaultSendQuotaLeaks(t *testing.T) {
	g := start(t, gatewaytest.Open)
	for _, session := range []mqtt.Option{mqtt.ID("clean"), mqtt.Persistent("stored")} {
		c := g.connect(session, mqtt.ReceiveMaximum(2)).Subscribe(1, "t")
		g.connect().Publish("t", numbers(10)...)
		for i := 0; i < 10; i += 2 {
			window := c.Waiting()
			equal(t, "the window", mqtt.Payloads(window), numbers(10)[i:i+2])
			c.Acknowledge(window...)
		}
	}
}

// Its caps are 8,192 messages in flight or offline, and as many in the outbound channel.
func TestMochiFaultDropsPastItsCaps(t *testing.T) {
	g := start(t, gatewaytest.Open)
	all := numbers(8300)
	g.connect(mqtt.Persistent("offline")).Subscribe(1, "t").Leave()
	idle := g.connect(mqtt.Level(4)).Subscribe(1, "t")
	g.connect().Publish("t", all...)
	idle.Gets(all...)
	g.connect(mqtt.Persistent("offline")).Gets(all...)
}

func TestMochiFaultOnlyLogsAMessageThatIsTooLarge(t *testing.T) {
	g := start(t, gatewaytest.Open)
	g.connect(mqtt.Persistent("c")).Subscribe(1, "t").Leave()
	large := strings.Repeat("x", 200)
	g.connect().Publish("t", large, "small")
	g.connect(mqtt.Persistent("c"), mqtt.MaximumPacket(100)).Gets("small")
	equal(t, "dead letters", g.deadLetters(1), []string{large + " TOO_LARGE"})
}

func TestMochiFaultResendsAreShuffledAndKeepTheirAliases(t *testing.T) {
	g := start(t, gatewaytest.Open)
	takesAliases := func(p *packets.Connect) { p.Properties.TopicAliasMaximum = new(uint16(10)) }
	c := g.connect(mqtt.Persistent("c"), takesAliases).Subscribe(1, "t")
	g.connect().Publish("t", numbers(300)...)
	first := c.Holds(numbers(300)...)
	for i, msg := range g.connect(mqtt.Persistent("c")).Holds(numbers(300)...) {
		if msg.PacketID != first[i].PacketID || !msg.Duplicate || msg.Topic != "t" || msg.Properties.TopicAlias != nil {
			t.Fatalf("sent as %v, and again as %v", first[i], msg)
		}
	}
}

func TestMochiFaultNoMaximumPacketSize(t *testing.T) {
	g := start(t, gatewaytest.Open+"limits: {packet: 1KiB}")
	stranger := mqtt.Dial(t, g.MQTT)
	stranger.Write([]byte{0x10, 0xFF, 0xFF, 0xFF, 0x7F})
	stranger.Closed()

	c, largest := g.connect(), strings.Repeat("x", 1024-9)
	equal(t, "size", len(mqtt.Encode(5, mqtt.Message("t", largest))), 1024)
	c.Publish("t", largest)
	c.Send(&packets.Publish{Topic: "t", QoS: 1, PacketID: 9, Payload: []byte(largest + "x")})
	contains(t, c.Ended(packetTooLarge), "limits.packet")
}

func TestMochiFaultSocketWithoutConnectHangsTheStop(t *testing.T) {
	g := start(t, gatewaytest.Open)
	silent := mqtt.Dial(t, g.MQTT)
	g.connect() // So the first has been accepted.
	g.Stop()
	silent.Closed()
}

func TestMochiFaultLongKeepAliveOverflows(t *testing.T) {
	g := start(t, gatewaytest.Open)
	watcher := g.connect().Subscribe(1, "gone")
	// In 16 bits, one and a half times these is 0 and 2 seconds.
	var patient []*mqtt.Client
	for _, seconds := range []uint16{43691, 43692, 2} {
		patient = append(patient, g.connect(mqtt.Will("gone", fmt.Sprint(seconds)), func(p *packets.Connect) { p.KeepAlive = seconds }))
	}
	watcher.Gets("2")
	patient[0].Quiet()
	patient[1].Quiet()
}

func TestMochiFaultLogsPayloads(t *testing.T) {
	g := start(t, gatewaytest.Open+"log: {level: debug}")
	c := g.connect()
	c.Send(message(commands+"/put/user=al/pass=hunter2/#", "put user=al pass=hunter2", 0))
	c.Ended(protocolError)
	g.WaitLog("It is not valid MQTT")
	if strings.Contains(g.Log(), "hunter2") {
		t.Error("the log shows the packet")
	}
}

func TestMochiFaultAnotherUserInheritsTheSession(t *testing.T) {
	g := start(t, "users:\n"+user("al", everything)+user("eve", everything))
	al := g.connect(as("al"), mqtt.Persistent("inline")).Subscribe(1, "t")
	al.Publish("t", "for al")
	for _, session := range []mqtt.Option{mqtt.Persistent("inline"), mqtt.ID("inline"), mqtt.Persistent("al/inline"), mqtt.Persistent("#")} {
		eve := g.connect(as("eve"), session)
		equal(t, "Session Present", eve.Connack.SessionPresent, false)
		eve.Quiet()
	}
	al.Gets("for al")
}

func TestMochiFaultExpiredSessionLeavesItsSubscriptions(t *testing.T) {
	g := start(t, gatewaytest.Open)
	watcher := g.connect().Subscribe(1, "gone")
	g.connect(mqtt.Expiring("c", 1), mqtt.Will("gone", "expired"), willDelay(3600)).Subscribe(1, "t", "+").Crash()
	watcher.Holds("expired")
	next := g.connect(mqtt.Persistent("c"))
	watcher.Publish("t", "x")
	next.Quiet()
}

func TestMochiFaultWillSkipsTheRules(t *testing.T) {
	g := start(t, "queues: {q: {}}\nusers:\n"+user("al", everything)+user("eve", "publish: [eve]"))
	for _, topic := range []string{"al", responses, "/proxy/queues/q"} {
		g.refuses(notAuthorized, as("eve"), mqtt.Will(topic, "forged"))
		g.refuses(5, as("eve"), mqtt.Will(topic, "forged"), mqtt.Level(4))
	}
	g.refuses(notAuthorized, as("al"), mqtt.Will(responses, "ok state=committed"))
	g.refuses(0x90, as("al"), mqtt.Will(commands, "begin tx=X"), func(p *packets.Connect) { p.WillRetain = true })

	replies := g.connect(as("eve")).Subscribe(1, responses)
	g.connect(as("eve"), mqtt.Will(commands, "put queue=q body=x")).Crash()
	contains(t, string(replies.Take().Payload), "code=SECURITY_ERROR_PUT_NOT_ALLOWED")
}

func TestMochiFaultAliasHidesTheTopicFromTheRules(t *testing.T) {
	g := start(t, "users:\n"+user("al", everything+", deny: {publish: [denied]}"))
	c := g.connect(as("al")).Subscribe(1, "#")
	for _, topic := range []string{"denied", ""} {
		msg := mqtt.Message(topic, "x")
		msg.Properties.TopicAlias = new(uint16(1))
		equal(t, "reason", c.TryPublish(msg), notAuthorized)
	}
	c.Quiet()
}

func TestMochiFaultRulesAllowUnmatchedTopicsAndPrefixes(t *testing.T) {
	g := start(t, "users:\n"+user("al", "publish: [a/b], subscribe: [a/b]"))
	c := g.connect(as("al")).Subscribe(1, "a/b")
	for _, topic := range []string{"a/b/c", "a/bc", "/a/b", "unmatched"} {
		equal(t, topic, c.TryPublish(mqtt.Message(topic, "")), notAuthorized)
		equal(t, topic, c.TrySubscribe(packets.SubOptions{Topic: topic}, 0), notAuthorized)
	}
}

func TestMochiFaultRestoresOneMessageOfFiveAndRefusedSubscriptions(t *testing.T) {
	rules := func(subscribe string) string {
		return "users:\n" + user("al", `publish: ["#"], subscribe: `+subscribe)
	}
	g := start(t, rules("[t]"))
	c := g.connect(as("al"), mqtt.Persistent("c")).Subscribe(1, "t")
	equal(t, "SUBACK", c.TrySubscribe(packets.SubOptions{Topic: "refused", QoS: 1}, 0), notAuthorized)
	c.Publish("t", numbers(5)...)
	g.Configure(rules(`["#"]`))
	g.Restart()
	g.connect(as("al")).Publish("refused", "x")
	g.connect(as("al"), mqtt.Persistent("c")).Gets(numbers(5)...)
}

func TestMochiFaultTruncatedSubscribePanics(t *testing.T) {
	g := start(t, gatewaytest.Open)
	c := g.connect()
	c.Write([]byte{0x82, 6, 0, 1, 0, 0, 1, 'a'})
	c.Ended(malformedPacket)
	g.connect().Quiet()
}

func TestMochiFaultSimultaneousConnectsBothSurvive(t *testing.T) {
	g := start(t, gatewaytest.Open)
	var rivals []*mqtt.Client
	for range 30 {
		rivals = append(rivals, mqtt.Dial(t, g.MQTT))
	}
	for _, c := range rivals {
		c.Send(mqtt.Hello(mqtt.Persistent("c")))
	}
	for _, c := range rivals {
		mqtt.Expect[*packets.Connack](c)
	}
	survivors := 0
	for _, c := range rivals {
		_, _ = c.Conn.Write(mqtt.Encode(5, &packets.Unsubscribe{PacketID: 1, Topics: []string{"t"}})) // It may be closed.
		if _, answered := mqtt.Expect[packets.Packet](c).(*packets.Unsuback); answered {
			survivors++
		}
	}
	equal(t, "survivors", survivors, 1)
}

func TestMochiFaultSharedSubscriptionPicksAnOfflineMemberAndSkipsTheRules(t *testing.T) {
	g := start(t, "users:\n"+user("al", everything)+user("eve", `subscribe: [public, "$share/g/t", "$SHARE/#"]`))
	g.connect(as("al"), mqtt.Persistent("offline")).Subscribe(1, "$share/g/t").Leave()
	online, source, eve := g.connect(as("al")).Subscribe(1, "$share/g/t"), g.connect(as("al")), g.connect(as("eve"))
	equal(t, "SUBACK", eve.TrySubscribe(packets.SubOptions{Topic: "$share/g/t"}, 0), notAuthorized)
	eve.Subscribe(1, "$SHARE/g/t", "$SHARE/g/#", "$share/g/#")
	source.Publish("t", numbers(10)...)
	online.Gets(numbers(10)...)
	eve.Quiet()

	online.Leave()
	source.Publish("t", "nobody else is left")
	g.connect(as("al"), mqtt.Persistent("offline")).Gets("nobody else is left")
}

func TestMochiFaultIllegalDisconnectEmptyWillAndRepeatedQoS2(t *testing.T) {
	g := start(t, gatewaytest.Open)
	watcher := g.connect().Subscribe(1, "t")
	old := g.connect(mqtt.Level(4), mqtt.ID("c"), mqtt.Will("t", ""))
	modern := g.connect(mqtt.ID("c"))
	old.Closed()
	for range 2 {
		modern.Send(&packets.Publish{Topic: "t", QoS: 2, PacketID: 1, Payload: []byte("once")})
		equal(t, "PUBREC code", mqtt.Expect[*packets.Pubrec](modern).ReasonCode, 0)
	}
	watcher.Gets("", "once")
}
