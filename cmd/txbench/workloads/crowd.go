package workloads

import (
	"context"
	"time"

	"github.com/txgate/txgate/cmd/txbench/load"
	"github.com/txgate/txgate/cmd/txbench/report"
	"github.com/txgate/txgate/cmd/txbench/systems"
)

const steadiness report.Metric = "last fifth's rate over the first's"

func init() {
	register(sizes, Workload{
		Name: "crowd", Title: "Transactions from 5,000 clients with random ids, for five minutes, with 100 consumers",
		Systems: []string{systems.Txgate}, Large: true,
		Targets: []report.Target{timesIn(baseline, 0.5, systems.Txgate), {Metric: steadiness, AtLeast: 0.9}},
		Run:     crowd,
	})
}

func crowd(ctx context.Context, t *Trial) ([]report.Figure, error) {
	if err := t.open(systems.Spec{Queues: 2, Gateway: systems.GatewayOptions{RandomNames: true}}, bodySize); err != nil {
		return nil, err
	}
	// Their windows together hold two transactions of every client.
	t.consume(ctx, 100)
	t.Length = time.Duration(float64(5*time.Minute) * t.Scale)
	result, err := load.Drive(ctx, t.timed(ctx, load.Plan{Clients: 5000}), t.transactor)
	if err != nil {
		return nil, err
	}
	issued, seen := t.ledger.Counts()
	_, err = t.settle(ctx, result.Began)
	return append(timings(result),
		report.Figure{Metric: steadiness, Value: float64(result.Fifths[4]) / float64(max(1, result.Fifths[0]))},
		report.Figure{Metric: "backlog at the end", Value: float64(issued - seen)}), err
}
