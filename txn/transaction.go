// Package txn holds the transaction rules of the device protocol, as a state
// machine with no I/O and no clock.
//
// Known decides what a command may do. What it then did is an Event, which the
// caller stores and applies; applying the stored events again rebuilds the
// Transaction. A finished transaction shrinks to an Outcome.
package txn

import (
	"maps"
	"slices"

	"github.com/txgate/txgate/queueside"
)

// Step identifies an operation, or one fragment of it, and its content.
type Step struct {
	ID string
	// Part is the fragment's number, or zero.
	Part   uint32
	Digest uint64
}

// EventKind says what happened. The values are stored.
type EventKind uint8

// The kinds of event.
const (
	// Begun: the verb begin opened the transaction.
	Begun EventKind = iota
	// Accepted: the step's operations are staged.
	Accepted
	// FoundNothing: a get found no message, and is not counted.
	FoundNothing
	// Refused: the step failed.
	Refused
	// Mended: an accepted step came again after a damaged copy of it.
	Mended
	// Damaged: a command failed that may have been an operation of it.
	Damaged
	// PartKept: a fragment is stored, and its message is not yet whole.
	PartKept
	// PartsDiscarded: the step's message failed, and its fragments are gone.
	PartsDiscarded
	// Prepared: it may only wait for a verdict from outside.
	Prepared
	// Spoiled: a new operation came after it was prepared.
	Spoiled
)

// Event is one change to a transaction.
type Event struct {
	Kind EventKind
	Step
	// Operations is how many an Accepted step has: one, except in a batch.
	Operations int
}

type stepName struct {
	id   string
	part uint32
}

type acceptance struct {
	digest uint64
	// event is the number of the event that accepted it, from zero.
	event   int
	nothing bool
}

// Transaction is an unfinished transaction. The zero value is a new one.
type Transaction struct {
	events int
	count  int
	parts  int
	// opener is the operation whose begin flag opened it, if one did.
	opener   stepName
	accepted map[stepName]acceptance
	// fragmented lists the parts of each message, until that is whole.
	fragmented map[string][]uint32
	failed     map[string]bool
	refused    map[uint64]bool
	damaged    bool
	prepared   *Outcome
}

// Count is the operations accepted so far.
func (t *Transaction) Count() int { return t.count }

// Parts is the fragments accepted so far.
func (t *Transaction) Parts() int { return t.parts }

// Events is how many events have been applied.
func (t *Transaction) Events() int { return t.events }

// State is Open, or Pending once prepared.
func (t *Transaction) State() queueside.State {
	if t.prepared != nil {
		return queueside.Pending
	}
	return queueside.Open
}

// Changes reports whether applying the event would make a difference. Only such
// events need storing, so repeating a failure does not grow a transaction.
func (t *Transaction) Changes(e Event) bool {
	switch e.Kind {
	case Refused:
		return !t.failed[e.ID] || !t.refused[e.Digest]
	case Mended:
		return t.failed[e.ID] && t.fragmented[e.ID] == nil && t.prepared == nil
	case Damaged:
		return !t.damaged && t.prepared == nil
	case Spoiled:
		return !t.prepared.Spoiled
	default:
		return true
	}
}

// Apply records an event.
func (t *Transaction) Apply(e Event) {
	name := stepName{e.ID, e.Part}
	if t.events == 0 {
		t.opener = name
	}
	switch e.Kind {
	case Accepted, FoundNothing:
		t.accept(name, e)
		t.count += e.Operations
		delete(t.failed, e.ID)
		if e.Part != 0 {
			// The whole message goes by its id, which no other operation may use.
			delete(t.fragmented, e.ID)
			t.accepted[stepName{id: e.ID}] = acceptance{digest: e.Digest, event: t.events}
		}
	case PartKept:
		t.accept(name, e)
		put(&t.fragmented, e.ID, append(t.fragmented[e.ID], e.Part))
	case PartsDiscarded:
		for _, part := range t.fragmented[e.ID] {
			put(&t.refused, t.accepted[stepName{e.ID, part}].digest, true)
			delete(t.accepted, stepName{e.ID, part})
			t.parts--
		}
		delete(t.fragmented, e.ID)
		fallthrough
	case Refused:
		put(&t.failed, e.ID, true)
		put(&t.refused, e.Digest, true)
	case Mended:
		delete(t.failed, e.ID)
	case Damaged:
		t.damaged = true
	case Prepared:
		t.prepared = t.Finish(queueside.Pending)
	case Spoiled:
		t.prepared.Spoiled = true
	case Begun:
	}
	t.events++
}

func (t *Transaction) accept(name stepName, e Event) {
	put(&t.accepted, name, acceptance{digest: e.Digest, event: t.events, nothing: e.Kind == FoundNothing})
	if name.part != 0 {
		t.parts++
	}
}

func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// Finish returns what is remembered of the transaction once it is in a state.
func (t *Transaction) Finish(state queueside.State) *Outcome {
	o := &Outcome{State: state}
	if state == queueside.BackedOut {
		return o
	}
	o.Count, o.Spoiled = t.count, t.prepared != nil && t.prepared.Spoiled
	o.Accepted = make([]uint64, 0, len(t.accepted))
	for _, a := range t.accepted {
		if a.nothing {
			o.FoundNothing = append(o.FoundNothing, a.digest)
		} else {
			o.Accepted = append(o.Accepted, a.digest)
		}
	}
	slices.Sort(o.Accepted)
	slices.Sort(o.FoundNothing)
	if len(t.refused) > 0 {
		o.Refused = slices.Sorted(maps.Keys(t.refused))
	}
	return o
}

// Outcome is the memory of a finished transaction or lone command.
type Outcome struct {
	State queueside.State
	Count int
	// Spoiled says that a new operation came under the finished name. The device
	// has reused it, so no later commit may be told that it succeeded.
	Spoiled bool
	// The digests of its steps, sorted.
	Accepted, FoundNothing, Refused []uint64
}

func has(sorted []uint64, digest uint64) bool {
	_, found := slices.BinarySearch(sorted, digest)
	return found
}
