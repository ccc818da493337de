package workloads

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/txgate/txgate/cmd/txbench/load"
	"github.com/txgate/txgate/cmd/txbench/report"
	"github.com/txgate/txgate/cmd/txbench/systems"
)

func init() {
	// The peer goes first, so that it is the one to start and warm the server.
	both := []string{systems.Postgres, systems.Txgate}
	register(variations, Workload{
		Name: "postgres-64", Title: "Transactions with PostgreSQL as the store, 64 clients",
		Systems: both, Targets: []report.Target{times(1, systems.Postgres)},
		Run: sharing{clients: 64, gateways: 1}.run,
	}, Workload{
		Name: "postgres-1", Title: "Transactions with PostgreSQL as the store, 1 client",
		Systems: both, Targets: []report.Target{times(0, systems.Postgres)},
		Run: sharing{clients: 1, gateways: 1}.run,
	}, Workload{
		Name: "postgres-pair", Title: "Transactions with PostgreSQL as the store, 64 clients over two gateways",
		Systems: both, Targets: []report.Target{times(0, systems.Postgres)},
		Run: sharing{clients: 64, gateways: 2}.run,
	}, Workload{
		Name: "postgres-crowd", Title: "As postgres-pair, with 5,000 clients",
		Systems: []string{systems.Txgate}, Targets: []report.Target{timesIn("postgres-pair", 0, systems.Txgate)},
		Large: true, Run: func(ctx context.Context, t *Trial) ([]report.Figure, error) {
			return sharing{clients: t.scaled(5000), gateways: 2}.run(ctx, t)
		},
	}, Workload{
		Name: "postgres-steady", Title: "The size of the tables under 10,000 messages a second in and out, for two minutes",
		Systems: []string{systems.Txgate}, Large: true, Targets: []report.Target{{Metric: growth, AtMost: 1.2}},
		Run: steadyTables,
	}, Workload{
		Name: "bridge", Title: "As " + baseline + ", through Mosquitto",
		Systems: []string{systems.Txgate}, Targets: []report.Target{timesIn(baseline, 0, systems.Txgate)},
		Run: throughMosquitto,
	}, Workload{
		Name: "bridge-standby", Title: "The time until a standby answers, after a kill of the gateway that serves Mosquitto",
		Systems: []string{systems.Txgate}, Targets: []report.Target{{Metric: takeover, AtMost: 10}},
		Run: standbyTakesOver,
	})
}

// sharing is clients that commit through gateways on one database.
type sharing struct{ clients, gateways int }

func (s sharing) run(ctx context.Context, t *Trial) ([]report.Figure, error) {
	if t.System == systems.Postgres {
		return committing{clients: s.clients}.run(ctx, t)
	}
	spec, _, err := t.openOnPostgres(ctx)
	if err != nil {
		return nil, err
	}
	sites := []systems.Site{t.site}
	for len(sites) < s.gateways {
		peer, err := t.openPeer(ctx, spec)
		if err != nil {
			return nil, err
		}
		sites = append(sites, peer)
	}
	var connected atomic.Int64
	return t.measure(ctx, load.Plan{Clients: s.clients}, func(ctx context.Context) (load.Client, error) {
		return sites[int(connected.Add(1))%len(sites)].Transactor(ctx, t.ledger.NewSource())
	})
}

// openOnPostgres makes the trial's site a gateway on a new database.
func (t *Trial) openOnPostgres(ctx context.Context) (systems.Spec, *systems.Database, error) {
	database, err := t.Pool.Database()
	if err != nil {
		return systems.Spec{}, nil, err
	}
	t.closeAtEnd(ctx, database)
	spec := systems.Spec{Queues: 2, Gateway: systems.GatewayOptions{Config: database.Setting}}
	return spec, database, t.open(spec, bodySize)
}

// openPeer starts another gateway with the queues of the trial's site.
func (t *Trial) openPeer(ctx context.Context, spec systems.Spec) (*systems.Gateway, error) {
	site, err := t.Pool.Open(t.System, spec)
	if err != nil {
		return nil, err
	}
	t.closeAtEnd(ctx, site)
	peer := site.(*systems.Gateway)
	peer.Queues = t.gateway().Queues
	return peer, nil
}

// closeAtEnd waits for the trial's end, since its consumers run until then.
func (t *Trial) closeAtEnd(ctx context.Context, part io.Closer) {
	t.spawn(func() error {
		<-ctx.Done()
		return part.Close()
	})
}

const (
	growth   report.Metric = "last third / middle third"
	takeover report.Metric = "takeover, s"
)

// steadyTables has one client, whose remembered outcomes soon reach their limit.
// After that nothing has a reason to grow.
func steadyTables(ctx context.Context, t *Trial) ([]report.Figure, error) {
	_, database, err := t.openOnPostgres(ctx)
	if err != nil {
		return nil, err
	}
	t.consume(ctx, 2)
	plan := load.Plan{Clients: 1, Window: 16, Pace: 1000, Length: time.Duration(t.scaled(120_000)) * time.Millisecond}
	var peaks [3]float64
	watched := make(chan error, 1)
	plan.Measuring = func() { watched <- watchSize(ctx, database, plan.Length, peaks[:]) }
	result, err := load.Drive(ctx, plan, t.transactor)
	if err != nil {
		return nil, err
	}
	_, err = t.settle(ctx, result.Began)
	if err := errors.Join(err, <-watched); err != nil {
		return nil, err
	}
	return append(timings(result), report.Figure{Metric: "tables, MiB", Value: peaks[2] / (1 << 20)},
		report.Figure{Metric: growth, Value: peaks[2] / peaks[1]}), nil
}

// watchSize notes the largest size in each equal part of a time.
func watchSize(ctx context.Context, database *systems.Database, length time.Duration, peaks []float64) error {
	const looks = 10
	for look := range looks * len(peaks) {
		time.Sleep(length / time.Duration(looks*len(peaks)+1))
		size, err := database.Bytes(ctx)
		if err != nil {
			return fmt.Errorf("measuring the tables: %w", err)
		}
		peaks[look/looks] = max(peaks[look/looks], size)
	}
	return nil
}

func throughMosquitto(ctx context.Context, t *Trial) ([]report.Figure, error) {
	if err := t.open(systems.Spec{Queues: 2}, bodySize); err != nil {
		return nil, err
	}
	_, connect, err := t.besideMosquitto(ctx, t.gateway())
	if err != nil {
		return nil, err
	}
	return t.measure(ctx, load.Plan{Clients: 64}, connect)
}

func (t *Trial) besideMosquitto(ctx context.Context, gateways ...*systems.Gateway) (*systems.Mosquitto, func(context.Context) (load.Client, error), error) {
	broker, err := systems.StartMosquitto(gateways...)
	if err != nil {
		return nil, nil, err
	}
	t.closeAtEnd(ctx, broker)
	return broker, func(ctx context.Context) (load.Client, error) { return broker.Transactor(ctx, t.ledger.NewSource()) }, nil
}

func standbyTakesOver(ctx context.Context, t *Trial) ([]report.Figure, error) {
	spec, _, err := t.openOnPostgres(ctx)
	if err != nil {
		return nil, err
	}
	active, err := t.openPeer(ctx, spec)
	if err != nil {
		return nil, err
	}
	broker, connect, err := t.besideMosquitto(ctx, active, t.gateway())
	if err != nil {
		return nil, err
	}
	one := load.Plan{Clients: 1, Each: 1}
	if _, err := load.Drive(ctx, one, connect); err != nil {
		return nil, err
	}
	killed := time.Now()
	broker.KillActive()
	_, err = load.Drive(ctx, one, connect)
	figures := []report.Figure{{Metric: takeover, Value: time.Since(killed).Seconds()}}
	if err == nil {
		_, err = t.drain(ctx)
	}
	return figures, err
}
