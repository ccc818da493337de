package manager

import (
	"cmp"

	"github.com/txgate/txgate/queueside"
)

// The reasons that the queue manager itself gives for a dead letter.
const (
	ReasonExpired       = "expired"
	ReasonMaxDeliveries = "max_deliveries"
)

// leave accounts for a message that has left its queue.
func (tx *Tx) leave(q *queue, msg *queueside.Message, reason string) {
	q.Bytes -= msg.Size()
	tx.Release(msg)
	if msg.Extra != nil {
		for _, hook := range tx.m.hooks.leave {
			hook(tx, q.Name, msg, reason)
		}
	}
}

func (tx *Tx) deadLetter(q *queue, msg *queueside.Message, reason string) {
	q.DeadLettered++
	tx.DeadLetter(q.Name, msg, reason)
	tx.leave(q, msg, reason)
}

// DeadLetter puts a copy of a message on the dead-letter queue of origin, a
// queue that it has left or could not enter. It never fails: if that queue is
// full, or the message is a dead letter already, it goes to the default one.
func (tx *Tx) DeadLetter(origin string, original *queueside.Message, reason string) {
	msg, extra := *original, original.Extras()
	target := cmp.Or(extra.DeadLetter, tx.queue(origin).rules.DeadLetter, queueside.DeadQueue)
	if extra.Origin != "" || target == origin || tx.CheckRoom(msg.From, target, 1, msg.Size()) != nil {
		target = queueside.DeadQueue
	}
	if extra.Origin == "" {
		extra.Origin, extra.Reason = origin, reason
	}
	extra.More, extra.Verdict = false, ""
	msg.Extra = &extra
	msg.Delay, msg.TTL, msg.Expires, msg.Deliveries = 0, 0, 0, 0
	tx.Put(target, &msg)
}

// sweepTime rounds an expiry up, so that neighbours share a timer and a run is
// not rewritten for each. A claim checks the exact time. Never becomes zero.
func sweepTime(expires queueside.Time) queueside.Time {
	const step = 100
	if expires > never-step {
		return 0
	}
	return max(step, (expires+step-1)/step*step)
}

// sweep handles the timer of a record of messages: it dead-letters those that
// have expired, and makes ready one whose delay is over.
func (tx *Tx) sweep(key string) {
	value := tx.Get(key)
	if value == nil {
		return
	}
	names, _ := queueside.KeyNames(key, 1)
	q := tx.queue(names[0])
	var msg queueside.Message
	if queueside.Space(key[0]) == queueside.SpaceDelayed {
		if tx.decodeMessage(key, value, &msg); q.expiresAt(&msg) > tx.now {
			tx.touch(q)
			tx.Delete(key)
			q.Delayed--
			q.lastSeq++
			tx.appendToLane(q, &msg)
			return
		}
	}
	tx.siftRecord(q, queueside.Record{Key: key, Value: value}, 0, func(msg *queueside.Message) Choice {
		if q.expiresAt(msg) > tx.now {
			return Keep
		}
		q.DeadLettered++
		tx.DeadLetter(q.Name, msg, ReasonExpired)
		return removeExpired
	})
	tx.Stir(q.Name)
}
