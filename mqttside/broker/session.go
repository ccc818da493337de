package broker

import (
	"math"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

const neverExpires = math.MaxUint32

// sessionName makes client ids private to each user.
type sessionName struct{ user, client string }

func (n sessionName) key() string { return queueside.SpaceMQTTSession.Key(n.user, n.client) }

// sessionNameIn reads the key of a session or of one of its subscriptions.
func sessionNameIn(key string) sessionName {
	names, _ := queueside.KeyNames(key, 2)
	return sessionName{user: names[0], client: names[1]}
}

// session is an MQTT session. Every gateway on a store knows them all.
type session struct {
	name sessionName
	record
	principal     *access.Principal
	subscriptions map[string]*subscription
	// conn is nil unless the client is connected to this gateway.
	conn *conn
	// seat is its place in the audience of the given round.
	round uint64
	seat  int
}

// record is the stored part of a session.
type record struct {
	// queue holds the backlog. A later session of the same name has another.
	queue string
	// expiry is the seconds that it outlives a connection.
	expiry uint32
	will   *will

	// gateway and connection are zero while it is offline.
	gateway    string
	connection queueside.ID
	address    string
	version    byte
	// since is when it last connected or disconnected.
	since   queueside.Time
	timerAt queueside.Time
}

func (r *record) persistent() bool { return r.expiry > 0 }

func (r *record) online() bool { return r.gateway != "" }

func (s *session) save(tx *manager.Tx, isNew bool) {
	e := make(queueside.Encoder, 0, 96+len(s.queue))
	e.Text(s.queue)
	e.Uint(uint64(s.expiry))
	e.Text(s.gateway)
	e.Bytes(s.connection[:])
	e.Text(s.address)
	e.Uint(uint64(s.version))
	e.Int(int64(s.since))
	e.Int(int64(s.timerAt))
	if e.Bool(s.will != nil); s.will != nil {
		e.Uint(uint64(s.will.delay))
		e.Message(&s.will.message)
	}
	if isNew {
		tx.Create(s.name.key(), e)
	} else {
		tx.Set(s.name.key(), e)
	}
}

func decodeRecord(tx *manager.Tx, stored queueside.Record) record {
	d := queueside.NewDecoder(stored.Value)
	r := record{queue: d.Text(), expiry: uint32(d.Uint()), gateway: d.Text()}
	copy(r.connection[:], d.Bytes())
	r.address, r.version, r.since, r.timerAt = d.Text(), byte(d.Uint()), queueside.Time(d.Int()), queueside.Time(d.Int())
	if d.Bool() {
		r.will = &will{delay: uint32(d.Uint())}
		d.Message(&r.will.message)
	}
	tx.Decoded(stored.Key, d)
	return r
}

func (b *Broker) addSession(name sessionName) *session {
	s := &session{name: name, principal: b.gateway.Authority.Principal(name.user, name.client)}
	b.sessions[name] = s
	b.count(name.user, usage{sessions: 1})
	return s
}

func (b *Broker) removeSession(s *session) {
	for _, sub := range s.subscriptions {
		b.removeSubscription(sub)
	}
	delete(b.sessions, s.name)
	b.count(s.name.user, usage{sessions: -1})
}

// loadSession brings a session in line with its record, whose value may be nil.
func (b *Broker) loadSession(tx *manager.Tx, stored queueside.Record) {
	name := sessionNameIn(stored.Key)
	s := b.sessions[name]
	var r record
	if stored.Value != nil {
		r = decodeRecord(tx, stored)
	}
	if s != nil && s.conn != nil && s.connection != r.connection {
		s.conn.evict(tx, r.online())
	}
	switch {
	case stored.Value != nil && s == nil:
		b.addSession(name).record = r
	case stored.Value != nil:
		s.record = r
	case s != nil:
		b.removeSession(s)
	}
}

// evict closes a connection whose session another gateway has taken or ended. It
// runs in an OnChange hook, so what writes to the store comes a little later.
func (c *conn) evict(tx *manager.Tx, taken bool) {
	reason := packets.ErrAdministrativeAction
	if taken {
		reason = packets.ErrSessionTakenOver
	}
	s := c.session
	s.conn, c.session = nil, &session{name: s.name, record: s.record}
	tx.Soon(func(tx *manager.Tx) { c.detach(tx, reason) })
}

func (b *Broker) sessionChanged(tx *manager.Tx, key string) {
	b.loadSession(tx, queueside.Record{Key: key, Value: tx.Get(key)})
}

// disconnected notes that a session's connection has ended. Call advance next.
func (b *Broker) disconnected(tx *manager.Tx, s *session) {
	s.gateway, s.connection, s.since = "", queueside.ID{}, tx.Now()
}

// advance does what is due for an offline session, and sets its timer for the
// rest. It reports whether the session still exists.
func (b *Broker) advance(tx *manager.Tx, s *session) bool {
	var next queueside.Time
	if s.expiry != neverExpires {
		if next = s.since.Add(seconds(s.expiry)); next <= tx.Now() {
			b.endSession(tx, s, s.persistent())
			return false
		}
	}
	if s.will != nil {
		if due := s.since.Add(seconds(s.will.delay)); due <= tx.Now() {
			b.publishWill(tx, s)
		} else if next == 0 || due < next {
			next = due
		}
	}
	tx.MoveTimer(&s.timerAt, next, s.name.key())
	s.save(tx, false)
	return true
}

// endSession removes an offline session. Its backlog is discarded if that is what
// the client chose, and dead-lettered if it is unasked.
func (b *Broker) endSession(tx *manager.Tx, s *session, unasked bool) {
	for _, sub := range s.subscriptions {
		tx.Delete(sub.key())
	}
	b.removeSession(s)
	tx.Delete(s.name.key())
	tx.MoveTimer(&s.timerAt, 0, s.name.key())
	b.clearBacklog(tx, s.queue, unasked)
	if s.will != nil {
		b.publishWill(tx, s)
	}
}

// takeOver ends any connection under a name, here or on another gateway, and
// returns the session if there is one to resume.
func (b *Broker) takeOver(tx *manager.Tx, name sessionName, fresh bool) *session {
	s := b.sessions[name]
	switch {
	case s == nil || !b.kick(tx, s, packets.ErrSessionTakenOver):
		return nil
	case fresh:
		b.endSession(tx, s, false)
		return nil
	}
	return s
}

// kick leaves a session offline, and reports whether it still exists.
func (b *Broker) kick(tx *manager.Tx, s *session, reason packets.Code) bool {
	if s.conn != nil {
		s.conn.detach(tx, reason)
	}
	if s.online() {
		b.disconnected(tx, s)
	}
	return b.advance(tx, s)
}

func (b *Broker) sessionTimer(tx *manager.Tx, key string) {
	name := sessionNameIn(key)
	if s := b.sessions[name]; s != nil && !s.online() {
		s.timerAt = 0
		b.advance(tx, s)
	} else if name.user == "" {
		b.clearMore(tx, key)
	}
}

// gatewayGone ends a stopped gateway's connections. All go offline first, so
// that no will is routed to one of them.
func (b *Broker) gatewayGone(tx *manager.Tx, gateway string) {
	var orphans []*session
	for _, s := range b.sessions {
		if s.gateway == gateway {
			b.disconnected(tx, s)
			orphans = append(orphans, s)
		}
	}
	for _, s := range orphans {
		b.advance(tx, s)
	}
}
