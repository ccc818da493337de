package workloads

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/txgate/txgate/cmd/txbench/load"
	"github.com/txgate/txgate/cmd/txbench/report"
	"github.com/txgate/txgate/cmd/txbench/systems"
)

func init() {
	// NATS cannot acknowledge and publish in one transaction.
	movers := []string{systems.RabbitMQ, systems.ActiveMQ}
	register(consumers, Workload{
		Name: "drain", Title: "Messages drained from a backlog, 4 consumers",
		Systems: slices.Concat(ours, brokers), Targets: []report.Target{times(2, brokers...)}, Run: drainBacklog,
	}, Workload{
		Name: "together", Title: "Messages from 64 committing producers to 16 consumers, at once",
		Systems: slices.Concat(ours, brokers), Targets: []report.Target{times(2, brokers...)}, Run: produceAndConsume,
	}, Workload{
		Name: "move", Title: "Transactions of a get and a put, 64 clients",
		Systems: slices.Concat(ours, movers), Targets: []report.Target{times(2, movers...)}, Run: move,
	})
}

// drainBacklog drains what the system itself can take in over the trial's length.
func drainBacklog(ctx context.Context, t *Trial) ([]report.Figure, error) {
	if err := t.open(systems.Spec{Queues: 2}, bodySize); err != nil {
		return nil, err
	}
	if _, err := load.Drive(ctx, load.Plan{Clients: 64, Length: t.Length}, t.transactor); err != nil {
		return nil, err
	}
	defer t.profileAside(ctx)()
	began := time.Now()
	rate, err := t.drain(ctx)
	if slow, ok := t.site.(systems.SlowSite); ok && err == nil {
		err = slow.WaitEmpty(ctx)
		issued, _ := t.ledger.Counts()
		rate = float64(issued) / time.Since(began).Seconds()
	}
	return []report.Figure{{Metric: report.Rate, Value: rate}}, err
}

// produceAndConsume counts from the first message sent to the last one consumed,
// so a system gains nothing by letting a backlog grow.
func produceAndConsume(ctx context.Context, t *Trial) ([]report.Figure, error) {
	if err := t.open(systems.Spec{Queues: 2}, bodySize); err != nil {
		return nil, err
	}
	t.consume(ctx, 16)
	result, err := load.Drive(ctx, t.timed(ctx, load.Plan{Clients: 64}), t.transactor)
	if err != nil {
		return nil, err
	}
	rate, err := t.settle(ctx, result.Began)
	return []report.Figure{{Metric: report.Rate, Value: rate}}, err
}

// move has half the clients move messages each way between two queues, so that
// neither runs dry. In the end each queue must hold as many as the commits say.
func move(ctx context.Context, t *Trial) ([]report.Figure, error) {
	const clients, transactionsEach = 64, 16
	if err := t.open(systems.Spec{Queues: 2}, bodySize); err != nil {
		return nil, err
	}
	if _, err := load.Drive(ctx, load.Plan{Clients: clients, Each: transactionsEach}, t.transactor); err != nil {
		return nil, err
	}
	var connected, inFirst atomic.Int64
	inFirst.Store(clients * transactionsEach * systems.TransactionSize / 2)
	result, err := load.Drive(ctx, t.timed(ctx, load.Plan{Clients: clients}), func(ctx context.Context) (load.Client, error) {
		from := int(connected.Add(1) % 2)
		client, err := t.site.(systems.MoverSite).Mover(ctx, from, 1-from)
		return tallied{client, &inFirst, int64(2*from - 1)}, err
	})
	if err != nil {
		return nil, err
	}

	for queue, step := range []int64{-1, 0} {
		t.spawn(func() error {
			return t.site.Consume(ctx, []int{queue}, func(body []byte) {
				inFirst.Add(step)
				t.ledger.Saw(body)
			})
		})
	}
	if _, err := t.settle(ctx, time.Now()); err != nil {
		return nil, err
	}
	if short := inFirst.Load(); short != 0 {
		return nil, fmt.Errorf("the first queue holds %+d messages more than the commits account for", -short)
	}
	return timings(result), nil
}

// tallied adds a step to a sum for each operation that is acknowledged.
type tallied struct {
	load.Client
	sum  *atomic.Int64
	step int64
}

func (c tallied) Await() error {
	c.sum.Add(c.step)
	return c.Client.Await()
}
