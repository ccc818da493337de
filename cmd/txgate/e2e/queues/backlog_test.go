package queues_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	mqtt "github.com/txgate/txgate/mqttside/broker/mqtttest"
)

// BenchmarkPastABacklog moves 500 messages through a queue that has 100,000
// others ahead of them, which no consumer may take.
func BenchmarkPastABacklog(b *testing.B) {
	for _, backlog := range []struct{ name, fields string }{{"none", ""}, {"delayed", "delay=1h"}, {"held", "session=held"}} {
		b.Run(backlog.name, func(b *testing.B) {
			g := gatewaytest.Start(b, gatewaytest.Open)
			if d := g.Device("holder"); backlog.fields != "" {
				for range 20 {
					d.Expect("batch"+strings.Repeat("\nput queue=q priority=9 "+backlog.fields+" body=x", 5000), "ok")
				}
				d.Expect("get tx=X begin id=1 queue=q", "ok")
			}
			source, consumer := mqtt.Connect(b, g.MQTT), mqtt.Connect(b, g.MQTT, mqtt.ReceiveMaximum(500)).Subscribe(1, queueTopic+"q")
			bodies := slices.Repeat([]string{"passing"}, 500)
			for b.Loop() {
				source.Publish(queueTopic+"q", bodies...)
				var acks []packets.Packet
				for _, msg := range consumer.Holds(bodies...) {
					acks = append(acks, &packets.Puback{PacketID: msg.PacketID})
				}
				consumer.Send(acks...)
			}
		})
	}
}
