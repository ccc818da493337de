package broker_test

import (
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	mqtt "github.com/txgate/txgate/mqttside/broker/mqtttest"
)

func TestConnackStatesTheBrokersTerms(t *testing.T) {
	g := start(t, gatewaytest.Open+"limits: {packet: 64KiB}")
	terms := g.connect(mqtt.ID(""), func(p *packets.Connect) { p.Properties.RequestResponseInfo = new(byte(1)) }).Connack.Properties
	equal(t, "Maximum Packet Size", *terms.MaximumPacketSize, 64<<10)
	equal(t, "Receive Maximum", *terms.ReceiveMaximum, 1024)
	equal(t, "Topic Alias Maximum", *terms.TopicAliasMaximum, 64)
	contains(t, terms.AssignedClientID, "auto-")
	equal(t, "Response Information", terms.ResponseInfo, "/proxy/responses/"+terms.AssignedClientID)

	plain := g.connect().Connack.Properties
	equal(t, "unasked properties", plain.AssignedClientID+plain.ResponseInfo, "")

	// Two clients with no id do not take each other over.
	first := g.connect(mqtt.Level(4), mqtt.ID(""))
	g.connect(mqtt.Level(4), mqtt.ID(""))
	first.Quiet()
}

func TestConnectsThatAreRefused(t *testing.T) {
	g := start(t, "users:\n"+user("al", everything))
	long := mqtt.ID(strings.Repeat("x", 257))
	g.refuses(1, mqtt.Level(6), as("al"))
	g.refuses(2, mqtt.Level(4), as("al"), mqtt.Persistent(""))
	g.refuses(2, mqtt.Level(4), as("al"), long)
	g.refuses(4, mqtt.Level(4), mqtt.Login("al", "wrong guess"))
	g.refuses(4, mqtt.Level(3), mqtt.Login("nobody", secret))
	g.refuses(5, mqtt.Level(4))
	g.refuses(0x85, as("al"), long)
	g.refuses(badLogin, mqtt.Login("al", "wrong guess"))
	g.refuses(notAuthorized)
	g.refuses(0x8C, as("al"), func(p *packets.Connect) { p.Properties.AuthMethod = "SCRAM-SHA-1" })

	retainsNoWill := func(p *packets.Connect) { p.WillRetain = true }
	hello := mqtt.Encode(4, mqtt.Hello(mqtt.Level(4), as("al"), retainsNoWill))
	c := mqtt.Dial(t, g.MQTT)
	c.Write(hello)
	c.Level = 4
	c.Closed() // [MQTT-3.1.4-1]
	g.WaitLog("The CONNECT is not valid")
	if log := g.Log(); strings.Contains(log, "wrong guess") || strings.Contains(log, secret) {
		t.Error("the log shows a password")
	}
}

func TestViolationsEndTheConnectionWithAReason(t *testing.T) {
	g := start(t, gatewaytest.Open)
	encode := func(pk packets.Packet) []byte { return mqtt.Encode(5, pk) }
	publish := func(topic string, p packets.Properties) []byte {
		return encode(&packets.Publish{Topic: topic, Properties: &p})
	}
	subscribe := func(options packets.SubOptions) []byte {
		return encode(&packets.Subscribe{PacketID: 1, Subscriptions: []packets.SubOptions{options}})
	}
	for name, c := range map[string]struct {
		packet []byte
		reason byte
	}{
		"second CONNECT":             {encode(mqtt.Hello()), protocolError},
		"a broker's packet":          {encode(&packets.Pingresp{}), protocolError},
		"AUTH":                       {[]byte{0xF0, 0}, protocolError},
		"QoS 3":                      {[]byte{0x36, 6, 0, 1, 'a', 0, 1, 0}, protocolError},
		"packet id 0":                {encode(message("a", "", 1)), protocolError},
		"wildcard in a topic":        {publish("a/+", packets.Properties{}), protocolError},
		"wildcard in Response Topic": {publish("a", packets.Properties{ResponseTopic: "#"}), protocolError},
		"no topic":                   {publish("", packets.Properties{}), protocolError},
		"unknown alias":              {publish("", packets.Properties{TopicAlias: new(uint16(1))}), protocolError},
		"alias 0":                    {publish("a", packets.Properties{TopicAlias: new(uint16(0))}), 0x94},
		"alias over the maximum":     {publish("a", packets.Properties{TopicAlias: new(uint16(65))}), 0x94},
		"topic that is not UTF-8":    {[]byte{0x30, 4, 0, 1, 0xFF, 0}, malformedPacket},
		"length of five bytes":       {[]byte{0x30, 0x80, 0x80, 0x80, 0x80, 0}, malformedPacket},
		"flags of SUBSCRIBE":         {[]byte{0x80, 7, 0, 1, 0, 0, 1, 'a', 0}, malformedPacket},
		"SUBSCRIBE of nothing":       {[]byte{0x82, 3, 0, 1, 0}, protocolError},
		"Retain Handling 3":          {subscribe(packets.SubOptions{Topic: "a", RetainHandling: 3}), protocolError},
		"shared and No Local":        {subscribe(packets.SubOptions{Topic: "$share/g/a", NoLocal: true}), protocolError},
	} {
		t.Run(name, func(t *testing.T) {
			client := mqtt.Connect(t, g.MQTT)
			client.Write(c.packet)
			contains(t, client.Ended(c.reason), "It is not valid MQTT")
		})
	}

	early := mqtt.Dial(t, g.MQTT)
	early.Send(message("a", "before CONNECT", 0))
	early.Closed()
}

func TestKeepAliveEndsASilentConnectionAndPublishesItsWill(t *testing.T) {
	g := start(t, gatewaytest.Open)
	watcher := g.connect().Subscribe(1, "gone")
	watcher.Send(&packets.Pingreq{})
	mqtt.Expect[*packets.Pingresp](watcher)

	began := time.Now()
	g.connect(mqtt.Will("gone", "silent"), func(p *packets.Connect) { p.KeepAlive = 1 }).Ended(0x8D)
	if waited := time.Since(began); waited < 1500*time.Millisecond {
		t.Errorf("it was ended after %v, before one and a half times its keep alive", waited)
	}
	watcher.Gets("silent")
}

func TestCleanStopAnswersWhatItReadAndSaysWhy(t *testing.T) {
	g := start(t, gatewaytest.Open)
	g.connect(mqtt.Persistent("watcher")).Subscribe(1, "gone").Leave()
	modern, old := g.connect(mqtt.Will("gone", "stopped")), g.connect(mqtt.Level(4))
	g.Stop()
	modern.Ended(shuttingDown)
	old.Closed()
	g.Start()
	g.connect(mqtt.Persistent("watcher")).Gets("stopped")
}
