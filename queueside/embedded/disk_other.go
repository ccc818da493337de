//go:build !linux

package embedded

import (
	"errors"
	"os"
)

func openSynced(path string) (*os.File, error) { return os.OpenFile(path, os.O_WRONLY, 0) }

// writeSynced syncs with F_FULLFSYNC on macOS and FlushFileBuffers on Windows.
func writeSynced(f *os.File, b []byte, offset int64) error {
	if _, err := f.WriteAt(b, offset); err != nil {
		return err
	}
	return f.Sync()
}

func readAhead([]byte) {}

func setAside(*os.File, int64, int64) error { return errors.ErrUnsupported }
