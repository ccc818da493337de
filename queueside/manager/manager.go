// Package manager is the queue manager: queues, claims, sessions, large bodies,
// timers and gateway leases, written once above a queueside.Store.
//
// One goroutine at a time, the writer, owns the store. It runs the jobs that queued up
// during the previous commit as one group, so that they share a sync. State that
// only jobs and hooks touch needs no lock.
package manager

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside"
)

// ErrClosed is what a job gets when the manager has stopped.
var ErrClosed = errors.New("the queue manager has stopped")

// Job is a piece of work for the writer. Jobs run in the order submitted.
type Job interface {
	// Run must not block. There is no rollback, so it checks before it writes.
	// Whatever it learned must stay secret until Done.
	Run(tx *Tx)
	// Done is called once the group is durable, on the writer, and must not
	// block either. With an error, Run was cut short or never called, and its
	// writes may be all there or all missing.
	Done(err error)
}

// Func is a job that nobody waits for.
type Func func(tx *Tx)

// Run calls the function.
func (f Func) Run(tx *Tx) { f(tx) }

// Done does nothing.
func (Func) Done(error) {}

// Options are a manager's surroundings. Only Config is required.
type Options struct {
	Config *configs.Config
	Log    *slog.Logger
	// Clock stands in for the machine's clocks.
	Clock Clock
}

// Manager runs jobs against a store.
type Manager struct {
	store  queueside.Store
	config *configs.Config
	log    *slog.Logger
	hooks  hooks

	// turn is held by the goroutine that is the writer, and guards the next three.
	turn    sync.Mutex
	tx      Tx
	alarmAt queueside.Time
	// fault is what ends the writer.
	fault error

	mu              sync.Mutex // guards the next four
	waiting, urgent []Job
	closing         bool
	err             error

	wake    chan struct{}
	stopped chan struct{}

	available, full        atomic.Bool
	groups, jobs, commitNS atomic.Int64
}

// New returns a manager that owns the store. Register hooks, then call Start.
func New(store queueside.Store, options Options) *Manager {
	m := &Manager{
		store: store, config: options.Config, log: options.Log,
		hooks: newHooks(), wake: make(chan struct{}, 1), stopped: make(chan struct{}),
	}
	if m.log == nil {
		m.log = slog.New(slog.DiscardHandler)
	}
	if options.Clock == nil {
		options.Clock = machineClock{started: time.Now()}
	}
	m.tx = Tx{m: m, store: store, groupBytes: store.GroupBytes(), clock: storeClock{source: options.Clock}}
	m.turn.Lock() // For the writer that Start starts.
	m.tx.forget()
	m.hookQueues()
	return m
}

// Start starts the writer, and returns once the OnStart hooks are durable.
func (m *Manager) Start() error {
	first := newCall(func(*Tx) {})
	m.Submit(first)
	go m.write()
	return <-first.done
}

// Submit queues a job and returns at once. Callers bound how many they have
// outstanding. Once the manager has stopped, Done is called here.
func (m *Manager) Submit(job Job) { m.enqueue(&m.waiting, job) }

// SubmitFirst is Submit for a job that may pass those that wait, and that makes
// room: it ends claims, which otherwise stay for as long as the line is.
func (m *Manager) SubmitFirst(job Job) { m.enqueue(&m.urgent, job) }

func (m *Manager) enqueue(line *[]Job, job Job) {
	m.mu.Lock()
	if m.closing {
		m.mu.Unlock()
		job.Done(ErrClosed)
		return
	}
	*line = append(*line, job)
	first := len(*line) == 1
	m.mu.Unlock()
	if first {
		m.signal()
	}
}

func (m *Manager) signal() {
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

type call struct {
	run  func(*Tx)
	done chan error
}

func newCall(run func(*Tx)) call { return call{run: run, done: make(chan error, 1)} }

func (c call) Run(tx *Tx)     { c.run(tx) }
func (c call) Done(err error) { c.done <- err }

// Do runs a job and waits until it is durable. If the context ends first, the
// job may still run, so read what it set only after a nil error.
func (m *Manager) Do(ctx context.Context, run func(tx *Tx)) error {
	job := newCall(run)
	m.Submit(job)
	select {
	case err := <-job.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Stopped is closed when the writer has ended, by Close or by a fault.
func (m *Manager) Stopped() <-chan struct{} { return m.stopped }

// Close finishes the jobs already submitted and closes the store. It returns
// the fault that stopped the writer, if one did. Start must have been called.
func (m *Manager) Close() error {
	m.Submit(Func((*Tx).resign))
	m.mu.Lock()
	m.closing = true
	m.mu.Unlock()
	m.signal()
	<-m.stopped
	return m.err
}

// Shared reports whether other gateways may use the same store.
func (m *Manager) Shared() bool { return m.store.Changed() != nil }

// Health is the writer's condition and its totals since the start.
type Health struct {
	// Available is false while the store cannot be reached, and after a fault.
	Available bool
	// Full is true while new data is refused for lack of space.
	Full bool
	// Commits is the groups that wrote something, and CommitTime their total wait.
	Commits    int64
	CommitTime time.Duration
	Jobs       int64
}

// Health may be called from any goroutine.
func (m *Manager) Health() Health {
	return Health{
		Available: m.available.Load(), Full: m.full.Load(),
		Commits: m.groups.Load(), CommitTime: time.Duration(m.commitNS.Load()), Jobs: m.jobs.Load(),
	}
}
