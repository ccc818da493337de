package workloads

import (
	"context"

	"github.com/txgate/txgate/cmd/txbench/load"
	"github.com/txgate/txgate/cmd/txbench/report"
	"github.com/txgate/txgate/cmd/txbench/systems"
)

const perConnection report.Metric = "heap and stacks each, KiB"

func init() {
	register(sizes, Workload{
		Name: "idle", Title: "10,000 idle connections, each subscribed to its replies and past one command",
		Systems: []string{systems.Txgate}, Large: true,
		Targets: []report.Target{{Metric: perConnection, AtMost: 32}},
		Run:     idle,
	})
}

func idle(ctx context.Context, t *Trial) ([]report.Figure, error) {
	if err := t.open(systems.Spec{Queues: 1}, bodySize); err != nil {
		return nil, err
	}
	g, devices := t.gateway(), make([]*systems.Device, t.scaled(10_000))
	before, err := g.LiveMemory(ctx)
	if err != nil {
		return nil, err
	}
	put := func(i int) error {
		devices[i].Command(t.ledger.NewSource().AppendBody([]byte("put queue=" + g.Queues[0] + "\n")))
		if _, _, err := devices[i].Reply("committed"); err != nil {
			return err
		}
		return devices[i].Flush()
	}
	err = load.Parallel(len(devices), func(i int) (err error) {
		if devices[i], err = g.Device(ctx, g.Login(i)); err != nil {
			return err
		}
		return put(i)
	})
	if err != nil {
		return nil, err
	}
	after, err := g.LiveMemory(ctx)
	if err != nil {
		return nil, err
	}
	// A connection that the gateway had dropped would have cost nothing.
	if err := load.Parallel(len(devices), put); err != nil {
		return nil, err
	}
	_, err = t.drain(ctx)
	grown := after.Heap + after.Stacks - before.Heap - before.Stacks
	return []report.Figure{{Metric: perConnection, Value: grown / float64(len(devices)) / 1024}}, err
}
