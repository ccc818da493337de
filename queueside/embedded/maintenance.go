package embedded

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/txgate/txgate/queueside/overlay"
)

// Progress hears how many records are done, of about how many.
type Progress func(done, total int64)

// Summary is what a maintenance job found.
type Summary struct {
	// Records and Bytes count the intact records, with their keys and values.
	Records, Bytes int64
	// Damage names the damaged places, up to maxDamageListed of DamageCount.
	Damage      []error
	DamageCount int
	// Originals is the directory where a salvage kept the damaged files.
	Originals string
}

const maxDamageListed = 1000

func (s *Summary) counting(total int64, progress Progress, visit visitor) visitor {
	return func(key string, value []byte) error {
		s.Records++
		s.Bytes += int64(len(key) + len(value))
		if progress != nil {
			progress(s.Records, max(total, s.Records))
		}
		return visit(key, value)
	}
}

func (s *Summary) noteDamage(err error) error {
	if s.DamageCount++; s.DamageCount <= maxDamageListed {
		s.Damage = append(s.Damage, err)
	}
	return nil
}

func ignore(string, []byte) error { return nil }

// Backup writes the store in a directory as of one commit, whether or not a
// gateway is running on it. It fails if any record is damaged.
func Backup(dir string, w io.Writer, progress Progress) (summary Summary, err error) {
	err = withStored(dir, func(_ *directory, s *stored) error {
		if len(s.damage) > 0 {
			return withRemedy(errors.Join(s.damage...))
		}
		all := s.snapshot()
		return writeArchive(w, all.estimate(), func(visit visitor) error {
			return withRemedy(all.each(summary.counting(all.estimate(), progress, visit), stopAtDamage))
		})
	})
	if errors.Is(err, ErrInUse) {
		return backupRunning(dir, w, progress)
	}
	return summary, err
}

// VerifyBackup checks that a backup is complete and intact.
func VerifyBackup(r io.Reader, progress Progress) (Summary, error) {
	return readArchive(r, progress, ignore)
}

// Restore makes a store from a backup, in a directory that holds none.
func Restore(dir string, r io.Reader, progress Progress) (summary Summary, err error) {
	if err := makeDirectory(dir); err != nil {
		return summary, err
	}
	locked, err := lockDirectory(dir)
	if err != nil {
		return summary, err
	}
	defer func() { _ = locked.unlock() }()
	if exists, err := locked.hasTree(); err != nil {
		return summary, err
	} else if exists {
		return summary, fmt.Errorf("%s already holds a store; move it away, or restore into another directory", dir)
	}
	err = createIfNew(locked, func(t *tree) error {
		return t.load(func(visit visitor) (err error) {
			summary, err = readArchive(r, progress, visit)
			return err
		})
	})
	return summary, err
}

// Verify checks every page and record, and lists the damage in its summary. If
// a gateway is running, that checks its tree, and the first damage is an error.
func Verify(dir string, progress Progress) (summary Summary, err error) {
	err = withStored(dir, func(_ *directory, s *stored) (err error) {
		summary, err = s.verify(progress)
		return err
	})
	if errors.Is(err, ErrInUse) {
		return backupRunning(dir, io.Discard, progress)
	}
	return summary, err
}

func (s *stored) verify(progress Progress) (summary Summary, err error) {
	for _, damage := range append(s.damage, s.metaDamage) {
		if damage != nil {
			_ = summary.noteDamage(damage)
		}
	}
	all := s.snapshot()
	err = all.each(summary.counting(all.estimate(), progress, ignore), summary.noteDamage)
	return summary, err
}

// Compact rewrites a stopped store without its free pages. It fails, and
// changes nothing, if any record is damaged.
func Compact(dir string, progress Progress) (summary Summary, err error) {
	err = withStored(dir, func(locked *directory, s *stored) (err error) {
		summary, err = s.compact(locked, progress)
		return withRemedy(err)
	})
	return summary, err
}

func (s *stored) compact(dir *directory, progress Progress) (summary Summary, err error) {
	if len(s.damage) > 0 {
		return summary, errors.Join(s.damage...)
	}
	all := s.snapshot()
	err = s.rebuild(dir, func(visit visitor) error {
		return all.each(summary.counting(all.estimate(), progress, visit), stopAtDamage)
	})
	return summary, err
}

// rebuild replaces the tree with one that is past all that the journal holds.
func (s *stored) rebuild(dir *directory, source func(visitor) error) error {
	return buildTree(dir, s.generations[1].end, func(t *tree) error {
		defer s.close() // Windows cannot replace a file that is open.
		return t.load(source)
	})
}

// Salvage is Compact that leaves out the damaged records, and the commits from
// a damaged one in the journal on. It keeps the damaged files aside.
func Salvage(dir string, progress Progress) (summary Summary, err error) {
	err = withStored(dir, func(locked *directory, s *stored) (err error) {
		if summary, err = s.verify(progress); err != nil {
			return err
		} else if summary.DamageCount == 0 {
			summary, err = s.compact(locked, progress)
			return err
		}
		if summary.Originals, err = keepOriginals(locked); err != nil {
			return fmt.Errorf("keep the damaged files: %w", err)
		}
		all := s.snapshot()
		summary.Records, summary.Bytes = 0, 0
		if err := s.rebuild(locked, func(visit visitor) error {
			return all.salvage(summary.counting(all.estimate(), progress, visit))
		}); err != nil {
			return errors.Join(err, os.RemoveAll(summary.Originals))
		}
		for generation := range uint32(2) {
			if err := locked.remove(segmentName(generation)); err != nil {
				return err
			}
		}
		return createJournal(locked)
	})
	return summary, err
}

// keepOriginals links the files into a new directory, which takes no space
// until they are replaced.
func keepOriginals(dir *directory) (string, error) {
	kept, err := os.MkdirTemp(dir.root, "damaged-")
	if err != nil {
		return "", err
	}
	for _, name := range []string{treeName, sealName, segmentName(0), segmentName(1)} {
		if err := os.Link(dir.path(name), filepath.Join(kept, name)); err != nil && !errors.Is(err, os.ErrNotExist) {
			return "", errors.Join(err, os.RemoveAll(kept))
		}
	}
	return kept, syncDirectory(kept)
}

// load fills a new tree with the records that source visits.
func (t *tree) load(source func(visitor) error) error {
	batch := new(overlay.Overlay)
	flush := func() error {
		g := generation{batch, t.state.next}
		batch = new(overlay.Overlay)
		return t.checkpoint(g, unlimited, func() error { return nil })
	}
	if err := source(func(key string, value []byte) error {
		if batch.Set(strings.Clone(key), bytes.Clone(value)); batch.Bytes() < 2*maxBatchSize {
			return nil
		}
		return flush()
	}); err != nil {
		return err
	}
	return flush()
}

// WriteFile makes a private file, such as a backup, that takes its name only
// when it is complete and durable.
func WriteFile(path string, write func(io.Writer) error) error {
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(f.Name()) }()
	if err := errors.Join(write(f), f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), path); err != nil {
		return err
	}
	return syncDirectory(filepath.Dir(path))
}
