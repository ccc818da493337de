package load

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sync/errgroup"
)

// Client is one connection that repeats one operation. Its calls must fail once
// the context that it was made with ends.
type Client interface {
	// Send starts an operation. It may hold its bytes back until Await.
	Send() error
	// Await waits until the oldest operation is acknowledged.
	Await() error
	// Close disconnects.
	Close() error
}

// Plan says how hard and how long to drive.
type Plan struct {
	Clients int
	// Window is the operations that each client keeps in flight, 1 unless set.
	Window int
	// Length is the measured time, which follows WarmUp.
	WarmUp, Length time.Duration
	// Each, if set, ends a client after so many operations instead of by the clock.
	Each int
	// Pace, if set, is the operations a second that all clients together start.
	Pace float64
	// Measuring, if set, runs on its own goroutine from the end of the warm-up.
	Measuring func()
}

// Result is what a drive measured.
type Result struct {
	// Began is when the first operation started, warm-up included.
	Began time.Time
	// Rate is in operations a second.
	Rate     float64
	P50, P99 time.Duration
	// Fifths counts the operations in each fifth of the measured time.
	Fifths [5]int64
}

// stallLimit is how long a system may leave all clients waiting.
const stallLimit = time.Minute

type drive struct {
	Plan
	began, from, until time.Time

	mu       sync.Mutex
	latency  *hdrhistogram.Histogram
	fifths   [5]int64
	progress time.Time
}

// Drive connects the clients, runs them all at once, and closes them. It returns
// without error only if every operation that started was acknowledged.
func Drive(ctx context.Context, plan Plan, connect func(context.Context) (Client, error)) (Result, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	d := &drive{Plan: plan, latency: hdrhistogram.New(1, time.Hour.Microseconds(), 3), progress: time.Now()}
	go d.watch(ctx, cancel)

	clients := make([]Client, plan.Clients)
	err := Parallel(plan.Clients, func(i int) (err error) {
		clients[i], err = connect(ctx)
		d.mu.Lock()
		defer d.mu.Unlock()
		d.progress = time.Now()
		return err
	})
	if err != nil {
		return Result{}, errors.Join(err, context.Cause(ctx))
	}

	d.began = time.Now()
	d.from = d.began.Add(plan.WarmUp)
	d.until = d.from.Add(plan.Length)
	var running sync.WaitGroup
	if plan.Measuring != nil {
		running.Go(func() {
			time.Sleep(plan.WarmUp)
			plan.Measuring()
		})
	}
	for i, client := range clients {
		running.Go(func() {
			if err := errors.Join(d.run(i, client), client.Close()); err != nil {
				cancel(err)
			}
		})
	}
	running.Wait()
	return d.result(), context.Cause(ctx)
}

// Parallel calls do for 0 to n-1, few enough at once for any listener's backlog.
func Parallel(n int, do func(i int) error) error {
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(32)
	for i := 0; i < n && failed.Err() == nil; i++ {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

func (d *drive) watch(ctx context.Context, cancel context.CancelCauseFunc) {
	for ctx.Err() == nil {
		d.mu.Lock()
		left := stallLimit - time.Since(d.progress)
		d.mu.Unlock()
		if left <= 0 {
			cancel(errors.New("nothing was acknowledged for a minute"))
		}
		select {
		case <-time.After(left):
		case <-ctx.Done():
		}
	}
}

func (d *drive) run(index int, client Client) error {
	starts := make([]time.Time, max(1, d.Window))
	now := time.Now()
	for sent, done := 0, 0; ; done++ {
		for ; sent-done < len(starts) && d.wantsMore(sent, now); sent++ {
			starts[sent%len(starts)] = d.pace(sent*d.Clients+index, now)
			if err := client.Send(); err != nil {
				return err
			}
		}
		if sent == done {
			return nil
		}
		if err := client.Await(); err != nil {
			return err
		}
		now = time.Now()
		d.record(starts[done%len(starts)], now)
	}
}

func (d *drive) wantsMore(sent int, now time.Time) bool {
	if d.Each > 0 {
		return sent < d.Each
	}
	return now.Before(d.until)
}

// pace waits for an operation's turn, and returns the time from which its latency
// counts. One held up by its predecessor counts from its turn, so that a stall
// shows in full; the lateness of our own timer does not count.
func (d *drive) pace(turn int, now time.Time) time.Time {
	if d.Pace == 0 {
		return now
	}
	due := d.began.Add(time.Duration(float64(turn) / d.Pace * float64(time.Second)))
	if due.Before(now) {
		return due
	}
	time.Sleep(due.Sub(now))
	return time.Now()
}

func (d *drive) record(start, end time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.progress = end
	if end.Before(d.from) {
		return
	}
	_ = d.latency.RecordValue(end.Sub(start).Microseconds()) // the stall limit keeps it in range
	if end.Before(d.until) {
		d.fifths[end.Sub(d.from)*5/d.Length]++
	}
}

func (d *drive) result() Result {
	r := Result{
		Began:  d.began,
		P50:    time.Duration(d.latency.ValueAtQuantile(50)) * time.Microsecond,
		P99:    time.Duration(d.latency.ValueAtQuantile(99)) * time.Microsecond,
		Fifths: d.fifths,
	}
	for _, count := range d.fifths {
		if count > 0 {
			r.Rate += float64(count) / d.Length.Seconds()
		}
	}
	return r
}
