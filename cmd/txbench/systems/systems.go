// Package systems starts txgate and its peers, and speaks to each in the way that
// suits it best. Every one of them syncs before it acknowledges.
package systems

import (
	"context"
	"fmt"
	"os/exec"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/txgate/txgate/cmd/txbench/load"
	"github.com/txgate/txgate/queueside/servertest"
)

// The systems. NoDisk is txgate with its data in memory: the limit of its path.
const (
	Txgate   = "txgate"
	NoDisk   = "txgate-tmpfs"
	RabbitMQ = "rabbitmq"
	ActiveMQ = "activemq"
	NATS     = "nats"
	Postgres = "postgresql"
)

// All lists the systems in the order of the report.
var All = []string{Txgate, NoDisk, RabbitMQ, ActiveMQ, NATS, Postgres}

const (
	// TransactionSize is the number of messages in a transaction.
	TransactionSize = 10
	// prefetch is how many messages a consumer may hold unacknowledged.
	prefetch = 1000
	// moverPrefetch is the same for a client that commits after each message.
	moverPrefetch = 8
	// ackEvery is how many messages a cumulative acknowledgement covers.
	ackEvery = 100
)

// Spec says what a run needs of a system.
type Spec struct {
	Queues int
	// MQTTDoor says that messages will come from a Publisher.
	MQTTDoor bool
	// Gateway applies to txgate alone.
	Gateway GatewayOptions
}

// Site is a system with new, empty queues, for one run. Queues go by number.
type Site interface {
	// Transactor connects a client whose operation is one transaction.
	Transactor(ctx context.Context, source *load.Source) (load.Client, error)
	// Consume takes messages off queues until ctx ends. It must not keep a body.
	Consume(ctx context.Context, queues []int, got func(body []byte)) error
	// Close removes the queues, and leaves the system using no CPU.
	Close() error
}

// MQTTSite is a site that has an MQTT door.
type MQTTSite interface {
	// Publisher connects a client whose operation is one publish into queue 0.
	Publisher(ctx context.Context, source *load.Source, qos byte) (load.Client, error)
}

// MoverSite is a site that can take and put messages in one transaction.
type MoverSite interface {
	// Mover connects a client whose operation moves one message between queues.
	Mover(ctx context.Context, from, to int) (load.Client, error)
}

// SlowSite is a site whose backlog of a run is not much more than consumers
// prefetch, so that receiving it says little about removing it.
type SlowSite interface {
	// WaitEmpty waits until every message has been removed.
	WaitEmpty(ctx context.Context) error
}

// Pool starts each peer once, when it is first needed. Each site of txgate is a
// process of its own, because runs differ in their config.
type Pool struct {
	// Memory is a directory on tmpfs, for NoDisk.
	Memory string

	peers map[string]*peer
	sites int
}

// peer is a running peer, and how to make a site on it.
type peer struct {
	server *servertest.Server
	open   func(queues []string, spec Spec) (Site, error)
}

var starters = map[string]func() (*peer, error){
	RabbitMQ: startRabbitMQ, ActiveMQ: startActiveMQ, NATS: startNATS, Postgres: startPostgres,
}

// Open makes a site. A peer has one site at a time.
func (p *Pool) Open(system string, spec Spec) (Site, error) {
	p.sites++
	queues := make([]string, spec.Queues)
	for i := range queues {
		queues[i] = "bench" + strconv.Itoa(p.sites) + "_" + strconv.Itoa(i)
	}
	// What an earlier run left unwritten would slow this one's syncs.
	defer func() { _ = exec.Command("sync").Run() }()

	switch system {
	case Txgate:
		return openGateway("", queues, spec.Gateway)
	case NoDisk:
		return openGateway(p.Memory, queues, spec.Gateway)
	}
	if !p.Started(system) {
		start, known := starters[system]
		if !known {
			return nil, fmt.Errorf("there is no system %q; choose from %s", system, strings.Join(All, ", "))
		}
		started, err := start()
		if err != nil {
			return nil, err
		}
		if p.peers == nil {
			p.peers = map[string]*peer{}
		}
		p.peers[system] = started
	}
	if err := p.peers[system].server.Resume(); err != nil {
		return nil, err
	}
	return p.peers[system].open(queues, spec)
}

// Started reports whether a peer has been started.
func (p *Pool) Started(system string) bool { return p.peers[system] != nil }

// Close ends the peers.
func (p *Pool) Close() {
	for _, peer := range p.peers {
		_ = peer.server.Resume()
		peer.server.Close()
	}
}

// blocking makes a Client of a library whose calls wait for their answer.
type blocking struct{ operate, close func() error }

func (b blocking) Send() error  { return nil }
func (b blocking) Await() error { return b.operate() }
func (b blocking) Close() error { return b.close() }

// eachAtOnce serves Consume for a peer whose consumers read one queue each.
func eachAtOnce(ctx context.Context, queues []int, consume func(ctx context.Context, queue int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, queue := range queues {
		group.Go(func() error { return consume(ctx, queue) })
	}
	return group.Wait()
}

// eachMessage returns a function that puts the messages of one transaction.
func eachMessage(source *load.Source, queues int, put func(queue int, body []byte) error) func() error {
	var body []byte
	return func() error {
		for range TransactionSize {
			queue := source.Queue(queues)
			body = source.AppendBody(body[:0])
			if err := put(queue, body); err != nil {
				return err
			}
		}
		return nil
	}
}
