package manager

import (
	"bytes"
	"encoding/binary"

	"github.com/txgate/txgate/queueside"
)

// runBytes is where a run ends. The messages that one group puts on one lane
// share a record, the run, because the store's cost is per record.
const runBytes = 32 << 10

// lane holds the never-delivered messages of one priority, in commit order.
// Taking one moves head past it; its run is deleted when head has passed all.
type lane struct {
	rank  uint8
	head  uint64
	count int64

	// front is the run that head is in, with the entries before head cut off.
	front       run
	frontStored bool
	// tail is the run that this group is building.
	tail      run
	tailCount int64
}

// run is stored under its last sequence number: the time of its timer, and then
// for each message the sequence number, the length and the message.
type run struct {
	last    uint64
	sweepAt queueside.Time
	entries queueside.Encoder
}

func (q *queue) lane(rank uint8) *lane {
	if q.lanes[rank] == nil {
		q.lanes[rank] = &lane{rank: rank, head: q.lastSeq}
	}
	return q.lanes[rank]
}

func (q *queue) runKey(rank uint8, last uint64) string {
	return queueside.Numbered(queueside.SpaceRun.Key(q.Name)+string(rune(rank)), last)
}

func (r *run) add(q *queue, seq uint64, msg *queueside.Message) {
	r.entries.Uint(seq)
	start := len(r.entries)
	r.entries = append(r.entries, 0, 0, 0, 0)
	r.entries.Message(msg)
	binary.BigEndian.PutUint32(r.entries[start:], uint32(len(r.entries)-start-4))
	r.last = max(r.last, seq)
	if at := sweepTime(q.expiresAt(msg)); at != 0 && (r.sweepAt == 0 || at < r.sweepAt) {
		r.sweepAt = at
	}
}

// first returns the run's first entry, and the entries after it.
func (tx *Tx) first(q *queue, r *run) (seq uint64, encoded, rest []byte) {
	d := queueside.NewDecoder(r.entries)
	seq = d.Uint()
	if length := d.Raw(4); length != nil {
		encoded = d.Raw(uint64(binary.BigEndian.Uint32(length)))
	}
	tx.Decoded(q.key, d)
	return seq, encoded, d.Rest()
}

func (tx *Tx) decodeRun(record queueside.Record) run {
	d := queueside.NewDecoder(record.Value)
	r := run{last: queueside.KeyNumber(record.Key), sweepAt: queueside.Time(d.Int()), entries: d.Rest()}
	tx.Decoded(record.Key, d)
	return r
}

func (tx *Tx) createRun(q *queue, rank uint8, r *run) {
	key := q.runKey(rank, r.last)
	var head [binary.MaxVarintLen64]byte
	tx.Create(key, bytes.Join([][]byte{binary.AppendVarint(head[:0], int64(r.sweepAt)), r.entries}, nil))
	if r.sweepAt != 0 {
		tx.SetTimer(r.sweepAt, key)
	}
}

func (tx *Tx) deleteRun(q *queue, rank uint8, r *run) {
	key := q.runKey(rank, r.last)
	tx.Delete(key)
	if r.sweepAt != 0 {
		tx.StopTimer(r.sweepAt, key)
	}
}

// appendToLane makes a message ready, under the queue's latest sequence number.
func (tx *Tx) appendToLane(q *queue, msg *queueside.Message) {
	l := q.lane(q.rank(msg))
	if n := len(tx.buffers); l.tail.entries == nil && n > 0 {
		l.tail.entries, tx.buffers = tx.buffers[n-1], tx.buffers[:n-1]
	}
	l.tail.add(q, q.lastSeq, msg)
	l.tailCount++
	l.count++
	q.Ready++
	if len(l.tail.entries) >= runBytes {
		tx.saveLane(q, l)
	}
	tx.Stir(q.Name)
}

func (tx *Tx) saveLanes(q *queue) {
	for _, l := range q.lanes {
		if l != nil {
			tx.saveLane(q, l)
		}
	}
}

func (tx *Tx) saveLane(q *queue, l *lane) {
	if len(l.front.entries) > 0 && !l.frontStored {
		l.frontStored = true
		tx.createRun(q, l.rank, &l.front)
	}
	if l.tailCount > 0 {
		tx.createRun(q, l.rank, &l.tail)
		tx.endTail(l)
	}
}

func (tx *Tx) endTail(l *lane) {
	const spareBuffers = 64
	if len(tx.buffers) < spareBuffers {
		tx.buffers = append(tx.buffers, l.tail.entries[:0])
	}
	l.tail, l.tailCount = run{}, 0
}

// loadFront makes the lane's first message the first entry of l.front.
func (tx *Tx) loadFront(q *queue, l *lane) {
	switch {
	case len(l.front.entries) > 0:
	case l.count == l.tailCount:
		// A message that is claimed in the group that put it is written only once.
		l.front, l.frontStored = l.tail, false
		l.front.entries = bytes.Clone(l.tail.entries)
		tx.endTail(l)
	default:
		from := q.runKey(l.rank, l.head)
		found := tx.Scan(queueside.Range{From: from, To: q.runKey(l.rank+1, 0), Limit: 1})
		if len(found) == 0 {
			tx.Damaged(from, "the queue counts messages that are not there")
		}
		l.front, l.frontStored = tx.decodeRun(found[0]), true
		for seq, _, rest := tx.first(q, &l.front); seq < l.head; seq, _, rest = tx.first(q, &l.front) {
			l.front.entries = rest
		}
	}
}

// takeFromLane removes the first message of a lane whose front is loaded.
func (tx *Tx) takeFromLane(q *queue, l *lane, msg *queueside.Message) {
	seq, encoded, rest := tx.first(q, &l.front)
	tx.decodeMessage(q.key, encoded, msg)
	l.head, l.front.entries = seq+1, rest
	l.count--
	if len(rest) == 0 {
		if l.frontStored {
			tx.deleteRun(q, l.rank, &l.front)
		}
		l.front = run{}
	}
}

func (tx *Tx) decodeMessage(key string, value []byte, msg *queueside.Message) {
	d := queueside.NewDecoder(value)
	d.Message(msg)
	tx.Decoded(key, d)
}
