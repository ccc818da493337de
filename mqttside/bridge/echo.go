package bridge

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"

	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// An echo is waited for this long, and one that came may come again for this long.
// Both count only while the bridge is connected.
const (
	echoPatience = 10 * time.Minute
	echoMemory   = time.Minute
)

// echo counts the copies of a publish that the broker will send back. The queues
// got theirs at the commit, and MQTT 3.1.1 cannot ask the broker to leave them out.
type echo struct {
	key      string
	expected uint64
	sentAt   queueside.Time
	// forgetAt is zero if there is no record.
	forgetAt queueside.Time
}

func echoKey(topic string, payload []byte) string {
	hash := sha256.New()
	hash.Write(append([]byte(topic), 0))
	hash.Write(payload)
	return queueside.SpaceBridge.Key("echo") + string(hash.Sum(nil)[:16])
}

func (b *Bridge) loadEcho(tx *manager.Tx, key string) echo {
	d := queueside.NewDecoder(tx.Get(key))
	e := echo{key: key, expected: d.Uint(), sentAt: queueside.Time(d.Int()), forgetAt: queueside.Time(d.Int())}
	if e.sentAt < b.marks.passed {
		e.expected = 0
	}
	return e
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
	value.Int(int64(e.sentAt))
	value.Int(int64(e.forgetAt))
	tx.Set(e.key, value)
}

// expectEcho is for each attempt to publish, since any of them may arrive.
func (c *connection) expectEcho(tx *manager.Tx, topic string, payload []byte) {
	if len(c.b.captureQueues(topic)) > 0 {
		e := c.b.loadEcho(tx, echoKey(topic, payload))
		e.expected, e.sentAt, c.unmarked = e.expected+1, tx.Now(), true
		e.save(tx)
	}
}

func (b *Bridge) isEcho(tx *manager.Tx, m mqtt.Message) bool {
	e := b.loadEcho(tx, echoKey(m.Topic(), m.Payload()))
	if m.Duplicate() {
		// It may have been counted already, and must not use up another's place.
		return e.forgetAt != 0
	}
	if e.expected == 0 {
		return false
	}
	e.expected--
	e.save(tx)
	return true
}

func (b *Bridge) forgetEcho(tx *manager.Tx, key string) {
	e := b.loadEcho(tx, key)
	if c := b.current; c != nil && c.subscribedAt != 0 && tx.Now().Sub(c.subscribedAt) >= e.keep() {
		tx.Delete(key)
		return
	}
	e.forgetAt = 0
	e.save(tx)
}

// marks ends the wait for echoes that will never come, so that no other client's
// equal message is taken for one. The gateway sends itself a marker after its
// publishes; once that is back, so is every echo that there will be.
type marks struct {
	// latest was queued at queuedAt. Passed is that time, of the last to come back.
	latest           []byte
	queuedAt, passed queueside.Time
}

// markerPatience is how long a marker may be under way before the next is sent.
const markerPatience = 10 * time.Second

// markerTopic is one that the gateway may write, and no device.
func markerTopic(prefix wire.Prefix) string { return prefix.Responses("$gateway", true) }

func (c *connection) mark(tx *manager.Tx) {
	m := &c.b.marks
	underWay := m.latest != nil && m.queuedAt >= c.subscribedAt && tx.Now().Sub(m.queuedAt) < markerPatience
	if !c.unmarked || underWay {
		return
	}
	c.unmarked, m.latest, m.queuedAt = false, []byte(rand.Text()), tx.Now()
	tx.Put(OutboxQueue, &queueside.Message{Topic: markerTopic(c.b.g.Prefix), QoS: 1, Body: m.latest})
}

func (m *marks) arrive(marker []byte) {
	if m.latest != nil && bytes.Equal(marker, m.latest) {
		m.latest, m.passed = nil, m.queuedAt
	}
}
