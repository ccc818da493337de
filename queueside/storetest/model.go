package storetest

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/txgate/txgate/queueside"
)

// Model is what a store should hold. Its values are never nil.
type Model map[string][]byte

// CheckGet compares one key with the store, which must be within a group.
func (m Model) CheckGet(store queueside.Store, key string) error {
	got, err := store.Get(key)
	if err == nil && !same(got, m[key]) {
		return fmt.Errorf("get %.40q: got %s, want %s", key, show(got), show(m[key]))
	}
	return err
}

// CheckScan compares a range with the store, which must be within a group.
func (m Model) CheckScan(store queueside.Store, r queueside.Range) error {
	records, err := store.Scan(r)
	if err != nil {
		return err
	}
	var keys []string
	for key := range m {
		if r.From <= key && key < r.To {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	if r.Limit > 0 {
		keys = keys[:min(r.Limit, len(keys))]
	}
	for i, got := range records[:min(len(records), len(keys))] {
		if got.Key != keys[i] || (!r.KeysOnly && !same(got.Value, m[got.Key])) {
			return fmt.Errorf("scan %#v: record %d is %.40q with %s, want %.40q with %s", r, i, got.Key, show(got.Value), keys[i], show(m[keys[i]]))
		}
	}
	if len(records) != len(keys) {
		return fmt.Errorf("scan %#v: got %d records, want %d", r, len(records), len(keys))
	}
	return nil
}

func same(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }

func show(value []byte) string {
	if value == nil {
		return "no value"
	}
	return fmt.Sprintf("%d bytes (%.8x)", len(value), value)
}

// RandomKey returns one of a few hundred keys within All.
func RandomKey(random *rand.Rand) string {
	return queueside.Numbered("K"+string(rune('a'+random.IntN(4))), random.Uint64N(150))
}

// RandomWrite makes the same write to the store and the model.
func (m Model) RandomWrite(store queueside.Store, random *rand.Rand) {
	key := RandomKey(random)
	if random.IntN(5) < 2 {
		store.Delete(key)
		delete(m, key)
		return
	}
	value := make([]byte, random.IntN([]int{2, 40, 40, 200, 200, 200, 1000, 12000}[random.IntN(8)]))
	for i, fill := 0, random.Uint64(); i < len(value); i++ {
		value[i] = byte(fill>>(i%8*8)) + byte(i/8)
	}
	if m[key] == nil && random.IntN(4) > 0 {
		store.Create(key, value)
	} else {
		store.Set(key, value)
	}
	m[key] = value
}

func randomGroups(s *subject, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	for range 200 {
		for range random.IntN(60) {
			switch random.IntN(10) {
			case 0:
				s.get(RandomKey(random))
			case 1:
				s.scan(queueside.Range{
					From: RandomKey(random), To: RandomKey(random),
					Limit: []int{0, 1, 1, 7}[random.IntN(4)], KeysOnly: random.IntN(3) == 0,
				})
			default:
				s.model.RandomWrite(s.store, random)
			}
		}
		if random.IntN(40) == 0 {
			s.reopen()
			s.scan(All)
		} else {
			s.commit()
		}
	}
}
