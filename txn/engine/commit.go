package engine

import (
	"bytes"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn"
)

// Commit runs a commit. Count is nil if it gave none. Allowed checks each target
// again, since a right may have been revoked after its operation came.
func (e *Engine) Commit(tx *manager.Tx, r *Request, count *int, allowed func(Target) *queueside.Refusal) Result {
	s := e.find(tx, r.Client, r.Name)
	ops, answer, ok := e.checkCommit(tx, &s, count, allowed)
	if !ok {
		return answer
	}
	return e.conclude(tx, &s, r, ops)
}

// Prepare is the first phase of a commit that an outside coordinator decides.
// The transaction is then pending, and never times out, until Resolve.
func (e *Engine) Prepare(tx *manager.Tx, r *Request, allowed func(Target) *queueside.Refusal) Result {
	s := e.find(tx, r.Client, r.Name)
	if _, answer, ok := e.checkCommit(tx, &s, nil, allowed); !ok {
		return answer
	}
	e.record(tx, s.open, &step{Event: txn.Event{Kind: txn.Prepared}})
	return s.result(nil)
}

// checkCommit returns the operations of a transaction that may commit, or else
// the answer.
func (e *Engine) checkCommit(tx *manager.Tx, s *subject, count *int, allowed func(Target) *queueside.Refusal) (ops []Operation, answer Result, ok bool) {
	if v := s.known().Commit(count); v.Action != txn.Run {
		if s.open != nil {
			e.touch(tx, s.open)
		}
		return nil, e.obey(tx, s, v), false
	}
	ops = s.open.operations(tx)
	refusal := firstForbidden(ops, allowed)
	if refusal == nil && len(ops) > 0 {
		refusal = tx.CheckFits(s.open.size)
	}
	if refusal == nil {
		refusal, _ = e.checkTargets(tx, s.client.User, ops)
	}
	if refusal != nil {
		e.end(tx, s, queueside.BackedOut, ops, Ending{})
		return nil, s.result(refusal), false
	}
	return ops, answer, true
}

func firstForbidden(ops []Operation, allowed func(Target) *queueside.Refusal) *queueside.Refusal {
	for _, op := range ops {
		for _, target := range op.Targets {
			if refusal := allowed(target); refusal != nil {
				return refusal
			}
		}
	}
	return nil
}

// conclude commits checked operations, or hands them to their direct remote.
func (e *Engine) conclude(tx *manager.Tx, s *subject, r *Request, ops []Operation) Result {
	if t := s.open; t.remote != "" {
		t.returns = bytes.Clone(r.Return)
		e.record(tx, t, &step{Event: txn.Event{Kind: txn.Prepared}})
		queueForRemotes(tx, ops, t.key())
	} else {
		e.end(tx, s, queueside.Committed, ops, Ending{})
	}
	return s.result(nil)
}

// Verdict names a transaction for Resolve, as Extra.Verdict does.
func Verdict(client Client, name Name) string { return transactionKey(client, name) }

// Resolve ends a pending transaction: it commits, whatever room its queues now
// have, unless there is a refusal. It reports whether one was pending.
func (e *Engine) Resolve(tx *manager.Tx, verdict string, refusal *queueside.Refusal) bool {
	client, name := splitTransactionKey(verdict)
	s := e.find(tx, client, name)
	if s.open == nil || s.open.rules.State() != queueside.Pending {
		return false
	}
	state := queueside.Committed
	if refusal != nil {
		state = queueside.BackedOut
	}
	e.end(tx, &s, state, s.open.operations(tx), Ending{Unasked: true, WasPending: true, Result: Result{Refusal: refusal}})
	return true
}

// Backout runs a backout.
func (e *Engine) Backout(tx *manager.Tx, r *Request) Result {
	s := e.find(tx, r.Client, r.Name)
	v := s.known().Backout()
	if v.Action == txn.Run {
		v.Action = txn.BackOut
	}
	return e.obey(tx, &s, v)
}

// Abort backs out an open transaction for an operator, and tells its client. It
// reports false for one that is not open; a pending one awaits its verdict.
func (e *Engine) Abort(tx *manager.Tx, client Client, name Name) bool {
	s := e.find(tx, client, name)
	if s.open == nil || s.open.rules.State() != queueside.Open {
		return false
	}
	e.abort(tx, &s, "An operator backed it out. Send the work again under a new name.")
	return true
}

func (e *Engine) abort(tx *manager.Tx, s *subject, reason string) {
	refusal := &queueside.Refusal{Code: queueside.TxFinished, Reason: reason}
	e.end(tx, s, queueside.BackedOut, s.open.operations(tx), Ending{Unasked: true, Result: Result{Refusal: refusal}})
}

func (e *Engine) timeOut(tx *manager.Tx, key string) {
	client, name := splitTransactionKey(key)
	s := e.find(tx, client, name)
	t := s.open
	if t == nil || t.rules.State() != queueside.Open {
		return
	}
	if t.timerAt = 0; t.deadline > tx.Now() {
		e.markUnsaved(tx, t)
		return
	}
	e.abort(tx, &s, "It was idle too long. Send the work again under a new name.")
}

// end finishes the subject's transaction, whose operations are given.
func (e *Engine) end(tx *manager.Tx, s *subject, state queueside.State, ops []Operation, ending Ending) {
	t, committed := s.open, state == queueside.Committed
	if committed {
		e.apply(tx, ops)
	}
	if len(t.claims) > 0 {
		for _, c := range tx.Claims(t.owner()) {
			if committed {
				tx.Settle(c)
			} else {
				tx.Return(c, true)
			}
		}
	}
	for _, op := range ops {
		tx.Release(op.Message)
	}
	for _, unfinished := range t.messages {
		tx.DropChunks(unfinished.blob)
	}
	e.discard(tx, t)
	s.open = nil
	// A lone command that fails leaves no memory (guarantee 6).
	if committed || !s.name.Lone {
		e.remember(tx, s, t.rules.Finish(state))
	}
	ending.Client, ending.Name, ending.Return = s.client.Client, s.name, t.returns
	ending.Result = s.result(ending.Result.Refusal)
	ending.Result.State = state
	for _, hook := range e.endings {
		hook(tx, &ending)
	}
}

// discard deletes a transaction's records.
func (e *Engine) discard(tx *manager.Tx, t *transaction) {
	for number := range t.savedSteps {
		tx.Delete(t.stepKey(number))
	}
	if t.stored {
		key := t.key()
		tx.Delete(key)
		tx.MoveTimer(&t.timerAt, 0, key)
	}
	t.ended = true
	delete(t.client.open, t.name)
	used := e.usageOf(tx, t.client.User)
	used.transactions--
	used.staged -= t.staged
}
