package embedded

import (
	"errors"
	"fmt"
	"io"
	"math/bits"
	"os"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/txgate/txgate/queueside"
)

const (
	recordsBucket = "records"
	// stateBucket holds one record, under the same name.
	stateBucket = "state"
)

// tree is the bbolt file.
type tree struct {
	dir *directory
	db  *bbolt.DB
	// file is bbolt's own, which closes it.
	file *os.File
	// readable is the length of a read-only file, which may have been cut short.
	readable int64
	// state is as of the last commit.
	state treeState
	// arena holds the records of one transaction, since bbolt does not copy them.
	arena []byte
}

type treeState struct {
	// next is the first frame that the tree may lack.
	next    position
	records uint64
}

func (s treeState) encode(version uint64) []byte {
	var e queueside.Encoder
	e.Uint(version)
	e.Uint(uint64(s.next.generation))
	e.Uint(uint64(s.next.sequence))
	e.Uint(s.records)
	return appendRecord(nil, stateBucket, e)
}

func (v *view) state() (s treeState, err error) {
	defer guard(v.path, &err, debug.SetPanicOnFault(true))
	p, err := v.bucket(stateBucket)
	if err != nil {
		return s, err
	}
	if key, record := p.entry(0); keyIntact(key, record) {
		if value, intact := recordValue(record); intact {
			d := queueside.NewDecoder(value)
			if err := checkVersion(v.path, d.Uint()); err != nil {
				return s, err
			}
			return treeState{position{uint32(d.Uint()), uint32(d.Uint())}, d.Uint()}, d.Err()
		}
	}
	return s, damaged(v.path, "the journal's position in page %d fails its checksum", v.meta.root)
}

// openTree opens a file, or creates it unless readOnly. Opening to write trusts
// the list of free pages, so inspect the file first.
func openTree(dir *directory, name string, readOnly bool) (t *tree, err error) {
	t = &tree{dir: dir, readable: unlimited}
	path := dir.path(name)
	defer guard(path, &err, debug.SetPanicOnFault(true))
	options := &bbolt.Options{
		ReadOnly: readOnly, Timeout: time.Second, PageSize: pageSize, FreelistType: bbolt.FreelistMapType,
		OpenFile: func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
			t.file, err = os.OpenFile(name, flag, mode)
			return t.file, err
		},
	}
	// Growing the map waits for a backup to end, so map far ahead where that is
	// free. Windows would allocate it all on disk.
	if !readOnly && runtime.GOOS != "windows" {
		options.InitialMmapSize = bits.UintSize / 64 << 38
	}
	t.db, err = bbolt.Open(path, 0o600, options)
	if errors.Is(err, syscall.ENOMEM) {
		options.InitialMmapSize = 0
		t.db, err = bbolt.Open(path, 0o600, options)
	}
	var system syscall.Errno
	switch {
	case err == nil && readOnly:
		if t.readable, err = t.file.Seek(0, io.SeekEnd); err != nil {
			return nil, errors.Join(err, t.db.Close())
		}
		return t, nil
	case err == nil:
		t.db.AllocSize = 0 // space.go grows the file.
		return t, nil
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, fmt.Errorf("%w: %s", ErrInUse, path)
	case errors.As(err, &system) && system != syscall.EBADF:
		// A bad descriptor is bbolt trying to format an empty, read-only file.
		return nil, fmt.Errorf("open %s: %w", path, err)
	default:
		return nil, damaged(path, "its meta pages cannot be read: %v", err)
	}
}

// buildTree makes the directory's tree, in place of any that exists. It takes
// its name only when it is complete and durable.
func buildTree(dir *directory, next position, fill func(*tree) error) error {
	path := dir.path(newTreeName)
	if err := dir.remove(newTreeName); err != nil {
		return err
	}
	defer func() { _ = os.Remove(path) }()
	t, err := openTree(dir, newTreeName, false)
	if err != nil {
		return err
	}
	t.state.next = next
	err = t.update(func(tx *bbolt.Tx) error {
		_, recordsErr := tx.CreateBucket([]byte(recordsBucket))
		_, stateErr := tx.CreateBucket([]byte(stateBucket))
		return errors.Join(recordsErr, stateErr)
	})
	if err == nil {
		err = fill(t)
	}
	if err == nil {
		// Leave both meta pages leading to all of the records.
		err = t.update(func(*bbolt.Tx) error { return nil })
	}
	if err := errors.Join(err, t.db.Close()); err != nil {
		return err
	}
	if err := dir.remove(sealName); err != nil {
		return err
	}
	if err := dir.syncNames(); err != nil {
		return err
	}
	if err := os.Rename(path, dir.path(treeName)); err != nil {
		return err
	}
	return dir.syncNames()
}

// update commits a change together with t.state.
func (t *tree) update(change func(*bbolt.Tx) error) (err error) {
	defer guard(t.db.Path(), &err, debug.SetPanicOnFault(true))
	tx, err := t.db.Begin(true)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := change(tx); err != nil {
		return err
	}
	if err := tx.Bucket([]byte(stateBucket)).Put([]byte(stateBucket), t.state.encode(formatVersion)); err != nil {
		return err
	}
	return t.dir.durably(t.db.Path(), tx.Commit)
}
