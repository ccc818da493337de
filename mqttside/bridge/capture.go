package bridge

import (
	"crypto/sha256"
	"slices"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"

	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// capturedFrom is the sender of a captured message. MQTT does not name the publisher.
const capturedFrom = "$broker"

// An echo is waited for this long, and one that came may come again for this long.
// Both count only while the bridge is connected.
const (
	echoPatience = 10 * time.Minute
	echoMemory   = time.Minute
)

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

// echo counts the copies of a publish that the broker will send back. The queues
// got theirs at the commit, and MQTT 3.1.1 cannot ask the broker to leave them out.
type echo struct {
	key      string
	expected uint64
	// forgetAt is zero if there is no record.
	forgetAt queueside.Time
}

func echoKey(topic string, payload []byte) string {
	hash := sha256.New()
	hash.Write(append([]byte(topic), 0))
	hash.Write(payload)
	return queueside.SpaceBridge.Key("echo") + string(hash.Sum(nil)[:16])
}

func loadEcho(tx *manager.Tx, key string) echo {
	d := queueside.NewDecoder(tx.Get(key))
	return echo{key: key, expected: d.Uint(), forgetAt: queueside.Time(d.Int())}
}

func (e *echo) keep() time.Duration {
	if e.expected > 0 {
		return echoPatience
	}
	return echoMemory
}

func (e *echo) save(tx *manager.Tx) {
	tx.MoveTimer(&e.forgetAt, tx.Now().Add(e.keep()), e.key)
	var value queueside.Encoder
	value.Uint(e.expected)
	value.Int(int64(e.forgetAt))
	tx.Set(e.key, value)
}

// expectEcho is for each attempt to publish, since any of them may arrive.
func (b *Bridge) expectEcho(tx *manager.Tx, topic string, payload []byte) {
	if len(b.captureQueues(topic)) > 0 {
		e := loadEcho(tx, echoKey(topic, payload))
		e.expected++
		e.save(tx)
	}
}

func (b *Bridge) isEcho(tx *manager.Tx, m mqtt.Message) bool {
	e := loadEcho(tx, echoKey(m.Topic(), m.Payload()))
	if e.expected == 0 {
		// One that was counted comes again if its acknowledgement was lost.
		return e.forgetAt != 0 && m.Duplicate()
	}
	e.expected--
	e.save(tx)
	return true
}

func (b *Bridge) forgetEcho(tx *manager.Tx, key string) {
	e := loadEcho(tx, key)
	if c := b.current; c != nil && c.subscribedAt != 0 && tx.Now().Sub(c.subscribedAt) >= e.keep() {
		tx.Delete(key)
		return
	}
	e.forgetAt = 0
	e.save(tx)
}
