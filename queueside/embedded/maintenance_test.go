package embedded

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/storetest"
)

func restored(t *testing.T, backup []byte) *Store {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "new", "data")
	_, err := Restore(dir, bytes.NewReader(backup), nil)
	must(t, err)
	return mustOpen(t, dir, small)
}

func TestBackupWhileWritingIsOfOneCommit(t *testing.T) {
	// The path is too long for a socket's address.
	dir := filepath.Join(t.TempDir(), strings.Repeat("long", 30))
	s := mustOpen(t, dir, small)
	backups, states := make(chan []byte), []storetest.Model{{}}
	go func() {
		defer close(backups)
		for range 8 {
			var backup bytes.Buffer
			if _, err := Backup(dir, &backup, nil); err != nil {
				t.Error(err)
			}
			backups <- backup.Bytes()
		}
	}()
	random := rand.New(rand.NewPCG(1, 1))
	var taken [][]byte
	for backup := range backups {
		taken = append(taken, backup)
		for range 25 {
			next := maps.Clone(states[len(states)-1])
			must(t, group(s, func() {
				for range 20 {
					next.RandomWrite(s, random)
				}
				next["Kgroup"] = fmt.Append(nil, len(states))
				s.Set("Kgroup", next["Kgroup"])
			}))
			states = append(states, next)
		}
	}
	for i, backup := range taken {
		copied := restored(t, backup)
		var number []byte
		must(t, group(copied, func() { number, _ = copied.Get("Kgroup") }))
		n, _ := strconv.Atoi(string(number))
		if n < 25*(i-1) {
			t.Errorf("backup %d is of group %d, which is older than its start", i, n)
		}
		must(t, holds(copied, states[n]))
	}
}

// stalled is a backup's destination that waits to be released.
type stalled struct {
	bytes.Buffer
	started, release chan struct{}
}

func (w *stalled) Write(b []byte) (int, error) {
	if w.Len() == 0 {
		close(w.started)
		<-w.release
	}
	return w.Buffer.Write(b)
}

func TestStalledBackupHoldsUpNothing(t *testing.T) {
	dir := t.TempDir()
	b := &backlog{t: t, s: mustOpen(t, dir, Options{MaxSize: 64 << 20})}
	b.put(400)
	w, result := &stalled{started: make(chan struct{}), release: make(chan struct{})}, make(chan error)
	go func() {
		_, err := Backup(dir, w, nil)
		result <- err
	}()
	<-w.started
	b.take(b.put(800))
	must(t, b.s.Close())
	close(w.release)
	if err := <-result; err == nil || !strings.Contains(err.Error(), "stopped") {
		t.Errorf("a backup that the gateway cut off gave %v", err)
	}
}

func TestBackupOfAKilledStore(t *testing.T) {
	m := makeSample(t)
	dir := m.files.write(t, t.TempDir())
	var backup bytes.Buffer
	var done, total int64
	summary, err := Backup(dir, &backup, func(d, t int64) { done, total = d, t })
	must(t, err)
	if want := int64(len(m.want)); summary.Records != want || done != want || total != want {
		t.Errorf("%d records, and progress %d of %d, want %d", summary.Records, done, total, want)
	}
	must(t, holds(restored(t, backup.Bytes()), m.want))
	if _, err := Restore(dir, &backup, nil); err == nil || !maps.EqualFunc(m.files, readImage(t, dir), bytes.Equal) {
		t.Errorf("the store was changed, or a restore over it gave %v", err)
	}
}

func TestBackupOfDamageFails(t *testing.T) {
	m := makeSample(t)
	m.files[treeName] = bytes.ReplaceAll(m.files[treeName], []byte("value 77.0;"), []byte("walue 77.0;"))
	dir := m.files.write(t, t.TempDir())
	for _, running := range []bool{false, true} {
		if running {
			mustOpen(t, dir, small)
		}
		var backup bytes.Buffer
		_, err := Backup(dir, &backup, nil)
		_, restoreErr := Restore(t.TempDir(), &backup, nil)
		if !strings.Contains(fmt.Sprint(err), "K00000077") || !strings.Contains(fmt.Sprint(restoreErr), "incomplete") {
			t.Errorf("running is %v: got %v and %v", running, err, restoreErr)
		}
	}
}

func tinyBackup(t testing.TB) []byte {
	var backup bytes.Buffer
	must(t, writeArchive(&backup, 2, func(visit visitor) error {
		return errors.Join(visit("Ka", []byte("first")), visit("Kb", nil))
	}))
	return backup.Bytes()
}

func TestEveryFlipAndCutOfABackupIsRefused(t *testing.T) {
	backup := tinyBackup(t)
	for bit := range len(backup) * 8 {
		flipped := bytes.Clone(backup)
		flipped[bit/8] ^= 1 << (bit % 8)
		for _, bad := range [][]byte{flipped, backup[:bit/8]} {
			if _, err := VerifyBackup(bytes.NewReader(bad), nil); !errors.Is(err, queueside.ErrDamaged) && !errors.Is(err, ErrNotBackup) {
				t.Fatalf("bit %d of %d bytes: %v", bit, len(bad), err)
			}
		}
	}
	dir := t.TempDir()
	if _, err := Restore(dir, bytes.NewReader(backup[:len(backup)-1]), nil); err == nil {
		t.Fatal("a cut backup was restored")
	}
	if _, err := os.Stat(filepath.Join(dir, treeName)); err == nil {
		t.Fatal("a failed restore left a store")
	}
	_, err := Restore(dir, bytes.NewReader(backup), nil)
	must(t, err)
	must(t, holds(mustOpen(t, dir, small), storetest.Model{"Ka": []byte("first"), "Kb": {}}))
}

func FuzzBackup(f *testing.F) {
	f.Add(tinyBackup(f))
	f.Fuzz(func(t *testing.T, backup []byte) {
		if summary, _ := VerifyBackup(bytes.NewReader(backup), nil); summary.Bytes > int64(len(backup)) {
			t.Errorf("%d bytes of records came out of %d", summary.Bytes, len(backup))
		}
	})
}

func TestCompact(t *testing.T) {
	dir := t.TempDir()
	b := &backlog{t: t, s: mustOpen(t, dir, Options{MaxSize: 32 << 20})}
	b.put(1000)
	b.take(950)
	// Copy it as a kill would leave it, with commits in the journal.
	must(t, checkpointNow(b.s))
	b.take(b.put(10))
	killed := readImage(t, dir).write(t, t.TempDir())
	_, err := Compact(killed, nil)
	must(t, err)
	if size := len(readImage(t, killed)[treeName]); size > 1<<20 {
		t.Errorf("50 records take %d bytes", size)
	}
	b.s = mustOpen(t, killed, small)
	b.take(50)
	must(t, holds(b.s, storetest.Model{"Khead": []byte("1009")}))
}

func TestWriteFileLeavesNothingAfterAFailure(t *testing.T) {
	dir := t.TempDir()
	err := WriteFile(filepath.Join(dir, "backup"), func(w io.Writer) error {
		w.Write([]byte("half"))
		return io.ErrUnexpectedEOF
	})
	if left, _ := os.ReadDir(dir); !errors.Is(err, io.ErrUnexpectedEOF) || len(left) > 0 {
		t.Errorf("got %v, and %v is left", err, left)
	}
}
