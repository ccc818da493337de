package workloads

import (
	"context"
	"time"

	"github.com/txgate/txgate/cmd/txbench/load"
	"github.com/txgate/txgate/cmd/txbench/report"
	"github.com/txgate/txgate/cmd/txbench/systems"
)

const (
	soapConnections = 64
	bareRate        = report.Metric("bare HTTP handler, per second")
	pullRate        = report.Metric("pulled, per second")
)

func init() {
	targets := []report.Target{{Metric: report.Rate, AtLeast: 5000}}
	register(variations,
		Workload{
			Name: "soap", Title: "SOAP Enqueues of 256 bytes, 64 connections; then 64 connections Pull one at a time",
			Systems: ours, Targets: targets, Run: enqueuing{pullers: soapConnections, atOnce: 1}.run,
		},
		Workload{
			Name: "soap-rm", Title: "the same Enqueues, each connection in a reliable sequence; then 4 Pull 100 at a time",
			Systems: ours, Targets: targets, Run: enqueuing{sequenced: true, pullers: drainers, atOnce: 100}.run,
		})
}

// enqueuing is SOAP clients that fill one queue, and then others that empty it.
type enqueuing struct {
	sequenced       bool
	pullers, atOnce int
}

func (e enqueuing) run(ctx context.Context, t *Trial) ([]report.Figure, error) {
	if err := t.open(systems.Spec{Queues: 1}, bodySize); err != nil {
		return nil, err
	}
	g, plan := t.gateway(), t.timed(ctx, load.Plan{Clients: soapConnections})
	drive := func(address string, ledger *load.Ledger) (load.Result, error) {
		return load.Drive(ctx, plan, func(ctx context.Context) (load.Client, error) {
			source := ledger.NewSource()
			client, err := g.SOAP(ctx, address, source.ID)
			if err != nil {
				return nil, err
			}
			return client.Enqueuer(source, e.sequenced)
		})
	}
	result, err := drive(g.HTTP, t.ledger)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	for puller := range e.pullers {
		t.spawn(func() error {
			client, err := g.SOAP(ctx, g.HTTP, puller)
			if err != nil {
				return err
			}
			defer client.Close()
			return client.Drain(e.atOnce, t.ledger.Saw)
		})
	}
	pulled, err := t.settle(ctx, began)
	figures := append(timings(result), report.Figure{Metric: pullRate, Value: pulled})
	if err != nil || e.sequenced {
		return figures, err
	}
	bare := systems.BareHTTP()
	defer bare.Close()
	plan.Measuring = nil
	result, err = drive(bare.Listener.Addr().String(), load.NewLedger(bodySize))
	return append(figures, report.Figure{Metric: bareRate, Value: result.Rate}), err
}
