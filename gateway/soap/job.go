package soap

import (
	"context"
	"time"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
)

// run does work until it is finished and durable. It gives a temporary fault if
// it cannot tell that it is.
func (d *Door) run(ctx context.Context, work Work) Result {
	for {
		j := &job{d: d, ctx: ctx, work: work, done: make(chan error, 1)}
		d.g.Manager.Submit(j)
		var err error
		select {
		case err = <-j.done:
		case <-ctx.Done():
			d.g.Manager.Submit(manager.Func(j.leave))
			err = ctx.Err()
		}
		if err != nil {
			return Result{Fault: soap.Unavailable("The gateway is stopping or its store is unavailable, so the outcome is unknown. Send the same request again.")}
		}
		if j.result.between == nil {
			return j.result
		}
		j.result.between()
	}
}

// job runs work, and again whenever the queue that it waits on may have more.
type job struct {
	d      *Door
	ctx    context.Context
	work   Work
	result Result
	done   chan error

	// These are set once it waits.
	queue, context string
	timer          *time.Timer
}

// Run is the first try.
func (j *job) Run(tx *manager.Tx) { j.Offer(tx) }

// Done reports only a failure: success comes from the group that finishes the work.
func (j *job) Done(err error) {
	if err != nil {
		j.end(err)
	}
}

// Offer tries the work, unless nobody is left to take its result.
func (j *job) Offer(tx *manager.Tx) bool {
	if j.ctx.Err() != nil {
		return false
	}
	result := j.work(tx)
	if result.waitOn == "" {
		j.result = result
		j.leave(tx)
		tx.After(j.end)
		return true
	}
	if j.queue == "" {
		if j.queue, j.context = result.waitOn, result.context; j.d.waiting[j.context] == nil {
			j.d.waiting[j.context] = map[*job]struct{}{}
		}
		j.d.waiting[j.context][j] = struct{}{}
		j.timer = time.AfterFunc(time.Until(result.until), func() { j.d.g.Manager.Submit(manager.Func(j.retry)) })
		tx.Watch(j.queue, j)
	}
	return false
}

func (j *job) retry(tx *manager.Tx) {
	if _, waits := j.d.waiting[j.context][j]; waits {
		j.Offer(tx)
	}
}

// nudge tries the requests that wait for a context, after a change that brings no
// message: its end, or a reply that a repeated request can have.
func (d *Door) nudge(tx *manager.Tx, context string) {
	for j := range d.waiting[context] {
		tx.Soon(j.retry)
	}
}

func (j *job) leave(tx *manager.Tx) {
	if j.queue != "" {
		j.timer.Stop()
		tx.Unwatch(j.queue, j)
		if delete(j.d.waiting[j.context], j); len(j.d.waiting[j.context]) == 0 {
			delete(j.d.waiting, j.context)
		}
	}
}

func (j *job) end(err error) {
	select {
	case j.done <- err:
	default:
	}
}

func (d *Door) dropWaiting() {
	for _, jobs := range d.waiting {
		for j := range jobs {
			j.timer.Stop()
			j.end(queueside.ErrUnavailable)
		}
	}
	clear(d.waiting)
}

// pause waits for a while, or until the context ends.
func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
