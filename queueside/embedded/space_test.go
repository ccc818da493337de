package embedded

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/servertest"
	"github.com/txgate/txgate/queueside/storetest"
)

// backlog uses a store as a few queues do.
type backlog struct {
	t          *testing.T
	s          *Store
	head, tail int
}

func runKey(i int) string { return queueside.Numbered(fmt.Sprint("K", i%5), uint64(i)) }

func runValue(i int) []byte { return bytes.Repeat([]byte{byte(i)}, 100+i*7919%30000) }

// put adds up to n records, and stops when the store is full.
func (b *backlog) put(n int) (added int) {
	b.t.Helper()
	for added < n && !b.s.Full() {
		must(b.t, group(b.s, func() {
			for i := 0; i < 16 && added < n && !b.s.Full(); i++ {
				b.s.Create(runKey(b.tail), runValue(b.tail))
				b.tail++
				added++
			}
		}))
	}
	return added
}

// fill puts until the store stays full, and returns the bytes that it holds.
func (b *backlog) fill() (size int64) {
	b.t.Helper()
	for b.put(1<<20) > 0 {
		must(b.t, checkpointNow(b.s))
	}
	for i := b.head; i < b.tail; i++ {
		size += int64(len(runValue(i)))
	}
	return size
}

func (b *backlog) take(n int) {
	b.t.Helper()
	for end := b.head + n; b.head < end; {
		must(b.t, group(b.s, func() {
			for i := 0; i < 16 && b.head < end; i++ {
				if got, err := b.s.Get(runKey(b.head)); err != nil || !bytes.Equal(got, runValue(b.head)) {
					b.t.Errorf("record %d: %d bytes, %v", b.head, len(got), err)
				}
				b.s.Delete(runKey(b.head))
				b.s.Set("Khead", fmt.Append(nil, b.head))
				b.head++
			}
		}))
	}
}

func (b *backlog) waitUntilFull(want bool) {
	b.t.Helper()
	eventually(b.t, fmt.Sprint("Full is ", want), func() bool { return b.s.Full() == want })
}

func filesSize(t *testing.T, dir string) (size int64) {
	for _, name := range []string{treeName, segmentName(0), segmentName(1)} {
		info, err := os.Stat(filepath.Join(dir, name))
		must(t, err)
		size += info.Size()
	}
	return size
}

func TestMaxSize(t *testing.T) {
	const maxSize = 32 << 20
	dir := t.TempDir()
	b := &backlog{t: t, s: mustOpen(t, dir, Options{MaxSize: maxSize})}
	for round := range 3 {
		held := b.fill()
		if size := filesSize(t, dir); size > maxSize || held < maxSize/2 {
			t.Fatalf("round %d: full at %d bytes of records in %d bytes of files", round, held, size)
		}
		b.take(b.tail - b.head)
		b.waitUntilFull(false)
	}
	if _, err := Open(t.TempDir(), Options{MaxSize: MinSize - 1}); err == nil {
		t.Error("a store below the least size was opened")
	}
}

// Draining some queues among many frees no long run of pages.
func TestScatteredDeletionsMakeRoom(t *testing.T) {
	b := &backlog{t: t, s: mustOpen(t, t.TempDir(), Options{MaxSize: 16 << 20})}
	b.fill()
	must(t, group(b.s, func() {
		for i := range b.tail {
			if i/20%2 == 0 {
				b.s.Delete(runKey(i))
			}
		}
	}))
	b.waitUntilFull(false)
}

func TestSteadyTrafficDoesNotGrowTheFiles(t *testing.T) {
	dir := quickDir(t)
	b := &backlog{t: t, s: mustOpen(t, dir, Options{MaxSize: 64 << 20})}
	b.put(400)
	sizeAfter := func(rounds int) int64 {
		for range rounds {
			b.take(b.put(50))
		}
		return filesSize(t, dir)
	}
	// The second stretch passes 150 MB through the store.
	if warm, later := sizeAfter(50), sizeAfter(200); later > warm+warm/8 {
		t.Errorf("the files grew from %d to %d bytes", warm, later)
	}
}

func TestGroupLargerThanASegment(t *testing.T) {
	dir := t.TempDir()
	s, want := mustOpen(t, dir, Options{MaxSize: 32 << 20}), storetest.Model{"Klarge": bytes.Repeat([]byte("large"), 1<<20)}
	killed, used := readImage(t, dir), segmentName(s.journal.next.generation)
	must(t, group(s, func() { s.Set("Klarge", want["Klarge"]) }))
	killed[used] = readImage(t, dir)[used]
	must(t, holds(mustOpen(t, killed.write(t, t.TempDir()), Options{MaxSize: 32 << 20}), want))

	must(t, checkpointNow(s))
	if size := len(readImage(t, dir)[used]); size > 1<<20 {
		t.Errorf("the segment still has %d bytes", size)
	}
}

// hog takes all the space that a disk has left, until the test removes the file.
func hog(t *testing.T, disk string) string {
	f, err := os.OpenFile(filepath.Join(disk, "hog"), os.O_WRONLY|os.O_CREATE|os.O_APPEND|os.O_SYNC, 0o600)
	must(t, err)
	defer f.Close()
	for size := len(zeros); size >= 1024; {
		if _, err := f.Write(zeros[:size]); errors.Is(err, syscall.ENOSPC) {
			size /= 2
		} else {
			must(t, err)
		}
	}
	return f.Name()
}

func TestFullDisk(t *testing.T) {
	for _, kind := range []string{"tmpfs", "ext4"} {
		t.Run(kind+"/filled by the store", func(t *testing.T) {
			disk := servertest.SmallDisk(t, kind, 48<<20)
			b := &backlog{t: t, s: mustOpen(t, filepath.Join(disk, "data"), Options{})}
			for round := range 2 {
				if held := b.fill(); held < 20<<20 {
					t.Fatalf("round %d: full at %d bytes", round, held)
				}
				b.take(b.tail - b.head)
				b.waitUntilFull(false)
			}
		})
		t.Run(kind+"/filled by another program", func(t *testing.T) {
			disk := servertest.SmallDisk(t, kind, 48<<20)
			dir := filepath.Join(disk, "data")
			b := &backlog{t: t, s: mustOpen(t, dir, Options{})}
			b.put(1000)
			name := hog(t, disk)
			b.waitUntilFull(true)
			must(t, os.Remove(name))
			b.waitUntilFull(false)

			// With not a byte free, it takes what it had promised, restarts and drains.
			hog(t, disk)
			b.put(1 << 20)
			must(t, b.s.Close())
			hog(t, disk)
			b.s = mustOpen(t, dir, Options{})
			b.take(b.tail - b.head)
			b.waitUntilFull(false)
			if held := b.fill(); held < 5<<20 {
				t.Errorf("only %d bytes fit into the space that was drained", held)
			}
			must(t, b.s.Close())
		})
	}
}
