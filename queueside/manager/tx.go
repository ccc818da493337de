package manager

import (
	"fmt"

	"github.com/txgate/txgate/queueside"
)

// Tx is a job's access to the store. It is valid only on the writer, inside a
// job or a hook. A store error ends the job by a panic that the writer catches.
type Tx struct {
	m     *Manager
	store queueside.Store
	clock storeClock

	now queueside.Time
	// written is what the group has written, and groupBytes what it should.
	written, groupBytes int
	after               []func(error)
	// former is this gateway's id before its last reset.
	former string

	learned
}

// learned is the state that a reset drops.
type learned struct {
	soon, beforeCommit []func(*Tx)

	gateway   string
	beats     uint64
	peers     map[string]*peer
	nextTick  queueside.Time
	nextTimer queueside.Time

	queues    map[string]*queue
	unsaved   []*queue
	buffers   []queueside.Encoder
	consumers map[string]*consumers
	stirred   []*consumers

	// bundles are the unsaved ones, and filling those that take more, by owner.
	bundles []*bundle
	filling map[string]*bundle

	references map[queueside.ID]*references
	layouts    map[queueside.ID]layout
}

func (tx *Tx) forget() {
	tx.learned = learned{
		peers: map[string]*peer{}, queues: map[string]*queue{}, consumers: map[string]*consumers{},
		filling: map[string]*bundle{}, references: map[queueside.ID]*references{}, layouts: map[queueside.ID]layout{},
	}
}

func (tx *Tx) check(err error) {
	if err != nil {
		panic(storeFailure{err})
	}
}

// Decoded stops the manager if a record could not be decoded.
func (tx *Tx) Decoded(key string, d *queueside.Decoder) {
	if err := d.Err(); err != nil {
		tx.Damaged(key, err.Error())
	}
}

// Damaged stops the manager, because a record contradicts the others.
func (tx *Tx) Damaged(key, problem string) {
	tx.check(fmt.Errorf("%w: %s: %s", queueside.ErrDamaged, queueside.DescribeKey(key), problem))
}

// Get returns a record's value, or nil. The value must not be modified.
func (tx *Tx) Get(key string) []byte {
	value, err := tx.store.Get(key)
	tx.check(err)
	return value
}

// Scan returns the records of a range, in key order.
func (tx *Tx) Scan(r queueside.Range) []queueside.Record {
	records, err := tx.store.Scan(r)
	tx.check(err)
	return records
}

// Each visits the records of a range, reading a page at a time.
func (tx *Tx) Each(r queueside.Range, visit func(queueside.Record)) {
	const page = 1024
	for {
		records := tx.Scan(r.First(page))
		for _, record := range records {
			visit(record)
		}
		if len(records) < page {
			return
		}
		r.From = records[page-1].Key + "\x00"
	}
}

// recordOverhead is roughly what a write costs in memory besides its bytes.
const recordOverhead = 64

// Set writes a record. The value must not be modified afterwards.
func (tx *Tx) Set(key string, value []byte) {
	tx.written += recordOverhead + len(value)
	tx.store.Set(key, value)
}

// Create is a cheaper Set for a key that is known to have no value.
func (tx *Tx) Create(key string, value []byte) {
	tx.written += recordOverhead + len(value)
	tx.store.Create(key, value)
}

// Delete removes a record, if there is one.
func (tx *Tx) Delete(key string) {
	tx.written += recordOverhead
	tx.store.Delete(key)
}

// Count adds to a counter and returns it. A counter at zero has no record.
func (tx *Tx) Count(key string, change int64) int64 {
	count := queueside.NewDecoder(tx.Get(key)).Int() + change
	switch {
	case change == 0:
	case count == 0:
		tx.Delete(key)
	default:
		var e queueside.Encoder
		e.Int(count)
		tx.Set(key, e)
	}
	return count
}

// Busy reports that the group has written enough. Work that comes in pieces
// should leave the rest to another job.
func (tx *Tx) Busy() bool { return tx.written >= tx.groupBytes }

// Overgrown reports that one job has taken the group far past Busy.
func (tx *Tx) Overgrown() bool { return tx.written >= 2*tx.groupBytes }

// CheckSpace refuses new data while the store is full.
func (tx *Tx) CheckSpace() *queueside.Refusal {
	if tx.store.Full() {
		return queueside.Refuse(queueside.StoreFull, "The store is full. Try again when queues have drained.")
	}
	return nil
}

// CheckFits refuses a write that would leave the store no room to drain in.
func (tx *Tx) CheckFits(bytes int64) *queueside.Refusal {
	if !tx.store.Fits(bytes) {
		return queueside.Refuse(queueside.StoreFull, "The store has no room for this. Try again when queues have drained.")
	}
	return nil
}

// Soon runs a function later in this group, outside the current job or hook.
func (tx *Tx) Soon(run func(tx *Tx)) { tx.soon = append(tx.soon, run) }

// BeforeCommit runs a function when the group's work is over, so that a record
// that changes often is written once. It may only write records and timers.
func (tx *Tx) BeforeCommit(save func(tx *Tx)) { tx.beforeCommit = append(tx.beforeCommit, save) }

// After runs a function when the group is durable or has failed, after its
// jobs' Done. It runs on the writer, and must not block.
func (tx *Tx) After(done func(err error)) { tx.after = append(tx.after, done) }
