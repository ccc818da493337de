package manager

import (
	"slices"

	"github.com/txgate/txgate/queueside"
)

// Choice is what to do with a message that Sift shows.
type Choice uint8

// The choices. Stop keeps the message, and the next page starts with it.
const (
	Keep Choice = iota
	Remove
	Stop
	removeExpired
)

// ReasonRemoved is what OnLeave hears of a message that Sift removed.
const ReasonRemoved = "removed"

// messageSpaces are where unclaimed messages are, in the order that Sift shows.
var messageSpaces = []queueside.Space{
	queueside.SpaceTicket, queueside.SpaceRun, queueside.SpaceSessionItem, queueside.SpaceDelayed,
}

// recordsPerSift bounds one call of Sift, to about two megabytes.
const recordsPerSift = 64

// Sift shows a page of a queue's unclaimed messages, from a cursor that is empty
// at first: those that came back, the others by priority, those in sessions,
// and the delayed. It returns the next cursor, which is empty at the end. If
// every choice is Keep or Stop, nothing changes. choose may put on other queues.
func (tx *Tx) Sift(name, cursor string, choose func(msg *queueside.Message) Choice) (next string) {
	q := tx.queue(name)
	tx.saveLanes(q)
	spaces, fromKey, fromSeq := messageSpaces, "", uint64(0)
	if len(cursor) > 8 {
		fromKey, fromSeq = cursor[:len(cursor)-8], queueside.KeyNumber(cursor)
		spaces = spaces[max(0, slices.Index(spaces, queueside.Space(cursor[0]))):]
	}
	budget := recordsPerSift
	for _, space := range spaces {
		r := queueside.Prefix(space.Key(name))
		if space == queueside.SpaceTicket {
			r = queueside.Prefix(space.Key(name, returnedShelf))
		}
		if r.From < fromKey && fromKey < r.To {
			r.From = fromKey
		}
		for _, record := range tx.Scan(r.First(budget + 1)) {
			if budget--; budget < 0 {
				return queueside.Numbered(record.Key, 0)
			}
			if record.Key != fromKey {
				fromSeq = 0
			}
			if seq, stopped := tx.siftRecord(q, record, fromSeq, choose); stopped {
				return queueside.Numbered(record.Key, seq)
			}
		}
	}
	return ""
}

// removed accounts for a message that a choice has removed.
func (tx *Tx) removed(q *queue, msg *queueside.Message, choice Choice) {
	tx.touch(q)
	if choice == removeExpired {
		tx.leave(q, msg, ReasonExpired)
	} else {
		tx.leave(q, msg, ReasonRemoved)
	}
}

func (tx *Tx) siftRecord(q *queue, record queueside.Record, from uint64, choose func(*queueside.Message) Choice) (seq uint64, stopped bool) {
	space := queueside.Space(record.Key[0])
	if space == queueside.SpaceRun {
		return tx.siftRun(q, record, from, choose)
	}
	var msg queueside.Message
	tx.decodeMessage(record.Key, record.Value, &msg)
	choice := choose(&msg)
	if choice == Keep || choice == Stop {
		return 0, choice == Stop
	}
	switch space {
	case queueside.SpaceSessionItem:
		q.Ready--
		s := tx.session(q, msg.Session)
		tx.removeFromSession(q, s, record.Key, &msg)
		tx.saveSession(q, s)
	case queueside.SpaceDelayed:
		q.Delayed--
		tx.deleteSingle(q, record.Key, &msg)
	default:
		q.Ready--
		q.returned--
		tx.deleteSingle(q, record.Key, &msg)
	}
	tx.removed(q, &msg, choice)
	return 0, false
}

// siftRun rewrites a run without the messages that were removed, or whose timer
// has fired for a message that is no longer in it.
func (tx *Tx) siftRun(q *queue, record queueside.Record, from uint64, choose func(*queueside.Message) Choice) (stoppedAt uint64, stopped bool) {
	l, old := q.lane(ticketPosition(record.Key).rank), tx.decodeRun(record)
	tx.saveLane(q, l)
	kept, changed := run{last: old.last}, old.sweepAt != 0 && old.sweepAt <= tx.now
	for unread := old; len(unread.entries) > 0; {
		var msg queueside.Message
		seq, encoded, rest := tx.first(q, &unread)
		if unread.entries = rest; seq < l.head {
			continue
		}
		tx.decodeMessage(record.Key, encoded, &msg)
		choice := Keep
		if !stopped && seq >= from {
			choice = choose(&msg)
		}
		if choice == Stop {
			stoppedAt, stopped = seq, true
		}
		if choice == Keep || choice == Stop {
			kept.add(q, seq, &msg)
			continue
		}
		changed = true
		l.count--
		q.Ready--
		tx.removed(q, &msg, choice)
	}
	if changed {
		tx.touch(q)
		l.front = run{}
		tx.deleteRun(q, l.rank, &old)
		if len(kept.entries) > 0 {
			tx.createRun(q, l.rank, &kept)
		}
	}
	return stoppedAt, stopped
}
