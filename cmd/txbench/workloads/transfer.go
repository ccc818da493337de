package workloads

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/txgate/txgate/cmd/txbench/load"
	"github.com/txgate/txgate/cmd/txbench/report"
	"github.com/txgate/txgate/cmd/txbench/systems"
	"github.com/txgate/txgate/queueside/servertest"
)

func init() {
	register(sizes,
		transferWorkload("edge-near", "on loopback", 500_000, 0, 20_000),
		transferWorkload("edge-far", "with a round trip of 200 ms", 60_000, 200*time.Millisecond, 2000),
		Workload{
			Name: "edge-large", Title: "A 200 MiB message goes from an edge to a hub on loopback; the heap is the larger of theirs",
			Systems: []string{systems.Txgate}, Large: true,
			Targets: []report.Target{{Metric: peakHeap, AtMost: 100}},
			Run:     transferLarge,
		})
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

func transferLarge(ctx context.Context, t *Trial) (_ []report.Figure, err error) {
	if err := t.open(systems.Spec{Queues: 1}, bodySize); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, servertest.Patience)
	defer cancel()
	hub, parts := t.gateway(), t.scaled(200<<20/fragmentSize)
	edge, err := hub.Edge()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, edge.Close()) }()
	u := &upload{queue: hub.Queues[0], body: make([]byte, parts*fragmentSize)}
	rand.Read(u.body)
	_, err = load.Drive(ctx, load.Plan{Clients: 1, Window: 16, Each: parts}, func(ctx context.Context) (_ load.Client, err error) {
		u.Device, err = edge.Device(ctx, edge.Login(0))
		return u, err
	})
	if err != nil {
		return nil, err
	}
	defer t.profileAside(ctx)()
	var took time.Duration
	var hubHeap float64
	edgeHeap, err := edge.PeakHeap(ctx, func() (err error) {
		hubHeap, err = hub.PeakHeap(ctx, func() error {
			began := time.Now()
			edge.Connect(0)
			err := edge.WaitSent(ctx)
			took = time.Since(began)
			return err
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	return []report.Figure{
		{Metric: "transferred, MB/s", Value: float64(len(u.body)) / 1e6 / took.Seconds()},
		{Metric: peakHeap, Value: max(edgeHeap, hubHeap) / (1 << 20)},
	}, readBack(ctx, hub, u.body)
}
