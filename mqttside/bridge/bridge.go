// Package bridge serves devices that are connected to another MQTT broker.
//
// The gateway is a client of that broker, with a persistent session. It
// acknowledges a command only after the sync, so the broker sends again whatever
// was not stored. Replies and publishes leave through a queue in the store. Of
// the gateways that share a store, one is connected at a time.
package bridge

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/gateway"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn/engine"
)

// role is what the connected gateway leads.
const role = "bridge"

var (
	errStandby = errors.New("another gateway is connected to the broker")
	errReset   = errors.New("this gateway lost its store")
	errStopped = errors.New("the gateway is stopping")
)

// Bridge is the gateway's door at an existing broker.
type Bridge struct {
	g        *gateway.Gateway
	settings *configs.Broker
	log      *slog.Logger
	filters  []string

	// elected wakes a standby that has become the leader.
	elected chan struct{}
	stop    context.CancelFunc
	stopped chan struct{}

	mu     sync.Mutex // guards the next three
	status Status
	// These are since the last connection. Gateways try an absent broker in turn.
	loggedStandby bool
	loggedProblem string

	// Only the writer touches the rest, except as the outbox says.
	outbox outbox
	marks  marks
	// standing says that another gateway led at the last attempt to connect.
	standing bool
	// current is the connection that is being made or used, or nil.
	current *connection
	// link outlasts connections, since replies wait in the outbox.
	link gateway.Link
}

// Status is the bridge's condition. Its backlog is the queue OutboxQueue.
type Status struct {
	// URL is the broker's, without a password.
	URL string
	// Standby says that another gateway on the store serves the broker.
	Standby bool
	// Connected says that this one does, and is subscribed.
	Connected bool
	// Since is when Standby or Connected last changed.
	Since time.Time
	// Problem is why it is neither.
	Problem string
}

// New returns the bridge of a gateway whose manager has not been started.
func New(g *gateway.Gateway) *Bridge {
	settings := g.Config.MQTT.Broker
	url := configs.RedactURL(settings.URL)
	b := &Bridge{
		g: g, settings: settings, log: g.Log.With("broker", url), filters: subscriptions(g.Prefix, settings.Capture),
		elected: make(chan struct{}, 1), stopped: make(chan struct{}), status: Status{URL: url, Since: time.Now()},
	}
	b.outbox.prepare(b)
	g.Engine.Attach(engine.Topic, &b.outbox)
	g.OnNotice(gateway.Bridge, func(tx *manager.Tx, notice *gateway.Notice) {
		b.outbox.reply(tx, g.Prefix.Responses(notice.Client.Name, notice.Slash), 1, &notice.Reply)
	})
	g.Manager.OnTick(b.tick)
	g.Manager.OnTimer(queueside.SpaceBridge, b.forgetEcho)
	g.Manager.OnReset(func() {
		if b.current != nil {
			b.current.end(errReset)
		}
		b.current = nil
	})
	return b
}

func (b *Bridge) tick(tx *manager.Tx) {
	if b.standing && tx.Lead(role) {
		b.standing = false
		select {
		case b.elected <- struct{}{}:
		default:
		}
	}
	if b.current != nil {
		b.current.releaseHeld(tx)
		b.current.mark(tx)
	}
}

// Start makes the first attempt to connect. It fails if the broker refuses the
// login, the certificate or a subscription. If the broker is away, or another
// gateway serves it, the bridge goes on trying in the background.
func (b *Bridge) Start(ctx context.Context) error {
	running, stop := context.WithCancel(context.Background())
	b.stop = stop
	detach := context.AfterFunc(ctx, stop)
	c, err := b.connect(running)
	detach()
	if _, refused := errors.AsType[refusedError](err); refused || ctx.Err() != nil {
		stop()
		if err == nil {
			c.close()
		}
		return errors.Join(ctx.Err(), err)
	}
	b.report(err)
	go b.run(running, c)
	return nil
}

// run serves one connection after another. C is the first, or nil.
func (b *Bridge) run(ctx context.Context, c *connection) {
	defer close(b.stopped)
	pauses := &backoff.ExponentialBackOff{InitialInterval: 200 * time.Millisecond, MaxInterval: 3 * time.Second, Multiplier: 2, RandomizationFactor: 0.2}
	for {
		if c != nil {
			pauses.Reset()
			if err := c.serve(ctx); ctx.Err() == nil {
				b.report(err)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-b.elected:
		case <-time.After(pauses.NextBackOff()):
		}
		var err error
		if c, err = b.connect(ctx); ctx.Err() == nil {
			b.report(err)
		}
	}
}

// report records how an attempt or a connection went, and logs a change.
func (b *Bridge) report(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	was := b.status
	b.status.Connected, b.status.Standby, b.status.Problem = err == nil, errors.Is(err, errStandby), ""
	if b.status.Connected != was.Connected || b.status.Standby != was.Standby {
		b.status.Since = time.Now()
	}
	if err == nil {
		b.loggedStandby, b.loggedProblem = false, ""
		b.log.Info("connected to the broker")
		return
	}
	if b.status.Standby {
		if !b.loggedStandby {
			b.log.Info("standing by while another gateway serves the broker")
		}
		b.loggedStandby = true
		return
	}
	if b.status.Problem = err.Error(); b.status.Problem != b.loggedProblem {
		b.log.Warn("no connection to the broker; trying again", "error", err)
	}
	b.loggedProblem = b.status.Problem
}

// Status may be called from any goroutine.
func (b *Bridge) Status() Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.status
}

// Stop finishes what has arrived, and disconnects. The broker keeps the session.
func (b *Bridge) Stop() {
	b.stop()
	<-b.stopped
	b.g.Manager.Submit(manager.Func(b.link.Close))
}
