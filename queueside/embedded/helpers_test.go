package embedded

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/txgate/txgate/queueside/storetest"
)

var small = Options{MaxSize: MinSize}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustOpen(t testing.TB, dir string, options Options) *Store {
	t.Helper()
	s, err := Open(dir, options)
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

// openHooked opens a store whose steps to durability go through a hook.
func openHooked(root string, options Options, durably func(string, func() error) error) (*Store, error) {
	dir, err := lockDirectory(root)
	if err != nil {
		return nil, err
	}
	dir.durably = durably
	return open(dir, options)
}

func group(s *Store, work func()) error {
	if _, err := s.Begin(); err != nil {
		return err
	}
	work()
	return s.Commit()
}

// checkpointNow moves all that was committed into the tree.
func checkpointNow(s *Store) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.turn()
	s.collect(true)
	return s.err
}

// holds compares a store with a model, by a scan and by each key.
func holds(s *Store, want storetest.Model) error {
	if _, err := s.Begin(); err != nil {
		return err
	}
	defer s.Commit()
	for key := range want {
		if err := want.CheckGet(s, key); err != nil {
			return err
		}
	}
	return want.CheckScan(s, storetest.All)
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// image is a directory's files by name.
type image map[string][]byte

func readImage(t testing.TB, dir string) image {
	files := image{}
	for _, name := range []string{treeName, newTreeName, sealName, segmentName(0), segmentName(1)} {
		if content, err := os.ReadFile(filepath.Join(dir, name)); err == nil {
			files[name] = content
		} else if !os.IsNotExist(err) {
			t.Error(err)
		}
	}
	return files
}

// write replaces what a directory holds.
func (files image) write(t testing.TB, dir string) string {
	t.Helper()
	must(t, os.RemoveAll(dir))
	must(t, os.Mkdir(dir, 0o700))
	for name, content := range files {
		must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return dir
}

// quickDir is for tests that reopen a store hundreds of times and simulate what
// the disk does. It is in memory where the system offers that.
func quickDir(t testing.TB) string {
	dir, err := os.MkdirTemp("/dev/shm", "txgate-test-")
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func numberedKey(i int) string { return fmt.Sprintf("K%08d", i) }
