package embedded

import (
	"math"
	"runtime/debug"

	"github.com/txgate/txgate/queueside/overlay"
)

// unknownCount stands for a number of records that was lost to damage.
const unknownCount = math.MaxUint64

// snapshot is all of a store's records as of one commit.
type snapshot struct {
	view *view
	// inTree is how many records the view should have.
	inTree uint64
	// writes are newer than the view, or already in it.
	writes overlay.Overlay
}

// visitor takes a record, which is valid only during the call.
type visitor func(key string, value []byte) error

func stopAtDamage(err error) error { return err }

func newSnapshot(v *view, inTree uint64, older, newer *overlay.Overlay) *snapshot {
	s := &snapshot{view: v, inTree: inTree}
	for _, layer := range []*overlay.Overlay{older, newer} {
		for key, value := range layer.From("") {
			if value == nil {
				s.writes.Delete(key)
			} else {
				s.writes.Set(key, value)
			}
		}
	}
	return s
}

// estimate is about the number of records.
func (s *snapshot) estimate() int64 { return max(int64(s.inTree), 0) + int64(s.writes.Len()) }

// each checks and visits every record: the tree's in order, then the newer
// ones. It goes on past damage for which onDamage returns nil.
func (s *snapshot) each(visit visitor, onDamage func(error) error) error {
	if err := s.walk(s.unlessWritten(visit), onDamage); err != nil {
		return err
	}
	return s.eachWritten(visit)
}

func (s *snapshot) unlessWritten(visit visitor) visitor {
	return func(key string, value []byte) error {
		if _, written := s.writes.Get(key); written {
			return nil
		}
		return visit(key, value)
	}
}

func (s *snapshot) eachWritten(visit visitor) error {
	for key, value := range s.writes.From("") {
		if value != nil {
			if err := visit(key, value); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *snapshot) walk(visit visitor, onDamage func(error) error) (err error) {
	v := s.view
	defer guard(v.path, &err, debug.SetPanicOnFault(true))
	if v.recordsErr != nil {
		return onDamage(v.recordsErr)
	}
	var found uint64
	intact := v.records.packed()
	if !intact {
		if err := onDamage(v.unsoundRoot()); err != nil {
			return err
		}
	}
	c := cursor{view: v, entered: page.packed}
	for damage := c.seek(""); !c.done; damage = c.next() {
		var value []byte
		if damage == nil {
			value, damage = c.value()
		}
		if damage == nil {
			found++
			err = visit(c.key, value)
		} else {
			intact, err = false, onDamage(damage)
		}
		if err != nil {
			return err
		}
	}
	if intact && found != s.inTree && s.inTree != unknownCount {
		return onDamage(damaged(v.path, "it holds %d records, but should hold %d", found, s.inTree))
	}
	return nil
}

// salvage visits the records that are intact, in no order.
func (s *snapshot) salvage(visit visitor) error {
	v := s.view
	if v.free == nil || (v.records != nil && v.records.leaf()) {
		// Without the list of free pages, only the branches tell old leaves from new.
		return s.each(visit, func(error) error { return nil })
	}
	if err := v.sweep(s.unlessWritten(visit)); err != nil {
		return err
	}
	return s.eachWritten(visit)
}

// sweep finds records by their checksums in every page that is in use, so that
// a damaged branch or page header loses none.
func (v *view) sweep(visit visitor) (err error) {
	defer guard(v.path, &err, debug.SetPanicOnFault(true))
	for id := uint64(2); id < v.meta.pages; id++ {
		if v.free.has(id) {
			continue
		}
		p := page(v.file[id*pageSize:])
		// A leaf's header gives itself away even with one of these damaged.
		if p.id() != id && !p.leaf() {
			continue
		}
		first, _, _ := p.leafExtent(0)
		count := min(max(uint64(p.count()), first/elementSize), maxLeafEntries)
		var last uint64
		for i := range int(count) {
			keyAt, valueAt, end := p.leafExtent(i)
			if end > uint64(len(p)) || valueAt-keyAt > maxKeySize {
				continue
			}
			if key, record := string(p[keyAt:valueAt]), p[valueAt:end]; keyIntact(key, record) {
				last = max(last, end-1)
				if value, intact := recordValue(record); intact {
					if err := visit(key, value); err != nil {
						return err
					}
				}
			}
		}
		id += last / pageSize
	}
	return nil
}
