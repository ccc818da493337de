//go:build !linux

package embedded

import (
	"errors"
	"os"
)

func openDirect(path string) (*os.File, error) { return os.OpenFile(path, os.O_WRONLY, 0) }

// syncData is F_FULLFSYNC on macOS and FlushFileBuffers on Windows.
func syncData(f *os.File) error { return f.Sync() }

func setAside(*os.File, int64, int64) error { return errors.ErrUnsupported }
