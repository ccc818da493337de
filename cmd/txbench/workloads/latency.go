package workloads

import (
	"context"
	"slices"

	"github.com/txgate/txgate/cmd/txbench/report"
)

func init() {
	register(latency, Workload{
		Name: "latency", Title: "Transactions paced at half the best peer's rate in " + baseline,
		Systems: slices.Concat(ours, peers),
		Targets: []report.Target{{Metric: report.P99, AtMost: 1, Of: peers}},
		Run: func(ctx context.Context, t *Trial) ([]report.Figure, error) {
			best, rate := t.Earlier.Workload(baseline).Best(peers, report.Rate, false)
			if best == "" || t.System != best && !slices.Contains(ours, t.System) {
				return nil, ErrNoPart
			}
			figures, err := committing{pace: rate / 2}.run(ctx, t)
			if err == nil {
				figures[0].Metric = "paced, per second" // not a rate to chart
			}
			return figures, err
		},
	})
}
