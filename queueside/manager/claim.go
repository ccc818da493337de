package manager

import (
	"github.com/txgate/txgate/queueside"
)

// expiredPerClaim bounds the expired messages that one claim clears from its
// way. Past that it finds nothing, until the timers have caught up.
const expiredPerClaim = 10000

// Taker says who wants a message.
type Taker struct {
	// Owner and Number name the claim. Owner holds no zero byte, and Number
	// rises with each of its claims.
	Owner  string
	Number uint64
	// Holder keeps a session between claims; it defaults to Owner. One that is
	// not a LiveOwner loses it after the queue's session timeout.
	Holder string
	// Session asks for a message of that session alone.
	Session string
	// NoSession asks for a message that is in none.
	NoSession bool
	// Bundled lets claims share records, which is faster for an owner that takes
	// many at a time. FindClaim does not find them.
	Bundled bool
}

// Claim is a message that is out with a consumer. It is durable, and stays so
// until it is settled, returned or rejected, exactly once.
type Claim struct {
	Owner   string
	Number  uint64
	Queue   string
	Message queueside.Message
	// Note is the owner's own; see SaveClaim.
	Note uint64

	seq    uint64
	bundle *bundle
	ended  bool
}

// Claim takes the queue's next message for a taker, or returns nil.
func (tx *Tx) Claim(name string, taker Taker) *Claim {
	q := tx.queue(name)
	if q.Ready == 0 {
		return nil
	}
	if taker.Holder == "" {
		taker.Holder = taker.Owner
	}
	c := &Claim{Owner: taker.Owner, Number: taker.Number, Queue: q.Name}
	for range expiredPerClaim {
		from, found := tx.next(q, &taker)
		if !found {
			return nil
		}
		tx.touch(q)
		q.Ready--
		c.seq = from.seq
		s := tx.take(q, from, &c.Message)
		if q.expiresAt(&c.Message) <= tx.now {
			tx.deadLetter(q, &c.Message, ReasonExpired)
			tx.saveSession(q, s)
			continue
		}
		if s != nil {
			tx.hold(q, s, taker.Holder)
			s.owner = taker.Owner
			s.claimed++
			tx.saveSession(q, s)
		}
		q.Claimed++
		c.Message.Deliveries++
		tx.createClaim(c, taker.Bundled)
		return c
	}
	return nil
}

// source is where a message waits: in a lane, or behind a ticket.
type source struct {
	position
	lane    *lane
	ticket  queueside.Record
	session string
}

// next finds the earliest message that the taker may have.
func (tx *Tx) next(q *queue, taker *Taker) (best source, found bool) {
	if taker.Session != "" {
		s := tx.session(q, taker.Session)
		if s.ticket == "" || s.holder != "" && s.holder != taker.Holder || s.claimed > 0 && s.owner != taker.Owner {
			return best, false
		}
		return source{position: ticketPosition(s.ticket), session: s.name}, true
	}
	for _, l := range q.lanes {
		if l != nil && l.count > 0 {
			tx.loadFront(q, l)
			seq, _, _ := tx.first(q, &l.front)
			best, found = source{position: position{rank: l.rank, seq: seq}, lane: l}, true
			break
		}
	}
	consider := func(shelf string) {
		ticket, ok := tx.firstTicket(q, shelf)
		if ok && (!found || ticketPosition(ticket.Key).before(best.position)) {
			best, found = source{position: ticketPosition(ticket.Key), ticket: ticket}, true
			if shelf != returnedShelf {
				best.session = string(ticket.Value)
			}
		}
	}
	if q.returned > 0 {
		consider(returnedShelf)
	}
	if q.offered > 0 && !taker.NoSession {
		consider(freeShelf)
		consider(taker.Holder)
		if taker.Owner != taker.Holder {
			consider(taker.Owner)
		}
	}
	return best, found
}

// take removes a message from where it waits. The caller saves its session.
func (tx *Tx) take(q *queue, from source, msg *queueside.Message) *session {
	switch {
	case from.lane != nil:
		tx.takeFromLane(q, from.lane, msg)
	case from.session != "":
		s := tx.session(q, from.session)
		key := s.itemKey(q, from.seq)
		tx.decodeMessage(key, tx.Get(key), msg)
		tx.removeFromSession(q, s, key, msg)
		s.head = from.seq + 1
		return s
	default:
		tx.decodeMessage(from.ticket.Key, from.ticket.Value, msg)
		tx.deleteSingle(q, from.ticket.Key, msg)
		q.returned--
	}
	return nil
}

// endClaim deletes a claim. The caller saves the message's session.
func (tx *Tx) endClaim(c *Claim) (*queue, *session) {
	q := tx.queue(c.Queue)
	tx.touch(q)
	tx.deleteClaim(c)
	q.Claimed--
	if !q.inSession(&c.Message) {
		return q, nil
	}
	s := tx.session(q, c.Message.Session)
	s.claimed--
	return q, s
}

// Settle removes a claimed message for good.
func (tx *Tx) Settle(c *Claim) {
	q, s := tx.endClaim(c)
	q.Consumed++
	tx.leave(q, &c.Message, "")
	if s != nil {
		s.letGo = s.letGo || c.Message.End
		tx.saveSession(q, s)
	}
}

// Reject moves a claimed message to its dead-letter queue.
func (tx *Tx) Reject(c *Claim, reason string) {
	q, s := tx.endClaim(c)
	tx.deadLetter(q, &c.Message, reason)
	if s != nil {
		s.letGo = s.letGo || c.Message.End
		tx.saveSession(q, s)
	}
}

// Return puts a claimed message back in its place. If the delivery counts and
// was its last allowed one, it is dead-lettered instead.
func (tx *Tx) Return(c *Claim, counts bool) {
	q, s := tx.endClaim(c)
	msg := c.Message
	if !counts {
		msg.Deliveries--
	}
	switch limit := q.rules.MaxDeliveries; {
	case counts && limit > 0 && int(msg.Deliveries) >= limit:
		tx.deadLetter(q, &msg, ReasonMaxDeliveries)
	case s != nil:
		tx.insertItem(q, s, c.seq, &msg)
	default:
		q.Ready++
		q.returned++
		tx.createSingle(q, q.ticketKey(returnedShelf, position{rank: q.rank(&msg), seq: c.seq}), &msg)
		tx.Stir(q.Name)
	}
	if s != nil {
		s.letGo = s.letGo || !s.accepted
		tx.saveSession(q, s)
	}
}

// Abandon ends a consumer: its claims are returned, counting only against the
// oldest, and the sessions that it holds are released.
func (tx *Tx) Abandon(owner string) { tx.abandon(owner + "\x00") }

// abandon ends every owner whose name begins with prefix.
func (tx *Tx) abandon(prefix string) {
	previous := ""
	tx.eachClaim(prefix, func(c *Claim) {
		tx.Return(c, c.Owner != previous)
		previous = c.Owner
	})
	tx.Each(queueside.Prefix(queueside.SpaceHold.Key()+prefix).Keys(), func(record queueside.Record) {
		names, _ := queueside.KeyNames(record.Key, 3)
		tx.ReleaseSession(names[1], names[2], names[0])
	})
}
