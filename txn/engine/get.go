package engine

import (
	"cmp"
	"strconv"
	"time"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn"
)

// Get says what a get asks for.
type Get struct {
	Queue string
	// Session, NoSession and Holder are as in manager.Taker. The holder defaults
	// to the client, which so keeps a session from one transaction to the next.
	Session   string
	NoSession bool
	Holder    string

	// Wait is how much longer it may wait. While that is positive, finding
	// nothing gives Waiting, and leaves no trace.
	Wait time.Duration
	// Resumed says that it has been waiting, and is not a new command.
	Resumed bool
	// Check, if set, may refuse the answer; the message then stays in its place.
	Check func(Result) *queueside.Refusal
	// Screen, if set, sees the claim first. If it declines, it has returned or
	// rejected the claim, and the get has found nothing.
	Screen func(*manager.Claim) bool
}

func (c Client) holder() string { return strconv.Itoa(len(c.User)) + ":" + c.User + c.Name }

// Get runs a get.
func (e *Engine) Get(tx *manager.Tx, r *Request, get *Get) Result {
	s := e.find(tx, r.Client, r.Name)
	if get.Resumed {
		// A transaction that ended meanwhile does not have its name reused.
		if v := s.known().Operation(r.Step, r.Begin); v.Action == txn.Spoil {
			return s.result(v.Refusal)
		}
	}
	v, answer, runs := e.admit(tx, &s, r)
	if !runs {
		if v.Action == txn.Repeat && !v.Nothing && answer.State == queueside.Open {
			answer.Message = &e.claim(tx, s.open, v.Event).Message
			if refusal := cmp.Or(r.Refusal, get.check(answer)); refusal != nil {
				return s.result(refusal)
			}
		}
		return answer
	}

	taker := manager.Taker{Holder: get.Holder, Session: get.Session, NoSession: get.NoSession}
	if taker.Holder == "" {
		taker.Holder = r.Client.holder()
	}
	var id queueside.ID
	var refusal *queueside.Refusal
	if t := s.open; t != nil {
		id, taker.Number = t.id, uint64(t.rules.Events())
		refusal = cmp.Or(r.Refusal, e.checkEvents(t), e.checkCount(t.rules.Count()+1))
	} else {
		id, refusal = queueside.NewID(), cmp.Or(r.Refusal, e.checkOpen(tx, &s))
	}
	var claim *manager.Claim
	if refusal == nil {
		taker.Owner = id.String()
		if claim = tx.Claim(get.Queue, taker); claim == nil || get.Screen != nil && !get.Screen(claim) {
			return e.findNothing(tx, &s, r, get)
		}
		answer = Result{State: queueside.Open, Count: s.result(nil).Count + 1, HasCount: true, Message: &claim.Message}
		if refusal = get.check(answer); refusal != nil {
			tx.Return(claim, false)
		}
	}
	if refusal != nil {
		_ = e.ready(tx, &s, r) // The first refusal is the one to tell.
		return e.fail(tx, &s, r, refusal)
	}
	if s.open == nil {
		e.start(tx, &s, r, id)
	}
	if get.Resumed {
		s.open.deadline = 0 // The wait that put it off is over.
	}
	e.record(tx, s.open, &step{Event: txn.Event{Kind: txn.Accepted, Step: r.Step, Operations: 1}, claimed: claim.Message.ID})
	return answer
}

func (g *Get) check(answer Result) *queueside.Refusal {
	if g.Check == nil {
		return nil
	}
	return g.Check(answer)
}

// findNothing answers a get with no message. Its begin opens nothing.
func (e *Engine) findNothing(tx *manager.Tx, s *subject, r *Request, get *Get) Result {
	t := s.open
	if get.Wait > 0 {
		if t != nil && !get.Resumed {
			t.deadline = max(t.deadline, tx.Now().Add(get.Wait).Add(t.timeout))
			e.markUnsaved(tx, t)
		}
		return Result{Waiting: true}
	}
	if t != nil {
		e.record(tx, t, &step{Event: txn.Event{Kind: txn.FoundNothing, Step: r.Step}})
	}
	result := s.result(nil)
	result.Empty = true
	return result
}

func (e *Engine) claim(tx *manager.Tx, t *transaction, number int) *manager.Claim {
	c := tx.FindClaim(t.owner(), uint64(number))
	if c == nil {
		tx.Damaged(t.key(), "a message that it got is missing")
	}
	return c
}

// Read finds a message that the open transaction got.
func (e *Engine) Read(tx *manager.Tx, r *Request, id queueside.ID) Result {
	s := e.find(tx, r.Client, r.Name)
	if refusal := s.known().Inspect(true).Refusal; refusal != nil {
		return s.result(refusal)
	}
	number, got := s.open.claims[id]
	if !got {
		return s.result(queueside.Refuse(queueside.BadCommand, "This transaction got no such message. Give the message_id that get returned."))
	}
	// Reading keeps it alive, without a sync for every slice.
	if t := s.open; t.deadline.Sub(tx.Now()) < t.timeout {
		t.deadline = tx.Now().Add(t.timeout).Add(t.timeout / 16)
		e.markUnsaved(tx, t)
	}
	result := s.result(nil)
	result.Message = &e.claim(tx, s.open, number).Message
	return result
}
