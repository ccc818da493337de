package soap

import (
	"cmp"
	"time"

	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
)

// endedFor is how long a session is remembered after its last message.
const endedFor = time.Hour

// session is the sender's side of an application session: its numbering. The
// messages and their order are the queue manager's.
type session struct {
	record
	last  uint64
	ended bool
	// transaction has the numbers above committed, until it ends.
	transaction string
	committed   uint64
}

func loadSession(tx *manager.Tx, queue, id string) *session {
	r, d := loadRecord(tx, sessions.key(queue, id))
	s := &session{record: r, last: d.Uint(), ended: d.Bool(), transaction: d.Text(), committed: d.Uint()}
	r.decoded(tx, d)
	return s
}

func (d *Door) saveSession(tx *manager.Tx, s *session) {
	s.expires = tx.Now().Add(d.settings.IdleTimeout)
	if s.transaction == "" {
		if s.committed = s.last; s.ended {
			s.uncount(tx)
			s.expires = tx.Now().Add(endedFor)
		}
	}
	e := make(queueside.Encoder, 0, 16+len(s.transaction))
	e.Uint(s.last)
	e.Bool(s.ended)
	e.Text(s.transaction)
	e.Uint(s.committed)
	s.save(tx, e)
}

func (d *Door) expireSession(tx *manager.Tx, key string) {
	names, _ := queueside.KeyNames(key, 3)
	if s := loadSession(tx, names[1], names[2]); s.transaction == "" {
		s.remove(tx)
	} else {
		d.saveSession(tx, s)
	}
}

func invalidSession(format string, args ...any) *soap.Fault {
	return nq.Fault("InvalidSession", format, args...)
}

// number returns the message's place in its session. One that is not past the
// session's last is a duplicate.
func (q *enqueuing) number(tx *manager.Tx, s *session) (uint64, *soap.Fault) {
	user, number := q.r.Principal.Name(), cmp.Or(q.Session.Number, s.last+1)
	switch {
	case s.stored && s.user != user:
		return 0, invalidSession("The session is another user's. Use a new identifier.")
	case s.transaction != "" && s.transaction != q.transaction && number > s.committed:
		return 0, soap.Unavailable("Another transaction is adding to the session. Send this again when that has ended.")
	case number <= s.last:
		return number, nil
	case s.ended:
		return 0, invalidSession("The session ended with message %d. Use a new identifier.", s.last)
	case number > s.last+1:
		return 0, invalidSession("Message %d skips a number. Send message %d first.", number, s.last+1)
	case !s.stored:
		return number, q.d.checkCount(tx, user, sessions)
	}
	return number, nil
}

// advance uses up the session's next number.
func (q *enqueuing) advance(tx *manager.Tx, s *session) {
	user := q.r.Principal.Name()
	if !s.stored {
		s.count(tx, user)
	}
	if s.transaction != q.transaction {
		tx.Set(enlisted.key(user, q.transaction, q.Queue, q.Session.Identifier), []byte{})
	}
	s.last, s.ended, s.transaction = s.last+1, q.Session.Last, q.transaction
	q.d.saveSession(tx, s)
}

// settleSessions keeps the numbers that a transaction used, or gives them back.
func (d *Door) settleSessions(tx *manager.Tx, user, transaction string, committed bool) {
	tx.Each(queueside.Prefix(enlisted.key(user, transaction)).Keys(), func(entry queueside.Record) {
		tx.Delete(entry.Key)
		names, _ := queueside.KeyNames(entry.Key, 5)
		s := loadSession(tx, names[3], names[4])
		if s.transaction = ""; !committed {
			s.last, s.ended = s.committed, false
		}
		if s.last == 0 {
			s.remove(tx)
		} else {
			d.saveSession(tx, s)
		}
	})
}

func (d *Door) detach(r *Request) (Work, *soap.Fault) {
	queue, badQueue := r.QueueName()
	body, badBody := r.Payload(nq, "Detach")
	id, badID := soap.ReadIdentifier(nq, body)
	if fault := cmp.Or(badQueue, badBody, badID); fault != nil {
		return nil, fault
	}
	_, refusal := d.g.Resolve(r.Principal, &wire.Operation{Queue: queue})
	return func(tx *manager.Tx) Result {
		s := loadSession(tx, queue, id)
		if !s.stored || s.user != r.Principal.Name() || s.ended {
			return Result{Fault: invalidSession("You have no such open session on %s. Enqueue a message to open one.", queue)}
		}
		d.saveSession(tx, s)
		response := nq.Identified("DetachResponse", id)
		nq.AddText(response, "MessageNumber", soap.FormatNumber(s.last))
		return Result{Action: nq.Action("DetachResponse"), Body: response}
	}, d.refused(r, refusal)
}
