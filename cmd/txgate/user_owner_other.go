//go:build !unix

package main

import (
	"io/fs"
	"os"
)

// copyOwner has nothing to do where a file takes its rights from its directory.
func copyOwner(*os.File, fs.FileInfo) error { return nil }
