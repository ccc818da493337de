package txn

import "github.com/txgate/txgate/queueside"

// Known is what is known under a name: at most one of the two.
type Known struct {
	Open *Transaction
	Done *Outcome
}

// Action is what a command is to do.
type Action uint8

// The actions. Those from Refuse on come with a refusal.
const (
	// Run it in the open transaction.
	Run Action = iota
	// Start a transaction, and run it there.
	Start
	// Repeat: do nothing, and answer as for a duplicate.
	Repeat
	// Refuse it, and change nothing.
	Refuse
	// BackOut the transaction, or mark the unknown name as backed out.
	BackOut
	// Spoil the finished name.
	Spoil
)

// Verdict is the rules' answer to a command.
type Verdict struct {
	Action  Action
	Refusal *queueside.Refusal
	// For a Repeat: Nothing says that it repeats a get that found nothing, and
	// Event numbers the event that accepted it, if the transaction is open.
	Nothing bool
	Event   int
}

func refuse(action Action, code queueside.Code, format string, args ...any) Verdict {
	return Verdict{Action: action, Refusal: queueside.Refuse(code, format, args...)}
}

// finished returns the outcome of a transaction that takes no more operations.
func (k Known) finished() *Outcome {
	if k.Open != nil {
		return k.Open.prepared
	}
	return k.Done
}

func unknown(action Action) Verdict {
	return refuse(action, queueside.TxUnknown, "The transaction was never begun. Send begin with its first operation.")
}

func over(action Action, o *Outcome) Verdict {
	switch o.State {
	case queueside.BackedOut:
		return refuse(action, queueside.TxFinished, "It was backed out. Send the work again under a new name.")
	case queueside.Pending:
		return refuse(action, queueside.TxFinished, "Its commit is under way. Wait for the result; new work needs a new name.")
	default:
		return refuse(action, queueside.TxFinished, "The name was committed earlier. New work needs a new name.")
	}
}

// Begin decides the verb begin (guarantees 6 and 7).
func (k Known) Begin() Verdict {
	switch done := k.finished(); {
	case done != nil && done.State == queueside.BackedOut:
		return over(Refuse, done)
	case done != nil:
		return Verdict{Action: Repeat}
	case k.Open == nil:
		return Verdict{Action: Start}
	case k.Open.opener == stepName{}:
		return Verdict{Action: Repeat}
	default:
		return begunTwice()
	}
}

func begunTwice() Verdict {
	return refuse(BackOut, queueside.IDReused, "The name was already open, so it is backed out. Use a new name.")
}

// Operation decides an operation or a fragment, which may carry the flag begin
// (guarantees 5, 6 and 7).
func (k Known) Operation(s Step, begin bool) Verdict {
	if done := k.finished(); done != nil {
		return done.operation(s)
	}
	t := k.Open
	if t == nil {
		if begin {
			return Verdict{Action: Start}
		}
		return unknown(Refuse)
	}
	name := stepName{s.ID, s.Part}
	earlier, taken := t.accepted[name]
	switch {
	case taken && earlier.digest == s.Digest:
		return Verdict{Action: Repeat, Nothing: earlier.nothing, Event: earlier.event}
	case taken || t.clashes(s):
		return refuse(BackOut, queueside.IDReused, "The id was used for other content, so all is backed out. Use new names.")
	case begin && name != t.opener:
		return begunTwice()
	default:
		return Verdict{Action: Run}
	}
}

// clashes reports a fragment under the id of a whole operation, or the reverse.
func (t *Transaction) clashes(s Step) bool {
	if s.Part == 0 {
		return t.fragmented[s.ID] != nil
	}
	_, whole := t.accepted[stepName{id: s.ID}]
	return whole
}

func (o *Outcome) operation(s Step) Verdict {
	switch {
	case has(o.Accepted, s.Digest):
		return Verdict{Action: Repeat}
	case has(o.FoundNothing, s.Digest):
		return Verdict{Action: Repeat, Nothing: true}
	case o.State == queueside.BackedOut || o.Spoiled || has(o.Refused, s.Digest):
		return over(Refuse, o)
	default:
		return over(Spoil, o)
	}
}

// Lone decides a lone command or fragment that has an id (guarantee 6). A lone
// message that is assembling is an open transaction that commits by itself.
func (k Known) Lone(s Step) Verdict {
	if done := k.finished(); done != nil && !has(done.Accepted, s.Digest) {
		return refuse(Refuse, queueside.IDReused, "The id was used for other content, so nothing was done. Use a new id.")
	}
	return k.Operation(s, k.Open == nil)
}

// Malformed decides what a command that could not be read does to the
// transaction that it names: Run and Start mean that it fails there. Its
// content is unknown, so it never backs a transaction out (guarantee 4).
func (k Known) Malformed(s Step, begin bool) Action {
	switch done := k.finished(); {
	case done != nil:
		return done.operation(s).Action
	case k.Open != nil:
		return Run
	case begin && s.ID != "":
		return Start
	default:
		return Refuse
	}
}

// Commit decides a commit, whose count is nil if it gave none (guarantees 4, 5
// and 7).
func (k Known) Commit(count *int) Verdict {
	if done := k.finished(); done != nil {
		if done.State == queueside.BackedOut || done.Spoiled || count != nil && *count != done.Count {
			return over(Refuse, done)
		}
		return Verdict{Action: Repeat}
	}
	switch t := k.Open; {
	case t == nil:
		return unknown(BackOut)
	case len(t.fragmented) > 0:
		return refuse(Refuse, queueside.FragmentMissing, "A message is unfinished. Send its missing parts, or back out.")
	case count != nil && *count != t.count:
		return refuse(Refuse, queueside.CountMismatch, "It has %d operations, not %d. Send the missing ones, or back out.", t.count, *count)
	case count == nil && (t.damaged || len(t.failed) > 0):
		return refuse(Refuse, queueside.TxFailed, "An operation failed. Repeat it, commit with count, or back out.")
	default:
		return Verdict{Action: Run}
	}
}

// Backout decides a backout (guarantees 5 and 7).
func (k Known) Backout() Verdict {
	switch done := k.finished(); {
	case done != nil && done.State == queueside.BackedOut:
		return Verdict{Action: Repeat}
	case done != nil:
		return over(Refuse, done)
	case k.Open == nil:
		return unknown(BackOut)
	default:
		return Verdict{Action: Run}
	}
}

// Inspect decides a command that only looks: a status, or a read, which needs
// the transaction to be open.
func (k Known) Inspect(needsOpen bool) Verdict {
	switch done := k.finished(); {
	case done != nil && needsOpen:
		return over(Refuse, done)
	case done == nil && k.Open == nil:
		return unknown(Refuse)
	default:
		return Verdict{Action: Run}
	}
}
