package forward

import (
	"cmp"
	"slices"
	"time"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

const (
	// A transaction that waits for room is tried after a pause between these.
	minPause, maxPause = 10 * time.Millisecond, time.Second
	// carefulFor is how long a siding expects a full destination to fill again.
	carefulFor = 5 * time.Second
)

// settle records the outcomes of the attempt that is out.
func (l *lane) settle(tx *manager.Tx) {
	attempt := l.out
	if attempt.OnSettle != nil {
		attempt.OnSettle(tx)
	}
	var again []*Transaction
	var cause *queueside.Refusal
	delivered := l.r.totals.Messages
	for _, t := range attempt.Transactions {
		if !l.r.conclude(tx, t, len(attempt.Transactions) == 1) {
			again, cause = append(again, t), cmp.Or(cause, t.blocked)
		}
	}
	l.out, l.record.through = nil, 0
	l.window = min(2*l.window, l.r.traits.BatchMessages)
	if l.r.totals.Messages > delivered {
		l.pause = 0
	}
	if cause != nil {
		l.holdOff(tx, cause)
	}
	if again != nil {
		l.waiting = append(again, l.waiting...)
		l.weigh(tx)
	}
}

// conclude acts on a transaction's outcome, and reports whether that ended it.
func (r *remote) conclude(tx *manager.Tx, t *Transaction, wasAlone bool) (ended bool) {
	r.totals.Messages += int64(len(t.Messages))
	if !t.drop(tx, func(msg *Message) bool { return msg.Arrived || t.Outcome == Delivered }) {
		r.totals.Transactions++
		if t.Direct() {
			r.f.options.Resolve(tx, t.verdict, nil)
		}
		return true
	}
	r.totals.Messages -= int64(len(t.Messages))
	if t.Outcome != Refused {
		return false
	}
	switch lasting := !Passing(t.Refusal); {
	case t.Direct() && !t.Begun && (lasting || wasAlone), !t.Direct() && lasting:
		r.giveUp(tx, t, t.Refusal)
		return true
	case t.Direct() && !t.Begun:
		// Those that went with it may have taken its room.
		t.alone = true
	default:
		t.alone, t.blocked = true, t.Refusal
	}
	return false
}

// Passing reports whether a refusal may end with nobody's help.
func Passing(refusal *queueside.Refusal) bool {
	return refusal != nil && slices.Contains([]queueside.Code{queueside.QueueFull, queueside.StoreFull, queueside.Unavailable}, refusal.Code)
}

// giveUp backs a direct transaction out, and dead-letters a forwarded one.
func (r *remote) giveUp(tx *manager.Tx, t *Transaction, refusal *queueside.Refusal) {
	if !t.Direct() {
		r.health.trouble("the remote refused a forwarded transaction; it is now in the dead-letter queue", refusal)
		r.deadLetter(tx, t, refusal.Error())
		return
	}
	r.totals.BackedOut++
	t.settle(tx)
	r.f.options.Resolve(tx, t.verdict, refusal)
}

func (r *remote) deadLetter(tx *manager.Tx, t *Transaction, reason string) {
	r.totals.DeadLettered += int64(len(t.Messages))
	t.deadLetter(tx, r.queue, reason)
}

// holdOff paces the retries of a transaction that the remote cannot take yet.
func (l *lane) holdOff(tx *manager.Tx, cause *queueside.Refusal) {
	l.r.health.trouble("the remote cannot take a transaction yet; it will be tried again", cause)
	l.cause, l.pause = cause, min(max(2*l.pause, minPause), maxPause)
	l.retryAt = tx.Now().Add(l.pause)
	if l.slot > 0 {
		l.carefulUntil, l.window = tx.Now().Add(carefulFor), 1
	}
	time.AfterFunc(l.pause+time.Millisecond, func() { l.f.options.Manager.Submit(manager.Func(l.advance)) })
}

// follows reports whether a transaction must not pass those on a siding.
func (ln *line) follows(t *Transaction) bool {
	siding, _ := ln.holder(t)
	return siding != nil
}

// divert takes off the main lane the transactions that must wait, so that the
// rest can pass. None passes an earlier one with which it shares a destination.
func (l *lane) divert(tx *manager.Tx) {
	ln := l.line
	if l.slot > 0 || len(ln.held) == 0 && !slices.ContainsFunc(l.waiting, func(t *Transaction) bool { return t.blocked != nil }) {
		return
	}
	ahead := map[queueside.Destination]bool{}
	l.waiting = slices.DeleteFunc(l.waiting, func(t *Transaction) bool {
		siding, several := ln.holder(t)
		switch {
		case siding == nil && t.blocked == nil:
		case t.Direct() && !t.Begun:
			// Its device is better served by a refusal than by a wait.
			l.r.giveUp(tx, t, cmp.Or(siding.cause,
				queueside.Refuse(queueside.QueueFull, "Earlier messages wait for room at %s. Try again later.", l.r.name)))
			return true
		case several, slices.ContainsFunc(t.Messages, func(msg *Message) bool { return ahead[msg.To] }):
		case ln.shunt(tx, t, siding):
			return true
		}
		for _, msg := range t.Messages {
			ahead[msg.To] = true
		}
		return false
	})
}
