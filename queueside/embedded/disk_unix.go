//go:build unix

package embedded

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"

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

// handOver gives files to their directory's owner, if this is the superuser.
func handOver(dir string, names ...string) {
	info, err := os.Stat(dir)
	if err != nil || os.Geteuid() != 0 {
		return
	}
	if owner, ok := info.Sys().(*syscall.Stat_t); ok && owner.Uid != 0 {
		for _, name := range names {
			// A hard link could lead to a file that is not the store's.
			var file unix.Stat_t
			if path := filepath.Join(dir, name); unix.Lstat(path, &file) == nil && (file.Nlink == 1 || file.Mode&unix.S_IFMT == unix.S_IFDIR) {
				_ = os.Lchown(path, int(owner.Uid), int(owner.Gid))
			}
		}
	}
}
