package broker_test

import (
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	mqtt "github.com/txgate/txgate/mqttside/broker/mqtttest"
)

func willDelay(seconds uint32) mqtt.Option {
	return func(p *packets.Connect) { p.WillProperties.WillDelayInterval = &seconds }
}

func TestWillIsPublishedUnlessTheClientSaysGoodbye(t *testing.T) {
	g := start(t, gatewaytest.Open)
	g.eachLevel(func(t *testing.T, g gateway, level mqtt.Option) {
		watcher := g.connect().Subscribe(1, "gone")
		g.connect(level, mqtt.Will("gone", "left")).Leave()
		g.connect(level, mqtt.Will("gone", "crashed")).Crash()
		g.connect(level, mqtt.Will("gone", "taken over"), mqtt.ID("c"))
		g.connect(level, mqtt.ID("c"))
		watcher.Gets("crashed", "taken over")
	})

	watcher := g.connect().Subscribe(1, "gone")
	for _, withWill := range [][]byte{{0xE0, 1, 4}, {0xE0, 2, 4, 0}} {
		c := g.connect(mqtt.Will("gone", "asked for"))
		c.Write(withWill)
		c.Closed()
		watcher.Gets("asked for")
	}

	g.connect(mqtt.Will("state", "off"), func(p *packets.Connect) {
		p.WillRetain, p.WillQOS = true, 2
		p.WillProperties = &packets.Properties{User: []packets.User{{Key: "why", Value: "battery"}}}
	}).Crash()
	will := g.connect().Subscribe(2, "state").Holds("off")[0]
	equal(t, "QoS", will.QoS, 2)
	equal(t, "property", mqtt.Property(will, "why"), "battery")
}

func TestWillDelay(t *testing.T) {
	g := start(t, gatewaytest.Open)
	watcher := g.connect().Subscribe(1, "gone")
	const hour = 3600

	g.connect(mqtt.Persistent("back"), mqtt.Will("gone", "came back in time"), willDelay(hour)).Crash()
	g.connect(mqtt.Persistent("back")).Crash()
	g.connect(mqtt.ID("back")).Leave()
	watcher.Quiet() // [MQTT-3.1.3-9]

	// The end of the session cuts the delay short.
	g.connect(mqtt.Will("gone", "no session"), willDelay(hour)).Crash()
	g.connect(mqtt.Persistent("fresh"), mqtt.Will("gone", "clean start"), willDelay(hour)).Crash()
	g.connect(mqtt.ID("fresh"))
	g.connect(mqtt.Expiring("brief", 1), mqtt.Will("gone", "session expired"), willDelay(hour)).Crash()
	watcher.Gets("no session", "clean start", "session expired")

	began := time.Now()
	g.connect(mqtt.Persistent("late"), mqtt.Will("gone", "delayed"), willDelay(1)).Crash()
	watcher.Gets("delayed")
	if waited := time.Since(began); waited < 990*time.Millisecond {
		t.Errorf("the will came after %v", waited)
	}
}

func TestWillsSurviveAKill(t *testing.T) {
	eachStore(t, gatewaytest.Open, func(_ *testing.T, g gateway) {
		g.connect(mqtt.Persistent("watcher")).Subscribe(1, "gone").Leave()
		g.connect(mqtt.Will("gone", "at once"))
		g.connect(mqtt.Will("gone", "delayed"), mqtt.Persistent("c"), willDelay(1))
		g.Restart()
		g.connect(mqtt.Persistent("watcher")).Gets("at once", "delayed")
		g.Restart()
		g.connect(mqtt.Persistent("watcher")).Quiet()
	})
}

func TestWillMayPutOrRunACommand(t *testing.T) {
	g := start(t, gatewaytest.Anyone+"queues: {q: {}, full: {max_depth: 1}}")
	replies := g.connect().Subscribe(1, responses)
	c := g.connect(mqtt.Will(commands, "backout tx=X"))
	c.Publish(commands, "put tx=X begin id=1 queue=q body=never")
	c.Crash()
	replies.Gets("ok op=put id=1 tx=X state=open count=1", "ok op=backout tx=X state=backed_out")

	g.connect(mqtt.Will("/proxy/queues/q", "last words")).Crash()
	g.connect().Subscribe(1, "/proxy/queues/q").Gets("last words")

	// Nobody is left to send it again.
	g.connect(mqtt.Will("/proxy/queues/full", "first")).Crash()
	g.connect(mqtt.Will("/proxy/queues/full", "second")).Crash()
	equal(t, "dead letters", g.deadLetters(1), []string{"second QUEUE_FULL"})

	g.refuses(0x90, mqtt.Will(commands, "dance"))
	g.refuses(0x90, mqtt.Will(commands, "backout tx=X user=al pass=stored"))
	g.refuses(0x90, mqtt.Will("/proxy/queues/nowhere", ""))
}
