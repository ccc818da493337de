package workloads

import (
	"cmp"
	"context"
	"slices"

	"github.com/txgate/txgate/cmd/txbench/load"
	"github.com/txgate/txgate/cmd/txbench/report"
	"github.com/txgate/txgate/cmd/txbench/systems"
)

// baseline is the workload that most others are compared with.
const baseline = "batch-64"

func init() {
	register(transactions, Workload{
		Name: baseline, Title: "Transactions of ten 256-byte messages over two queues, 64 clients",
		Systems: slices.Concat(ours, peers),
		Targets: []report.Target{times(5, brokers...), times(2, systems.Postgres)},
		Run:     committing{}.run,
	}, Workload{
		Name: "batch-1", Title: "Transactions, 1 client",
		Systems: slices.Concat(ours, peers),
		Targets: []report.Target{times(3, brokers...), times(1, systems.Postgres)},
		Run:     committing{clients: 1}.run,
	}, Workload{
		Name: "pipelined", Title: "Transactions as ten quiet puts and a commit, 64 clients",
		Systems: ours,
		Targets: []report.Target{timesIn(baseline, 2, brokers...)},
		Run:     committing{gateway: systems.GatewayOptions{Spelling: systems.Pipelined}}.run,
	}, Workload{
		Name: "json", Title: "Transactions as JSON batches, 64 clients",
		Systems: ours,
		Targets: []report.Target{timesIn(baseline, 2, brokers...)},
		Run:     committing{gateway: systems.GatewayOptions{Spelling: systems.JSONBatch}}.run,
	})
}

// committing is clients that commit one transaction after another. Its zero
// value is the baseline.
type committing struct {
	clients, queues, bodySize int
	pace                      float64
	gateway                   systems.GatewayOptions
}

func (c committing) run(ctx context.Context, t *Trial) ([]report.Figure, error) {
	if err := t.open(systems.Spec{Queues: cmp.Or(c.queues, 2), Gateway: c.gateway}, cmp.Or(c.bodySize, bodySize)); err != nil {
		return nil, err
	}
	return t.measure(ctx, load.Plan{Clients: cmp.Or(c.clients, 64), Pace: c.pace}, t.transactor)
}
