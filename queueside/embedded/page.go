package embedded

import (
	"encoding/binary"
	"hash/fnv"
	"sort"
	"unsafe"
)

// bbolt checks nothing below its meta pages: a flipped bit can hide records,
// bring old ones back, or send its cursor round in circles. So bbolt writes the
// tree, but reads go through the checks of this file and cursor.go, which know
// version 2 of its page layout.
const (
	pageSize       = 4096
	pageHeaderSize = 16
	elementSize    = 16

	// maxLeafEntries holds because bbolt splits any but the fewest to fit a page.
	maxLeafEntries = (pageSize - pageHeaderSize) / elementSize

	branchFlag   = 0x01
	leafFlag     = 0x02
	freelistFlag = 0x10

	// bucketHeaderSize is followed by the bucket's only page, if that is small.
	bucketHeaderSize = 16
)

var native = binary.NativeEndian

// meta is a commit's entry point. Pages 0 and 1 take turns to hold it.
type meta struct{ root, freelist, pages, txid uint64 }

func readMeta(file []byte, id uint64) (m meta, ok bool) {
	const size = 56
	var b [size + 8]byte
	copy(b[:], file[id*pageSize+pageHeaderSize:])
	sum := fnv.New64a()
	_, _ = sum.Write(b[:size]) // It never fails.
	m = meta{root: native.Uint64(b[16:]), freelist: native.Uint64(b[32:]), pages: native.Uint64(b[40:]), txid: native.Uint64(b[48:])}
	return m, sum.Sum64() == native.Uint64(b[size:])
}

// page is a page with its overflow pages.
type page []byte

func (p page) id() uint64       { return native.Uint64(p) }
func (p page) flags() uint16    { return native.Uint16(p[8:]) }
func (p page) count() int       { return int(native.Uint16(p[10:])) }
func (p page) overflow() uint64 { return uint64(native.Uint32(p[12:])) }
func (p page) leaf() bool       { return p.flags() == leafFlag }

func (p page) element(i int) []byte { return p[pageHeaderSize+i*elementSize:][:elementSize] }

// extent returns where an element's key starts, its value starts, and that ends.
func (p page) extent(i int) (key, value, end uint64) {
	if p.leaf() {
		return p.leafExtent(i)
	}
	e := p.element(i)
	key = uint64(pageHeaderSize+i*elementSize) + uint64(native.Uint32(e))
	end = key + uint64(native.Uint32(e[4:]))
	return key, end, end
}

func (p page) leafExtent(i int) (key, value, end uint64) {
	e := p.element(i)
	key = uint64(pageHeaderSize+i*elementSize) + uint64(native.Uint32(e[4:]))
	value = key + uint64(native.Uint32(e[8:]))
	return key, value, value + uint64(native.Uint32(e[12:]))
}

// entry returns views of an element's key and value, which are empty if they
// lie outside the page.
func (p page) entry(i int) (key string, value []byte) {
	keyAt, valueAt, end := p.extent(i)
	if end > uint64(len(p)) || keyAt == valueAt {
		return "", nil
	}
	return unsafe.String(&p[keyAt], valueAt-keyAt), p[valueAt:end]
}

func (p page) key(i int) string {
	key, _ := p.entry(i)
	return key
}

func (p page) child(i int) uint64 { return native.Uint64(p.element(i)[8:]) }

// search returns the first element whose key is not below the given one.
func (p page) search(key string) int {
	return sort.Search(p.count(), func(i int) bool { return p.key(i) >= key })
}

// sound checks the header against the elements, in constant time: the first key
// follows the last element, and the last value ends in the last page.
func (p page) sound() bool {
	n := p.count()
	tableEnd := pageHeaderSize + n*elementSize
	if (!p.leaf() && p.flags() != branchFlag) || tableEnd > len(p) {
		return false
	}
	if n == 0 {
		return p.leaf() && len(p) == pageHeaderSize
	}
	first, _, _ := p.extent(0)
	_, _, end := p.extent(n - 1)
	return first == uint64(tableEnd) && end <= uint64(len(p)) && end+pageSize > uint64(len(p))
}

// packed checks that the elements are plain and follow each other, as they must
// before bbolt may copy them.
func (p page) packed() bool {
	next := uint64(pageHeaderSize + p.count()*elementSize)
	for i := range p.count() {
		key, _, end := p.extent(i)
		if key != next || (p.leaf() && native.Uint32(p.element(i)) != 0) {
			return false
		}
		next = end
	}
	return true
}

// freelist is the ids of the unused pages, in order.
type freelist []byte

func (p page) freelist() (list freelist, ok bool) {
	ids, count := p[pageHeaderSize:], uint64(p.count())
	if count == 0xffff {
		ids, count = ids[8:], native.Uint64(ids)
	}
	if p.flags() != freelistFlag || count > uint64(len(ids)/8) {
		return nil, false
	}
	return freelist(ids[:count*8]), true
}

func (f freelist) len() int        { return len(f) / 8 }
func (f freelist) at(i int) uint64 { return native.Uint64(f[i*8:]) }

func (f freelist) has(id uint64) bool {
	i := sort.Search(f.len(), func(i int) bool { return f.at(i) >= id })
	return i < f.len() && f.at(i) == id
}

// inRuns is the bytes of free pages that are adjacent, as a leaf of large values
// needs them to be.
func (f freelist) inRuns() (bytes int64) {
	const shortestRun = 64
	for start, i := 0, 1; i <= f.len(); i++ {
		if i == f.len() || f.at(i) != f.at(i-1)+1 {
			bytes += int64((i-start)/shortestRun) * shortestRun * pageSize
			start = i
		}
	}
	return bytes
}

// ordered checks that the ids ascend, within a file of so many pages.
func (f freelist) ordered(pages uint64) bool {
	last := uint64(1)
	for i := range f.len() {
		if f.at(i) <= last {
			return false
		}
		last = f.at(i)
	}
	return last < pages
}
