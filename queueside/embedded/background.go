package embedded

import (
	"context"
	"time"

	"github.com/txgate/txgate/queueside/overlay"
)

const watchInterval = 250 * time.Millisecond

// turn ends the generation and starts its checkpoint.
func (s *Store) turn() { s.turnWith(nil) }

// turnWith also commits a group's writes, in the next generation.
func (s *Store) turnWith(ops []operation) {
	if start, ok := s.startGeneration(ops); ok {
		ended := generation{s.active, start}
		s.active = new(overlay.Overlay)
		s.startCheckpoint(ended)
	}
}

// carryOver ends a generation most of whose writes have cancelled out, as when
// consumers keep up. It repeats the others in the next generation, which costs
// far less than rewriting a page of the tree for each.
func (s *Store) carryOver() {
	ops := make([]operation, 0, s.active.Len())
	for key, value := range s.active.From("") {
		op := operation{opSet, key, value}
		if value == nil {
			op.kind = opDelete
		}
		ops = append(ops, op)
	}
	if start, ok := s.startGeneration(ops); ok {
		s.startCheckpoint(generation{new(overlay.Overlay), start})
	}
}

// startGeneration turns the journal, and writes the operations, if any, as its
// first frame. It waits for the previous checkpoint, whose segment that is.
func (s *Store) startGeneration(ops []operation) (start position, ok bool) {
	if s.collect(true); s.err != nil {
		return start, false
	}
	s.journal.turn()
	for i := range ops {
		// A recovery may find them in the tree, where a later deletion must reach.
		if ops[i].kind == opCreate {
			ops[i].kind = opSet
		}
	}
	start = s.journal.next
	return start, len(ops) == 0 || s.appendFrame(ops) == nil
}

func (s *Store) startCheckpoint(ended generation) {
	s.gaps.forget()
	result := make(chan error, 1)
	s.frozen, s.checkpointed = ended.writes, result
	go func() { result <- s.tree.checkpoint(ended, s.space.batch, s.space.committed) }()
}

// collect takes the result of a checkpoint that has finished. No view may be
// open, since it could be older than the checkpoint.
func (s *Store) collect(wait bool) {
	if s.checkpointed == nil || (!wait && len(s.checkpointed) == 0) {
		return
	}
	err := <-s.checkpointed
	s.checkpointed = nil
	if s.fail(err) == nil {
		s.frozen = new(overlay.Overlay)
		s.countUnsaved()
	}
}

// watch keeps Full true to the disk, even while nothing is written.
func (s *Store) watch(ctx context.Context) {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			s.reviewSpace()
		}
	}
}

func (s *Store) reviewSpace() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.collect(false); s.err != nil || s.checkpointed != nil {
		return
	}
	if err := s.space.measure(); err != nil {
		s.log.Warn("cannot measure the free space", "error", err)
	}
	// Deletions make room only once they reach the tree.
	if s.Full() && s.active.Len() > 0 {
		s.turn()
	}
}
