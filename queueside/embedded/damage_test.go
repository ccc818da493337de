package embedded

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/storetest"
)

// sample is a store as a kill leaves it: a tree of several levels with old
// copies of its pages, and three commits in the journal.
type sample struct {
	files      image
	want       storetest.Model
	segment    string
	journalEnd int
	// pages are the ids of the tree's pages, by kind.
	pages map[string][]uint64
}

func makeSample(t *testing.T) *sample {
	dir := quickDir(t)
	s := mustOpen(t, dir, small)
	m := &sample{want: storetest.Model{}, pages: map[string][]uint64{}}
	set := func(i, round int) {
		// Long keys make for few entries in a branch, and so for more levels.
		key := numberedKey(i) + strings.Repeat("k", 300)
		m.want[key] = bytes.Repeat(fmt.Appendf(nil, "value %d.%d;", i, round), 1+i%7+i%50/49*1000)
		s.Set(key, m.want[key])
	}
	for round := range 3 {
		must(t, group(s, func() {
			for i := 0; i < 160; i += 1 + round*9 {
				set(i, round)
			}
		}))
		must(t, checkpointNow(s))
	}
	for i := range 3 {
		must(t, group(s, func() { set(1000+i, 0) }))
	}
	m.files, m.segment, m.journalEnd = readImage(t, dir), segmentName(s.journal.next.generation), int(s.journal.offset)

	v, err := s.tree.view()
	must(t, err)
	defer v.close()
	m.files[treeName] = m.files[treeName][:len(v.file)]
	m.pages["buckets"], m.pages["freelist"], m.pages["root"] = []uint64{v.meta.root}, []uint64{v.meta.freelist}, []uint64{v.records.id()}
	c := cursor{view: v, entered: func(p page) bool {
		kind := map[bool]string{true: "leaf", false: "branch"}[p.leaf()]
		m.pages[kind] = append(m.pages[kind], p.id())
		return true
	}}
	for must(t, c.seek("")); !c.done; {
		must(t, c.next())
	}
	return m
}

func (m *sample) flipped(file string, bit int) image {
	files := maps.Clone(m.files)
	files[file] = bytes.Clone(files[file])
	files[file][bit/8] ^= 1 << (bit % 8)
	return files
}

// judge requires the right data or a report of damage in the file, from both
// reading and writing. It returns whether damage was reported.
func (m *sample) judge(t *testing.T, dir, file string, bit int) (reported bool) {
	t.Helper()
	summary, err := Verify(m.flipped(file, bit).write(t, dir), nil)
	must(t, err)
	s, err := Open(dir, small)
	if err == nil {
		defer s.Close()
		want := maps.Clone(m.want)
		if bit%3 == 0 {
			// A checkpoint must not copy damage into pages that look sound.
			must(t, group(s, func() {
				for i := 0; i < 160; i += 4 {
					want[numberedKey(i)] = []byte("new")
					s.Set(numberedKey(i), want[numberedKey(i)])
				}
			}))
			checkpointNow(s) // The next group reports its failure.
		}
		err = holds(s, want)
	}
	if err != nil && (!errors.Is(err, queueside.ErrDamaged) || !strings.Contains(err.Error(), file)) {
		t.Fatalf("bit %d of byte %d (page %d + %d) of %s: %.600v", bit%8, bit/8, bit/8/pageSize, bit/8%pageSize, file, err)
	}
	if err != nil && summary.DamageCount == 0 {
		t.Fatalf("bit %d of %s: Verify missed %v", bit, file, err)
	}
	return summary.DamageCount > 0
}

// TestFlippedBitInTheTree tries a spread of bits, mostly in the headers and
// tables of pages. TXGATE_TEST_FLIPS=all tries each of those bits.
func TestFlippedBitInTheTree(t *testing.T) {
	m, dir := makeSample(t), filepath.Join(quickDir(t), "flipped")
	random := rand.New(rand.NewPCG(1, 1))
	m.pages["meta"] = []uint64{0, 1}
	tried, reported := 0, 0
	for _, kind := range []string{"meta", "buckets", "freelist", "root", "branch", "leaf"} {
		ids := m.pages[kind]
		if len(ids) == 0 {
			t.Fatalf("the sample has no %s page", kind)
		}
		before := reported
		for bit := range 200 * 8 {
			if os.Getenv("TXGATE_TEST_FLIPS") != "all" && random.IntN(1+bit/16) > 0 {
				continue
			}
			if tried++; m.judge(t, dir, treeName, int(ids[random.IntN(len(ids))])*pageSize*8+bit) {
				reported++
			}
		}
		if reported == before {
			t.Errorf("no flip in a %s page was reported", kind)
		}
	}
	for range 100 {
		if tried++; m.judge(t, dir, treeName, random.IntN(len(m.files[treeName])*8)) {
			reported++
		}
	}
	t.Logf("%d flips: %d reported, the rest changed no data", tried, reported)
}

func TestAnIDThatSkipsALevelIsDamage(t *testing.T) {
	m := makeSample(t)
	pageAt := func(file []byte, id uint64) page { return page(file[id*pageSize:]) }
	for i := range pageAt(m.files[treeName], m.pages["root"][0]).count() {
		files := maps.Clone(m.files)
		files[treeName] = bytes.Clone(files[treeName])
		root := pageAt(files[treeName], m.pages["root"][0])
		native.PutUint64(root.element(i)[8:], pageAt(files[treeName], root.child(i)).child(0))
		s, err := Open(files.write(t, t.TempDir()), small)
		if err == nil {
			err = holds(s, m.want)
			s.Close()
		}
		if !errors.Is(err, queueside.ErrDamaged) {
			t.Errorf("with child %d of the root skipped, got %.200v, want damage", i, err)
		}
	}
}

// A leaf that loses most of its records is merged with its neighbour.
func TestDeletionsDoNotHideADamagedNeighbour(t *testing.T) {
	m := makeSample(t)
	leaf := int(m.pages["leaf"][0]) * pageSize
	count := page(m.files[treeName][leaf:]).count()
	m.files[treeName][leaf+10]--
	s := mustOpen(t, m.files.write(t, t.TempDir()), small)
	next := page(m.files[treeName][m.pages["leaf"][1]*pageSize:])
	must(t, group(s, func() {
		for i := 1; i < next.count(); i++ {
			s.Delete(next.key(i))
			delete(m.want, next.key(i))
		}
	}))
	checkpointNow(s) // The next group reports its failure.
	if err := holds(s, m.want); !errors.Is(err, queueside.ErrDamaged) {
		t.Fatalf("with one of a leaf's %d records hidden: %.200v", count, err)
	}
}

func TestFlippedBitInTheJournal(t *testing.T) {
	m, dir := makeSample(t), filepath.Join(quickDir(t), "flipped")
	for _, sector := range []int{blockSize, m.journalEnd - blockSize, m.journalEnd - sectorSize} {
		for _, at := range []int{0, 3, sequenceAt, contentAt, contentAt + 7, contentAt + 9, 300, checksumAt, endStampAt, sectorSize - 1} {
			// A stamp is not data, and its twin stands in for it.
			stamp := at < sequenceAt || at >= endStampAt
			if reported := m.judge(t, dir, m.segment, (sector+at)*8+at%8); reported == stamp {
				t.Errorf("byte %d of the sector at %d: reported is %v", at, sector, reported)
			}
		}
	}
	for at := range len(journalMagic) + 8 {
		if !m.judge(t, dir, m.segment, at*8) {
			t.Errorf("byte %d of the header was not reported", at)
		}
	}
	if m.judge(t, dir, m.segment, (m.journalEnd+100)*8) {
		t.Error("a flip past the journal's end was reported")
	}
}

func TestLostPartsAreNotTakenForATornTail(t *testing.T) {
	m := makeSample(t)
	for name, test := range map[string]struct {
		harm func(image)
		want string
	}{
		"a zeroed commit":   {func(f image) { clear(f[m.segment][blockSize:][:blockSize]) }, "is missing before byte"},
		"a missing segment": {func(f image) { delete(f, m.segment) }, "the file is missing"},
		"a missing tree":    {func(f image) { delete(f, treeName) }, "store.db is missing"},
		"an empty tree":     {func(f image) { f[treeName] = nil }, "meta pages cannot be read"},
		"a short tree":      {func(f image) { f[treeName] = f[treeName][:len(f[treeName])/2] }, "it ends at byte"},
		"no meta pages":     {func(f image) { clear(f[treeName][:2*pageSize]) }, "meta pages cannot be read"},
	} {
		t.Run(name, func(t *testing.T) {
			files := image{}
			for name, content := range m.files {
				files[name] = bytes.Clone(content)
			}
			test.harm(files)
			refused(t, files.write(t, t.TempDir()), test.want)
		})
	}
}

func refused(t *testing.T, dir, want string) error {
	t.Helper()
	s, err := Open(dir, small)
	if err == nil {
		s.Close()
	}
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want an error with %q", err, want)
	}
	return err
}

func TestTreeOlderThanTheJournal(t *testing.T) {
	dir := t.TempDir()
	s := mustOpen(t, dir, small)
	old := readImage(t, dir)[treeName]
	for i := range 4 {
		must(t, group(s, func() { s.Set(numberedKey(i), nil) }))
		must(t, checkpointNow(s))
	}
	must(t, s.Close())
	must(t, os.WriteFile(filepath.Join(dir, treeName), old, 0o600))
	refused(t, dir, "but store.db needs generation")
}

func TestDamagedMetaPageIsRepaired(t *testing.T) {
	m := makeSample(t)
	for id := range 2 {
		dir := m.flipped(treeName, (id*pageSize+40)*8).write(t, t.TempDir())
		s := mustOpen(t, dir, small)
		must(t, holds(s, m.want))
		must(t, s.Close())
		if summary, err := Verify(dir, nil); err != nil || summary.DamageCount > 0 {
			t.Errorf("after a start with meta page %d damaged: %v, %v", id, summary.Damage, err)
		}
	}
}

func TestDamageNamesTheRecord(t *testing.T) {
	dir := t.TempDir()
	s, key := mustOpen(t, dir, small), queueside.Numbered(queueside.SpaceRun.Key("orders"), 7)
	must(t, group(s, func() { s.Set(key, []byte("two teas")) }))
	must(t, s.Close())
	files := readImage(t, dir)
	files[treeName] = bytes.ReplaceAll(files[treeName], []byte("two teas"), []byte("two teaz"))
	delete(files, sealName)
	s = mustOpen(t, files.write(t, dir), small)
	s.Begin()
	value, err := s.Get(key)
	if value != nil || !errors.Is(err, queueside.ErrDamaged) || !strings.Contains(err.Error(), `messages of queue "orders"`) {
		t.Fatalf("got %q, %v", value, err)
	}
}

func TestSalvage(t *testing.T) {
	m := makeSample(t)
	at := func(kind string, offset int) int { return (int(m.pages[kind][0])*pageSize + offset) * 8 }
	state := int(m.pages["buckets"][0])*pageSize + bytes.LastIndex(m.files[treeName][m.pages["buckets"][0]*pageSize:][:pageSize], []byte(stateBucket))
	for name, test := range map[string]struct {
		file      string
		bit, lost int
	}{
		"a value":                {treeName, bytes.Index(m.files[treeName], []byte("value 77.0;")) * 8, 1},
		"a leaf's count":         {treeName, at("leaf", 10) + 2, 0},
		"a leaf's id":            {treeName, at("leaf", 0), 0},
		"a branch":               {treeName, at("branch", 24), 0},
		"the root":               {treeName, at("root", 8), 0},
		"the free pages":         {treeName, at("freelist", 16), 0},
		"the journal's position": {treeName, (state + len(stateBucket) + recordHeaderSize + 1) * 8, 0},
		"the second commit":      {m.segment, (2*blockSize + 100) * 8, 2},
	} {
		t.Run(name, func(t *testing.T) {
			files := m.flipped(test.file, test.bit)
			if name == "a value" {
				files[treeName] = bytes.ReplaceAll(m.files[treeName], []byte("value 77.0;"), []byte("walue 77.0;"))
			}
			dir := files.write(t, t.TempDir())
			if _, err := Compact(dir, nil); !errors.Is(err, queueside.ErrDamaged) {
				t.Fatalf("Compact gave %v", err)
			}
			summary, err := Salvage(dir, nil)
			must(t, err)
			if kept := readImage(t, summary.Originals); !maps.EqualFunc(kept, files, bytes.Equal) {
				t.Error("the damaged files were not kept as they were")
			}
			s := mustOpen(t, dir, small)
			s.Begin()
			records, err := s.Scan(storetest.All)
			must(t, err)
			for _, r := range records {
				if !bytes.Equal(r.Value, m.want[r.Key]) {
					t.Errorf("%.10s holds %.20q", r.Key, r.Value)
				}
			}
			if len(records) != len(m.want)-test.lost || summary.Records != int64(len(records)) {
				t.Errorf("%d of %d records are left and %d reported, want %d lost", len(records), len(m.want), summary.Records, test.lost)
			}
		})
	}
}

func TestSecondProcessIsRefused(t *testing.T) {
	dir := t.TempDir()
	mustOpen(t, dir, small)
	_, compactErr := Compact(dir, nil)
	if err := refused(t, dir, dir); !errors.Is(err, ErrInUse) || !errors.Is(compactErr, ErrInUse) {
		t.Errorf("got %v and %v", err, compactErr)
	}
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	for name, upgrade := range map[string]func(dir string){
		"journal": func(dir string) {
			must(t, os.WriteFile(filepath.Join(dir, segmentName(0)), segmentHeader(formatVersion+1), 0o600))
		},
		"tree": func(dir string) {
			db, err := bbolt.Open(filepath.Join(dir, treeName), 0o600, nil)
			must(t, err)
			defer db.Close()
			must(t, db.Update(func(tx *bbolt.Tx) error {
				return tx.Bucket([]byte(stateBucket)).Put([]byte(stateBucket), treeState{}.encode(formatVersion+1))
			}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			must(t, mustOpen(t, dir, small).Close())
			upgrade(dir)
			before := readImage(t, dir)
			_, salvageErr := Salvage(dir, nil)
			if err := refused(t, dir, "upgrade txgate"); !errors.Is(err, ErrNewerFormat) || !errors.Is(salvageErr, ErrNewerFormat) {
				t.Errorf("got %v and %v", err, salvageErr)
			}
			if !maps.EqualFunc(before, readImage(t, dir), bytes.Equal) {
				t.Error("the files were changed")
			}
		})
	}
}

func TestImpossibleKeyNeverReachesTheJournal(t *testing.T) {
	for _, key := range []string{"", strings.Repeat("K", maxKeySize+1)} {
		dir := t.TempDir()
		s := mustOpen(t, dir, small)
		if group(s, func() { s.Set("Ka", nil); s.Set(key, nil) }) == nil {
			t.Errorf("a key of %d bytes was committed", len(key))
		}
		must(t, s.Close())
		must(t, holds(mustOpen(t, dir, small), storetest.Model{}))
	}
}
