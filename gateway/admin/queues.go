package admin

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// Queue is a queue's figures and settings.
type Queue struct {
	Name      string `json:"name"`
	Depth     int64  `json:"depth" doc:"All that it holds: ready, delayed and claimed."`
	Ready     int64  `json:"ready"`
	Delayed   int64  `json:"delayed"`
	Claimed   int64  `json:"claimed" doc:"Out with a consumer, until its commit or acknowledgement."`
	Bytes     int64  `json:"bytes"`
	Consumers int    `json:"consumers" doc:"Subscribers and waiting gets, on this gateway."`

	Put          int64 `json:"put" doc:"This and the next two count from the queue's first use."`
	Consumed     int64 `json:"consumed"`
	DeadLettered int64 `json:"dead_lettered"`
	Movement

	MaxDepth         int64  `json:"max_depth,omitzero"`
	MaxBytes         int64  `json:"max_bytes,omitzero"`
	MaxDeliveries    int    `json:"max_deliveries,omitzero"`
	DeadLetter       string `json:"dead_letter,omitzero" doc:"Where its dead letters go."`
	HoldsDeadLetters bool   `json:"holds_dead_letters"`
	Configured       bool   `json:"configured" doc:"False if it has left the config, and its messages wait untouched."`
}

// fill is how near the queue is to a limit, from 0 to 1.
func (q *Queue) fill() (share float64) {
	if q.MaxDepth > 0 {
		share = float64(q.Depth) / float64(q.MaxDepth)
	}
	if q.MaxBytes > 0 {
		share = max(share, float64(q.Bytes)/float64(q.MaxBytes))
	}
	return share
}

// tally is what the writer is asked of a queue.
type tally struct {
	manager.Stats
	consumers int
}

const (
	queuesPerJob = 500
	// afterInternal sorts after every internal queue, and before every other.
	afterInternal = "%"
)

// tallies returns the queues that have been used, by name.
func (d *Door) tallies(ctx context.Context) ([]tally, error) {
	var all []tally
	for after, more := afterInternal, true; more; {
		err := d.read(ctx, func(tx *manager.Tx) {
			page := tx.Queues("", after, queuesPerJob)
			for _, stats := range page {
				all, after = append(all, tally{stats, tx.Consumers(stats.Name)}), stats.Name
			}
			more = len(page) == queuesPerJob
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// queues returns those that have been used or are declared, by name.
func (d *Door) queues(ctx context.Context) ([]Queue, error) {
	all, err := d.tallies(ctx)
	if err != nil {
		return nil, err
	}
	var unused []string
	for name := range d.g.Config.Queues {
		_, used := slices.BinarySearchFunc(all, name, func(t tally, name string) int { return strings.Compare(t.Name, name) })
		if !used && !configs.IsPattern(name) {
			unused = append(unused, name)
		}
	}
	for names := range slices.Chunk(unused, queuesPerJob) {
		err := d.read(ctx, func(tx *manager.Tx) {
			for _, name := range names {
				all = append(all, tally{manager.Stats{Name: name}, tx.Consumers(name)})
			}
		})
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(all, func(a, b tally) int { return strings.Compare(a.Name, b.Name) })
	queues := make([]Queue, len(all))
	for i, t := range all {
		queues[i] = d.describeQueue(t)
	}
	return queues, nil
}

func (d *Door) describeQueue(t tally) Queue {
	rules := d.g.Manager.Rules(t.Name)
	_, _, configured := d.g.Config.Queue(t.Name)
	q := Queue{
		Name: t.Name, Depth: t.Depth(), Ready: t.Ready, Delayed: t.Delayed, Claimed: t.Claimed, Bytes: t.Bytes, Consumers: t.consumers,
		Put: t.Put, Consumed: t.Consumed, DeadLettered: t.DeadLettered, Movement: d.history.movement(t.Stats),
		MaxDepth: rules.MaxDepth, MaxBytes: int64(rules.MaxBytes), MaxDeliveries: rules.MaxDeliveries,
		HoldsDeadLetters: d.deadLetterQueues[t.Name], Configured: configured,
	}
	if t.Name != queueside.DeadQueue {
		q.DeadLetter = rules.DeadLetter
	}
	return q
}

func deadLetterQueues(config *configs.Config) map[string]bool {
	names := map[string]bool{queueside.DeadQueue: true}
	for _, settings := range config.Queues {
		names[settings.DeadLetter] = true
	}
	return names
}

type queueQuery struct {
	Search      string `query:"search" doc:"Part of the name, in any letter case."`
	DeadLetters bool   `query:"dead_letters" doc:"Only dead-letter queues."`
	Sort        string `query:"sort" enum:"name,depth,bytes,put_rate,consume_rate,stalled_seconds" default:"name" doc:"Figures sort from the largest down."`
	Limit       int    `query:"limit" doc:"Without it, all."`
}

// QueueList is the first of the queues that match.
type QueueList struct {
	Queues []Queue `json:"queues"`
	Total  int     `json:"total" doc:"How many match."`
}

var queueOrders = map[string]func(q *Queue) float64{
	"depth":           func(q *Queue) float64 { return float64(q.Depth) },
	"bytes":           func(q *Queue) float64 { return float64(q.Bytes) },
	"put_rate":        func(q *Queue) float64 { return q.PutRate },
	"consume_rate":    func(q *Queue) float64 { return q.ConsumeRate },
	"stalled_seconds": func(q *Queue) float64 { return float64(q.StalledSeconds) },
}

func sortQueues(queues []Queue, by string) {
	if figure := queueOrders[by]; figure != nil {
		slices.SortFunc(queues, func(a, b Queue) int {
			return cmp.Or(cmp.Compare(figure(&b), figure(&a)), strings.Compare(a.Name, b.Name))
		})
	}
}

func (d *Door) listQueues(c *call, in queueQuery) (QueueList, error) {
	queues, err := d.queues(c.Context())
	queues = slices.DeleteFunc(queues, func(q Queue) bool {
		return !mentions(in.Search, q.Name) || in.DeadLetters && !q.HoldsDeadLetters
	})
	sortQueues(queues, in.Sort)
	return QueueList{Queues: first(queues, cmp.Or(in.Limit, len(queues))), Total: len(queues)}, err
}

func first[T any](list []T, n int) []T { return list[:min(n, len(list))] }

// mentions reports whether search is part of any of the texts, in any letter case.
func mentions(search string, texts ...string) bool {
	search = strings.ToLower(search)
	return search == "" || slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), search) })
}

type queueName struct {
	Name string `path:"name"`
}

// findQueue returns a queue that the config allows, or that has been used.
func (d *Door) findQueue(ctx context.Context, name string) (tally, error) {
	var t tally
	if queueside.ValidQueueName(name) {
		if err := d.read(ctx, func(tx *manager.Tx) { t = tally{tx.Stats(name), tx.Consumers(name)} }); err != nil {
			return tally{}, err
		}
	}
	if t.Put > 0 {
		return t, nil
	}
	if refusal := d.checkLocalQueue(name); refusal != nil {
		return t, problemf(http.StatusNotFound, "%s", refusal.Reason)
	}
	return t, nil
}

func (d *Door) checkLocalQueue(name string) *queueside.Refusal {
	if remote, ok := d.g.Config.QueueRemote(name); ok {
		return queueside.Refuse(queueside.NoSuchQueue, "Queue %.256s is on the remote %s. Name a queue of this gateway.", name, remote)
	}
	if _, _, ok := d.g.Config.Queue(name); !ok || !queueside.ValidQueueName(name) {
		return queueside.Refuse(queueside.NoSuchQueue, "There is no queue %.256s. Check the name, or add it to the config.", name)
	}
	return nil
}

func (d *Door) showQueue(c *call, in queueName) (Queue, error) {
	t, err := d.findQueue(c.Context(), in.Name)
	if err != nil {
		return Queue{}, err
	}
	return d.describeQueue(t), nil
}

type dryRun struct {
	DryRun bool `query:"dry_run" doc:"Answer as if it were done, but change nothing."`
}

type removeInput struct {
	queueName
	dryRun
}

// RemovedQueue tells of a queue that was forgotten.
type RemovedQueue struct {
	Queue  string `json:"queue"`
	DryRun bool   `json:"dry_run"`
}

func (d *Door) removeQueue(c *call, in removeInput) (RemovedQueue, error) {
	t, err := d.findQueue(c.Context(), in.Name)
	empty := t.Depth() == 0
	if err == nil && empty && !in.DryRun {
		err = d.change(c.Context(), func(tx *manager.Tx) { empty = tx.RemoveQueue(in.Name) })
		d.logAction(c, "remove queue", err, "queue", in.Name, "removed", empty && err == nil)
	}
	if err == nil && !empty {
		err = problemf(http.StatusConflict, "Queue %s holds messages. Consume or purge them first.", in.Name)
	}
	return RemovedQueue{Queue: in.Name, DryRun: in.DryRun}, err
}
