package manager

import (
	"strings"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside"
)

// cachedQueues bounds the queues kept in memory, each with up to a run per lane.
const cachedQueues = 10000

// Rules say how a queue behaves.
type Rules struct {
	configs.Queue
	// FIFO ignores priority, delay and session, which the messages still carry.
	FIFO bool
	// NoSessions ignores only the session.
	NoSessions bool
	// KeepExpired leaves expired messages to the consumer.
	KeepExpired bool
	// onFirstUse counts the queue against the limit of the user who fills it.
	onFirstUse bool
}

// Stats are a queue's contents now, and its totals since it was made.
type Stats struct {
	Name string
	// Ready messages wait for a consumer, Delayed ones for their time, and
	// Claimed ones for their consumer's commit or acknowledgement.
	Ready, Delayed, Claimed int64
	Bytes                   int64

	Put, Consumed, DeadLettered int64
}

// Depth is all the messages that the queue holds.
func (s Stats) Depth() int64 { return s.Ready + s.Delayed + s.Claimed }

// queue is a queue's record. A message is in exactly one place: a run of its
// priority's lane, a returned ticket, a session, the delayed index, or a claim.
type queue struct {
	Stats
	maker    string
	lastSeq  uint64
	returned int64
	offered  int64 // sessions that have a ticket
	lanes    [queueside.MaxPriority + 1]*lane

	key             string
	rules           Rules
	stored, unsaved bool
	// floors holds, by shelf, a key below which there is no ticket.
	floors map[string]string
}

func (m *Manager) hookQueues() {
	m.OnChange(queueside.SpaceTimer, (*Tx).timerChanged)
	m.OnChange(queueside.SpaceQueue, (*Tx).queueChanged)
	for _, space := range messageSpaces {
		m.OnTimer(space, (*Tx).sweep)
	}
	m.OnTimer(queueside.SpaceSession, (*Tx).wakeSession)
	m.OnTimer(queueside.SpaceChunk, (*Tx).dropChunks)
}

// Rules returns the rules of a queue. Any goroutine may call it after Start.
func (m *Manager) Rules(name string) Rules {
	if queueside.InternalQueue(name) {
		kind, _, _ := strings.Cut(name, "/")
		if rules, ok := m.hooks.internal[kind]; ok {
			return rules
		}
		return Rules{FIFO: true, KeepExpired: true}
	}
	settings, declared, ok := m.config.Queue(name)
	if !ok {
		// It left the config, and its messages wait untouched for it to return.
		return Rules{KeepExpired: true}
	}
	rules := Rules{Queue: *settings, onFirstUse: !declared}
	if name == queueside.DeadQueue {
		rules.MaxDepth, rules.MaxBytes, rules.MaxDeliveries, rules.TTL, rules.onFirstUse = 0, 0, 0, 0, false
	}
	return rules
}

func (tx *Tx) queue(name string) *queue {
	if q := tx.queues[name]; q != nil {
		return q
	}
	name = strings.Clone(name) // It may be part of a large packet.
	q := &queue{Stats: Stats{Name: name}, key: queueside.SpaceQueue.Key(name), rules: tx.m.Rules(name)}
	if value := tx.Get(q.key); value != nil {
		tx.decodeQueue(q, value)
	}
	tx.queues[name] = q
	return q
}

func (q *queue) counters() []*int64 {
	return []*int64{&q.Ready, &q.Delayed, &q.Claimed, &q.Bytes, &q.Put, &q.Consumed, &q.DeadLettered, &q.returned, &q.offered}
}

func (tx *Tx) decodeQueue(q *queue, value []byte) {
	d := queueside.NewDecoder(value)
	for _, counter := range q.counters() {
		*counter = d.Int()
	}
	q.stored, q.maker, q.lastSeq = true, d.Text(), d.Uint()
	for range d.Count() {
		l := q.lane(uint8(min(d.Uint(), queueside.MaxPriority)))
		l.head, l.count = d.Uint(), d.Int()
	}
	tx.Decoded(q.key, d)
}

func (q *queue) encode() []byte {
	e := make(queueside.Encoder, 0, 64)
	for _, counter := range q.counters() {
		e.Int(*counter)
	}
	e.Text(q.maker)
	e.Uint(q.lastSeq)
	used := make([]*lane, 0, len(q.lanes))
	for _, l := range q.lanes {
		if l != nil && l.count > 0 {
			used = append(used, l)
		}
	}
	e.Uint(uint64(len(used)))
	for _, l := range used {
		e.Uint(uint64(l.rank))
		e.Uint(l.head)
		e.Int(l.count)
	}
	return e
}

// touch has the queue's record saved with the group. Every change to a queue
// does so, since that record is how other gateways hear of it.
func (tx *Tx) touch(q *queue) {
	if !q.unsaved {
		q.unsaved = true
		tx.unsaved = append(tx.unsaved, q)
	}
}

func (tx *Tx) saveQueues() {
	tx.unsaved = drain(&tx.unsaved, func(q *queue) {
		q.unsaved = false
		tx.saveLanes(q)
		switch {
		case q.Depth() == 0 && queueside.InternalQueue(q.Name):
			tx.removeQueue(q)
		case q.stored:
			tx.Set(q.key, q.encode())
		default:
			q.stored = true
			tx.Create(q.key, q.encode())
		}
	})
	if len(tx.queues) > cachedQueues {
		clear(tx.queues)
	}
}

func (tx *Tx) removeQueue(q *queue) {
	if q.stored {
		tx.Delete(q.key)
	}
	if q.maker != "" {
		tx.countMade(q.maker, -1)
	}
	*q = queue{Stats: Stats{Name: q.Name}, key: q.key, rules: q.rules}
}

// RemoveQueue forgets an empty queue and its totals, and reports whether it was
// empty. One that was made on first use no longer counts against its maker.
func (tx *Tx) RemoveQueue(name string) bool {
	tx.saveQueues()
	q := tx.queue(name)
	if q.Depth() > 0 {
		return false
	}
	tx.removeQueue(q)
	return true
}

func (tx *Tx) queueChanged(key string) {
	names, _ := queueside.KeyNames(key, 1)
	delete(tx.queues, names[0])
	tx.Stir(names[0])
}

// Stats returns a queue's figures, which are zero if it was never used.
func (tx *Tx) Stats(name string) Stats { return tx.queue(name).Stats }

// Queues returns up to limit queues that have been used and whose names begin
// with prefix and sort after the given one. Internal queues come first.
func (tx *Tx) Queues(prefix, after string, limit int) []Stats {
	tx.saveQueues()
	r := queueside.Prefix(queueside.SpaceQueue.Key() + prefix).First(limit)
	r.From = max(r.From, queueside.SpaceQueue.Key(after)+"\x00")
	var list []Stats
	for _, record := range tx.Scan(r) {
		names, _ := queueside.KeyNames(record.Key, 1)
		q := queue{Stats: Stats{Name: names[0]}, key: record.Key}
		tx.decodeQueue(&q, record.Value)
		list = append(list, q.Stats)
	}
	return list
}
