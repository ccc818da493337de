package manager

import (
	"errors"
	"fmt"

	"github.com/txgate/txgate/queueside"
)

// Mending brings the records of a salvaged store back into agreement.
type Mending struct {
	*Tx
	losses []string
}

// Mend is called in place of Start, on a store that has lost records, and closes
// it. It recounts the queues and removes the messages whose bodies have holes,
// then lets other parts mend theirs. It returns what was found to be lost.
func (m *Manager) Mend(parts ...func(*Mending)) (losses []string, err error) {
	mending := &Mending{Tx: &m.tx}
	err = catch(func() {
		mending.begin()
		mending.queues()
		for _, part := range parts {
			part(mending)
		}
		mending.commit()
	})
	return mending.losses, errors.Join(err, m.store.Close())
}

// Lost notes a loss for the operator.
func (m *Mending) Lost(format string, args ...any) {
	m.losses = append(m.losses, fmt.Sprintf(format, args...))
}

// begin fires no timer and ends no lease, which could meet a hole.
func (m *Mending) begin() {
	changes, err := m.store.Begin()
	m.check(err)
	m.written = 0
	m.advanceClock(changes.Now)
}

func (m *Mending) commit() {
	m.seal()
	m.check(m.store.Commit())
}

// Pause commits if the group has grown large. Call it between repairs.
func (m *Mending) Pause() {
	if m.Busy() {
		m.commit()
		m.begin()
	}
}

// EachName visits the distinct first n names of the keys with a prefix.
func (m *Mending) EachName(prefix string, n int, visit func(names []string)) {
	for r := queueside.Prefix(prefix).Keys().First(1); ; m.Pause() {
		found := m.Scan(r)
		if len(found) == 0 {
			return
		}
		names, _ := queueside.KeyNames(found[0].Key, n)
		visit(names)
		r.From = queueside.Prefix(queueside.Space(prefix[0]).Key(names...)).To
	}
}

// Whole reports whether all of a message's body is there.
func (m *Mending) Whole(msg *queueside.Message) bool {
	if !msg.Large() {
		return true
	}
	id := msg.Blob.ID
	if m.referencesTo(id).count <= 0 {
		return false
	}
	hasLayout := m.Get(chunkKey(id, 0)) != nil
	for part, size := uint32(1), int64(0); size < msg.Blob.Size; part++ {
		chunk := m.Get(chunkKey(id, part))
		size += int64(len(chunk))
		if chunk == nil || !hasLayout && len(chunk) != chunkBytes && size < msg.Blob.Size {
			return false
		}
	}
	return true
}

// HasChunk reports whether a part that was written is there.
func (m *Mending) HasChunk(id queueside.ID, part uint32) bool {
	return m.Get(chunkKey(id, part)) != nil
}

// KeepTimer sets a timer again if it was lost. Zero is no timer.
func (m *Mending) KeepTimer(due queueside.Time, subject string) {
	if due != 0 && m.Get(timerKey(due, subject)) == nil {
		m.SetTimer(due, subject)
	}
}

// census is what is found of one queue.
type census struct {
	claims []*Claim
	holed  map[queueside.ID]bool
}

func (m *Mending) queues() {
	all := map[string]*census{}
	of := func(queue string) *census {
		if all[queue] == nil {
			all[queue] = &census{holed: map[queueside.ID]bool{}}
		}
		return all[queue]
	}
	for _, space := range append([]queueside.Space{queueside.SpaceQueue, queueside.SpaceSession}, messageSpaces...) {
		m.EachName(space.Key(), 1, func(names []string) { of(names[0]) })
	}
	m.eachClaim("", func(c *Claim) { of(c.Queue).claims = append(of(c.Queue).claims, c) })
	for name, found := range all {
		q := m.queue(name)
		counted, known := q.Depth(), q.stored
		m.recount(q, found)
		m.removeHoled(q, found)
		switch lost := counted - q.Depth(); {
		case !known:
			m.Lost("queue %q: its place was lost, so its first messages may have been delivered before", name)
		case lost > 0:
			m.Lost("queue %q: %d of %d messages are lost", name, lost, counted)
		}
		m.Pause()
	}
}

func (m *Mending) recount(q *queue, found *census) {
	m.touch(q)
	q.Ready, q.Delayed, q.Claimed, q.Bytes, q.returned, q.offered = 0, 0, 0, 0, 0, 0
	count := func(counter *int64, seq uint64, msg *queueside.Message) {
		*counter++
		q.Bytes, q.lastSeq = q.Bytes+msg.Size(), max(q.lastSeq, seq)
		if !m.Whole(msg) {
			found.holed[msg.Blob.ID] = true
		}
	}
	singles := func(prefix string, counter *int64) (n int64) {
		m.Each(queueside.Prefix(prefix), func(record queueside.Record) {
			var msg queueside.Message
			m.decodeMessage(record.Key, record.Value, &msg)
			count(counter, queueside.KeyNumber(record.Key), &msg)
			m.KeepTimer(singleTimer(q, record.Key, &msg), record.Key)
			n++
		})
		return n
	}
	m.recountLanes(q, count)
	singles(queueside.SpaceDelayed.Key(q.Name), &q.Delayed)
	q.returned = singles(queueside.SpaceTicket.Key(q.Name, returnedShelf), &q.Ready)

	// Sessions get new tickets from their items.
	sessions := map[string]*session{}
	session := func(name string) *session {
		if sessions[name] == nil {
			s := m.session(q, name)
			s.waiting, s.claimed, s.head, s.ticket = 0, 0, 0, ""
			m.KeepTimer(s.wakeAt, s.key)
			sessions[name] = s
		}
		return sessions[name]
	}
	tickets := queueside.Prefix(queueside.SpaceTicket.Key(q.Name)).Keys()
	tickets.From = queueside.Prefix(queueside.SpaceTicket.Key(q.Name, returnedShelf)).To
	m.Each(tickets, func(record queueside.Record) { m.Delete(record.Key) })
	m.eachSession(q, queueside.SpaceSession, func(name string) { session(name) })
	m.eachSession(q, queueside.SpaceSessionItem, func(name string) {
		session(name).waiting = singles(queueside.SpaceSessionItem.Key(q.Name, name), &q.Ready)
	})
	for _, c := range found.claims {
		if count(&q.Claimed, c.seq, &c.Message); q.inSession(&c.Message) {
			s := session(c.Message.Session)
			s.claimed, s.owner = s.claimed+1, c.Owner
		}
	}
	for _, s := range sessions {
		if s.holder != "" {
			m.Set(queueside.SpaceHold.Key(s.holder, q.Name, s.name), []byte{})
		}
		m.saveSession(q, s)
	}
}

// eachSession never pauses, because the queue's counts are half made.
func (m *Mending) eachSession(q *queue, space queueside.Space, visit func(name string)) {
	previous := ""
	m.Each(queueside.Prefix(space.Key(q.Name)).Keys(), func(record queueside.Record) {
		if names, _ := queueside.KeyNames(record.Key, 2); names[1] != previous {
			previous = names[1]
			visit(previous)
		}
	})
}

func (m *Mending) recountLanes(q *queue, count func(*int64, uint64, *queueside.Message)) {
	for rank, l := range q.lanes {
		// An empty lane is not in the queue's record, and has no run.
		if l == nil {
			l = q.lane(uint8(rank))
			l.head = 0
		}
		l.count = 0
		m.Each(queueside.Range{From: q.runKey(l.rank, l.head), To: q.runKey(l.rank+1, 0)}, func(record queueside.Record) {
			r := m.decodeRun(record)
			for m.KeepTimer(r.sweepAt, record.Key); len(r.entries) > 0; {
				seq, encoded, rest := m.first(q, &r)
				if r.entries = rest; seq >= l.head {
					var msg queueside.Message
					m.decodeMessage(record.Key, encoded, &msg)
					count(&q.Ready, seq, &msg)
					l.count++
				}
			}
		})
	}
}

func (m *Mending) removeHoled(q *queue, found *census) {
	if len(found.holed) == 0 {
		return
	}
	for _, c := range found.claims {
		if found.holed[c.Message.Blob.ID] {
			m.Settle(c)
			q.Consumed--
		}
	}
	for cursor, more := "", true; more; more = cursor != "" {
		cursor = m.Sift(q.Name, cursor, func(msg *queueside.Message) Choice {
			if found.holed[msg.Blob.ID] {
				return Remove
			}
			return Keep
		})
	}
}
