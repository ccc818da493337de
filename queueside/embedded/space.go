package embedded

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
)

const (
	// MinSize is the least that Options.MaxSize may be.
	MinSize = 4 << 20
	// maxSize32 is what a 32-bit process can be sure to map.
	maxSize32 = 1 << 30

	maxSegmentSize = 32 << 20
	maxBatchSize   = maxSegmentSize / 8
)

// sizes all follow from the journal's segment, which is smaller in a small store.
type sizes struct {
	segment int64
	// overlay is the memory at which a generation ends.
	overlay int64
	// batch is about what one transaction of a checkpoint writes.
	batch int64
	// ballast is disk space that the tree's file holds beyond its pages, so that
	// checkpoints go on when something else fills the disk.
	ballast int64
	// reserve is the room below which the store is full.
	reserve int64
}

func sizesFor(capacity int64) sizes {
	segment := min(max(capacity, MinSize)/32/blockSize*blockSize, maxSegmentSize)
	return sizes{segment: segment, overlay: segment * 3 / 8, batch: segment / 8, ballast: 2 * segment, reserve: 3 * segment}
}

// space knows how much more the tree can take. Only the goroutine that writes
// the tree may call its methods.
type space struct {
	sizes
	tree *tree
	// maxSize bounds all of the files, unless it is 0.
	maxSize int64
	// pagesEnd is the length of the file that pages occupy, and reusable the
	// free bytes within that.
	pagesEnd, reusable int64
	// owned is the length of the file that is known to have disk space behind it.
	owned int64

	// room is for the tree, and free is the part of it that lies outside the file.
	room, free atomic.Int64
	// snapshots counts the backups, which keep freed pages from being reused.
	snapshots atomic.Int32
}

func planSizes(root string, maxSize int64) (sizes, error) {
	if maxSize != 0 && maxSize < MinSize {
		return sizes{}, fmt.Errorf("a store of %d bytes is too small; set limits.store to 4MiB or more", maxSize)
	}
	_, capacity, err := diskSpace(root)
	if err != nil {
		return sizes{}, fmt.Errorf("measure the disk of %s: %w", root, err)
	}
	if capacity == 0 { // A file system with no limit of its own.
		capacity = unlimited
	}
	if maxSize != 0 {
		capacity = min(capacity, maxSize)
	}
	return sizesFor(capacity), nil
}

const unlimited = 1 << 60

// Fits lets writes use the reserve, all but a third that is kept for draining. A
// very large one lengthens the journal too, which the tree's free pages cannot serve.
func (s *Store) Fits(bytes int64) bool {
	spare := s.space.room.Load() - s.unsaved.Load() - s.space.reserve/3
	if bytes <= s.space.segment*2/3 {
		return bytes <= spare
	}
	return 2*bytes <= min(spare, s.space.free.Load())
}

// GroupBytes keeps a frame within one segment of the journal. Past a megabyte a
// shared sync saves little, and what consumers hold would outgrow the overlay.
func (s *Store) GroupBytes() int { return int(min(s.space.segment/12, 1<<20)) }

// committed takes stock after a commit of the tree.
func (s *space) committed() error {
	v, err := s.tree.view()
	if err != nil {
		return err
	}
	defer v.close()
	if err := v.writeSeal(s.tree.dir); err != nil {
		return err
	}
	// Scattered pages may fit nothing, so they can stand in for only the part of
	// the reserve that is not ballast.
	s.pagesEnd = int64(len(v.file))
	s.reusable = min(int64(v.free.len())*pageSize, v.free.inRuns()+s.reserve-s.ballast)
	if s.snapshots.Load() > 0 {
		s.reusable = min(s.reusable, int64(s.tree.db.Stats().FreePageN)*pageSize)
	}
	return s.measure()
}

// measure tops up the ballast and works out the room.
func (s *space) measure() error {
	info, err := s.tree.file.Stat()
	if err != nil {
		return err
	}
	free, total, err := diskSpace(s.tree.dir.root)
	if err != nil {
		return err
	}
	if total == 0 {
		free = unlimited
	}
	length, limit := info.Size(), info.Size()+free
	if s.maxSize != 0 {
		limit = min(limit, s.maxSize-2*s.segment)
	}
	// bbolt lengthens the file with holes, and a copy may have made more.
	if s.owned < length {
		if err := setAside(s.tree.file, s.owned, length); err == nil || errors.Is(err, errors.ErrUnsupported) {
			s.owned = length
		}
	}
	if length < s.pagesEnd+s.ballast {
		// Overshoot, so as to do this rarely.
		if want := min(s.pagesEnd+s.ballast+s.segment/2, limit) / pageSize * pageSize; want > length {
			if err := lengthen(s.tree.file, length, want); err != nil {
				limit = length // A quota, or another program was quicker.
			} else {
				if s.owned == length {
					s.owned = want
				}
				free -= want - length
			}
		}
	}
	s.free.Store(free)
	s.room.Store(limit - s.pagesEnd + s.reusable)
	return nil
}

// lengthen extends a file with space that is really its own.
func lengthen(f *os.File, from, to int64) error {
	err := setAside(f, from, to)
	if errors.Is(err, errors.ErrUnsupported) {
		return writeZeros(f, from, to)
	} else if err != nil {
		return err
	}
	return f.Truncate(to)
}
