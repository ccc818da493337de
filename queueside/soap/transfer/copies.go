package transfer

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/forward"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
)

const (
	// maxGrace is the most that an acknowledgement may be late, for a message
	// that arrived at the last moment.
	maxGrace = time.Minute
	// maxAttempt is more messages than an attempt could hold in memory.
	maxAttempt = 1 << 24
)

// copies is the sender's state machine, past the forward acknowledgement. A
// message that is Captured is the forwarder's. One that is Sent or Transferred is
// a claim here, of its attempt and numbered as in it. Delivered deletes it, and
// Error makes it a dead letter.
type copies struct {
	remote  string
	timeout time.Duration
	// some says that there were copies at the last count, and signal that it was set.
	some   atomic.Bool
	signal chan struct{}
}

// stage is a copy's state, and when that times out. It is the claim's note.
type stage struct {
	due         queueside.Time
	transferred bool
}

func stageOf(c *manager.Claim) stage { return stage{queueside.Time(c.Note >> 1), c.Note&1 == 1} }

func (s stage) note() uint64 {
	if s.transferred {
		return uint64(s.due)<<1 | 1
	}
	return uint64(s.due) << 1
}

func (k *copies) queue() string { return queueside.SentQueue(k.remote) }

func (k *copies) owner(attempt queueside.ID) string { return k.queue() + "/" + attempt.String() }

func timerOf(c *manager.Claim) string { return queueside.Numbered(sent.Key(c.Owner), c.Number) }

// count reports whether there are copies, and tells the collector.
func (k *copies) count(tx *manager.Tx) bool {
	some := tx.Stats(k.queue()).Depth() > 0
	if k.some.Store(some); some {
		nudge(k.signal)
	}
	return some
}

// awaited waits until there are copies. It reports false if the context ends first.
func (k *copies) awaited(ctx context.Context) bool {
	for !k.some.Load() {
		select {
		case <-k.signal:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// keep takes over the messages that an attempt has handed on, and that want a
// later acknowledgement.
func (k *copies) keep(tx *manager.Tx, j *job, transferred bool) {
	queue, owner := k.queue(), k.owner(j.ID)
	for i, m := range j.messages {
		if m.transaction.Outcome != forward.Delivered || m.assurance == soap.AssureForward || transferred && m.assurance == soap.AssureTransfer {
			continue
		}
		msg, note := *m.Message.Message, soap.NoteOf(m.Message.Message)
		note.Assurance = m.assurance
		note.Attach(&msg)
		tx.Put(queue, &msg)
		k.enter(tx, tx.Claim(queue, manager.Taker{Owner: owner, Number: uint64(i)}), transferred)
	}
	tx.Each(queueside.Prefix(early.Key(owner)), func(stored queueside.Record) {
		record, value := openRecord(stored)
		record.Remove(tx)
		e, _ := soap.ReadXML(value.Rest(), "") // We wrote it.
		if ack, fault := ReadAcknowledgement(e); fault == nil {
			k.apply(tx, ack)
		}
	})
	k.count(tx)
}

// enter starts the time of a copy's stage.
func (k *copies) enter(tx *manager.Tx, c *manager.Claim, transferred bool) {
	s, due := stageOf(c), tx.Now().Add(k.timeout)
	if expires := c.Message.Expires; expires != 0 {
		due = min(due, expires)
	}
	tx.MoveTimer(&s.due, due.Add(min(k.timeout/2, maxGrace)), timerOf(c))
	s.transferred = transferred
	c.Note = s.note()
	tx.SaveClaim(c)
}

// hear takes an acknowledgement. One that finds no copy may have overtaken the
// forward acknowledgement, and is kept for that.
func (k *copies) hear(tx *manager.Tx, ack *Acknowledgement) {
	if attempt, _, ours := splitMessageID(ack.MessageID); ours && !k.apply(tx, ack) {
		appendRecord(tx, early.Key(k.owner(attempt)), soap.WriteXML(ack.Element()), tx.Now().Add(k.timeout))
	}
}

// apply moves copies on, and reports whether it found any.
func (k *copies) apply(tx *manager.Tx, ack *Acknowledgement) (found bool) {
	attempt, message, _ := splitMessageID(ack.MessageID)
	owner := k.owner(attempt)
	if ack.Stage == soap.AssureDelivery {
		c := tx.FindClaim(owner, uint64(message))
		if c != nil && ack.Fault != nil {
			fail(tx, c, ack.Fault.Error())
		} else if c != nil {
			forget(tx, c)
		}
		return c != nil
	}
	outcome := ack.Outcome
	if outcome == nil {
		if ack.Fault == nil {
			return true
		}
		return refuseRest(tx, owner, message, ack.Fault)
	}
	refusalOf := outcome.refusals()
	for i := outcome.From; i < min(outcome.To, maxAttempt); i++ {
		c := tx.FindClaim(owner, uint64(i))
		found = found || c != nil
		switch refusal := refusalOf(i); {
		case c == nil, stageOf(c).transferred:
		case refusal != nil:
			fail(tx, c, reasonOf(refusal))
		case soap.NoteOf(&c.Message).Assurance == soap.AssureDelivery:
			k.enter(tx, c, true)
		default:
			forget(tx, c)
		}
	}
	return found
}

// refuseRest fails an attempt's transactions from the one that has a message.
func refuseRest(tx *manager.Tx, owner string, message int64, fault *soap.Fault) (found bool) {
	var transaction []*manager.Claim
	for _, c := range tx.Claims(owner) {
		if n := len(transaction); n > 0 && (!transaction[n-1].Message.Extras().More || transaction[n-1].Number+1 != c.Number) {
			transaction = transaction[:0]
		}
		if transaction = append(transaction, c); int64(c.Number) < message {
			continue
		}
		for _, c := range transaction {
			if !stageOf(c).transferred {
				fail(tx, c, fault.Error())
			}
		}
		transaction, found = transaction[:0], true
	}
	return found
}

func reasonOf(refusal *queueside.Refusal) string {
	if refusal.Code == Expired {
		return manager.ReasonExpired
	}
	return refusal.Error()
}

func forget(tx *manager.Tx, c *manager.Claim) {
	tx.StopTimer(stageOf(c).due, timerOf(c))
	tx.Settle(c)
}

// fail moves a copy to its error queue. Its origin is the remote's own queue, so
// that a redrive sends it again.
func fail(tx *manager.Tx, c *manager.Claim, reason string) {
	tx.DeadLetter(queueside.RemoteQueue(strings.TrimPrefix(c.Queue, queueside.SentQueue(""))), &c.Message, reason)
	forget(tx, c)
}

// timeOut needs no settings, so it also serves a remote that left the config.
func timeOut(tx *manager.Tx, key string) {
	names, _ := queueside.KeyNames(key, 2)
	c := tx.FindClaim(names[1], queueside.KeyNumber(key))
	if c == nil {
		return
	}
	cause, missing := "timeout", "no transfer acknowledgement came, so it may or may not have arrived"
	if expires := c.Message.Expires; expires != 0 && expires <= tx.Now() {
		cause = manager.ReasonExpired
	}
	if stageOf(c).transferred {
		missing = "it arrived, but no delivery acknowledgement came"
	}
	fail(tx, c, cause+": "+missing)
}
