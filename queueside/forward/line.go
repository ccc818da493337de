package forward

import (
	"slices"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

const (
	// maxSidings bounds a line's connections, and maxHeld its held destinations.
	// Past either, the main lane waits instead.
	maxSidings = 8
	maxHeld    = 10000
	// idleTicks is about the seconds after which an unused lane is closed.
	idleTicks = 60
)

// line is a main lane and its sidings. Only the writer touches it.
type line struct {
	r *remote
	// user is empty for the line that the gateway's own login serves.
	user  string
	lanes [1 + maxSidings]*lane
	// held names the siding on which a destination's transactions wait. It is
	// durable, and lasts until that siding is empty.
	held map[queueside.Destination]*lane
}

func openLine(tx *manager.Tx, r *remote, user string) *line {
	ln := &line{r: r, user: user, held: map[queueside.Destination]*lane{}}
	for slot := range ln.lanes {
		if stats := tx.Stats(r.laneQueue(user, slot)); slot == 0 || stats.Depth() > 0 {
			ln.open(tx, slot)
		}
	}
	return ln
}

func (ln *line) open(tx *manager.Tx, slot int) *lane {
	l := openLane(tx, ln, slot)
	ln.lanes[slot] = l
	tx.Each(queueside.Prefix(heldKey(l)).Keys(), func(record queueside.Record) {
		names, _ := queueside.KeyNames(record.Key, 4)
		ln.held[queueside.Destination{Queue: names[2], Topic: names[3]}] = l
		l.holds = true
	})
	return l
}

func heldKey(siding *lane, destination ...string) string {
	return queueside.SpaceRemote.Key(append([]string{"held", siding.queue}, destination...)...)
}

func (ln *line) eachLane(visit func(*lane)) {
	for _, l := range ln.lanes {
		if l != nil {
			visit(l)
		}
	}
}

func (ln *line) cancel() { ln.eachLane(func(l *lane) { l.cancel() }) }

// tick expires what waits, and closes what is no longer needed.
func (ln *line) tick(tx *manager.Tx) {
	idle := ln.user != "" || ln.r.settings.AsUser
	ln.eachLane(func(l *lane) {
		l.advance(tx)
		if l.idle++; !l.empty(tx) {
			l.idle = 0
		}
		if l.idle < idleTicks {
			idle = false
		} else if l.slot > 0 {
			l.close(tx)
		}
	})
	// Without the password, another gateway may do better.
	if _, ok := ln.r.login(ln.user); idle || !ok {
		ln.eachLane(func(l *lane) { l.close(tx) })
		tx.Yield(ln.r.laneQueue(ln.user, 0))
		delete(ln.r.lines, ln.user)
	}
}

// holder returns the siding that holds any of a transaction's destinations. If
// there are several, it can follow none of them yet.
func (ln *line) holder(t *Transaction) (siding *lane, several bool) {
	if len(ln.held) == 0 {
		return nil, false
	}
	for _, msg := range t.Messages {
		if l := ln.held[msg.To]; l != nil {
			several = several || siding != nil && l != siding
			siding = l
		}
	}
	return siding, several
}

// shunt moves a transaction to a siding, or to a free one if that is nil. It
// reports whether there was room.
func (ln *line) shunt(tx *manager.Tx, t *Transaction, siding *lane) bool {
	if len(ln.held) >= maxHeld {
		return false
	}
	if siding == nil {
		slot := 1 + slices.IndexFunc(ln.lanes[1:], func(l *lane) bool { return l == nil || !l.holds })
		if slot == 0 {
			return false
		}
		if siding = ln.lanes[slot]; siding == nil {
			siding = ln.open(tx, slot)
		}
		siding.cause, siding.holds = t.blocked, true
	}
	for _, msg := range t.Messages {
		if ln.held[msg.To] == nil {
			ln.held[msg.To] = siding
			tx.Set(heldKey(siding, msg.To.Queue, msg.To.Topic), []byte{})
		}
	}
	t.move(tx, siding.queue)
	return true
}

// release lets the destinations of an empty siding use the main lane again.
func (ln *line) release(tx *manager.Tx, siding *lane) {
	for to, l := range ln.held {
		if l == siding {
			delete(ln.held, to)
			tx.Delete(heldKey(siding, to.Queue, to.Topic))
		}
	}
	siding.holds = false
	ln.lanes[0].advanceSoon(tx)
}
