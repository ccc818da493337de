package embedded

import (
	"bytes"
	"errors"
	"runtime/debug"
	"strings"
	"unsafe"

	"go.etcd.io/bbolt"

	"github.com/txgate/txgate/queueside"
)

// view is the tree as of one commit. While it is open bbolt can neither reuse
// its pages nor map the file anew.
type view struct {
	path string
	tx   *bbolt.Tx
	meta meta
	file []byte
	free freelist
	// records is the root page of the records' bucket, unless it is damaged.
	records    page
	recordsErr error
	// leafDepth is that of every leaf. A branch begins with the same key as its
	// first child, so only the depth shows a damaged id that leads past it.
	leafDepth int
}

var errMetaReplaced = errors.New("the meta page was replaced")

// view starts a read transaction.
func (t *tree) view() (v *view, err error) {
	// Two commits in the instant after Begin overwrite this one's meta page.
	for range 100 {
		tx, beginErr := t.db.Begin(false)
		if beginErr != nil {
			return nil, beginErr
		}
		if v, err = t.viewOf(tx); err == nil {
			return v, nil
		}
		_ = tx.Rollback()
		if !errors.Is(err, errMetaReplaced) {
			return nil, err
		}
	}
	return nil, damaged(t.db.Path(), "its meta page fails its checksum")
}

// viewOf reads the commit that a transaction starts from.
func (t *tree) viewOf(tx *bbolt.Tx) (v *view, err error) {
	v = &view{path: tx.DB().Path(), tx: tx}
	defer guard(v.path, &err, debug.SetPanicOnFault(true))
	address := tx.DB().Info().Data
	v.file = unsafe.Slice(*(**byte)(unsafe.Pointer(&address)), min(tx.Size(), t.readable))

	txid := uint64(tx.ID())
	if tx.Writable() {
		txid--
	}
	var ok bool
	if v.meta, ok = readMeta(v.file, txid%2); !ok || v.meta.txid != txid {
		return nil, errMetaReplaced
	}
	v.meta.pages = uint64(len(v.file) / pageSize)
	// A damaged list of free pages hides no record; checkSeal reports it.
	if p := v.rawPage(v.meta.freelist); p != nil {
		v.free, _ = p.freelist()
	}
	v.records, v.recordsErr = v.bucket(recordsBucket)
	v.leafDepth = v.depthOfLeaves()
	return v, nil
}

// guard is deferred, with the result of debug.SetPanicOnFault(true), around
// reads of the mapped file. These fault if it was cut short or the disk fails,
// and bbolt panics on pages that make no sense.
func guard(path string, err *error, panicOnFault bool) {
	debug.SetPanicOnFault(panicOnFault)
	if cause := recover(); cause != nil {
		*err = damaged(path, "a page cannot be read: %v", cause)
	}
}

func (v *view) close() { _ = v.tx.Rollback() } // It fails only if closed already.

// rawPage returns a page, or nil if it is misplaced or does not fit the file.
func (v *view) rawPage(id uint64) page {
	if id < 2 || id >= v.meta.pages {
		return nil
	}
	p := page(v.file[id*pageSize:])
	if p.id() != id || id+p.overflow() >= v.meta.pages {
		return nil
	}
	return p[:(p.overflow()+1)*pageSize]
}

// page returns a sound page of the tree, or nil.
func (v *view) page(id uint64) page {
	if p := v.rawPage(id); p != nil && p.sound() && !v.free.has(id) {
		return p
	}
	return nil
}

// bucket returns a bucket's root page.
func (v *view) bucket(name string) (_ page, err error) {
	defer guard(v.path, &err, debug.SetPanicOnFault(true))
	if top := v.page(v.meta.root); top != nil && top.leaf() {
		if i := top.search(name); i < top.count() && top.key(i) == name {
			_, header := top.entry(i)
			if id := native.Uint64(header); id != 0 {
				if root := v.page(id); root != nil {
					return root, nil
				}
				return nil, damaged(v.path, "page %d, the root of the %s, is not sound", id, name)
			}
			if inline := page(header[bucketHeaderSize:]); inline.sound() {
				return inline, nil
			}
		}
	}
	return nil, damaged(v.path, "page %d, which leads to the %s, is not sound", v.meta.root, name)
}

func (v *view) unsoundRoot() error {
	return damaged(v.path, "page %d, the root of the records, is not sound", v.records.id())
}

func (v *view) get(key string) (value []byte, err error) {
	defer guard(v.path, &err, debug.SetPanicOnFault(true))
	c := cursor{view: v}
	if err := c.seek(key); err != nil || c.done || c.key != key {
		return nil, err
	}
	value, err = c.value()
	return bytes.Clone(value), err
}

// scan copies out the records of a range, except those that an unsaved write has
// deleted. One that it has replaced is not read, but counts towards the limit:
// just after a checkpoint, that may be true of the whole range.
func (v *view) scan(r queueside.Range, unsaved func(key string) (value []byte, written bool)) (records []queueside.Record, err error) {
	defer guard(v.path, &err, debug.SetPanicOnFault(true))
	c := cursor{view: v}
	for err = c.seek(r.From); err == nil && !c.done && c.key < r.To; err = c.next() {
		newer, written := unsaved(c.key)
		if written && newer == nil {
			continue
		}
		var value []byte
		if !r.KeysOnly && !written {
			if value, err = c.value(); err != nil {
				break
			}
		}
		records = append(records, queueside.Record{Key: strings.Clone(c.key), Value: bytes.Clone(value)})
		if len(records) == r.Limit {
			break
		}
	}
	return records, err
}
