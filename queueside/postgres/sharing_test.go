package postgres

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/txgate/txgate/queueside"
)

// sharedModel is what the database holds. The store's lock is all that orders
// its users; the mutex only tells the race detector so.
type sharedModel struct {
	sync.Mutex
	records map[string][]byte
	// unheard has, for each store, the keys that the others have written.
	unheard [3]map[string]bool
}

func TestStoresOnOneDatabaseSeeEachOthersWrites(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	model := &sharedModel{records: map[string][]byte{}, unheard: [3]map[string]bool{{}, {}, {}}}
	var running sync.WaitGroup
	for n := range model.unheard {
		s := open(t, d.url)
		running.Go(func() {
			defer s.Close()
			random := rand.New(rand.NewPCG(uint64(n), 5))
			for group := range 150 {
				s.listener.sawPeer()
				if err := model.group(s, n, random); err != nil {
					t.Errorf("store %d, group %d: %v", n, group, err)
					return
				}
			}
		})
	}
	running.Wait()
}

func (m *sharedModel) group(s *Store, n int, random *rand.Rand) error {
	changes, err := s.Begin()
	if err != nil {
		return err
	}
	if !m.TryLock() {
		return fmt.Errorf("two groups run at once")
	}
	err = m.work(s, n, random, changes)
	m.Unlock()
	if err != nil {
		return err
	}
	return s.Commit()
}

func (m *sharedModel) work(s *Store, n int, random *rand.Rand, changes queueside.Changes) error {
	for key := range m.unheard[n] {
		if !changes.Unknown && !slices.Contains(changes.Keys, key) {
			return fmt.Errorf("it did not hear of %s", key)
		}
	}
	clear(m.unheard[n])
	for range 6 {
		key := fmt.Sprintf("%c%02d", 'a'+random.IntN(2), random.IntN(20))
		got, err := s.Get(key)
		if want := m.records[key]; err != nil || !bytes.Equal(got, want) {
			return fmt.Errorf("%s is %q (%w), want %q", key, got, err, want)
		}
		records, err := s.Scan(queueside.Range{From: key, To: "c", Limit: 3})
		keys := slices.Sorted(maps.Keys(m.records))
		from, _ := slices.BinarySearch(keys, key)
		if keys = keys[from:min(from+3, len(keys))]; err != nil || !slices.EqualFunc(records, keys, func(r queueside.Record, key string) bool {
			return r.Key == key && bytes.Equal(r.Value, m.records[key])
		}) {
			return fmt.Errorf("from %s are %q (%w), want %q", key, records, err, keys)
		}
		switch random.IntN(3) {
		case 0:
			continue
		case 1:
			delete(m.records, key)
			s.Delete(key)
		default:
			m.records[key] = bytes.Repeat([]byte{byte(random.Int())}, 1+random.IntN(2*smallValue))
			s.Set(key, m.records[key])
		}
		for other := range m.unheard {
			if other != n {
				m.unheard[other][key] = true
			}
		}
	}
	return nil
}
