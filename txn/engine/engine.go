// Package engine runs the rules of txn and assemble against the queue manager.
// It stages operations durably, applies them at the commit, times idle
// transactions out, and remembers outcomes.
//
// Its methods take a manager.Tx, and so run on the writer.
package engine

import (
	"time"

	"github.com/txgate/txgate/assemble"
	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn"
)

const (
	// DefaultTimeout is how long a transaction may be idle unless it says.
	DefaultTimeout = 5 * time.Minute
	// loneTimeout is how long the parts of a lone message wait for the next.
	loneTimeout = 24 * time.Hour
)

// Client owns transactions, fragments and remembered ids.
type Client struct{ User, Name string }

// Name is a transaction's name, or the id of a lone command or message.
type Name struct {
	Text string
	Lone bool
}

// Request is what the engine needs to know of any command.
type Request struct {
	Client Client
	// Name is empty for a lone command without an id.
	Name Name
	Step txn.Step

	Begin   bool
	Timeout time.Duration
	// Return is kept with a transaction, and comes back in its Ending.
	Return []byte

	// Refusal is why the gateway's own checks failed, at operation At of a batch.
	// It counts only if the command is not a repeat.
	Refusal *queueside.Refusal
	At      int
}

// Result is the answer to a command.
type Result struct {
	// State is empty if nothing is known under the name.
	State     queueside.State
	Count     int
	HasCount  bool
	Duplicate bool
	Missing   []assemble.Range

	Refusal *queueside.Refusal
	At      int

	// Empty says that a get found nothing; Waiting, that it may try again.
	Empty, Waiting bool
	// Message was claimed by a get or found by a read.
	Message *queueside.Message
}

// Ending tells that a transaction has finished.
type Ending struct {
	Client Client
	Name   Name
	Return []byte
	Result Result
	// Unasked says that no command of the client ended it just now: it timed out,
	// an operator backed it out, or its verdict came.
	Unasked bool
	// WasPending says that a verdict ended it.
	WasPending bool
}

// Engine runs commands.
type Engine struct {
	// Publisher is a door's name for whoever sent the command that is running. A
	// sink sees the same name when a publish reaches it in a later group.
	Publisher string

	limits  configs.Limits
	sinks   [targetKinds][]Sink
	endings []func(*manager.Tx, *Ending)
	changes []func(*manager.Tx, Client)

	clients map[Client]*client
	usage   map[string]*usage
	// weight is at least the bytes that clients holds.
	weight  int
	unsaved []*transaction
	saving  bool

	startedAt queueside.Time
	tally     Tally
}

// New returns an engine for a manager that has not been started.
func New(m *manager.Manager, limits configs.Limits) *Engine {
	e := &Engine{limits: limits}
	e.forget()
	m.OnReset(e.forget)
	for _, space := range []queueside.Space{queueside.SpaceClient, queueside.SpaceTransaction, queueside.SpaceOutcome} {
		m.OnChange(space, e.changed)
	}
	m.OnChange(queueside.SpaceUsage, func(_ *manager.Tx, key string) {
		names, _ := queueside.KeyNames(key, 1)
		delete(e.usage, names[0])
	})
	m.OnTimer(queueside.SpaceTransaction, e.timeOut)
	m.OnTimer(queueside.SpaceClient, e.sweepClient)
	m.InternalQueues(delayedQueue, manager.Rules{NoSessions: true})
	m.OnStart(func(tx *manager.Tx) {
		e.startedAt = tx.Now()
		tx.Watch(delayedQueue, delayedSender{e})
		tx.Watch(fanOutQueue, fanOutSender{e})
	})
	return e
}

func (e *Engine) forget() {
	e.clients, e.usage = map[Client]*client{}, map[string]*usage{}
	e.weight, e.unsaved, e.saving = 0, nil, false
}

// OnEnding registers, before the manager starts, a function that hears of each
// transaction that was open and has finished.
func (e *Engine) OnEnding(hook func(tx *manager.Tx, ending *Ending)) {
	e.endings = append(e.endings, hook)
}

// OnChange registers, before the manager starts, a function that hears of each
// client that another gateway has served. It is a manager.OnChange hook.
func (e *Engine) OnChange(hook func(tx *manager.Tx, client Client)) {
	e.changes = append(e.changes, hook)
}

func (e *Engine) changed(tx *manager.Tx, key string) {
	client := clientOf(key)
	delete(e.clients, client)
	for _, hook := range e.changes {
		hook(tx, client)
	}
}

// saveLater has what changed written once, at the end of the group.
func (e *Engine) saveLater(tx *manager.Tx) {
	if !e.saving {
		e.saving = true
		tx.BeforeCommit(e.save)
	}
}

func (e *Engine) save(tx *manager.Tx) {
	for _, t := range e.unsaved {
		t.save(tx)
	}
	clear(e.unsaved)
	e.unsaved, e.saving = e.unsaved[:0], false
	e.saveUsage(tx)
	e.trimCache()
}
