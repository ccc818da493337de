// Package storetest is the test suite that every queueside.Store must pass.
package storetest

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/txgate/txgate/queueside"
)

// Opener opens the same data each time that it is called.
type Opener func() (queueside.Store, error)

// Run tests a kind of store. For each test, fresh prepares new, empty data.
// The keys used all begin with "K", so a store may keep records of its own.
func Run(t *testing.T, fresh func(t *testing.T) Opener) {
	for _, test := range []struct {
		name string
		run  func(*subject)
	}{
		{"OwnWrites", ownWrites},
		{"EmptyValues", emptyValues},
		{"LargeValuesAndKeys", largeValuesAndKeys},
		{"Ranges", ranges},
		{"DeletedFront", deletedFront},
		{"CreateAfterDelete", createAfterDelete},
		{"UncommittedGroup", uncommittedGroup},
		{"KeptValues", keptValues},
		{"Model", func(s *subject) { randomGroups(s, 1) }},
		{"ModelAgain", func(s *subject) { randomGroups(s, 2) }},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := &subject{T: t, opener: fresh(t), model: Model{}}
			s.open()
			defer func() { s.must(s.store.Close()) }()
			test.run(s)
			s.reopen()
			s.scan(All)
		})
	}
}

// All is the range of the keys that the suite uses.
var All = queueside.Prefix("K")

// subject is a store that is always within a group, beside a model of it.
type subject struct {
	*testing.T
	opener Opener
	store  queueside.Store
	model  Model
}

func (s *subject) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *subject) open() {
	store, err := s.opener()
	s.must(err)
	s.store = store
	s.begin()
}

func (s *subject) begin() {
	_, err := s.store.Begin()
	s.must(err)
}

func (s *subject) commit() {
	s.must(s.store.Commit())
	s.begin()
}

func (s *subject) reopen() {
	s.must(s.store.Commit())
	s.must(s.store.Close())
	s.open()
}

// atEachStage checks before the commit, after it, and after reopening.
func (s *subject) atEachStage(check func()) {
	check()
	s.commit()
	check()
	s.reopen()
	check()
}

func (s *subject) set(key string, value []byte) {
	s.store.Set(key, value)
	s.model[key] = append([]byte{}, value...)
}

func (s *subject) create(key string, value []byte) {
	s.store.Create(key, value)
	s.model[key] = append([]byte{}, value...)
}

func (s *subject) delete(key string) {
	s.store.Delete(key)
	delete(s.model, key)
}

func (s *subject) get(keys ...string) {
	s.Helper()
	for _, key := range keys {
		s.must(s.model.CheckGet(s.store, key))
	}
}

func (s *subject) scan(r queueside.Range) {
	s.Helper()
	s.must(s.model.CheckScan(s.store, r))
}

func ownWrites(s *subject) {
	s.get("Ka")
	s.set("Ka", []byte("first"))
	s.set("Ka", []byte("second"))
	s.create("Kb", []byte("short-lived"))
	s.delete("Kb")
	s.delete("Knever")
	s.atEachStage(func() { s.get("Ka", "Kb", "Knever") })
	if s.store.Full() {
		s.Error("a store of one record is full")
	}
}

func emptyValues(s *subject) {
	s.set("Kempty", []byte{})
	s.set("Knil", nil)
	s.create("Kcreated", nil)
	s.atEachStage(func() {
		s.get("Kempty", "Knil", "Kcreated")
		s.scan(All)
	})
}

func largeValuesAndKeys(s *subject) {
	for _, size := range []int{495, 496, 497, 4096, 64 << 10, 1<<20 + 1, 3 << 20} {
		s.set(fmt.Sprint("K", size), bytes.Repeat([]byte{1, 2, 0, 0xff, byte(size)}, size)[:size])
	}
	// A retained message's key holds its topic.
	long := []byte("K")
	for i := uint64(0); len(long) < queueside.MaxTopicBytes+2*queueside.MaxNameBytes; i++ {
		long = fmt.Appendf(long, "%x", i*i*2654435761)
	}
	s.set(string(long)+"a", []byte("a"))
	s.set(string(long)+"b", []byte("b"))
	s.atEachStage(func() {
		s.get(string(long), string(long)+"a")
		s.scan(All)
	})
}

func ranges(s *subject) {
	keys := []string{"K", "K\x00", "K\x00\x00", "KA", "Ka", "Ka\x00", "Ka\x00b", "Ka\xff", "Kb", "K\x80", "K\xff", "K\xff\xff"}
	for i := 0; i < len(keys); i += 2 {
		s.set(keys[i], []byte(keys[i]))
	}
	s.reopen()
	for i := 1; i < len(keys); i += 2 {
		s.set(keys[i], []byte(keys[i]))
	}
	s.delete("Ka")
	s.atEachStage(func() {
		for _, from := range keys {
			s.scan(queueside.Prefix(from))
			s.scan(queueside.Prefix(from).Keys())
			for i, to := range keys {
				s.scan(queueside.Range{From: from, To: to, Limit: i % 3})
			}
		}
	})
}

// deletedFront drains a range as a queue does, and then writes into the gap.
func deletedFront(s *subject) {
	key := func(i int) string { return queueside.Numbered("Kq", uint64(i)) }
	for i := range 300 {
		s.create(key(i), []byte{byte(i)})
	}
	s.reopen()
	for i := range 300 {
		s.scan(All.First(1))
		s.delete(key(i))
		if i%100 == 99 {
			s.scan(All.First(2))
			s.create(key(i-50), []byte("returned"))
			s.scan(All.First(1))
			s.delete(key(i - 50))
			s.commit()
		}
	}
	s.scan(All.First(1))
}

// createAfterDelete must not bring back the value from before the deletion.
func createAfterDelete(s *subject) {
	s.set("Ka", []byte("old"))
	s.reopen()
	s.delete("Ka")
	s.create("Ka", []byte("new"))
	s.delete("Ka")
	s.atEachStage(func() { s.get("Ka") })
}

func uncommittedGroup(s *subject) {
	s.set("Kkept", []byte("yes"))
	s.commit()
	s.store.Set("Kdropped", []byte("no"))
	s.store.Delete("Kkept")
	s.must(s.store.Close())
	s.open()
	s.get("Kkept", "Kdropped")
}

// keptValues holds on to what was read while its place is written over.
func keptValues(s *subject) {
	want := bytes.Repeat([]byte("kept"), 2000)
	s.set("Ka", slices.Clone(want))
	s.reopen()
	value, err := s.store.Get("Ka")
	s.must(err)
	records, err := s.store.Scan(All)
	s.must(err)
	for i := range 3 {
		s.set("Ka", bytes.Repeat([]byte{byte(i)}, len(want)))
		s.reopen()
	}
	if !bytes.Equal(value, want) || records[0].Key != "Ka" || !bytes.Equal(records[0].Value, want) {
		s.Error("a value changed after it was returned")
	}
}
