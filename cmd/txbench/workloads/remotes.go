package workloads

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/txgate/txgate/cmd/txbench/load"
	"github.com/txgate/txgate/cmd/txbench/report"
	"github.com/txgate/txgate/cmd/txbench/systems"
)

func init() {
	for _, broker := range [][2]string{{systems.RabbitMQ, "RabbitMQ"}, {systems.ActiveMQ, "ActiveMQ"}} {
		system := broker[0]
		register(variations, Workload{
			Name: "to-" + system, Title: "Transactions with " + broker[1] + " as a direct remote, 64 clients",
			// The peer goes first, so that it is the one to start and warm the server.
			Systems: []string{system, systems.Txgate}, Targets: []report.Target{times(0.8, system)},
			Run: inFrontOf(system).run,
		})
	}
}

// inFrontOf is the baseline, with txgate's queues on that broker.
type inFrontOf string

func (system inFrontOf) run(ctx context.Context, t *Trial) ([]report.Figure, error) {
	if t.System != systems.Txgate {
		return committing{}.run(ctx, t)
	}
	spec := systems.Spec{Queues: 2}
	broker, err := t.Pool.Open(string(system), spec)
	if err != nil {
		return nil, err
	}
	t.closeAtEnd(ctx, broker)
	url, queues := broker.(systems.RemoteSite).Remote()
	spec.Gateway.Config = fmt.Sprintf("remotes: {%s: {url: %q, queues: [%s]}}", system, url, strings.Join(queues, ", "))
	if err := t.open(spec, bodySize); err != nil {
		return nil, err
	}
	t.gateway().Queues = queues
	result, err := load.Drive(ctx, t.timed(ctx, load.Plan{Clients: 64}), t.transactor)
	if err != nil {
		return nil, err
	}
	t.spawn(func() error { return broker.Consume(ctx, []int{0, 1}, t.ledger.Saw) })
	_, err = t.settle(ctx, time.Now())
	return timings(result), err
}
