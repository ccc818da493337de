package broker

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

type counters struct {
	connections, pending, sessions, subscriptions   atomic.Int64
	accepted, received, sent, dropped, deadLettered atomic.Int64
}

// Counters are the broker's figures now, and its totals since the start.
type Counters struct {
	// Connections have logged in to this gateway, and Pending ones have yet to.
	Connections, Pending int64
	// Sessions and Subscriptions are those of the store, offline ones included.
	Sessions, Subscriptions int64

	Accepted, PacketsReceived, PacketsSent int64
	// Dropped counts QoS 0 messages and replies that a session could not have, and
	// the backlog of a session that its client ended. DeadLettered counts the
	// other messages that the broker gave up.
	Dropped, DeadLettered int64
}

// Counters may be called from any goroutine, and does not wait for the store.
func (b *Broker) Counters() Counters {
	c := &b.counters
	return Counters{
		Connections: c.connections.Load(), Pending: c.pending.Load(), Sessions: c.sessions.Load(), Subscriptions: c.subscriptions.Load(),
		Accepted: c.accepted.Load(), PacketsReceived: c.received.Load(), PacketsSent: c.sent.Load(),
		Dropped: c.dropped.Load(), DeadLettered: c.deadLettered.Load(),
	}
}

// Session describes an MQTT session to an operator.
type Session struct {
	User, ClientID string
	// Online says that it is connected to some gateway, and Here to this one.
	Online, Here, Persistent bool
	// Address and Protocol (3.1, 3.1.1 or 5) are those of its latest connection.
	Address, Protocol string
	// Since is when it connected or, if offline, disconnected.
	Since         time.Time
	Subscriptions []string
	// InFlight messages await the client's acknowledgement, and Backlog its turn.
	InFlight, Backlog int64
	// Queue is the internal queue of the backlog, and the origin of its dead letters.
	Queue string
}

// Query selects a page of sessions, which are ordered by user and client id.
type Query struct {
	// Search, if set, is part of the user, the client id or the address.
	Search     string
	OnlineOnly bool
	// Cursor is empty at first, and then what Sessions returned.
	Cursor string
	Limit  int
}

var protocolNames = map[byte]string{mqtt31: "3.1", mqtt311: "3.1.1", mqtt5: "5"}

// Sessions returns a page of sessions, and the cursor of the next if there may
// be one. It looks at a thousand in each job, so a search delays nobody.
func (b *Broker) Sessions(ctx context.Context, q Query) (page []Session, next string, err error) {
	const perJob = 1000
	r := queueside.Prefix(queueside.SpaceMQTTSession.Key()).Keys().First(perJob)
	for next = max(r.From, q.Cursor); next != "" && len(page) < q.Limit; {
		var found []Session
		var after string
		room := q.Limit - len(page)
		r.From = next
		err := b.gateway.Manager.Do(ctx, func(tx *manager.Tx) {
			for i, stored := range tx.Scan(r) {
				if s := b.sessions[sessionNameIn(stored.Key)]; s != nil && q.selects(s) {
					found = append(found, s.describe(tx))
				}
				if len(found) == room || i == perJob-1 {
					after = stored.Key + "\x00"
					return
				}
			}
		})
		if err != nil {
			return nil, "", err
		}
		page, next = append(page, found...), after
	}
	return page, next, nil
}

func (q *Query) selects(s *session) bool {
	return (s.online() || !q.OnlineOnly) &&
		(strings.Contains(s.name.user, q.Search) || strings.Contains(s.name.client, q.Search) || strings.Contains(s.address, q.Search))
}

func (s *session) describe(tx *manager.Tx) Session {
	d := Session{
		User: s.name.user, ClientID: s.name.client, Online: s.online(), Here: s.conn != nil, Persistent: s.persistent(),
		Address: s.address, Protocol: protocolNames[s.version], Since: tx.Wall(s.since),
		Subscriptions: slices.Sorted(maps.Keys(s.subscriptions)), Queue: s.queue,
	}
	if s.conn == nil || s.conn.behind {
		stats := tx.Stats(s.queue)
		d.InFlight, d.Backlog = stats.Claimed, stats.Ready
	}
	if s.conn != nil {
		d.InFlight = int64(len(s.conn.flights.byID))
	}
	return d
}

// Disconnect closes a client's connection, on whichever gateway it is, as if the
// network had failed. It reports whether the client was connected.
func (b *Broker) Disconnect(ctx context.Context, user, clientID string) (bool, error) {
	return b.withSession(ctx, sessionName{user: user, client: clientID}, func(tx *manager.Tx, s *session) bool {
		online := s.online()
		b.kick(tx, s, packets.ErrAdministrativeAction)
		return online
	})
}

// Remove disconnects a client and ends its session, whose backlog is
// dead-lettered. It reports whether there was one.
func (b *Broker) Remove(ctx context.Context, user, clientID string) (bool, error) {
	return b.withSession(ctx, sessionName{user: user, client: clientID}, func(tx *manager.Tx, s *session) bool {
		if b.kick(tx, s, packets.ErrAdministrativeAction) {
			b.endSession(tx, s, true)
		}
		return true
	})
}

func (b *Broker) withSession(ctx context.Context, name sessionName, act func(*manager.Tx, *session) bool) (bool, error) {
	var acted bool
	err := b.gateway.Manager.Do(ctx, func(tx *manager.Tx) {
		s := b.sessions[name]
		acted = s != nil && act(tx, s)
	})
	return err == nil && acted, err
}
