package broker_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	mqtt "github.com/txgate/txgate/mqttside/broker/mqtttest"
)

func TestRetainedMessagesSurviveAKill(t *testing.T) {
	eachStore(t, gatewaytest.Open, func(t *testing.T, g gateway) {
		large := strings.Repeat("large ", 60_000)
		source, lowest := g.connect().Subscribe(1, responses), retained("a/d", "at QoS 0")
		lowest.QoS = 0
		source.PublishAll(lowest, retained("a", "parent"), retained("a/b", "old"), retained("a/b", large),
			retained("a/c", "cleared"), retained("a/c", ""), retained("ab", "neighbour"))
		source.Publish("a/b", "not retained")
		source.Publish(commands, "publish topic=a/e retain body=by command")
		g.Restart()

		g.eachLevel(func(t *testing.T, g gateway, level mqtt.Option) {
			c := g.connect(level).Subscribe(1, "a/#")
			for i, msg := range c.Holds("parent", large, "at QoS 0", "by command") {
				equal(t, "RETAIN", msg.Retain, true)
				equal(t, "QoS", msg.QoS, []byte{1, 1, 0, 1}[i])
			}
			c.Quiet()
			g.connect(level).Subscribe(0, "+").Gets("parent", "neighbour")
		})
	})
}

func TestRetainOptions(t *testing.T) {
	g := start(t, gatewaytest.Open)
	source := g.connect()
	source.PublishAll(retained("t", "kept"))
	for handling, want := range [][]string{{"kept", "kept"}, {"kept"}, nil} {
		c := g.connect()
		for range 2 {
			c.TrySubscribe(packets.SubOptions{Topic: "t", RetainHandling: byte(handling)}, 0)
		}
		c.Gets(want...)
	}
	g.connect().Subscribe(1, "$share/g/t").Quiet()

	plain, asPublished := g.connect().Subscribe(1, "live"), g.connect()
	asPublished.TrySubscribe(packets.SubOptions{Topic: "live", RetainAsPublished: true}, 0)
	source.PublishAll(retained("live", "x"))
	equal(t, "RETAIN of a live message", plain.Take().Retain, false)
	equal(t, "RETAIN as published", asPublished.Take().Retain, true)
}

func TestALongReplayGoesOnAfterAKill(t *testing.T) {
	g := start(t, gatewaytest.Open)
	var all []*packets.Publish
	for _, n := range numbers(400) {
		all = append(all, retained("r/"+n, n))
	}
	g.connect().PublishAll(all...)
	want := slices.Sorted(slices.Values(numbers(400)))

	c := g.connect(mqtt.Persistent("c"), mqtt.ReceiveMaximum(5)).Subscribe(1, "r/+")
	c.Acknowledge(c.Holds(want[:5]...)...)
	c.Sync()
	g.Restart()
	g.connect(mqtt.Persistent("c"), mqtt.ReceiveMaximum(50)).Gets(want[5:]...)
	g.connect().Subscribe(0, "r/+").Gets(want...)
	g.connect(mqtt.ReceiveMaximum(7)).Subscribe(1, "#").Gets(want...)
}

func TestMessageExpiry(t *testing.T) {
	g := start(t, gatewaytest.Open)
	g.connect(mqtt.Persistent("c")).Subscribe(1, "t/#").Leave()
	brief, lasting := retained("t/brief", "brief"), retained("t/lasting", "lasting")
	brief.Properties.MessageExpiry, lasting.Properties.MessageExpiry = new(uint32(1)), new(uint32(3600))
	g.connect().PublishAll(lasting, brief, mqtt.Message("t/forever", "forever"))
	g.Restart()
	equal(t, "dead letters", g.deadLetters(1), []string{"brief expired"})

	stored, late := g.connect(mqtt.Persistent("c")), g.connect().Subscribe(1, "t/#")
	for _, c := range []*mqtt.Client{stored, late} {
		if left := *c.Holds("lasting")[0].Properties.MessageExpiry; left >= 3600 || left < 3000 {
			t.Errorf("%d seconds are left of an hour, after waiting more than one", left) // [MQTT-3.3.2-6]
		}
	}
	equal(t, "expiry of a message without one", stored.Holds("forever")[0].Properties.MessageExpiry, nil)
	late.Quiet()
}
