package embedded

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// openSynced opens a file for writeSynced. Its writes bypass the page cache,
// where the file system allows, and must be aligned.
func openSynced(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|unix.O_DSYNC|unix.O_DIRECT, 0)
	if errors.Is(err, unix.EINVAL) {
		return os.OpenFile(path, os.O_WRONLY|unix.O_DSYNC, 0)
	}
	return f, err
}

// writeSynced returns once the bytes are durable.
func writeSynced(f *os.File, b []byte, offset int64) error {
	_, err := f.WriteAt(b, offset)
	return err
}

// readAhead asks for mapped pages in one read. bbolt turns the kernel's own
// read-ahead off, so a large leaf would come from the disk a page at a time.
func readAhead(pages []byte) { _ = unix.Madvise(pages, unix.MADV_WILLNEED) }

// setAside takes disk space for a range of the file without writing it or
// changing the file's length. It may return errors.ErrUnsupported.
func setAside(f *os.File, from, to int64) error {
	for {
		if err := unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, from, to-from); !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("fallocate", err)
		}
	}
}
