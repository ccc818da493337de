package embedded

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/txgate/txgate/queueside/storetest"
)

// powerCuts watches a store's steps to durability. At each it records what the
// disk might hold if the power failed during that step.
type powerCuts struct {
	t      *testing.T
	root   string
	random *rand.Rand
	// lies names the files whose syncs do nothing, to show that the test can fail.
	lies func(name string) bool
	// write makes the writes of one group.
	write func(storetest.Model, *Store, *rand.Rand)

	// mu lets one step run at a time, and guards the rest.
	mu sync.Mutex
	// durable is the content that has been synced, and named the files whose
	// names have been.
	durable image
	named   map[string]bool
	// allowed is the state that was last acknowledged, then any being committed.
	allowed []storetest.Model
	cuts    []powerCut
}

type powerCut struct {
	during  string
	files   image
	allowed []storetest.Model
}

func watchPower(t *testing.T, root string, seed uint64, allowed ...storetest.Model) *powerCuts {
	p := &powerCuts{
		t: t, root: root, random: rand.New(rand.NewPCG(seed, 1)), lies: func(string) bool { return false },
		durable: readImage(t, root), named: map[string]bool{}, allowed: allowed, write: writeAtRandom,
	}
	for name := range p.durable {
		p.named[name] = true
	}
	return p
}

func writeAtRandom(model storetest.Model, s *Store, random *rand.Rand) {
	for range 1 + random.IntN(30) {
		model.RandomWrite(s, random)
	}
}

func (p *powerCuts) allow(states ...storetest.Model) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.allowed = states
}

func (p *powerCuts) durably(path string, step func() error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := step(); err != nil {
		return err
	}
	name, now := filepath.Base(path), readImage(p.t, p.root)
	if _, unrenamed := now[newTreeName]; !unrenamed && p.durable[newTreeName] != nil {
		p.durable[treeName] = p.durable[newTreeName]
		delete(p.durable, newTreeName)
	}
	for range 2 {
		files := image{}
		for _, file := range slices.Sorted(maps.Keys(now)) {
			if p.named[file] || p.random.IntN(2) == 0 {
				files[file] = p.survivor(file, p.durable[file], now[file])
			}
		}
		p.cuts = append(p.cuts, powerCut{name, files, p.allowed})
	}
	switch {
	case p.lies(name):
	case path == p.root:
		for file := range now {
			p.named[file] = true
		}
	default:
		p.durable[name] = now[name]
	}
	return nil
}

// survivor is a file after a power cut. bbolt syncs its pages and then its meta
// page within one step, so the cut falls in one or the other.
func (p *powerCuts) survivor(name string, synced, written []byte) []byte {
	const metas = 2 * pageSize
	if name != treeName || p.lies(name) || len(synced) < metas {
		return p.tear(synced, written)
	}
	if p.random.IntN(2) == 0 {
		return slices.Concat(synced[:metas], p.tear(synced[metas:], written[metas:]))
	}
	return slices.Concat(p.tear(synced[:metas], written[:metas]), written[metas:])
}

// tear keeps, drops or half-writes each sector that was not synced.
func (p *powerCuts) tear(synced, written []byte) []byte {
	file := bytes.Clone(written)
	keep := []float64{0, 0.5, 0.95, 1}[p.random.IntN(4)]
	for at := 0; at < len(file); at += sectorSize {
		fresh := file[at:min(at+sectorSize, len(file))]
		old := zeros[:len(fresh)]
		if at+len(fresh) <= len(synced) {
			old = synced[at:][:len(fresh)]
		}
		if bytes.Equal(fresh, old) || p.random.Float64() < keep {
			continue
		}
		switch cut := p.random.IntN(1 + len(fresh)>>p.random.IntN(4)); p.random.IntN(4) {
		case 0:
			copy(fresh[cut:], old[cut:])
		case 1:
			copy(fresh[:cut], old)
		default:
			copy(fresh, old)
		}
	}
	if len(synced) < len(file) && p.random.IntN(3) == 0 && keep == 0 {
		return file[:len(synced)]
	}
	return file
}

// run opens the store, checks it, and commits random groups. With no groups,
// the recovery of an existing store is not watched.
func (p *powerCuts) run(groups int, seed uint64) error {
	durably := p.durably
	if groups == 0 && len(p.durable) > 0 {
		durably = func(_ string, step func() error) error { return step() }
	}
	s, err := openHooked(p.root, small, durably)
	if err != nil {
		return err
	}
	defer s.Close()
	var model storetest.Model
	for _, state := range p.allowed {
		if err = holds(s, state); err == nil {
			model = state
		}
	}
	if model == nil {
		return err
	}
	p.allow(model)
	random := rand.New(rand.NewPCG(seed, 2))
	for range groups {
		next := maps.Clone(model)
		must(p.t, group(s, func() {
			p.write(next, s, random)
			p.allow(model, next)
		}))
		p.allow(next)
		model = next
		if random.IntN(2) == 0 {
			// Without this wait, checkpoints and commits interleave as they will.
			s.mu.Lock()
			s.collect(true)
			s.mu.Unlock()
		}
	}
	return s.Close()
}

// check recovers from every cut. From some it goes on to write, and cuts the
// power again during that recovery and those commits.
func (p *powerCuts) check(again bool, tally map[string]int) error {
	dir := filepath.Join(quickDir(p.t), "cut")
	for i, cut := range p.cuts {
		tally[cut.during]++
		next, groups := watchPower(p.t, cut.files.write(p.t, dir), p.random.Uint64(), cut.allowed...), 0
		deeper := again && i%24 == 0
		if deeper {
			groups = 2
		}
		err := next.run(groups, uint64(i))
		if err == nil && deeper {
			err = next.check(false, tally)
		} else if err == nil {
			var summary Summary
			summary, err = Verify(dir, nil)
			err = errors.Join(append(summary.Damage, err)...)
		}
		if err != nil {
			return fmt.Errorf("cut %d, while syncing %s: %w", i, cut.during, err)
		}
	}
	return nil
}

func TestPowerLoss(t *testing.T) {
	p := watchPower(t, quickDir(t), 1, storetest.Model{})
	must(t, p.run(30, 1))
	tally := map[string]int{}
	must(t, p.check(true, tally))
	t.Logf("power cuts by file: %v", tally)
	for _, name := range []string{treeName, newTreeName, segmentName(0), segmentName(1), filepath.Base(p.root)} {
		if tally[name] == 0 {
			t.Errorf("the power was never cut while syncing %s", name)
		}
	}
}

func TestPowerLossWhileWritesAreCarriedOver(t *testing.T) {
	p, treeWasUsed, generations := watchPower(t, quickDir(t), 1, storetest.Model{}), false, uint32(0)
	p.write = func(model storetest.Model, s *Store, random *rand.Rand) {
		// A record that lives for one group takes up the journal alone.
		s.Create("Kbrief", make([]byte, 20<<10))
		s.Delete("Kbrief")
		for range 4 {
			if key := numberedKey(random.IntN(8)); model[key] == nil {
				model[key] = []byte(fmt.Sprint(random.Int()))
				s.Create(key, model[key])
			} else {
				delete(model, key)
				s.Delete(key)
			}
		}
		treeWasUsed, generations = treeWasUsed || s.frozen.Len() > 0, s.journal.next.generation
	}
	must(t, p.run(24, 1))
	if treeWasUsed || generations < 6 {
		t.Errorf("by generation %d a checkpoint had writes: %v; want several carried over", generations, treeWasUsed)
	}
	must(t, p.check(true, map[string]int{}))
}

func TestPowerLossNoticesAMissingSync(t *testing.T) {
	for _, file := range []string{"journal", treeName, "txgate-test"} {
		t.Run(file, func(t *testing.T) {
			root := filepath.Join(quickDir(t), "txgate-test")
			p := watchPower(t, image{}.write(t, root), 1, storetest.Model{})
			// Let the store be made properly, unless it is the names that are lost.
			if file != "txgate-test" {
				must(t, p.run(0, 1))
			}
			p.cuts, p.lies = nil, func(name string) bool { return strings.HasPrefix(name, file) }
			must(t, p.run(15, 1))
			if p.check(false, map[string]int{}) == nil {
				t.Error("no loss was found, though this was never synced")
			}
		})
	}
}

func TestFailedSyncStopsAllWriting(t *testing.T) {
	for _, file := range []string{"journal", treeName} {
		t.Run(file, func(t *testing.T) {
			dir := t.TempDir()
			var mu sync.Mutex
			armed, failed := false, false
			s, err := openHooked(dir, small, func(path string, step func() error) error {
				mu.Lock()
				defer mu.Unlock()
				if failed && strings.HasPrefix(filepath.Base(path), file) {
					t.Errorf("%s was written after its sync failed", path)
				}
				if armed && strings.HasPrefix(filepath.Base(path), file) {
					// The failure comes once, as it does from Linux.
					armed, failed = false, true
					return syscall.EIO
				}
				return step()
			})
			must(t, err)
			defer s.Close()

			acknowledged := storetest.Model{}
			for i := 0; err == nil; i++ {
				mu.Lock()
				armed = i >= 10 && !failed
				mu.Unlock()
				value := bytes.Repeat([]byte{byte(i)}, 3000)
				if err = group(s, func() { s.Set(numberedKey(i), value) }); err == nil {
					acknowledged[numberedKey(i)] = value
				}
			}
			again := group(s, func() { s.Set("Klate", nil) })
			if !errors.Is(err, syscall.EIO) || !errors.Is(again, syscall.EIO) {
				t.Fatalf("got %v and then %v, want the disk's error twice", err, again)
			}
			must(t, s.Close())
			must(t, holds(mustOpen(t, dir, small), acknowledged))
		})
	}
}
