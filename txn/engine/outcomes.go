package engine

import (
	"bytes"
	"encoding/binary"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn"
)

// What a client's outcomes are remembered for (guarantee 8).
const (
	recentOutcomes = 10000
	recentFor      = time.Hour
	latestOutcomes = 100
	latestFor      = 30 * 24 * time.Hour
)

// outcomes indexes a client's outcomes. They are stored in order of age, under
// consecutive numbers, because the store is ten times slower with random keys.
// Each key ends with a fingerprint of the name, so the keys alone rebuild this
// index, and a name that is new needs no read.
type outcomes struct {
	prefix string
	first  uint64
	// tags and sums are the fingerprints. Tags stand apart for a fast search.
	tags []byte
	sums []uint32
	// latest is the one last recalled: a resent transaction asks for it often.
	latest *remembered
}

const fingerprintBytes = 5

type remembered struct {
	txn.Outcome
	name Name
	at   queueside.Time
	key  string
}

func (o *outcomes) weight() int {
	weight := 2 * fingerprintBytes * len(o.tags)
	if o.latest != nil {
		weight += 8 * len(o.latest.Accepted)
	}
	return weight
}

func (o *outcomes) key(i int) string {
	var tail [8 + fingerprintBytes]byte
	binary.BigEndian.PutUint64(tail[:], o.first+uint64(i))
	tail[8] = o.tags[i]
	binary.BigEndian.PutUint32(tail[9:], o.sums[i])
	return o.prefix + string(tail[:])
}

func (o *outcomes) load(tx *manager.Tx) {
	for i, record := range tx.Scan(queueside.Prefix(o.prefix).Keys()) {
		numbered, fingerprint := record.Key[:len(record.Key)-fingerprintBytes], record.Key[len(record.Key)-fingerprintBytes:]
		if i == 0 {
			o.first = queueside.KeyNumber(numbered)
		}
		o.tags, o.sums = append(o.tags, fingerprint[0]), append(o.sums, binary.BigEndian.Uint32([]byte(fingerprint[1:])))
	}
}

func (o *outcomes) dropOldest(tx *manager.Tx) {
	tx.Delete(o.key(0))
	o.first, o.tags, o.sums, o.latest = o.first+1, o.tags[1:], o.sums[1:], nil
}

func (c *client) fingerprint(name Name) (tag byte, sum uint32) {
	var space [64]byte
	e := queueside.Encoder(binary.BigEndian.AppendUint64(space[:0], c.salt))
	if name.Lone {
		e = append(e, 0)
	}
	hash := xxhash.Sum64(append(e, name.Text...))
	return byte(hash >> 32), uint32(hash)
}

func (c *client) recall(tx *manager.Tx, name Name) *remembered {
	o := &c.outcomes
	if o.latest != nil && o.latest.name == name {
		return o.latest
	}
	tag, sum := c.fingerprint(name)
	for i := 0; ; i++ {
		skip := bytes.IndexByte(o.tags[i:], tag)
		if skip < 0 {
			return nil
		}
		if i += skip; o.sums[i] == sum {
			if r := decodeOutcome(tx, o.key(i), tx.Get(o.key(i))); r.name == name {
				o.latest = r
				return r
			}
		}
	}
}

// remember stores the outcome of a subject that has none.
func (e *Engine) remember(tx *manager.Tx, s *subject, outcome *txn.Outcome) {
	c, o := s.client, &s.client.outcomes
	e.enrol(tx, c)
	if len(o.tags) == recentOutcomes {
		o.dropOldest(tx)
	} else {
		e.grow(tx, 2*fingerprintBytes)
	}
	tag, sum := c.fingerprint(s.name)
	o.tags, o.sums = append(o.tags, tag), append(o.sums, sum)
	s.done = &remembered{Outcome: *outcome, name: s.name, at: tx.Now(), key: o.key(len(o.tags) - 1)}
	tx.Create(s.done.key, s.done.encode())
	if due := tx.Now().Add(recentFor); len(o.tags) > latestOutcomes && c.sweepAt > due {
		c.save(tx, due)
	}
}

func (r *remembered) digests() [3]*[]uint64 {
	return [...]*[]uint64{&r.Accepted, &r.FoundNothing, &r.Refused}
}

func (r *remembered) encode() []byte {
	e := make(queueside.Encoder, 0, 20+len(r.name.Text)+8*len(r.Accepted))
	e.Int(int64(r.at))
	e.Text(r.name.Text)
	e.Bool(r.name.Lone)
	e.Bool(r.State == queueside.Committed)
	e.Bool(r.Spoiled)
	e.Uint(uint64(r.Count))
	for _, list := range r.digests() {
		e.Uint(uint64(len(*list)))
		for _, digest := range *list {
			e.Fixed(digest)
		}
	}
	return e
}

func decodeOutcome(tx *manager.Tx, key string, value []byte) *remembered {
	d := queueside.NewDecoder(value)
	r := &remembered{key: key, at: queueside.Time(d.Int()), name: Name{Text: d.Text(), Lone: d.Bool()}}
	if r.State = queueside.BackedOut; d.Bool() {
		r.State = queueside.Committed
	}
	r.Spoiled, r.Count = d.Bool(), int(d.Uint())
	for _, list := range r.digests() {
		*list = make([]uint64, d.Count())
		for i := range *list {
			(*list)[i] = d.Fixed()
		}
	}
	tx.Decoded(key, d)
	return r
}

// sweepClient forgets the outcomes that are past their time, and then the
// client if it has nothing left.
func (e *Engine) sweepClient(tx *manager.Tx, key string) {
	c := e.client(tx, clientOf(key))
	o, next := &c.outcomes, tx.Now().Add(recentFor)
	// What fell due while the gateway was stopped is kept a while longer: devices
	// are only now resending, and the time of day may be wrong.
	missed := c.sweepAt < e.startedAt
	c.sweepAt = 0
	for !missed && len(o.tags) > 0 {
		keepFor := latestFor
		if len(o.tags) > latestOutcomes {
			keepFor = recentFor
		}
		at := queueside.Time(queueside.NewDecoder(tx.Get(o.key(0))).Int())
		if until := at.Add(keepFor); until > tx.Now() {
			// A little late is harmless, and spares a timer for each outcome.
			next = max(until, tx.Now().Add(keepFor/6))
			break
		}
		o.dropOldest(tx)
	}
	if len(o.tags) > 0 || len(c.open) > 0 {
		c.save(tx, next)
		return
	}
	tx.Delete(c.key)
	e.usageOf(tx, c.User).clients--
	delete(e.clients, c.Client)
}
