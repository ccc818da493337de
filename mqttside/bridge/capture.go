package bridge

import (
	"slices"

	mqtt "github.com/eclipse/paho.mqtt.golang"

	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// capturedFrom is the sender of a captured message. MQTT does not name the publisher.
const capturedFrom = "$broker"

// captureQueues returns the queues that capture a topic, each once.
func (b *Bridge) captureQueues(topic string) (queues []string) {
	if len(b.settings.Capture) == 0 || b.g.Prefix.Classify(topic).Kind != wire.Ordinary {
		return nil
	}
	for filter, queue := range b.settings.Capture {
		if queueside.TopicMatches(filter, topic) && !slices.Contains(queues, queue) {
			queues = append(queues, queue)
		}
	}
	return queues
}

// capture queues one of the broker's ordinary messages. Its publisher cannot be
// refused any more, so what does not fit is dead-lettered.
func (b *Bridge) capture(tx *manager.Tx, m mqtt.Message) {
	if m.Topic() == markerTopic(b.g.Prefix) {
		b.marks.arrive(m.Payload())
		return
	}
	queues := b.captureQueues(m.Topic())
	if len(queues) == 0 || b.isEcho(tx, m) {
		return
	}
	msg := queueside.Message{ID: queueside.NewID(), From: capturedFrom, Topic: m.Topic(), Body: m.Payload(), Priority: queueside.DefaultPriority}
	for _, queue := range queues {
		refusal := tx.CheckRoom(msg.From, queue, 1, msg.Size())
		if limit := int64(b.g.Config.Limits.Message); msg.Size() > limit {
			refusal = queueside.Refuse(queueside.TooLarge, "A message has at most %d bytes. Raise limits.message, and redrive it.", limit)
		}
		if refusal != nil {
			tx.DeadLetter(queue, &msg, refusal.Error())
		} else {
			tx.Put(queue, &msg)
		}
	}
}
