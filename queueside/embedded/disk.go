package embedded

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"unsafe"

	"github.com/txgate/txgate/queueside"
)

// formatVersion is written in the tree, the journal and backups.
const formatVersion = 1

// The files of a data directory, besides the journal's.
const (
	treeName    = "store.db"
	newTreeName = "store.db.new"
	lockName    = "lock"
	sealName    = "store.seal"
)

var (
	// ErrInUse means that another process has the directory open.
	ErrInUse = errors.New("the data directory is in use by another txgate")
	// ErrNewerFormat means that a later version of txgate wrote the data.
	ErrNewerFormat = errors.New("the data was written by a newer txgate")
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(seed uint32, b []byte) uint32 { return crc32.Update(seed, castagnoli, b) }

// bytesOf views a string as bytes, which must not be modified.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// damaged reports bytes that failed their check, and where they are.
func damaged(path, format string, args ...any) error {
	return fmt.Errorf("%w: %s: %s", queueside.ErrDamaged, path, fmt.Sprintf(format, args...))
}

// withRemedy adds what an operator can do about damage.
func withRemedy(err error) error {
	if errors.Is(err, queueside.ErrDamaged) {
		return fmt.Errorf("%w; restore a backup, or keep what is intact with `txgate compact --salvage`", err)
	}
	return err
}

func checkVersion(path string, version uint64) error {
	if version > formatVersion {
		return fmt.Errorf("%w: %s has format %d and this version reads up to %d; upgrade txgate",
			ErrNewerFormat, path, version, formatVersion)
	}
	return nil
}

// directory is a data directory that this process has locked.
type directory struct {
	root string
	lock *os.File
	// durably runs every step that makes a file's earlier writes durable. Tests
	// replace it to cut the power, or to fail the step.
	durably func(path string, step func() error) error
}

func lockDirectory(root string) (*directory, error) {
	d := &directory{root: root, durably: func(_ string, step func() error) error { return step() }}
	var err error
	if d.lock, err = os.OpenFile(d.path(lockName), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return nil, err
	}
	if err := lockFile(d.lock); err != nil {
		_ = d.lock.Close()
		if errors.Is(err, errLocked) {
			return nil, fmt.Errorf("%w: %s; stop that one, or use another directory", ErrInUse, root)
		}
		return nil, fmt.Errorf("lock %s: %w", root, err)
	}
	return d, nil
}

// makeDirectory creates root and its parents so that they survive a power cut.
func makeDirectory(root string) error {
	if _, err := os.Stat(root); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(filepath.Clean(root))
	if parent != root {
		if err := makeDirectory(parent); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(root, 0o700); err != nil {
		return err
	}
	return syncDirectory(parent)
}

func (d *directory) path(name string) string { return filepath.Join(d.root, name) }

// unlock leaves the files to the directory's owner, so that a command run with
// sudo does not lock the service out of its own data.
func (d *directory) unlock() error {
	handOver(d.root, lockName, treeName, sealName, segmentName(0), segmentName(1), socketDirectory)
	return d.lock.Close()
}

func (d *directory) syncNames() error {
	return d.durably(d.root, func() error { return syncDirectory(d.root) })
}

func (d *directory) syncFile(f *os.File) error { return d.durably(f.Name(), f.Sync) }

// remove deletes a file, if it exists.
func (d *directory) remove(name string) error {
	if err := os.Remove(d.path(name)); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

func (d *directory) hasTree() (bool, error) {
	_, err := os.Stat(d.path(treeName))
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// alignedBuffer returns zeroed memory that direct I/O accepts.
func alignedBuffer(size int) []byte {
	b := make([]byte, size+blockSize)
	skip := int(-uintptr(unsafe.Pointer(&b[0])) % blockSize)
	return b[skip : skip+size]
}

// zeros is only ever read.
var zeros = alignedBuffer(1 << 20)

func writeZeros(f *os.File, from, to int64) error {
	for from < to {
		n, err := f.WriteAt(zeros[:min(to-from, int64(len(zeros)))], from)
		if err != nil {
			return err
		}
		from += int64(n)
	}
	return nil
}
