package embedded

import (
	"github.com/tidwall/btree"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/overlay"
)

// gaps remembers ranges of keys that hold no record. Deletions stay in the
// overlays until a checkpoint, and without this, draining a queue from its
// front would step over all of them again for every message.
type gaps struct {
	// ends maps each range's first key to the key after it. No two overlap.
	ends btree.Map[string, string]
}

// around returns the gap that holds a key.
func (g *gaps) around(key string) (from, to string, found bool) {
	g.ends.Descend(key, func(first, end string) bool {
		from, to = first, end
		return false
	})
	return from, to, key < to
}

// skip returns the first key, from the given one on, that may have a record.
func (g *gaps) skip(key string, deleted func(string) bool) string {
	for g.ends.Len() > 0 {
		if _, to, found := g.around(key); found {
			key = to
		} else if deleted(key) {
			key += "\x00"
		} else {
			break
		}
	}
	return key
}

// add notes that a range is empty, joining it with the gaps that it meets.
func (g *gaps) add(from, to string) {
	if from >= to {
		return
	}
	for {
		var first, end string
		g.ends.Descend(to, func(k, v string) bool {
			first, end = k, v
			return false
		})
		if end == "" || end < from {
			break
		}
		g.ends.Delete(first)
		from, to = min(from, first), max(to, end)
	}
	g.ends.Set(from, to)
}

// fill notes that a key has a record.
func (g *gaps) fill(key string) {
	if from, to, found := g.around(key); found {
		g.ends.Delete(from)
		g.add(from, key)
		g.add(key+"\x00", to)
	}
}

func (g *gaps) forget() { g.ends.Clear() }

// startsDeleted reports whether the first write in a range is a deletion.
func startsDeleted(writes *overlay.Overlay, r queueside.Range) bool {
	for key, value := range writes.From(r.From) {
		return key < r.To && value == nil
	}
	return false
}
