package postgres

import (
	"time"

	"github.com/tidwall/btree"

	"github.com/txgate/txgate/queueside"
)

const (
	// cacheBytes bounds the cache. At that size it starts afresh, which costs a
	// few reads and needs no bookkeeping on the way.
	cacheBytes = 32 << 20
	// cacheFor does the same by age, so that records which are written and never
	// read, such as outcomes, do not slowly fill it.
	cacheFor = time.Minute
	// cachedValue is the longest value that is kept.
	cachedValue  = 256 << 10
	spanOverhead = 128
)

// cache is what is known of the committed records: values, and stretches of keys
// that have none, so that it can answer misses and scans. The zero value is empty.
type cache struct {
	// spans never overlap.
	spans    btree.Map[string, span]
	bytes    int
	surveyed [256]bool
	since    time.Time
}

// span covers the keys from its own up to until. Only its own may have a value.
type span struct {
	until string
	// value is nil for no record. It means nothing unless known.
	value []byte
	known bool
}

func (s span) bytes(key string) int {
	return spanOverhead + len(key) + len(s.until) + min(cap(s.value), 2*len(s.value))
}

func (c *cache) set(key string, s span) {
	if len(s.value) > cachedValue {
		s.value, s.known = nil, false
	}
	if old, replaced := c.spans.Set(key, s); replaced {
		c.bytes -= old.bytes(key)
	}
	c.bytes += s.bytes(key)
}

func (c *cache) remove(key string) {
	if old, removed := c.spans.Delete(key); removed {
		c.bytes -= old.bytes(key)
	}
}

func (c *cache) trim() {
	if c.bytes > cacheBytes {
		*c = cache{}
	}
}

func (c *cache) age(now time.Time) {
	if c.since.IsZero() {
		c.since = now
	} else if now.Sub(c.since) > cacheFor {
		*c = cache{}
	}
}

// covering returns the span that covers a key.
func (c *cache) covering(key string) (start string, s span, found bool) {
	c.spans.Descend(key, func(k string, candidate span) bool {
		start, s, found = k, candidate, key < candidate.until
		return false
	})
	return start, s, found
}

func (c *cache) get(key string) (value []byte, known bool) {
	start, s, found := c.covering(key)
	if found && start == key {
		return s.value, s.known
	}
	return nil, found
}

// put records a key's value, nil for none, or that its value is not known.
func (c *cache) put(key string, value []byte, known bool) {
	start, s, found := c.covering(key)
	next := span{until: s.until, value: value, known: known}
	switch {
	case !found:
		next.until = key + "\x00"
	case start < key:
		s.until = key
		c.set(start, s)
	}
	if !known || value != nil || !c.extendBefore(key, next.until) {
		c.set(key, next)
	}
	c.trim()
}

// extendBefore has a span that ends at a deleted key go on to until, so that
// deletions leave nothing for scans to walk over.
func (c *cache) extendBefore(key, until string) (extended bool) {
	var start string
	var before span
	c.spans.Descend(key, func(k string, s span) bool {
		start, before = k, s
		return k == key
	})
	if before.until != key {
		return false
	}
	before.until = until
	c.remove(key)
	c.set(start, before)
	return true
}

// learn takes all the records from one key up to another. A nil value was left out.
func (c *cache) learn(from, to string, records []queueside.Record) {
	if start, s, found := c.covering(to); found && start < to {
		to = s.until
	}
	if start, s, found := c.covering(from); found && start < from {
		s.until = from
		c.set(start, s)
	}
	old := map[string]span{}
	c.spans.Ascend(from, func(key string, s span) bool {
		if key < to {
			old[key] = s
		}
		return key < to
	})
	for key := range old {
		c.remove(key)
	}
	key, s := from, span{known: true}
	for _, record := range records {
		if s.until = record.Key; key < record.Key {
			c.set(key, s)
		}
		if key, s = record.Key, (span{value: record.Value, known: true}); record.Value == nil {
			s = old[key]
		}
	}
	s.until = to
	c.set(key, s)
	c.trim()
}

// scan answers if it knows all of the range, or enough of it for the limit.
func (c *cache) scan(r queueside.Range) (records []queueside.Record, known bool) {
	reached, _, found := c.covering(r.From)
	if !found {
		return nil, false
	}
	c.spans.Ascend(reached, func(key string, s span) bool {
		if key != reached || key >= r.From && !s.known {
			return false
		}
		if key >= r.From && s.value != nil {
			records = append(records, queueside.Record{Key: key, Value: s.value})
		}
		reached = s.until
		known = reached >= r.To || r.Limit > 0 && len(records) == r.Limit
		return !known
	})
	return records, known
}
