package workloads

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/txgate/txgate/cmd/txbench/load"
	"github.com/txgate/txgate/cmd/txbench/report"
	"github.com/txgate/txgate/cmd/txbench/systems"
)

// Trial is one run of a workload on one system.
type Trial struct {
	System string
	Pool   *systems.Pool
	// Length is the measured time, and Scale the share of a large workload to run.
	Length time.Duration
	Scale  float64
	// Earlier has the results so far.
	Earlier *report.Results
	// Profile, if set, is the start of the paths for txgate's profiles.
	Profile string

	site       systems.Site
	queues     int
	ledger     *load.Ledger
	background sync.WaitGroup
	fail       context.CancelCauseFunc
}

const (
	bodySize = 256
	// silence is how long the check waits for one more message before it fails.
	silence = 15 * time.Second
	// drainers is how many consumers read a backlog.
	drainers = 4
)

// Run runs a workload, and leaves nothing of it running.
func (t *Trial) Run(ctx context.Context, w Workload) ([]report.Figure, error) {
	ctx, t.fail = context.WithCancelCause(ctx)
	figures, err := w.Run(ctx, t)
	if cause := context.Cause(ctx); cause != nil {
		err = cause
	}
	t.fail(nil)
	t.background.Wait()
	if t.site != nil {
		err = errors.Join(err, t.site.Close())
	}
	return figures, err
}

// open makes the trial's site, and its ledger for bodies of a size.
func (t *Trial) open(spec systems.Spec, size int) error {
	site, err := t.Pool.Open(t.System, spec)
	if err == nil {
		t.site, t.queues, t.ledger = site, spec.Queues, load.NewLedger(size)
	}
	return err
}

// gateway is the site, in a workload that only txgate runs.
func (t *Trial) gateway() *systems.Gateway { return t.site.(*systems.Gateway) }

// scaled is the size to run of a large workload.
func (t *Trial) scaled(size int) int { return max(1, int(float64(size)*t.Scale)) }

// spawn runs work until the trial ends, which it does at once if the work fails.
func (t *Trial) spawn(work func() error) {
	t.background.Go(func() {
		if err := work(); err != nil {
			t.fail(err)
		}
	})
}

// transactor connects one more client that commits transactions.
func (t *Trial) transactor(ctx context.Context) (load.Client, error) {
	return t.site.Transactor(ctx, t.ledger.NewSource())
}

// timed completes a plan with the trial's length, a warm-up and its profiling.
func (t *Trial) timed(ctx context.Context, plan load.Plan) load.Plan {
	plan.WarmUp, plan.Length = min(t.Length/5, 5*time.Second), t.Length
	plan.Measuring = func() { t.profile(ctx) }
	return plan
}

// profile saves txgate's CPU profile over the trial's length, and then its allocations.
func (t *Trial) profile(ctx context.Context) {
	if t.Profile == "" || t.System != systems.Txgate {
		return
	}
	seconds := min(max(1, int(t.Length.Seconds())), 30)
	for _, p := range [][2]string{{"cpu", fmt.Sprint("profile?seconds=", seconds)}, {"allocs", "allocs"}} {
		profile, err := t.gateway().Fetch(ctx, "/debug/pprof/"+p[1])
		if err == nil {
			err = os.WriteFile(t.Profile+"."+p[0]+".prof", profile, 0o600)
		}
		if err != nil {
			t.fail(err)
		}
	}
}

// profileAside profiles work that is not a timed drive. Call wait once it is done.
func (t *Trial) profileAside(ctx context.Context) (wait func()) {
	var done sync.WaitGroup
	done.Go(func() { t.profile(ctx) })
	return done.Wait
}

// consume starts consumers that share the queues and report to the ledger.
func (t *Trial) consume(ctx context.Context, count int) {
	for consumer := range count {
		var queues []int
		for queue := consumer % t.queues; queue < t.queues; queue += count {
			queues = append(queues, queue)
		}
		t.spawn(func() error { return t.site.Consume(ctx, queues, t.ledger.Saw) })
	}
}

// settle waits until every acknowledged message has been consumed, and returns
// the messages a second since a given time.
func (t *Trial) settle(ctx context.Context, since time.Time) (float64, error) {
	last, err := t.ledger.Settle(ctx, silence)
	issued, _ := t.ledger.Counts()
	return float64(issued) / last.Sub(since).Seconds(), err
}

// drain consumes all that was acknowledged, and returns the messages a second.
func (t *Trial) drain(ctx context.Context) (float64, error) {
	began := time.Now()
	t.consume(ctx, drainers)
	return t.settle(ctx, began)
}

// measure times clients, and then checks that all that they sent is there.
func (t *Trial) measure(ctx context.Context, plan load.Plan, connect func(context.Context) (load.Client, error)) ([]report.Figure, error) {
	result, err := load.Drive(ctx, t.timed(ctx, plan), connect)
	if err == nil {
		_, err = t.drain(ctx)
	}
	return timings(result), err
}

func timings(result load.Result) []report.Figure {
	return []report.Figure{
		{Metric: report.Rate, Value: result.Rate},
		{Metric: report.P50, Value: milliseconds(result.P50)},
		{Metric: report.P99, Value: milliseconds(result.P99)},
	}
}
