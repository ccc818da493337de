package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/bits"
	"os"

	"github.com/txgate/txgate/queueside/overlay"
)

// Options are the settings of a store.
type Options struct {
	// MaxSize is the most that its files should take, or 0 for the whole disk.
	MaxSize int64
	// Log hears of failures and repairs. It may be nil.
	Log *slog.Logger
}

// Open opens the store in a directory, creating both if need be, and recovers
// whatever was committed before a crash.
func Open(dir string, options Options) (*Store, error) {
	if err := makeDirectory(dir); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	locked, err := lockDirectory(dir)
	if err != nil {
		return nil, err
	}
	return open(locked, options)
}

func open(dir *directory, options Options) (*Store, error) {
	s := &Store{
		dir: dir, log: options.Log, active: new(overlay.Overlay), frozen: new(overlay.Overlay),
	}
	if s.log == nil {
		s.log = slog.New(slog.DiscardHandler)
	}
	if err := s.recover(options.MaxSize); err != nil {
		return nil, errors.Join(withRemedy(err), s.closeFiles())
	}
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	s.background.Go(func() { s.watch(ctx) })
	if err := s.serveBackups(ctx); err != nil {
		s.log.Warn("`txgate backup` will work only while this gateway is stopped", "error", err)
	}
	return s, nil
}

// recover moves all that the journal holds into the tree. New frames then start
// a generation that no sector bears, so the remains of a torn frame can never
// be taken for a part of one.
func (s *Store) recover(maxSize int64) error {
	if bits.UintSize == 32 && (maxSize == 0 || maxSize > maxSize32) {
		maxSize = maxSize32
	}
	sizes, err := planSizes(s.dir.root, maxSize)
	if err != nil {
		return err
	}
	if err := createIfNew(s.dir, func(*tree) error { return nil }); err != nil {
		return err
	}
	// A compaction that was interrupted leaves its copy behind.
	if err := s.dir.remove(newTreeName); err != nil {
		return err
	}
	state, generations, err := s.inspect()
	if err != nil {
		return err
	}
	if s.tree, err = openTree(s.dir, treeName, false); err != nil {
		return err
	}
	s.tree.state = state
	// A killed process may have left a commit or a rename that is visible but
	// not durable. Nothing may be built on those until they are.
	if err := errors.Join(s.dir.syncFile(s.tree.file), s.dir.syncNames()); err != nil {
		return err
	}
	s.space = &space{sizes: sizes, tree: s.tree, maxSize: maxSize}
	for _, g := range generations {
		if err := s.tree.checkpoint(g, sizes.batch, s.space.committed); err != nil {
			return err
		}
	}
	if s.journal, err = openJournal(s.dir, s.tree.state.next, sizes.segment); err != nil {
		return err
	}
	return s.space.measure()
}

// createIfNew makes a store in a directory that has none. The tree comes last,
// so a directory that has one has a journal too.
func createIfNew(dir *directory, fill func(*tree) error) error {
	if exists, err := dir.hasTree(); err != nil || exists {
		return err
	}
	for generation := range uint32(2) {
		if info, err := os.Stat(dir.path(segmentName(generation))); err == nil && info.Size() > blockSize {
			return fmt.Errorf("%s is missing, though its journal has been used; put it back, or restore a backup into an empty directory", dir.path(treeName))
		}
	}
	if err := createJournal(dir); err != nil {
		return err
	}
	return buildTree(dir, position{generation: 1}, fill)
}

// inspect reads what recovery needs, and changes nothing.
func (s *Store) inspect() (state treeState, generations [2]generation, err error) {
	files, err := readStored(s.dir)
	if err != nil {
		return state, generations, err
	}
	defer files.close()
	if err = errors.Join(files.damage...); err == nil && files.metaDamage != nil {
		// bbolt has turned to the other meta page. If that one is a commit behind,
		// the journal makes up for it, provided that its pages are all still there.
		s.log.Warn("checking every record before repairing a meta page", "damage", files.metaDamage)
		if err = files.snapshot().each(ignore, stopAtDamage); err == nil {
			err = s.dir.remove(sealName) // The commit that it names may be made again.
		}
	}
	return files.state, files.generations, err
}
