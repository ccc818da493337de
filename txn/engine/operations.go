package engine

import (
	"cmp"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn"
)

// obey carries out a verdict that does not run the command, and answers it.
func (e *Engine) obey(tx *manager.Tx, s *subject, v txn.Verdict) Result {
	switch {
	case v.Action == txn.BackOut && s.open != nil:
		e.end(tx, s, queueside.BackedOut, s.open.operations(tx), Ending{})
	case v.Action == txn.BackOut && e.checkEnrol(tx, s.client) == nil && tx.CheckFits(0) == nil:
		e.remember(tx, s, &txn.Outcome{State: queueside.BackedOut})
	case v.Action == txn.Spoil && s.open != nil:
		e.record(tx, s.open, &step{Event: txn.Event{Kind: txn.Spoiled}})
	case v.Action == txn.Spoil:
		s.done.Spoiled = true
		tx.Set(s.done.key, s.done.encode())
	}
	result := s.result(v.Refusal)
	result.Duplicate, result.Empty = v.Action == txn.Repeat, v.Nothing
	return result
}

// admit applies the rules to an operation. Unless they let it run, it returns
// the answer. The transaction of one that may run is not yet started.
func (e *Engine) admit(tx *manager.Tx, s *subject, r *Request) (v txn.Verdict, answer Result, runs bool) {
	if s.name.Lone {
		v = s.known().Lone(r.Step)
	} else {
		v = s.known().Operation(r.Step, r.Begin)
	}
	switch v.Action {
	case txn.Run, txn.Start:
		return v, answer, true
	case txn.Repeat:
		if s.open != nil {
			e.record(tx, s.open, &step{Event: txn.Event{Kind: txn.Mended, Step: r.Step}})
		}
	default:
		if s.name.Lone && s.open == nil {
			// The state of the id's earlier command is not this one's.
			return v, Result{Refusal: v.Refusal}, false
		}
	}
	return v, e.obey(tx, s, v), false
}

// ready starts the transaction of an operation that may run, if need be, and
// refuses one that it has no room for.
func (e *Engine) ready(tx *manager.Tx, s *subject, r *Request) *queueside.Refusal {
	if s.open != nil {
		return e.checkEvents(s.open)
	}
	refusal := cmp.Or(e.checkOpen(tx, s), tx.CheckFits(0))
	if refusal == nil {
		e.start(tx, s, r, queueside.NewID())
	}
	return refusal
}

// fail records that an operation was refused, and answers it.
func (e *Engine) fail(tx *manager.Tx, s *subject, r *Request, refusal *queueside.Refusal) Result {
	if s.open != nil && !s.name.Lone {
		event := txn.Event{Kind: txn.Refused, Step: r.Step}
		if r.Step.ID == "" || e.checkEvents(s.open) != nil {
			event = txn.Event{Kind: txn.Damaged}
		}
		e.record(tx, s.open, &step{Event: event})
	}
	return s.result(refusal)
}

// Begin runs the verb begin.
func (e *Engine) Begin(tx *manager.Tx, r *Request) Result {
	s := e.find(tx, r.Client, r.Name)
	v := s.known().Begin()
	if v.Action != txn.Start {
		return e.obey(tx, &s, v)
	}
	refusal := e.ready(tx, &s, r)
	if refusal == nil {
		e.record(tx, s.open, &step{Event: txn.Event{Kind: txn.Begun}})
	}
	return s.result(refusal)
}

// Stage adds a put, publish, multicast or call, the one of ops, to a transaction.
func (e *Engine) Stage(tx *manager.Tx, r *Request, ops []Operation) Result {
	s := e.find(tx, r.Client, r.Name)
	if _, answer, runs := e.admit(tx, &s, r); !runs {
		return answer
	}
	refusal := cmp.Or(e.ready(tx, &s, r), r.Refusal)
	if refusal == nil {
		refusal = cmp.Or(e.checkStage(tx, r.Client.User, stagedBytes(ops)), e.checkOperation(tx, s.open, ops))
	}
	if refusal != nil {
		return e.fail(tx, &s, r, refusal)
	}
	e.accept(tx, s.open, &step{Event: txn.Event{Step: r.Step}, ops: ops})
	return s.result(nil)
}

func (e *Engine) checkOperation(tx *manager.Tx, t *transaction, ops []Operation) *queueside.Refusal {
	_, twoRemotes := directRemote(t.remote, ops)
	noRoom, _ := e.checkTargets(tx, t.client.User, ops)
	return cmp.Or(e.checkCount(t.rules.Count()+len(ops)), e.checkCommitSize(t.size+commitSize(ops)), twoRemotes, noRoom)
}

func (e *Engine) accept(tx *manager.Tx, t *transaction, s *step) {
	for _, op := range s.ops {
		tx.Retain(op.Message)
	}
	t.remote, _ = directRemote(t.remote, s.ops)
	s.Kind, s.Operations = txn.Accepted, len(s.ops)
	e.record(tx, t, s)
}

// Lone runs operations as a transaction of their own. One that needs a remote's
// verdict is left pending, and must have a name.
func (e *Engine) Lone(tx *manager.Tx, r *Request, ops []Operation) Result {
	var s subject
	if r.Name.Text != "" {
		s = e.find(tx, r.Client, r.Name)
		if _, answer, runs := e.admit(tx, &s, r); !runs {
			return answer
		}
	}
	if r.Refusal != nil {
		return Result{Refusal: r.Refusal, At: r.At}
	}
	remote, twoRemotes := directRemote("", ops)
	refusal := cmp.Or(e.checkCount(len(ops)), twoRemotes, e.checkLoneSize(tx, ops))
	if refusal == nil && remote != "" {
		refusal = e.checkOpen(tx, &s)
	} else if refusal == nil && s.client != nil {
		refusal = e.checkEnrol(tx, s.client)
	}
	if refusal != nil {
		return Result{Refusal: refusal}
	}
	if refusal, at := e.checkTargets(tx, r.Client.User, ops); refusal != nil {
		return Result{Refusal: refusal, At: at}
	}
	if remote != "" {
		e.start(tx, &s, r, queueside.NewID())
		e.accept(tx, s.open, &step{Event: txn.Event{Step: r.Step}, ops: ops})
		return e.conclude(tx, &s, r, ops)
	}
	e.apply(tx, ops)
	if s.client != nil {
		e.remember(tx, &s, &txn.Outcome{State: queueside.Committed, Count: len(ops), Accepted: []uint64{r.Step.Digest}})
	}
	return Result{State: queueside.Committed, Count: len(ops), HasCount: true}
}

// checkLoneSize lets a retained message be cleared even in a full store.
func (e *Engine) checkLoneSize(tx *manager.Tx, ops []Operation) *queueside.Refusal {
	if len(ops) == 1 && len(ops[0].Targets) == 1 && ops[0].Targets[0].Kind == Topic && ops[0].Message.Size() == 0 {
		return nil
	}
	size := commitSize(ops)
	// Its large bodies have not been staged, and so are written now.
	return cmp.Or(e.checkCommitSize(size), tx.CheckSpace(), tx.CheckFits(max(size, stagedBytes(ops))))
}

// Malformed records a command that may have been an operation but could not be
// read. If it names no transaction, it fails in all that are open (guarantee 4).
func (e *Engine) Malformed(tx *manager.Tx, r *Request) Result {
	if r.Name.Text == "" {
		for name, t := range e.client(tx, r.Client).open {
			if e.load(tx, t); !name.Lone && t.rules.Changes(txn.Event{Kind: txn.Damaged}) {
				e.record(tx, t, &step{Event: txn.Event{Kind: txn.Damaged}})
			}
		}
		return Result{Refusal: r.Refusal, At: r.At}
	}
	s := e.find(tx, r.Client, r.Name)
	switch action := s.known().Malformed(r.Step, r.Begin); action {
	case txn.Run, txn.Start:
		_ = e.ready(tx, &s, r) // The command's own fault is the one to tell.
		return e.fail(tx, &s, r, r.Refusal)
	case txn.Spoil:
		return e.obey(tx, &s, txn.Verdict{Action: action, Refusal: r.Refusal})
	default:
		return s.result(r.Refusal)
	}
}

// Status reports on a transaction, or on a message in it if the request's step
// has an id. It changes nothing.
func (e *Engine) Status(tx *manager.Tx, r *Request) Result {
	s := e.find(tx, r.Client, r.Name)
	refusal := s.known().Inspect(false).Refusal
	if refusal != nil && s.name.Lone {
		refusal = queueside.Refuse(queueside.TxUnknown, "No part of the message is here. Send its parts.")
	}
	result := s.result(refusal)
	s.describeMessage(r.Step.ID, &result)
	return result
}
