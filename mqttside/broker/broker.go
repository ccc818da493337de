package broker

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/gateway"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn/engine"
)

// stopPatience is how long Stop and Reload wait for the store, and Stop for
// clients to take their last output.
const stopPatience = 5 * time.Second

// Broker serves MQTT clients. It routes publishes to stored sessions even when
// it has no listener, since another gateway on the store may have one.
type Broker struct {
	gateway *gateway.Gateway
	limits  *configs.Limits
	tls     *tls.Config
	// shared says that other gateways may serve the same sessions.
	shared   bool
	timeouts timeouts

	// ctx ends when the broker stops.
	ctx       context.Context
	cancel    context.CancelFunc
	listeners []net.Listener
	running   sync.WaitGroup

	mu      sync.Mutex // guards sockets
	sockets map[*conn]struct{}

	lobby    lobby
	counters counters
	// submitted counts the packets that readers have handed to the writer.
	submitted atomic.Uint64
	// unsent and unrun are the bytes in all outboxes and in all waiting jobs.
	unsent, unrun atomic.Int64

	writerState
}

// writerState is what only the queue manager's writer touches.
type writerState struct {
	sessions map[sessionName]*session
	online   map[*conn]struct{}
	users    map[string]usage
	index    *index
	wills    *willRunner

	// touched are the connections that this group has output for.
	touched   []*conn
	heldBytes int64

	// The rest is scratch space.
	audience   audience
	properties propertyList
	reply      []byte
}

// usage is what one user has of the limits.
type usage struct{ sessions, connections, subscriptions int }

type timeouts struct {
	// connect runs from the accept to the end of the CONNECT packet, and login
	// from there until the password has had its turn to be hashed.
	connect, login time.Duration
	// write is how long a client may take none of its output.
	write time.Duration
}

// New returns a broker for a gateway whose manager has not been started. The
// TLS config may be nil if no listener needs it.
func New(g *gateway.Gateway, tlsConfig *tls.Config) *Broker {
	m := g.Manager
	b := &Broker{
		gateway: g, limits: &g.Config.Limits, tls: tlsConfig, shared: m.Shared(), sockets: map[*conn]struct{}{},
		lobby:    lobby{byNetwork: map[netip.Addr]int{}},
		timeouts: timeouts{connect: 20 * time.Second, login: time.Minute, write: time.Minute},
	}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	b.forget()

	m.InternalQueues(backlogQueues, manager.Rules{FIFO: true})
	m.OnStart(b.load)
	m.OnReset(b.forget)
	m.OnGatewayGone(b.gatewayGone)
	m.OnChange(queueside.SpaceMQTTSession, b.sessionChanged)
	m.OnChange(queueside.SpaceSubscription, b.subscriptionChanged)
	m.OnTimer(queueside.SpaceMQTTSession, b.sessionTimer)
	m.OnTimer(queueside.SpaceRetained, removeRetained)
	g.Engine.Attach(engine.Topic, topicSink{b})
	g.OnNotice(gateway.Broker, b.notify)
	return b
}

// forget drops all that was learned from the store, and every connection.
func (b *Broker) forget() {
	for c := range b.online {
		c.session = nil
		c.abort()
	}
	b.writerState = writerState{
		sessions: map[sessionName]*session{}, online: map[*conn]struct{}{}, users: map[string]usage{},
		index: newIndex(), wills: &willRunner{b: b},
	}
	b.counters.connections.Store(0)
	b.counters.sessions.Store(0)
	b.counters.subscriptions.Store(0)
}

func (b *Broker) load(tx *manager.Tx) {
	tx.Each(queueside.Prefix(queueside.SpaceMQTTSession.Key()), func(r queueside.Record) { b.loadSession(tx, r) })
	tx.Each(queueside.Prefix(queueside.SpaceSubscription.Key()), func(r queueside.Record) { b.loadSubscription(tx, r) })
	tx.Watch(willQueue, b.wills)
}

// count changes a user's usage.
func (b *Broker) count(user string, change usage) {
	used := b.users[user]
	used.sessions += change.sessions
	used.connections += change.connections
	used.subscriptions += change.subscriptions
	if b.users[user] = used; used == (usage{}) {
		delete(b.users, user)
	}
	b.counters.sessions.Add(int64(change.sessions))
	b.counters.connections.Add(int64(change.connections))
	b.counters.subscriptions.Add(int64(change.subscriptions))
}

// Reload applies new users and rules to the live connections.
func (b *Broker) Reload() {
	ctx, cancel := context.WithTimeout(b.ctx, stopPatience)
	defer cancel()
	// A late job still runs, and a failed one closes every connection.
	_ = b.gateway.Manager.Do(ctx, func(tx *manager.Tx) {
		for c := range b.online {
			c.recheck(tx)
		}
	})
}

// Stop stops reading, lets what was read be answered, and closes the
// connections, which publishes their wills. Call it before closing the manager.
func (b *Broker) Stop() {
	b.cancel()
	b.closeListeners()
	b.eachSocket(func(c *conn) {
		if c.deaf.Store(true); !c.admitted.Load() {
			c.abort()
		}
	})
	ctx, cancel := context.WithTimeout(context.Background(), stopPatience)
	defer cancel()
	force := context.AfterFunc(ctx, func() { b.eachSocket((*conn).abort) })
	defer force()

	// The first job lets the group of the last commands send their replies. If
	// either fails, the next gateway to run ends the sessions instead.
	_ = b.gateway.Manager.Do(ctx, func(*manager.Tx) {})
	err := b.gateway.Manager.Do(ctx, func(tx *manager.Tx) {
		for c := range b.online {
			c.end(tx, packets.ErrServerShuttingDown)
		}
	})
	if err != nil {
		b.eachSocket((*conn).abort)
	}
	b.running.Wait()
}

func (b *Broker) eachSocket(visit func(*conn)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for c := range b.sockets {
		visit(c)
	}
}
