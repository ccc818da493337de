package queueside

import (
	"errors"
	"time"
)

// Store is an ordered, durable map with one writer at a time. Every rule about
// queues, transactions and sessions is written once, above it.
//
// One goroutine makes all calls except Changed. It works in groups: Begin, any
// reads and writes, Commit. Reads see the group's own writes. Values are never
// modified once handed over, in either direction, so both sides may keep them.
// An empty value is a value, and reads back as non-nil.
//
// An error that wraps ErrUnavailable ends the group, and Begin may be tried
// again. After any other error only Close may be called.
type Store interface {
	// Begin starts a group and excludes every other gateway until Commit. It
	// reports what they wrote since this one's previous group.
	Begin() (Changes, error)

	// Get returns the key's value, or nil if it has none.
	Get(key string) ([]byte, error)
	// Scan returns the records of a range in key order.
	Scan(r Range) ([]Record, error)

	// Set gives the key a value.
	Set(key string, value []byte)
	// Create is Set for a key that the caller knows to have no value. The store
	// need not remember the deletion of such a key if it comes soon.
	Create(key string, value []byte)
	// Delete removes the key's value, if any.
	Delete(key string)

	// Commit makes all of the group's writes durable, or none of them. A group
	// that wrote nothing costs no sync.
	Commit() error

	// Changed signals that another gateway has committed. It is nil for a store
	// that cannot be shared.
	Changed() <-chan struct{}
	// Full reports that space is short: new data must be refused, while work
	// that removes data still succeeds. It is cheap.
	Full() bool
	// Fits reports that there is room to write about this many bytes. A few still
	// fit for a while after Full, so that work under way can finish. It is cheap.
	Fits(bytes int64) bool
	// GroupBytes is about how much a group should write before it ends.
	GroupBytes() int

	Close() error
}

// Changes is what other gateways wrote.
type Changes struct {
	// Keys were set or deleted.
	Keys []string
	// Unknown means that the list was lost, so any key may have changed.
	Unknown bool
	// Now is the time at a shared store, so that its gateways agree on one
	// clock. Other stores leave it zero.
	Now time.Time
}

// Range selects the keys from From up to, but not including, To.
type Range struct {
	From, To string
	// Limit is the most records to return; 0 means all.
	Limit int
	// KeysOnly lets the store leave the values out.
	KeysOnly bool
}

// Prefix selects the keys that begin with p, which must hold a byte below 0xff.
func Prefix(p string) Range {
	end := []byte(p)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return Range{From: p, To: string(end)}
}

// First limits the range to its first n records.
func (r Range) First(n int) Range {
	r.Limit = n
	return r
}

// Keys asks for the range's keys alone.
func (r Range) Keys() Range {
	r.KeysOnly = true
	return r
}

// Record is a key and its value.
type Record struct {
	Key   string
	Value []byte
}

var (
	// ErrUnavailable means that the store cannot be reached for now. A group
	// that ends with it may or may not have been committed.
	ErrUnavailable = errors.New("the store is unavailable")
	// ErrDamaged means that stored bytes failed their check.
	ErrDamaged = errors.New("the store is damaged")
)
