package manager

import "github.com/txgate/txgate/queueside"

// A ticket is a place in a queue's delivery order outside its lanes. Tickets lie
// on shelves, so that a consumer never looks at one that it may not take. The
// other shelves are named for the holder or owner whose sessions they list.
const (
	// returnedShelf holds the messages that came back.
	returnedShelf = ""
	// freeShelf holds the names of the sessions that nobody holds.
	freeShelf = "*"

	cachedFloors = 1024
)

// position is a message's place in the delivery order.
type position struct {
	rank uint8
	seq  uint64
}

func (p position) before(other position) bool {
	return p.rank < other.rank || p.rank == other.rank && p.seq < other.seq
}

// ticketKey also notes that the shelf has a ticket at that key.
func (q *queue) ticketKey(shelf string, at position) string {
	key := queueside.Numbered(queueside.SpaceTicket.Key(q.Name, shelf)+string(rune(at.rank)), at.seq)
	if floor, known := q.floors[shelf]; known && key < floor {
		q.floors[shelf] = key
	}
	return key
}

func ticketPosition(key string) position {
	return position{rank: key[len(key)-9], seq: queueside.KeyNumber(key)}
}

// firstTicket starts at the shelf's floor, which keeps the store from walking
// over every ticket that was recently deleted.
func (tx *Tx) firstTicket(q *queue, shelf string) (ticket queueside.Record, found bool) {
	r := queueside.Prefix(queueside.SpaceTicket.Key(q.Name, shelf)).First(1)
	if r.From = max(r.From, q.floors[shelf]); r.From == r.To {
		return ticket, false
	}
	if q.floors == nil || len(q.floors) > cachedFloors {
		q.floors = map[string]string{}
	}
	first := tx.Scan(r)
	if len(first) == 0 {
		q.floors[shelf] = r.To
		return ticket, false
	}
	q.floors[shelf] = first[0].Key
	return first[0], true
}

// createSingle stores a message in a record of its own: a returned ticket, a
// session's item or a delayed message.
func (tx *Tx) createSingle(q *queue, key string, msg *queueside.Message) {
	e := make(queueside.Encoder, 0, msg.EncodedSize())
	e.Message(msg)
	tx.Create(key, e)
	if at := singleTimer(q, key, msg); at != 0 {
		tx.SetTimer(at, key)
	}
}

func (tx *Tx) deleteSingle(q *queue, key string, msg *queueside.Message) {
	tx.Delete(key)
	if at := singleTimer(q, key, msg); at != 0 {
		tx.StopTimer(at, key)
	}
}

func singleTimer(q *queue, key string, msg *queueside.Message) queueside.Time {
	if queueside.Space(key[0]) == queueside.SpaceDelayed {
		return min(q.dueAt(msg), q.expiresAt(msg))
	}
	return sweepTime(q.expiresAt(msg))
}
