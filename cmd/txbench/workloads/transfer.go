package workloads

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/txgate/txgate/cmd/txbench/load"
	"github.com/txgate/txgate/cmd/txbench/report"
	"github.com/txgate/txgate/cmd/txbench/systems"
)

func init() {
	register(sizes,
		transferWorkload("edge-near", "on loopback", 500_000, 0, 20_000),
		transferWorkload("edge-far", "with a round trip of 200 ms", 60_000, 200*time.Millisecond, 2000))
}

func transferWorkload(name, link string, messages int, roundTrip time.Duration, target float64) Workload {
	return Workload{
		Name: name, Title: fmt.Sprintf("An edge's backlog of %d messages drains to consumers at a hub, %s (messages)", messages, link),
		Systems: []string{systems.Txgate}, Large: true,
		Targets: []report.Target{{Metric: report.Rate, AtLeast: target}},
		Run: func(ctx context.Context, t *Trial) ([]report.Figure, error) {
			return drainEdge(ctx, t, t.scaled(messages), roundTrip)
		},
	}
}

// drainEdge times from the opening of the link until the last message is consumed.
func drainEdge(ctx context.Context, t *Trial, messages int, roundTrip time.Duration) (_ []report.Figure, err error) {
	const clients = 20
	if err := t.open(systems.Spec{Queues: 2}, bodySize); err != nil {
		return nil, err
	}
	edge, err := t.gateway().Edge()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, edge.Close()) }()
	fill := load.Plan{Clients: clients, Each: max(1, messages/systems.TransactionSize/clients)}
	_, err = load.Drive(ctx, fill, func(ctx context.Context) (load.Client, error) { return edge.Transactor(ctx, t.ledger.NewSource()) })
	if err != nil {
		return nil, err
	}
	defer t.profileAside(ctx)()
	edge.Connect(roundTrip)
	rate, err := t.drain(ctx)
	return []report.Figure{{Metric: report.Rate, Value: rate}}, err
}
