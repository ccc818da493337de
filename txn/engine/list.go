package engine

import (
	"time"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn"
)

// Summary describes an unfinished transaction or lone message to an operator.
type Summary struct {
	Client Client
	Name   Name
	State  queueside.State
	// Deadline is zero for a pending one, which never times out.
	Began, Deadline time.Time
	Count           int
	StagedBytes     int64
	// Remote is the direct remote that it reaches, if any.
	Remote string
}

func (t *transaction) summary(tx *manager.Tx, client Client) Summary {
	s := Summary{
		Client: client, Name: t.name, State: queueside.Open, Began: tx.Wall(t.began), Deadline: tx.Wall(t.deadline),
		Count: t.count, StagedBytes: t.staged, Remote: t.remote,
	}
	if t.pending {
		s.State, s.Deadline = queueside.Pending, time.Time{}
	} else if t.name.Lone {
		s.State = queueside.Assembling
	}
	return s
}

// List returns a page of what was unfinished at the start of the group, from a
// cursor that is empty at first. The next cursor is empty at the end.
func (e *Engine) List(tx *manager.Tx, cursor string, limit int) (page []Summary, next string) {
	r := queueside.Prefix(queueside.SpaceTransaction.Key()).First(limit + 1)
	r.From = max(r.From, cursor)
	for _, record := range tx.Scan(r) {
		if len(page) == limit {
			return page, record.Key
		}
		page = append(page, decodeTransaction(tx, record).summary(tx, clientOf(record.Key)))
	}
	return page, ""
}

// Staged describes one step of an unfinished transaction.
type Staged struct {
	ID string
	// Targets are where its message goes; a get has Queue instead.
	Targets []Target
	Queue   string
	Size    int64
	// State is Open for an operation, Assembling for a message with Parts so far,
	// and empty for a step that was refused.
	State queueside.State
	Parts int
}

// Show describes an unfinished transaction, with up to limit of its steps.
func (e *Engine) Show(tx *manager.Tx, client Client, name Name, limit int) (summary Summary, steps []Staged, found bool) {
	t := e.find(tx, client, name).open
	if t == nil {
		return summary, nil, false
	}
	add := func(staged Staged) {
		if len(steps) < limit {
			steps = append(steps, staged)
		}
	}
	parts, number := map[string]int{}, 0
	t.eachStep(tx, func(s *step) {
		switch {
		case s.claimed != queueside.ID{}:
			c := e.claim(tx, t, number)
			add(Staged{ID: s.ID, Queue: c.Queue, Size: c.Message.Size(), State: queueside.Open})
		case s.Kind == txn.Accepted:
			for _, op := range s.ops {
				add(Staged{ID: s.ID, Targets: op.Targets, Size: op.Message.Size(), State: queueside.Open})
			}
		case s.Kind == txn.PartKept:
			parts[s.ID]++
		case s.Kind == txn.Refused || s.Kind == txn.PartsDiscarded:
			add(Staged{ID: s.ID})
		}
		number++
	})
	for id, a := range t.messages {
		add(Staged{ID: id, Size: a.Size(), State: queueside.Assembling, Parts: parts[id]})
	}
	t.count, t.pending = t.rules.Count(), t.rules.State() == queueside.Pending
	return t.summary(tx, client), steps, true
}
