package forward

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// Status is a remote's condition, as one gateway sees it.
type Status struct {
	Name string
	// URL has no password.
	URL  string
	Mode string
	// Connected says that this gateway's latest contact with the remote succeeded.
	Connected bool
	// Standby says that another gateway on the same store does the sending.
	Standby bool
	// Backlog is the messages that the remote has yet to take. Of those, Held wait
	// for room there, and AwaitingLogin for a password that this gateway lacks.
	Backlog, BacklogBytes, Held, AwaitingLogin int64
	// Awaiting is the messages that it took, and has yet to acknowledge in full.
	Awaiting int64
	// Pending is the transactions taken up for sending whose devices await a verdict.
	Pending int64
	// LastError is the latest failure, which may be over.
	LastError   string
	LastErrorAt time.Time
	Totals
}

// Totals count from this gateway's start.
type Totals struct {
	// Transactions were delivered, with that many Messages.
	Transactions, Messages int64
	// BackedOut counts direct transactions, and DeadLettered forwarded messages.
	BackedOut, DeadLettered int64
	// Pulled messages were stored; Repeats were pulled again, and dropped.
	Pulled, Repeats int64
}

func (r *remote) status(tx *manager.Tx) Status {
	s := Status{
		Name: r.name, URL: configs.RedactURL(r.settings.URL), Mode: r.settings.Mode,
		Standby: !r.settings.AsUser && r.lines[""] == nil, Totals: r.totals,
	}
	s.Awaiting = tx.Stats(queueside.SentQueue(r.name)).Depth()
	delayed := tx.Stats(r.delayedQueue())
	s.Backlog, s.BacklogBytes = delayed.Depth(), delayed.Bytes
	r.eachQueue(tx, func(user string, stats manager.Stats) {
		s.Backlog += stats.Depth()
		s.BacklogBytes += stats.Bytes
		if stats.Name != r.laneQueue(user, 0) {
			s.Held += stats.Depth()
		}
		if _, ok := r.login(user); !ok {
			s.AwaitingLogin += stats.Depth()
		}
	})
	for _, ln := range r.lines {
		ln.eachLane(func(l *lane) { s.Pending += l.pending() })
	}
	s.Connected = r.health.state.Load() == up
	r.health.mu.Lock()
	defer r.health.mu.Unlock()
	s.LastError, s.LastErrorAt = r.health.last, r.health.lastAt
	return s
}

// The states of a remote. It is in neither until it has been tried.
const (
	up = 1 + iota
	down
)

// warnEvery paces the warnings of one remote.
const warnEvery = 30 * time.Second

// health is what the latest contacts with a remote showed.
type health struct {
	log   *slog.Logger
	state atomic.Int32

	mu               sync.Mutex // guards the rest
	last             string
	lastAt, warnedAt time.Time
}

func (h *health) isDown() bool { return h.state.Load() == down }

func (h *health) reached() {
	if h.state.Swap(up) != up {
		h.log.Info("connected to the remote")
	}
}

// failed notes that the remote could not be used.
func (h *health) failed(err error) {
	h.note("the remote cannot be used; its messages wait here", err, h.state.Swap(down) != down)
}

// trouble notes a problem of a remote that can be reached.
func (h *health) trouble(what string, err error) { h.note(what, err, false) }

func (h *health) note(what string, err error, news bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	if quiet := now.Sub(h.warnedAt); news || quiet >= warnEvery || h.last != err.Error() && quiet >= time.Second {
		h.warnedAt = now
		h.log.Warn(what, "error", err)
	}
	h.last, h.lastAt = err.Error(), now
}
