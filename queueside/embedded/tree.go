package embedded

import (
	"bytes"
	"errors"
	"fmt"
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
	t = &tree{dir: dir}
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
	case err == nil:
		t.db.AllocSize = 0 // space.go grows the file.
		return t, nil
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, fmt.Errorf("%w: %s", ErrInUse, path)
	case errors.As(err, &system):
		return nil, fmt.Errorf("open %s: %w", path, err)
	default:
		return nil, damaged(path, "its meta pages cannot be read: %v", err)
	}
}

// buildTree makes the directory's tree, in place of any that exists. It takes
// its name only when it is complete and durable.
func buildTree(dir *directory, next position, fill func(*tree) error) error {
	path := dir.path(newTreeName)
	if err := os.Remove(path); err != nil && !errors.Is(err, os.ErrNotExist) {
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
	if err := os.Remove(dir.path(sealName)); err != nil && !errors.Is(err, os.ErrNotExist) {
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

// seal is a checksum of what bbolt trusts when it opens a file: the list of
// free pages, and the page of buckets. A commit cannot hold its own, so it is
// kept in a file beside, unsynced, and ignored unless it names this commit.
func (v *view) seal() (seal []byte, err error) {
	defer guard(v.path, &err, debug.SetPanicOnFault(true))
	list := v.rawPage(v.meta.freelist)
	if list == nil || v.free == nil {
		return nil, damaged(v.path, "page %d, the list of free pages, is not sound", v.meta.freelist)
	}
	seal = littleEndian.AppendUint64(nil, v.meta.txid)
	seal = littleEndian.AppendUint32(seal, checksum(checksum(0, list), v.rawPage(v.meta.root)))
	return littleEndian.AppendUint32(seal, checksum(0, seal)), nil
}

func (v *view) writeSeal(dir *directory) error {
	seal, err := v.seal()
	if err != nil {
		return err
	}
	// The seal is an extra check: a full disk must not stop a checkpoint for it.
	if f, err := os.OpenFile(dir.path(sealName), os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_, _ = f.Write(seal)
		_ = f.Close()
	}
	return nil
}

func (v *view) checkSeal(dir *directory) error {
	seal, err := v.seal()
	if err != nil {
		return err
	}
	kept, _ := os.ReadFile(dir.path(sealName))
	applies := len(kept) == len(seal) && bytes.Equal(kept[:8], seal[:8]) && littleEndian.Uint32(kept[12:]) == checksum(0, kept[:12])
	if applies && !bytes.Equal(kept, seal) {
		return damaged(v.path, "page %d (the list of free pages) or page %d (the buckets) fails its checksum", v.meta.freelist, v.meta.root)
	}
	return nil
}
