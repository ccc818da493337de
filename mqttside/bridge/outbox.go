package bridge

import (
	"sync/atomic"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn/engine"
)

// OutboxQueue holds the replies and publishes that the broker has yet to acknowledge.
const OutboxQueue = "$bridge"

const (
	// packetOverhead is the most that a PUBLISH takes besides its topic and payload.
	packetOverhead = 9
	// leastReply is a size that any broker is taken to accept.
	leastReply = 512
	// maxStrikes is how many connections in a row one message may end.
	maxStrikes = 3
)

// outbox is the engine's sink for topics, and takes replies too.
type outbox struct {
	b *Bridge
	// replyPacket is max_packet, or less if the broker has proved to take less.
	// Any goroutine may read it.
	replyPacket atomic.Int64
	claims      uint64

	// A broker refuses a packet by hanging up, without saying which. So the
	// suspects, those that were under way, are sent again one at a time.
	suspects int
	accused  queueside.ID
	strikes  int
}

func (o *outbox) prepare(b *Bridge) {
	o.b = b
	o.replyPacket.Store(int64(b.settings.MaxPacket))
	b.g.Manager.InternalQueues(OutboxQueue, manager.Rules{FIFO: true, Queue: configs.Queue{DeadLetter: queueside.DeadQueue}})
}

func packetSize(topic string, msg *queueside.Message) int64 {
	return packetOverhead + int64(len(topic)) + msg.Size()
}

func (o *outbox) maxReply(topic string) int {
	return max(1, int(o.replyPacket.Load())-packetOverhead-len(topic))
}

// Check refuses a publish that the broker would not take, or that has no room to wait.
func (o *outbox) Check(tx *manager.Tx, topic string, msg *queueside.Message, _ *engine.Tally) *queueside.Refusal {
	if limit := int64(o.b.settings.MaxPacket); packetSize(topic, msg) > limit {
		return queueside.Refuse(queueside.TooLarge, "The broker takes packets of %d bytes. Use a queue, or raise mqtt.broker.max_packet.", limit)
	}
	limits := &o.b.g.Config.Limits
	if backlog := tx.Stats(OutboxQueue); backlog.Depth() >= int64(limits.SessionMessages) || backlog.Bytes >= int64(limits.SessionBytes) {
		return queueside.Refuse(queueside.QueueFull, "%d messages wait for the broker. Try again when it has taken them.", backlog.Depth())
	}
	return nil
}

// Deliver queues a committed publish.
func (o *outbox) Deliver(tx *manager.Tx, topic string, msg *queueside.Message) {
	out := *msg
	out.Topic, out.QoS, out.Extra = topic, 1, nil
	tx.Put(OutboxQueue, &out)
}

func (o *outbox) reply(tx *manager.Tx, topic string, qos byte, reply *wire.Reply) {
	// Only a client name that was refused is too long for a topic.
	if queueside.ValidTopic(topic) {
		tx.Put(OutboxQueue, &queueside.Message{Topic: topic, QoS: min(qos, 1), Body: reply.Append(nil)})
	}
}

// convict hears of the claims that were under way when the broker hung up, and
// reports whether the first has done that too often to be sent again.
func (o *outbox) convict(claims []*manager.Claim) bool {
	o.suspects = max(o.suspects, len(claims))
	if len(claims) != 1 {
		return false
	}
	if id := claims[0].Message.ID; id != o.accused {
		o.accused, o.strikes = id, 0
	}
	o.strikes++
	return o.strikes >= maxStrikes
}

// setAside takes a message that the broker will not accept out of the way. A
// device that misses a reply asks again, and is then sent a shorter one.
func (o *outbox) setAside(tx *manager.Tx, claim *manager.Claim) {
	msg := &claim.Message
	size := packetSize(msg.Topic, msg)
	o.b.log.Error("the broker hangs up on a message, which is set aside; set mqtt.broker.max_packet to the broker's limit",
		"topic", msg.Topic, "bytes", size)
	o.suspects, o.strikes = o.suspects-1, 0
	if o.b.g.Prefix.Classify(msg.Topic).Kind == wire.Responses {
		o.replyPacket.Store(min(o.replyPacket.Load(), max(size/2, leastReply)))
		tx.Settle(claim)
		return
	}
	tx.Reject(claim, "The broker hung up on it each time. Check the broker's limits on size and topics, and publish it again.")
}
