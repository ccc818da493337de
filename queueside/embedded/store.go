package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/overlay"
)

var errClosed = errors.New("the store is closed")

// Store implements queueside.Store.
type Store struct {
	dir   *directory
	log   *slog.Logger
	tree  *tree
	space *space
	// unsaved is the bytes in both overlays, which the tree has yet to take.
	unsaved atomic.Int64
	// stop ends the background goroutines.
	stop       context.CancelFunc
	background sync.WaitGroup

	// inGroup and closed belong to the caller's goroutine.
	inGroup, closed bool

	// mu is held from Begin to Commit, and guards the fields below.
	mu      sync.Mutex
	journal *journal
	// active holds this generation's writes, and frozen the previous one's
	// until checkpointed, which is otherwise nil, gives its checkpoint's result.
	active, frozen *overlay.Overlay
	checkpointed   chan error
	gaps           gaps
	// ops are the group's writes, and view its reads of the tree, if any.
	ops  []operation
	view *view
	// err is the first failure. Nothing is written after it.
	err error
}

var _ queueside.Store = (*Store)(nil)

// Begin starts a group.
func (s *Store) Begin() (queueside.Changes, error) {
	if !s.inGroup {
		s.mu.Lock()
		s.inGroup = true
	}
	if err := s.err; err != nil {
		s.endGroup()
		return queueside.Changes{}, err
	}
	return queueside.Changes{}, nil
}

// Get returns the key's value, or nil if it has none.
func (s *Store) Get(key string) ([]byte, error) {
	if value, written := s.unsavedValue(key); written {
		return value, nil
	}
	if err := s.needView(); err != nil {
		return nil, err
	}
	value, err := s.view.get(key)
	return value, s.fail(err)
}

// Scan returns the records of a range in key order.
func (s *Store) Scan(r queueside.Range) ([]queueside.Record, error) {
	from := r.From
	r.From = s.gaps.skip(from, s.deleted)
	records, err := s.scanLayers(r)
	if err == nil && (r.From != from || startsDeleted(s.active, r) || startsDeleted(s.frozen, r)) {
		if len(records) > 0 {
			r.To = records[0].Key
		}
		s.gaps.add(from, r.To)
	}
	return records, err
}

func (s *Store) deleted(key string) bool {
	value, written := s.unsavedValue(key)
	return written && value == nil
}

func (s *Store) scanLayers(r queueside.Range) ([]queueside.Record, error) {
	if err := s.needView(); err != nil {
		return nil, err
	}
	records, err := s.active.Scan(r, func(r queueside.Range) ([]queueside.Record, error) {
		return s.frozen.Scan(r, func(r queueside.Range) ([]queueside.Record, error) {
			return s.view.scan(r, s.unsavedValue)
		})
	})
	return records, s.fail(err)
}

func (s *Store) unsavedValue(key string) (value []byte, written bool) {
	if value, written = s.active.Get(key); written {
		return value, true
	}
	return s.frozen.Get(key)
}

func (s *Store) needView() (err error) {
	if s.view == nil {
		s.view, err = s.tree.view()
	}
	return s.fail(err)
}

// Set gives the key a value.
func (s *Store) Set(key string, value []byte) { s.write(operation{opSet, key, value}) }

// Create is Set for a key that has no value.
func (s *Store) Create(key string, value []byte) { s.write(operation{opCreate, key, value}) }

// Delete removes the key's value, if any.
func (s *Store) Delete(key string) { s.write(operation{kind: opDelete, key: key}) }

func (s *Store) write(op operation) {
	// What the tree cannot hold must not reach the journal, or no checkpoint
	// could ever pass it.
	if op.key == "" || len(op.key) > maxKeySize || len(op.value) > maxValueSize {
		_ = s.fail(fmt.Errorf("cannot store %s: its key has %d bytes and its value %d", describe(op.key), len(op.key), len(op.value)))
		return
	}
	s.ops = append(s.ops, op)
	op.apply(s.active)
	if op.kind != opDelete {
		s.gaps.fill(op.key)
	}
	s.countUnsaved()
}

func (s *Store) countUnsaved() { s.unsaved.Store(s.active.Bytes() + s.frozen.Bytes()) }

// Commit makes the group's writes durable.
func (s *Store) Commit() error {
	defer s.endGroup()
	s.closeView()
	if s.collect(false); s.err != nil {
		return s.err
	}
	if len(s.ops) == 0 {
		return nil
	}
	if s.journal.overruns(s.ops) {
		s.turnWith(s.ops)
		return s.err
	}
	if err := s.appendFrame(s.ops); err != nil {
		return err
	}
	// The group is durable, so a failure from here on is for the next to report.
	switch unsaved := s.active.Bytes(); {
	case s.journal.full() && unsaved < s.space.overlay*2/3:
		s.carryOver()
	case s.journal.full() || unsaved >= s.space.overlay:
		s.turn()
	}
	return nil
}

func (s *Store) appendFrame(ops []operation) error {
	if err := s.journal.append(ops); err != nil {
		return s.fail(fmt.Errorf("write the journal in %s: %w", s.dir.root, err))
	}
	return nil
}

func (s *Store) closeView() {
	if s.view != nil {
		s.view.close()
		s.view = nil
	}
}

func (s *Store) endGroup() {
	clear(s.ops)
	s.ops = s.ops[:0]
	if s.inGroup {
		s.inGroup = false
		s.mu.Unlock()
	}
}

// fail stops all writing for good, unless err is nil. After a failed sync the
// system may have dropped the data and yet report the next sync as a success.
func (s *Store) fail(err error) error {
	if err == nil {
		return nil
	}
	if s.err == nil {
		s.err = withRemedy(err)
		s.log.Error("the store has stopped writing", "error", s.err)
	}
	return s.err
}

// Changed returns nil, because no other gateway shares this store.
func (s *Store) Changed() <-chan struct{} { return nil }

// Full reports that space is short. Any goroutine may call it.
func (s *Store) Full() bool { return s.space.room.Load()-s.unsaved.Load() < s.space.reserve }

// Close drops a group that was not committed, and releases the directory.
func (s *Store) Close() error {
	if s.closed {
		return nil
	}
	s.closed = true
	s.stop()
	if !s.inGroup {
		s.mu.Lock()
	}
	s.closeView()
	earlier := s.err
	if len(s.ops) == 0 && s.active.Len() > 0 {
		s.turn()
	}
	s.collect(true)
	var err error
	if earlier == nil {
		err = s.err
	}
	s.err, s.inGroup = errClosed, false
	s.mu.Unlock()
	s.background.Wait()
	return errors.Join(err, s.closeFiles())
}

func (s *Store) closeFiles() (err error) {
	if s.journal != nil {
		err = s.journal.close()
	}
	if s.tree != nil {
		err = errors.Join(err, s.tree.db.Close())
	}
	return errors.Join(err, s.dir.unlock())
}
