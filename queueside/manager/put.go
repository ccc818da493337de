package manager

import (
	"strings"

	"github.com/txgate/txgate/queueside"
)

// CheckRoom refuses messages that a user wants to put beyond a queue's limits.
func (tx *Tx) CheckRoom(user, name string, messages, bytes int64) *queueside.Refusal {
	q := tx.queue(name)
	switch {
	case q.rules.MaxBytes > 0 && bytes > int64(q.rules.MaxBytes) && messages == 1:
		return queueside.Refuse(queueside.QueueFull, "Queue %s takes at most %d bytes. Send less, or raise its max_bytes.", name, q.rules.MaxBytes)
	case q.rules.MaxDepth > 0 && q.Depth()+messages > q.rules.MaxDepth:
		return queueside.Refuse(queueside.QueueFull, "Queue %s is at its max_depth of %d. Try again when it has drained.", name, q.rules.MaxDepth)
	case q.rules.MaxBytes > 0 && q.Bytes+bytes > int64(q.rules.MaxBytes):
		return queueside.Refuse(queueside.QueueFull, "Queue %s is at its max_bytes of %d. Try again when it has drained.", name, q.rules.MaxBytes)
	case q.isNew():
		return tx.CheckMaking(user, 1)
	}
	return nil
}

// WouldMake reports whether a put would make the queue.
func (tx *Tx) WouldMake(name string) bool { return tx.queue(name).isNew() }

// CheckMaking refuses more new queues than a user may still make.
func (tx *Tx) CheckMaking(user string, queues int64) *queueside.Refusal {
	if limit := int64(tx.m.config.Limits.UserQueues); tx.countMade(user, 0)+queues > limit {
		return queueside.Refuse(queueside.LimitExceeded, "You may make %d queues. Use those, or raise limits.user_queues.", limit)
	}
	return nil
}

func (q *queue) isNew() bool { return q.rules.onFirstUse && !q.stored && q.maker == "" }

// countMade changes and returns the number of queues that a user has made.
func (tx *Tx) countMade(user string, change int64) int64 {
	return tx.Count(queueside.SpaceSystem.Key("queues made", user), change)
}

// Put adds a copy of a message to a queue, whatever the queue's limits: call
// CheckRoom first. A long body is moved to a blob, which copies then share.
func (tx *Tx) Put(name string, original *queueside.Message) {
	tx.Retain(original)
	q, msg := tx.queue(name), *original
	if q.isNew() {
		q.maker = strings.Clone(msg.From)
		tx.countMade(q.maker, 1)
	}
	if msg.ID == (queueside.ID{}) {
		msg.ID = queueside.NewID()
	}
	if msg.Committed == 0 {
		msg.Committed = tx.now
	}
	switch {
	case msg.Expires != 0:
	case msg.TTL > 0:
		msg.Expires = msg.Committed.Add(msg.TTL)
	case q.rules.TTL > 0:
		msg.Expires = tx.now.Add(q.rules.TTL)
	}
	tx.touch(q)
	q.Put++
	q.Bytes += msg.Size()
	q.lastSeq++
	switch {
	case q.inSession(&msg):
		tx.addToSession(q, q.lastSeq, &msg)
	case q.dueAt(&msg) > tx.now:
		q.Delayed++
		key := queueside.Numbered(queueside.Numbered(queueside.SpaceDelayed.Key(name), uint64(q.dueAt(&msg))), q.lastSeq)
		tx.createSingle(q, key, &msg)
	default:
		tx.appendToLane(q, &msg)
	}
}

// inSession reports whether the queue orders the message within a session. Dead
// letters are not: one that nobody holds must never hide the others.
func (q *queue) inSession(msg *queueside.Message) bool {
	return msg.Session != "" && !q.rules.FIFO && !q.rules.NoSessions && (msg.Extra == nil || msg.Extra.Origin == "")
}

func (q *queue) dueAt(msg *queueside.Message) queueside.Time {
	if q.rules.FIFO || msg.Delay <= 0 {
		return 0
	}
	return msg.Committed.Add(msg.Delay)
}

// expiresAt is never for a message that the queue will not expire.
func (q *queue) expiresAt(msg *queueside.Message) queueside.Time {
	if msg.Expires == 0 || q.rules.KeepExpired {
		return never
	}
	return msg.Expires
}

// rank orders priorities as they are delivered, from zero.
func (q *queue) rank(msg *queueside.Message) uint8 {
	if q.rules.FIFO {
		return 0
	}
	return queueside.MaxPriority - min(msg.Priority, queueside.MaxPriority)
}
