package workloads

import (
	"context"

	"github.com/txgate/txgate/cmd/txbench/load"
	"github.com/txgate/txgate/cmd/txbench/report"
	"github.com/txgate/txgate/cmd/txbench/systems"
)

const (
	peakHeap  report.Metric = "peak heap, MiB"
	readyTime report.Metric = "ready after a kill, s"
)

func init() {
	register(sizes, Workload{
		Name: "backlog", Title: "As " + baseline + ", on a backlog of 10 million messages; then a kill",
		Systems: []string{systems.Txgate}, Large: true,
		Targets: []report.Target{
			{Metric: peakHeap, AtMost: 200}, timesIn(baseline, 0.8, systems.Txgate), {Metric: readyTime, AtMost: 2},
		},
		Run: backlog,
	})
}

func backlog(ctx context.Context, t *Trial) ([]report.Figure, error) {
	const clients = 64
	if err := t.open(systems.Spec{Queues: 2}, bodySize); err != nil {
		return nil, err
	}
	var result load.Result
	heap, err := t.gateway().PeakHeap(ctx, func() error {
		fill := load.Plan{Clients: clients, Each: t.scaled(10_000_000 / systems.TransactionSize / clients)}
		_, err := load.Drive(ctx, fill, t.transactor)
		if err == nil {
			result, err = load.Drive(ctx, t.timed(ctx, load.Plan{Clients: clients}), t.transactor)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := t.gateway().Restart(); err != nil {
		return nil, err
	}
	var drained float64
	drainHeap, err := t.gateway().PeakHeap(ctx, func() (err error) {
		drained, err = t.drain(ctx)
		return err
	})
	return append(timings(result),
		report.Figure{Metric: peakHeap, Value: max(heap, drainHeap) / (1 << 20)},
		report.Figure{Metric: readyTime, Value: t.gateway().Startup.Seconds()},
		report.Figure{Metric: "messages drained per second", Value: drained}), err
}
