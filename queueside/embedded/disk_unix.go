//go:build unix

package embedded

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

var errLocked error = unix.EWOULDBLOCK

func lockFile(f *os.File) error { return unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB) }

func syncDirectory(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// diskSpace returns the bytes that are free for ordinary users, and all of them.
func diskSpace(path string) (free, total int64, err error) {
	var fs unix.Statfs_t
	err = unix.Statfs(path, &fs)
	unit := uint64(fs.Bsize)
	return int64(fs.Bavail * unit), int64(fs.Blocks * unit), err
}
