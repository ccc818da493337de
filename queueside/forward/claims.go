package forward

import (
	"slices"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// passingOwner owns the claims that end in the job that makes them.
const passingOwner = "$remote"

// A claim counts one delivery. A message with more is of a transaction that has
// Begun; unlike a claim's note, the count goes with it to another lane.
const begunDeliveries = 2

// claimTransaction claims a queue's next transaction, or returns nil. It counts
// the claims' numbers up from *number.
func claimTransaction(tx *manager.Tx, queue, owner string, number *uint64) *Transaction {
	var t *Transaction
	for more := true; more; {
		c := tx.Claim(queue, manager.Taker{Owner: owner, Number: *number + 1})
		if c == nil {
			break
		}
		*number++
		if t == nil {
			t = &Transaction{}
		}
		more = t.add(c)
	}
	return t
}

// loadTransactions returns the transactions that an owner has claimed.
func loadTransactions(tx *manager.Tx, owner string) (all []*Transaction) {
	more := false
	for _, c := range tx.Claims(owner) {
		if !more {
			all = append(all, &Transaction{})
		}
		more = all[len(all)-1].add(c)
	}
	return all
}

// add appends a claimed message, and reports whether another follows it.
func (t *Transaction) add(c *manager.Claim) (more bool) {
	extra := c.Message.Extras()
	msg := &Message{Message: &c.Message, To: queueside.Destination{Queue: extra.To}, claim: c}
	if extra.To == "" {
		msg.To.Topic = msg.Topic
	}
	t.Messages = append(t.Messages, msg)
	t.Begun = t.Begun || msg.Deliveries >= begunDeliveries
	t.verdict = extra.Verdict
	return extra.More
}

func (t *Transaction) last() *Message { return t.Messages[len(t.Messages)-1] }

func (t *Transaction) size() (bytes int64) {
	for _, msg := range t.Messages {
		bytes += msg.Size() + int64(msg.HeaderSize())
	}
	return bytes
}

// expired reports whether a forwarded transaction can no longer arrive whole. A
// direct one's time counts from its commit at the remote.
func (t *Transaction) expired(now queueside.Time) bool {
	return !t.Direct() && slices.ContainsFunc(t.Messages, func(msg *Message) bool {
		return msg.Expires != 0 && msg.Expires <= now
	})
}

// prepare gives the messages what a driver needs beyond the stored fields.
func (t *Transaction) prepare(tx *manager.Tx) {
	t.Outcome, t.Refusal = Unknown, nil
	room := int64(16 * pieceBytes)
	for _, msg := range t.Messages {
		msg.Time = tx.Wall(msg.Committed)
		switch {
		case t.Direct() && msg.TTL > 0:
			msg.Deadline = tx.Wall(tx.Now().Add(msg.TTL))
		case msg.Expires != 0:
			msg.Deadline = tx.Wall(msg.Expires)
		}
		if room -= msg.Size(); !msg.Loaded() && msg.Size() <= pieceBytes && room >= 0 {
			msg.Body = tx.ReadBody(msg.Message, 0, pieceBytes)
		}
	}
}

func (t *Transaction) settle(tx *manager.Tx) {
	for _, msg := range t.Messages {
		tx.Settle(msg.claim)
	}
}

// move puts the transaction at the end of another lane's queue.
func (t *Transaction) move(tx *manager.Tx, queue string) {
	for _, msg := range t.Messages {
		msg.Deliveries--
		tx.Put(queue, msg.Message)
	}
	t.settle(tx)
}

// deadLetter gives the transaction up. Its origin is the remote's own queue,
// whichever lane it was on, so that a redrive sends it again.
func (t *Transaction) deadLetter(tx *manager.Tx, origin, reason string) {
	for _, msg := range t.Messages {
		if msg.claim.Queue == origin {
			tx.Reject(msg.claim, reason)
			continue
		}
		tx.DeadLetter(origin, msg.Message, reason)
		tx.Settle(msg.claim)
	}
}

// drop settles the messages that are gone, and stores the rest as the whole
// transaction. It reports whether any are left.
func (t *Transaction) drop(tx *manager.Tx, gone func(*Message) bool) bool {
	t.Messages = slices.DeleteFunc(t.Messages, func(msg *Message) bool {
		if !gone(msg) {
			return false
		}
		tx.Settle(msg.claim)
		return true
	})
	if len(t.Messages) == 0 {
		return false
	}
	last := t.last()
	if extra := last.Extras(); extra.More || t.Begun && last.Deliveries < begunDeliveries {
		extra.More, extra.Verdict = false, t.verdict
		last.Extra = &extra
		if t.Begun {
			last.Deliveries = begunDeliveries
		}
		tx.SaveClaim(last.claim)
	}
	return true
}
