package embedded

import (
	"errors"
	"fmt"
	"os"

	"github.com/txgate/txgate/queueside"
)

// stored is a store that is not running, opened without changing it.
type stored struct {
	tree        *tree
	view        *view
	state       treeState
	generations [2]generation

	// damage is what opening found. The fields above hold what could be read.
	damage []error
	// metaDamage is a bad meta page, which recovery may be able to do without.
	metaDamage error
}

func readStored(dir *directory) (*stored, error) {
	t, err := openTree(dir, treeName, true)
	if err != nil {
		return nil, err
	}
	v, err := t.view()
	if err != nil {
		return nil, errors.Join(err, t.db.Close())
	}
	s := &stored{tree: t, view: v}
	if err := s.read(dir); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *stored) read(dir *directory) (err error) {
	v := s.view
	for id := range uint64(2) {
		if _, ok := readMeta(v.file, id); !ok {
			s.metaDamage = damaged(v.path, "meta page %d fails its checksum", id)
		}
	}
	if size := v.tx.Size(); s.tree.readable < size {
		s.damage = append(s.damage, damaged(v.path, "it ends at byte %d, but should reach %d", s.tree.readable, size))
	}
	if s.state, err = v.state(); err != nil {
		if err := s.note(err); err != nil {
			return err
		}
		s.state = treeState{next: oldestPosition(dir), records: unknownCount}
	}
	if err := s.note(v.checkSeal(dir)); err != nil {
		return err
	}
	s.generations, err = replay(dir, s.state.next)
	return s.note(err)
}

// note keeps damage, and returns any other error.
func (s *stored) note(err error) error {
	if errors.Is(err, queueside.ErrDamaged) {
		s.damage = append(s.damage, err)
		return nil
	}
	return err
}

func (s *stored) snapshot() *snapshot {
	return newSnapshot(s.view, s.state.records, s.generations[0].writes, s.generations[1].writes)
}

// close may be called again.
func (s *stored) close() {
	s.view.close()
	_ = s.tree.db.Close() // Nothing was written.
}

// withStored runs a maintenance job on a store that is not running.
func withStored(root string, job func(*directory, *stored) error) error {
	if _, err := os.Stat((&directory{root: root}).path(treeName)); errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%s holds no store (%s); name the data directory with --data or --config", root, treeName)
	}
	dir, err := lockDirectory(root)
	if err != nil {
		return err
	}
	defer func() { _ = dir.unlock() }()
	s, err := readStored(dir)
	if err != nil {
		return err
	}
	defer s.close()
	return job(dir, s)
}
