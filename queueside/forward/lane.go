package forward

import (
	"bytes"
	"slices"
	"time"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// lane takes transactions from its queue, under claims that the queue's name
// owns, so that they survive a crash and a change of leader. This file and
// outcomes.go are the writer's half of it; sender.go is its goroutine.
type lane struct {
	term
	line  *line
	r     *remote
	slot  int
	queue string
	// attempts takes each attempt to the sender once its record is durable.
	attempts chan *Attempt

	// Only the writer touches the rest.
	record laneRecord
	// number is that of the latest claim.
	number uint64
	// out is the recorded attempt, if any. Behind it, waiting are claimed.
	out     *Attempt
	waiting []*Transaction
	load    load
	// ready says that the sender has a link, and wants an attempt.
	ready, advancing bool
	idle             int

	// cause is the latest refusal that made a transaction wait.
	cause *queueside.Refusal
	// holds says that a siding has destinations.
	holds bool
	// After such a refusal a lane pauses until retryAt. Until carefulUntil it then
	// sends window transactions at a time.
	pause                 time.Duration
	retryAt, carefulUntil queueside.Time
	window                int
}

// load is how much some transactions hold.
type load struct {
	messages int
	bytes    int64
}

func (l *load) add(t *Transaction) {
	l.messages += len(t.Messages)
	l.bytes += t.size()
}

func (l *load) fills(traits Traits) bool {
	return l.messages >= traits.BatchMessages || l.bytes >= traits.BatchBytes
}

// laneRecord is what a lane keeps besides its claims.
type laneRecord struct {
	id queueside.ID
	// attempt is the ID of the one that is out, which has the claims up to through.
	attempt queueside.ID
	through uint64
	state   []byte
}

func (l *lane) key() string { return queueside.SpaceRemote.Key("lane", l.queue) }

func (l *lane) save(tx *manager.Tx) {
	e := queueside.Encoder(slices.Concat(l.record.id[:], l.record.attempt[:]))
	e.Uint(l.record.through)
	e.Bytes(l.record.state)
	tx.Set(l.key(), e)
}

func (l *lane) restore(tx *manager.Tx) {
	value := tx.Get(l.key())
	if value == nil {
		l.record.id = queueside.NewID()
		l.save(tx)
		return
	}
	d := queueside.NewDecoder(value)
	copy(l.record.id[:], d.Raw(uint64(len(l.record.id))))
	copy(l.record.attempt[:], d.Raw(uint64(len(l.record.attempt))))
	l.record.through = d.Uint()
	if state := d.Bytes(); len(state) > 0 {
		l.record.state = bytes.Clone(state)
	}
	tx.Decoded(l.key(), d)

	var doubtful []*Transaction
	for _, t := range loadTransactions(tx, l.queue) {
		if l.number = t.last().claim.Number; l.number <= l.record.through {
			doubtful = append(doubtful, t)
		} else {
			l.waiting = append(l.waiting, t)
			l.load.add(t)
		}
	}
	l.number = max(l.number, l.record.through)
	if doubtful != nil {
		l.out = l.newAttempt(tx, l.record.attempt, doubtful)
	}
}

func openLane(tx *manager.Tx, ln *line, slot int) *lane {
	r := ln.r
	l := &lane{line: ln, r: r, slot: slot, queue: r.laneQueue(ln.user, slot), attempts: make(chan *Attempt, 1)}
	l.restore(tx)
	s := &sender{view: Lane{ID: l.record.id, State: l.record.state, lane: l}, doubt: l.out}
	l.begin(tx, r.f, s.run)
	if !l.sorted() {
		tx.Watch(l.queue, l)
	}
	return l
}

// sorted reports whether the sorter takes the lane's queue. Such a lane only
// finishes what it claimed before as_user was set.
func (l *lane) sorted() bool { return l.queue == l.r.queue && l.r.settings.AsUser }

func (l *lane) close(tx *manager.Tx) {
	l.cancel()
	tx.Unwatch(l.queue, l)
	l.line.lanes[l.slot] = nil
}

func (l *lane) empty(tx *manager.Tx) bool {
	return l.out == nil && len(l.waiting) == 0 && (l.sorted() || tx.Stats(l.queue).Ready == 0)
}

func (l *lane) pending() (direct int64) {
	claimed := l.waiting
	if l.out != nil {
		claimed = slices.Concat(l.out.Transactions, claimed)
	}
	for _, t := range claimed {
		if t.Direct() {
			direct++
		}
	}
	return direct
}

// Offer claims a transaction for the next attempt. One that is claimed in the
// group that commits it shares that sync, and is written only once.
func (l *lane) Offer(tx *manager.Tx) bool {
	if l.load.fills(l.r.traits) {
		return false
	}
	t := claimTransaction(tx, l.queue, l.queue, &l.number)
	if t == nil {
		return false
	}
	l.idle = 0
	if l.r.setAsideDelayed(tx, t) && l.admit(tx, t) {
		l.waiting = append(l.waiting, t)
		l.load.add(t)
		l.advanceSoon(tx)
	}
	return true
}

// admit refuses a transaction that the remote could never take.
func (l *lane) admit(tx *manager.Tx, t *Transaction) bool {
	for _, msg := range t.Messages {
		if refusal := l.r.fits(msg.To, msg.Message, t.Direct()); refusal != nil && !t.Begun {
			l.r.giveUp(tx, t, refusal)
			return false
		}
	}
	return true
}

// advanceSoon advances once the group's messages have been offered.
func (l *lane) advanceSoon(tx *manager.Tx) {
	if !l.advancing && l.out == nil {
		l.advancing = true
		tx.Soon(func(tx *manager.Tx) {
			l.advancing = false
			l.advance(tx)
		})
	}
}

// advance deals with the transactions that wait, and records an attempt with
// those that can go.
func (l *lane) advance(tx *manager.Tx) {
	if l.ended() {
		return
	}
	before := len(l.waiting)
	l.waiting = slices.DeleteFunc(l.waiting, func(t *Transaction) bool {
		expired := t.expired(tx.Now())
		if expired {
			l.r.deadLetter(tx, t, manager.ReasonExpired)
		}
		return expired
	})
	if l.out == nil {
		l.divert(tx)
		l.launch(tx)
	}
	if len(l.waiting) != before {
		l.weigh(tx)
	}
	if l.holds && l.empty(tx) {
		l.line.release(tx, l)
	}
}

// weigh recounts what waits, and asks for more.
func (l *lane) weigh(tx *manager.Tx) {
	l.load = load{}
	for _, t := range l.waiting {
		l.load.add(t)
	}
	tx.Stir(l.queue)
}

// launch records an attempt, if the sender wants one and a transaction can go.
func (l *lane) launch(tx *manager.Tx) {
	if !l.ready {
		return
	}
	n := l.sendable(tx.Now())
	if n == 0 {
		return
	}
	attempt := l.newAttempt(tx, queueside.NewID(), slices.Clone(l.waiting[:n]))
	l.waiting = slices.Delete(l.waiting, 0, n)
	l.out, l.ready = attempt, false
	l.record.attempt, l.record.through = attempt.ID, attempt.Transactions[n-1].last().claim.Number
	l.save(tx)
	tx.After(func(err error) {
		if err == nil {
			l.attempts <- attempt
		}
	})
}

// sendable is how many of the waiting transactions the next attempt takes.
func (l *lane) sendable(now queueside.Time) int {
	var taken load
	for n, t := range l.waiting {
		switch {
		case taken.fills(l.r.traits), now < l.carefulUntil && n >= l.window:
			return n
		case l.slot == 0 && l.line.follows(t), t.blocked != nil && now < l.retryAt:
			return n
		case t.alone:
			return max(n, 1)
		}
		taken.add(t)
	}
	return len(l.waiting)
}

func (l *lane) newAttempt(tx *manager.Tx, id queueside.ID, transactions []*Transaction) *Attempt {
	for _, t := range transactions {
		t.prepare(tx)
	}
	return &Attempt{ID: id, Transactions: transactions, Careful: tx.Now() < l.carefulUntil, manager: l.r.f.options.Manager}
}
