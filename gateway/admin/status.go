package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/txn/engine"
)

// Status is the gateway at a glance. What comes from the store is zero while it
// does not answer.
type Status struct {
	Version    string     `json:"version"`
	Admin      string     `json:"admin" doc:"The user who asked."`
	Now        time.Time  `json:"now"`
	Started    time.Time  `json:"started"`
	Store      string     `json:"store"`
	StoreState StoreState `json:"store_state" enum:"ok,full,stalled,unavailable"`
	Concerns   []Concern  `json:"concerns" doc:"What needs attention, the worst first."`

	Queues       int               `json:"queues"`
	Depth        int64             `json:"depth" doc:"Messages on all but the dead-letter queues."`
	Bytes        int64             `json:"bytes"`
	DeadLetters  int64             `json:"dead_letters"`
	Transactions TransactionCounts `json:"transactions"`
	MQTT         MQTT              `json:"mqtt"`
}

// TransactionCounts sum up the unfinished transactions.
type TransactionCounts struct {
	Open       TransactionCount `json:"open"`
	Assembling TransactionCount `json:"assembling"`
	Pending    TransactionCount `json:"pending"`
}

// TransactionCount is the transactions in one state.
type TransactionCount struct {
	Count         int64 `json:"count"`
	OldestSeconds int64 `json:"oldest_seconds"`
}

func (t *TransactionCounts) byState() map[queueside.State]*TransactionCount {
	return map[queueside.State]*TransactionCount{queueside.Open: &t.Open, queueside.Assembling: &t.Assembling, queueside.Pending: &t.Pending}
}

// Concern is something that an operator should look at.
type Concern struct {
	Severity string `json:"severity" enum:"critical,warning"`
	About    string `json:"about" enum:"store,queue,dead_letters,transactions,remote"`
	Name     string `json:"name,omitzero" doc:"The queue or the remote."`
	Text     string `json:"text"`
}

const critical, warning = "critical", "warning"

// survey is all that the status and the metrics ask of the store.
type survey struct {
	queues       []Queue
	transactions TransactionCounts
	RemoteList
}

// survey returns nothing but the state of a store that does not answer.
func (d *Door) survey(ctx context.Context) (StoreState, *survey) {
	state := d.probe()
	if !state.answers() {
		return state, nil
	}
	var s survey
	var err error
	if s.queues, err = d.queues(ctx); err == nil {
		s.RemoteList, err = d.remotes(ctx)
	}
	if counts := s.transactions.byState(); err == nil {
		err = d.eachTransaction(ctx, func(t engine.Summary) {
			count := counts[t.State]
			count.Count++
			count.OldestSeconds = max(count.OldestSeconds, secondsSince(t.Began))
		})
	}
	if err != nil {
		return StoreUnavailable, nil
	}
	return state, &s
}

func (d *Door) status(c *call, _ none) (Status, error) {
	state, s := d.survey(c.Context())
	status := Status{
		Version: d.Version, Admin: c.sender.Principal.Name(), Now: printable(time.Now()), Started: printable(d.started),
		Store: d.Store, StoreState: state, MQTT: d.Broker.Counters(),
	}
	if state != StoreOK {
		status.Concerns = []Concern{{Severity: critical, About: "store", Text: storeNotes[state]}}
	}
	if s == nil {
		return status, nil
	}
	status.Queues, status.Transactions = len(s.queues), s.transactions
	for _, q := range s.queues {
		if q.HoldsDeadLetters {
			status.DeadLetters += q.Depth
		} else {
			status.Depth += q.Depth
			status.Bytes += q.Bytes
		}
	}
	const mostConcerns = 50
	status.Concerns = append(status.Concerns, first(s.concerns(status.DeadLetters), mostConcerns)...)
	return status, nil
}

// The points from which a queue or a transaction is a concern.
const (
	nearlyFull     = 0.9
	stalledSeconds = 300
	pendingSeconds = 60
)

func (s *survey) concerns(deadLetters int64) (all []Concern) {
	add := func(severity, about, name, format string, args ...any) {
		all = append(all, Concern{Severity: severity, About: about, Name: name, Text: fmt.Sprintf(format, args...)})
	}
	if b := s.Bridge; b != nil && b.down() {
		add(critical, "remote", "", "The broker at %s is not connected: %s", b.URL, b.Problem)
	}
	for _, r := range s.Remotes {
		if r.down() {
			add(critical, "remote", r.Name, "Remote %s cannot be used, with %s waiting for it.", r.Name, countOf(r.Backlog, "message"))
		} else if blocked := max(r.Held, r.AwaitingLogin); blocked > 0 {
			add(warning, "remote", r.Name, "Remote %s has %s waiting for room there, or for a login.", r.Name, countOf(blocked, "message"))
		}
	}
	if pending := s.transactions.Pending; pending.OldestSeconds >= pendingSeconds {
		add(warning, "transactions", "", "A transaction that began %s ago still waits for its verdict.", countOf(pending.OldestSeconds/60, "minute"))
	}
	if deadLetters > 0 {
		add(warning, "dead_letters", "", "%s to redrive or purge.", countOf(deadLetters, "dead letter"))
	}
	sortQueues(s.queues, "depth")
	for _, q := range s.queues {
		switch fill := q.fill(); {
		case fill >= 1:
			add(critical, "queue", q.Name, "Queue %s is full, so puts are refused.", q.Name)
		case fill >= nearlyFull:
			add(warning, "queue", q.Name, "Queue %s is %d%% full.", q.Name, int(fill*100))
		case !q.Configured && q.Depth > 0:
			add(warning, "queue", q.Name, "Queue %s has left the config, and still holds %s.", q.Name, countOf(q.Depth, "message"))
		case q.StalledSeconds >= stalledSeconds && !q.HoldsDeadLetters:
			add(warning, "queue", q.Name, "Queue %s holds %s, and none was consumed for %s.", q.Name, countOf(q.Depth, "message"), countOf(q.StalledSeconds/60, "minute"))
		}
	}
	slices.SortStableFunc(all, func(a, b Concern) int { return cmp.Compare(a.Severity, b.Severity) })
	return all
}

func countOf(n int64, noun string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(min(n, 2)), noun, "")
}
