package overlay_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/overlay"
	"github.com/txgate/txgate/queueside/storetest"
)

// layered is an overlay over a map, with as much of a store as the model uses.
type layered struct {
	queueside.Store
	writes overlay.Overlay
	below  storetest.Model
	pages  int
}

func (l *layered) Set(key string, value []byte)    { l.writes.Set(key, value) }
func (l *layered) Create(key string, value []byte) { l.writes.Create(key, value) }
func (l *layered) Delete(key string)               { l.writes.Delete(key) }

func (l *layered) Scan(r queueside.Range) ([]queueside.Record, error) {
	return l.writes.Scan(r, func(r queueside.Range) (records []queueside.Record, _ error) {
		l.pages++
		for _, key := range slices.Sorted(maps.Keys(l.below)) {
			if r.From <= key && key < r.To && (r.Limit == 0 || len(records) < r.Limit) {
				records = append(records, queueside.Record{Key: key, Value: l.below[key]})
			}
		}
		return records, nil
	})
}

func TestScanAgreesWithAModel(t *testing.T) {
	random, model := rand.New(rand.NewPCG(1, 1)), storetest.Model{}
	for range 10 {
		l := &layered{below: maps.Clone(model)}
		for range 300 {
			model.RandomWrite(l, random)
			r := queueside.Range{From: storetest.RandomKey(random), To: storetest.RandomKey(random), Limit: random.IntN(6)}
			if err := model.CheckScan(l, r); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestManyDeletionsCostFewPages(t *testing.T) {
	l := &layered{below: storetest.Model{"Klast": {}}}
	for i := range 5000 {
		l.below[fmt.Sprint("K", i)] = []byte{}
		l.Delete(fmt.Sprint("K", i))
	}
	if err := (storetest.Model{"Klast": {}}).CheckScan(l, storetest.All.First(1)); err != nil || l.pages > 8 {
		t.Errorf("%d pages, %v", l.pages, err)
	}
}

func TestCreatedAndDeletedLeavesNothing(t *testing.T) {
	var o overlay.Overlay
	o.Create("a", []byte("first"))
	o.Set("a", []byte("second"))
	before := o.Clone()
	o.Delete("a")
	if value, _ := before.Get("a"); o.Len() != 0 || o.Bytes() != 0 || string(value) != "second" {
		t.Errorf("%d writes of %d bytes are left, and the clone has %q", o.Len(), o.Bytes(), value)
	}
}
