package manager

import "github.com/txgate/txgate/queueside"

// session is an ordered group of one queue's messages. Only its first message
// has a ticket, on the shelf of whoever may take it, so a long or held session
// costs other consumers nothing.
type session struct {
	name string
	// holder has the session to itself, and owner has its claimed messages.
	holder, owner string
	// accepted says that the holder asked for it, and keeps it after a return.
	accepted bool
	// letGo ends the hold as soon as nothing is claimed.
	letGo            bool
	waiting, claimed int64
	// head is at or below the first waiting message's sequence number.
	head   uint64
	ticket string
	// heldUntil is when an idle holder loses it; wakeAt is its timer.
	heldUntil, wakeAt queueside.Time

	key    string
	stored bool
}

func (tx *Tx) session(q *queue, name string) *session {
	s := &session{name: name, key: queueside.SpaceSession.Key(q.Name, name)}
	if value := tx.Get(s.key); value != nil {
		d := queueside.NewDecoder(value)
		s.holder, s.owner, s.accepted, s.letGo = d.Text(), d.Text(), d.Bool(), d.Bool()
		s.waiting, s.claimed, s.head, s.ticket = d.Int(), d.Int(), d.Uint(), d.Text()
		s.heldUntil, s.wakeAt, s.stored = queueside.Time(d.Int()), queueside.Time(d.Int()), true
		tx.Decoded(s.key, d)
	}
	return s
}

func (s *session) encode() []byte {
	e := make(queueside.Encoder, 0, 32+len(s.holder)+len(s.owner)+len(s.ticket))
	e.Text(s.holder)
	e.Text(s.owner)
	e.Bool(s.accepted)
	e.Bool(s.letGo)
	e.Int(s.waiting)
	e.Int(s.claimed)
	e.Uint(s.head)
	e.Text(s.ticket)
	e.Int(int64(s.heldUntil))
	e.Int(int64(s.wakeAt))
	return e
}

func (s *session) itemKey(q *queue, seq uint64) string {
	return queueside.Numbered(queueside.SpaceSessionItem.Key(q.Name, s.name), seq)
}

func (tx *Tx) addToSession(q *queue, seq uint64, msg *queueside.Message) {
	s := tx.session(q, msg.Session)
	tx.insertItem(q, s, seq, msg)
	tx.saveSession(q, s)
}

func (tx *Tx) insertItem(q *queue, s *session, seq uint64, msg *queueside.Message) {
	if s.waiting == 0 || seq < s.head {
		s.head = seq
	}
	s.waiting++
	q.Ready++
	tx.createSingle(q, s.itemKey(q, seq), msg)
}

func (tx *Tx) removeFromSession(q *queue, s *session, key string, msg *queueside.Message) {
	s.waiting--
	tx.deleteSingle(q, key, msg)
}

// hold gives the session to a holder, or to nobody.
func (tx *Tx) hold(q *queue, s *session, holder string) {
	s.heldUntil = 0
	if s.holder == holder {
		return
	}
	if s.holder != "" {
		tx.Delete(queueside.SpaceHold.Key(s.holder, q.Name, s.name))
	}
	if holder != "" {
		tx.Create(queueside.SpaceHold.Key(holder, q.Name, s.name), []byte{})
	}
	s.holder, s.accepted, s.letGo = holder, false, false
}

// saveSession brings the session's hold, ticket and timer in line with its
// state, and stores it. A nil session is none.
func (tx *Tx) saveSession(q *queue, s *session) {
	if s == nil {
		return
	}
	tx.touch(q)
	if s.claimed == 0 {
		s.owner = ""
		if s.letGo || s.heldUntil != 0 && s.heldUntil <= tx.now {
			tx.hold(q, s, "")
		} else if s.holder != "" && s.heldUntil == 0 && !isLive(s.holder) && !s.accepted {
			s.heldUntil = tx.now.Add(q.rules.SessionTimeout)
		}
	}
	wakeAt := s.heldUntil
	if due := tx.offerSession(q, s); due != 0 && (wakeAt == 0 || due < wakeAt) {
		wakeAt = due
	}
	tx.MoveTimer(&s.wakeAt, wakeAt, s.key)
	switch {
	case s.waiting == 0 && s.claimed == 0 && s.holder == "":
		tx.Delete(s.key)
	case s.stored:
		tx.Set(s.key, s.encode())
	default:
		tx.Create(s.key, s.encode())
	}
}

// offerSession gives the session's first message a ticket. If that message is
// delayed, the whole session waits, and the time it is due is returned.
func (tx *Tx) offerSession(q *queue, s *session) (due queueside.Time) {
	ticket := ""
	if s.waiting > 0 {
		var first queueside.Message
		s.head = tx.firstItem(q, s, &first)
		if due = q.dueAt(&first); due <= tx.now {
			due, ticket = 0, q.ticketKey(s.shelf(), position{rank: q.rank(&first), seq: s.head})
		}
	}
	if ticket == s.ticket {
		return due
	}
	if s.ticket != "" {
		q.offered--
		tx.Delete(s.ticket)
	}
	if s.ticket = ticket; ticket != "" {
		q.offered++
		tx.Create(ticket, []byte(s.name))
		tx.Stir(q.Name)
	}
	return due
}

func (s *session) shelf() string {
	switch {
	case s.claimed > 0:
		return s.owner
	case s.holder != "":
		return s.holder
	default:
		return freeShelf
	}
}

func (tx *Tx) firstItem(q *queue, s *session, msg *queueside.Message) (seq uint64) {
	items := queueside.Prefix(queueside.SpaceSessionItem.Key(q.Name, s.name)).First(1)
	items.From = s.itemKey(q, s.head)
	found := tx.Scan(items)
	if len(found) == 0 {
		tx.Damaged(s.key, "the session counts messages that are not there")
	}
	tx.decodeMessage(found[0].Key, found[0].Value, msg)
	return queueside.KeyNumber(found[0].Key)
}

func (tx *Tx) wakeSession(key string) {
	names, _ := queueside.KeyNames(key, 2)
	q := tx.queue(names[0])
	s := tx.session(q, names[1])
	s.wakeAt = 0
	tx.saveSession(q, s)
}

// FreeSession is a session that has a message ready and no holder.
type FreeSession struct {
	Name  string
	First queueside.Message
	// Cursor goes on from here in another call of FreeSessions.
	Cursor string
}

// FreeSessions lists up to limit free sessions after a cursor, in delivery order.
func (tx *Tx) FreeSessions(name, cursor string, limit int) []FreeSession {
	q := tx.queue(name)
	if q.offered == 0 {
		return nil
	}
	tickets := queueside.Prefix(queueside.SpaceTicket.Key(name, freeShelf)).First(limit)
	tickets.From = max(tickets.From, cursor)
	var list []FreeSession
	for _, ticket := range tx.Scan(tickets) {
		free := FreeSession{Name: string(ticket.Value), Cursor: ticket.Key + "\x00"}
		tx.firstItem(q, &session{name: free.Name, key: ticket.Key, head: queueside.KeyNumber(ticket.Key)}, &free.First)
		list = append(list, free)
	}
	return list
}

// AcceptSession gives a session to a holder until its end is settled or it is
// released. It reports false if another holds it.
func (tx *Tx) AcceptSession(queue, name, holder string) bool {
	q := tx.queue(queue)
	s := tx.session(q, name)
	if s.holder != "" && s.holder != holder {
		return false
	}
	tx.hold(q, s, holder)
	s.accepted = true
	tx.saveSession(q, s)
	return true
}

// ReleaseSession ends a holder's hold, once none of the session is claimed.
func (tx *Tx) ReleaseSession(queue, name, holder string) {
	q := tx.queue(queue)
	if s := tx.session(q, name); s.holder == holder {
		s.letGo = true
		tx.saveSession(q, s)
	}
}

// SessionWaiting counts a session's unclaimed messages.
func (tx *Tx) SessionWaiting(queue, name string) int64 {
	return tx.session(tx.queue(queue), name).waiting
}

// ReadyOutsideSessions counts a queue's ready messages that are in no session.
func (tx *Tx) ReadyOutsideSessions(name string) int64 {
	q := tx.queue(name)
	ready := q.returned
	for _, l := range q.lanes {
		if l != nil {
			ready += l.count
		}
	}
	return ready
}
