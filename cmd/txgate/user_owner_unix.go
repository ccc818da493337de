//go:build unix

package main

import (
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// copyOwner keeps a file that root edits readable by the gateway's own account.
func copyOwner(file *os.File, model fs.FileInfo) error {
	owner, ok := model.Sys().(*syscall.Stat_t)
	if !ok {
		return nil
	}
	if err := file.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
		return fmt.Errorf("cannot keep the file's owner and group; run this as its owner, or as root: %w", err)
	}
	return nil
}
