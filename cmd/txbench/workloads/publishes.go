package workloads

import (
	"context"
	"slices"

	"github.com/txgate/txgate/cmd/txbench/load"
	"github.com/txgate/txgate/cmd/txbench/report"
	"github.com/txgate/txgate/cmd/txbench/systems"
)

func init() {
	doors := []string{systems.RabbitMQ, systems.NATS}
	workload := func(name, clients string, factor float64, p publishing) Workload {
		return Workload{
			Name: name, Title: "QoS 1 publishes of 256 bytes into a queue, " + clients,
			Systems: slices.Concat(ours, doors), Targets: []report.Target{times(factor, doors...)}, Run: p.run,
		}
	}
	register(publishes,
		workload("publish-1", "1 client", 1.7, publishing{clients: 1, qos: 1}),
		workload("publish-256", "256 clients", 2, publishing{clients: 256, qos: 1}),
		workload("publish-64x16", "64 clients with 16 in flight", 3, publishing{clients: 64, window: 16, qos: 1}))
}

// publishing is plain MQTT clients that publish into one queue.
type publishing struct {
	clients, window int
	qos             byte
}

func (p publishing) run(ctx context.Context, t *Trial) ([]report.Figure, error) {
	if err := t.open(systems.Spec{Queues: 1, MQTTDoor: true}, bodySize); err != nil {
		return nil, err
	}
	return t.measure(ctx, load.Plan{Clients: p.clients, Window: p.window}, func(ctx context.Context) (load.Client, error) {
		return t.site.(systems.MQTTSite).Publisher(ctx, t.ledger.NewSource(), p.qos)
	})
}
