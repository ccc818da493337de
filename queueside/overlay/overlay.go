// Package overlay holds writes that a store has not yet applied to the layer
// below, and merges them over that layer for reads.
package overlay

import (
	"iter"

	"github.com/tidwall/btree"

	"github.com/txgate/txgate/queueside"
)

// entryOverhead is about what the tree spends on an entry.
const entryOverhead = 80

// Overlay is an ordered set of writes. The zero value is empty. Any number of
// goroutines may read it while none writes.
type Overlay struct {
	writes btree.Map[string, write]
	bytes  int64
}

type write struct {
	// value is nil for a deletion.
	value []byte
	// created means that the layer below has no value to delete.
	created bool
}

// Set gives the key a value. A nil value is an empty one.
func (o *Overlay) Set(key string, value []byte) { o.put(key, value, false) }

// Create is Set for a key that has no value. Deleting it leaves no trace.
func (o *Overlay) Create(key string, value []byte) { o.put(key, value, true) }

func (o *Overlay) put(key string, value []byte, created bool) {
	if value == nil {
		value = []byte{}
	}
	old, replaced := o.writes.Set(key, write{value, created})
	o.bytes += size(key, value)
	if replaced {
		o.bytes -= size(key, old.value)
		if old.created != created {
			o.writes.Set(key, write{value, old.created})
		}
	}
}

// Delete hides the key's value.
func (o *Overlay) Delete(key string) {
	old, replaced := o.writes.Delete(key)
	if replaced {
		o.bytes -= size(key, old.value)
	}
	if !old.created {
		o.writes.Set(key, write{})
		o.bytes += size(key, nil)
	}
}

// size counts capacity, which is what a value keeps from being collected, but
// not without bound, since many values may be cut from one buffer.
func size(key string, value []byte) int64 {
	return int64(entryOverhead + len(key) + min(cap(value), 2*len(value)))
}

// Len is the number of writes, deletions included.
func (o *Overlay) Len() int { return o.writes.Len() }

// Bytes is about the memory that the writes hold.
func (o *Overlay) Bytes() int64 { return o.bytes }

// Clone returns a copy in constant time. It counts as a write.
func (o *Overlay) Clone() *Overlay { return &Overlay{writes: *o.writes.Copy(), bytes: o.bytes} }

// Get returns the key's value, which is nil if it was deleted. If written is
// false, the layer below has the answer.
func (o *Overlay) Get(key string) (value []byte, written bool) {
	w, written := o.writes.Get(key)
	return w.value, written
}

// From yields the writes from a key on, in order. A nil value is a deletion.
func (o *Overlay) From(first string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		o.writes.Ascend(first, func(key string, w write) bool { return yield(key, w.value) })
	}
}

// Scan returns the records of a range, with the writes applied to what below
// returns. It calls below again, for ever larger pages, only while deletions
// leave it short of the limit.
func (o *Overlay) Scan(r queueside.Range, below func(queueside.Range) ([]queueside.Record, error)) ([]queueside.Record, error) {
	var merged []queueside.Record
	for page := r; ; page.Limit *= 4 {
		lower, err := below(page)
		if err != nil {
			return nil, err
		}
		end := r.To
		if page.Limit > 0 && len(lower) == page.Limit {
			end = lower[len(lower)-1].Key + "\x00"
		}
		merged = o.merge(merged, lower, queueside.Range{From: page.From, To: end, Limit: r.Limit})
		if end == r.To || len(merged) == r.Limit {
			return merged, nil
		}
		page.From = end
	}
}

// merge appends r's records to dst, given all that the layer below has in r,
// until dst holds r.Limit.
func (o *Overlay) merge(dst, lower []queueside.Record, r queueside.Range) []queueside.Record {
	enough := func() bool { return r.Limit > 0 && len(dst) >= r.Limit }
	for key, value := range o.From(r.From) {
		if key >= r.To || enough() {
			break
		}
		for len(lower) > 0 && lower[0].Key <= key {
			if lower[0].Key < key {
				dst = append(dst, lower[0])
			}
			lower = lower[1:]
		}
		if value != nil {
			dst = append(dst, queueside.Record{Key: key, Value: value})
		}
	}
	if dst == nil {
		dst = lower
	} else {
		dst = append(dst, lower...)
	}
	if enough() {
		return dst[:r.Limit]
	}
	return dst
}
