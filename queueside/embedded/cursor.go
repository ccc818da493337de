package embedded

import (
	"cmp"

	"github.com/txgate/txgate/queueside"
)

// maxDepth is far above any real tree's, and stops a cycle of pages.
const maxDepth = 24

// cursor walks a view's records in order. It checks every page that it enters
// and every key that it stops at. After an error, next moves past the damage.
type cursor struct {
	view *view
	// entered, if set, hears of each page below the root, and may reject it.
	entered func(page) bool

	// key and record are views of the file, unless done.
	key    string
	record []byte
	done   bool

	path  [maxDepth]step
	depth int
}

type step struct {
	page  page
	index int
}

// seek moves to the first record whose key is not below the given one.
func (c *cursor) seek(key string) error {
	if c.done = c.view.recordsErr != nil; c.done {
		return c.view.recordsErr
	}
	c.path[0], c.depth = step{page: c.view.records}, 0
	for {
		at := &c.path[c.depth]
		at.index = at.page.search(key)
		if at.page.leaf() {
			// A search can go wrong only next to a damaged key.
			if at.index > 0 && !keyIntact(at.page.entry(at.index-1)) {
				return c.damagedKey(at.page, at.index-1)
			}
			return c.settle()
		}
		if at.index > 0 && (at.index == at.page.count() || at.page.key(at.index) != key) {
			at.index--
		}
		if err := c.descend(); err != nil {
			return err
		}
	}
}

func (c *cursor) next() error {
	c.path[c.depth].index++
	return c.settle()
}

// settle moves on to a record, if the path does not end at one.
func (c *cursor) settle() error {
	for {
		switch at := &c.path[c.depth]; {
		case at.index >= at.page.count() && c.depth == 0:
			c.done = true
			return nil
		case at.index >= at.page.count():
			c.depth--
			c.path[c.depth].index++
		case at.page.leaf():
			if c.key, c.record = at.page.entry(at.index); !keyIntact(c.key, c.record) {
				return c.damagedKey(at.page, at.index)
			}
			return nil
		default:
			if err := c.descend(); err != nil {
				return err
			}
		}
	}
}

// descend enters a branch's child, which must begin with the branch's key.
func (c *cursor) descend() error {
	at := c.path[c.depth]
	id, first := at.page.child(at.index), at.page.key(at.index)
	child := c.view.page(id)
	if child == nil || c.depth+1 == maxDepth || child.leaf() && c.depth+1 < c.view.leafDepth || (c.entered != nil && !c.entered(child)) {
		return c.unsoundChild(at.page, at.index)
	}
	c.depth++
	c.path[c.depth] = step{page: child}
	if child.key(0) != first {
		c.path[c.depth].index = -1 // So that next tries all of its records.
		return damaged(c.view.path, "page %d does not begin with %s, as page %d says", id, describe(first), at.page.id())
	}
	return nil
}

// depthOfLeaves goes down both edges, since damage may have cut one short.
func (v *view) depthOfLeaves() int { return max(v.edgeDepth(false), v.edgeDepth(true)) }

// edgeDepth is the depth of the first or the last leaf, or zero if it cannot be
// reached.
func (v *view) edgeDepth(last bool) int {
	p := v.records
	for depth := 0; p != nil && depth < maxDepth; depth++ {
		switch {
		case p.leaf():
			return depth
		case last:
			p = v.page(p.child(p.count() - 1))
		default:
			p = v.page(p.child(0))
		}
	}
	return 0
}

// checkNeighbours checks the pages beside those of the path, which bbolt may
// merge with them after a deletion.
func (c *cursor) checkNeighbours() error {
	for _, at := range c.path[:c.depth] {
		for _, i := range [...]int{at.index - 1, at.index + 1} {
			if i < 0 || i >= at.page.count() {
				continue
			}
			if p := c.view.page(at.page.child(i)); p == nil || !p.packed() || p.key(0) != at.page.key(i) {
				return c.unsoundChild(at.page, i)
			}
		}
	}
	return nil
}

func (c *cursor) unsoundChild(branch page, i int) error {
	return damaged(c.view.path, "page %d is not sound; it holds the records from %s", branch.child(i), describe(branch.key(i)))
}

// value returns a view of the current record's value.
func (c *cursor) value() ([]byte, error) {
	if at := c.path[c.depth]; len(c.record) > 2*pageSize {
		_, start, end := at.page.extent(at.index)
		readAhead(at.page[start/pageSize*pageSize : end])
	}
	value, intact := recordValue(c.record)
	if !intact {
		return nil, damaged(c.view.path, "%s in page %d fails its checksum", describe(c.key), c.view.place(c.path[c.depth].page))
	}
	return value, nil
}

func (c *cursor) damagedKey(p page, index int) error {
	return damaged(c.view.path, "the key of entry %d in page %d fails its checksum; it reads as %s", index, c.view.place(p), describe(p.key(index)))
}

// place is a page's number. The one leaf of a tiny tree has none of its own.
func (v *view) place(p page) uint64 { return cmp.Or(p.id(), v.meta.root) }

// describe names a key, which damage may have made very long.
func describe(key string) string { return queueside.DescribeKey(key[:min(len(key), 300)]) }
