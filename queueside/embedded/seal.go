package embedded

import (
	"os"
	"runtime/debug"
)

// seal holds checksums of what bbolt trusts when it opens a file: the list of
// free pages, and the page of buckets. A commit cannot hold its own, so the seal
// is kept in a file beside, unsynced, and ignored unless it names this commit.
type seal struct {
	txid              uint64
	freelist, buckets uint32
}

const sealSize = 20

func (v *view) seal() (s seal, err error) {
	defer guard(v.path, &err, debug.SetPanicOnFault(true))
	return seal{v.meta.txid, checksum(0, v.rawPage(v.meta.freelist)), checksum(0, v.rawPage(v.meta.root))}, nil
}

func (v *view) writeSeal(dir *directory) error {
	s, err := v.seal()
	if err != nil {
		return err
	}
	b := littleEndian.AppendUint64(nil, s.txid)
	b = littleEndian.AppendUint32(b, s.freelist)
	b = littleEndian.AppendUint32(b, s.buckets)
	// The seal is an extra check: a full disk must not stop a checkpoint for it.
	if f, err := os.OpenFile(dir.path(sealName), os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_, _ = f.Write(littleEndian.AppendUint32(b, checksum(0, b)))
		_ = f.Close()
	}
	return nil
}

// checkSeal reports damage to those pages. It drops a damaged list of free
// pages from the view, whose records can be read without it.
func (v *view) checkSeal(dir *directory) error {
	found, err := v.seal()
	if err != nil {
		return err
	}
	kept := found
	b, _ := os.ReadFile(dir.path(sealName))
	if len(b) == sealSize && littleEndian.Uint32(b[16:]) == checksum(0, b[:16]) && littleEndian.Uint64(b) == found.txid {
		kept.freelist, kept.buckets = littleEndian.Uint32(b[8:]), littleEndian.Uint32(b[12:])
	}
	if v.free == nil || found.freelist != kept.freelist || !v.free.ordered(v.meta.pages) {
		v.free = nil
		return damaged(v.path, "page %d, the list of free pages, is not sound", v.meta.freelist)
	}
	if found.buckets != kept.buckets {
		return damaged(v.path, "page %d, which leads to the records, fails its checksum", v.meta.root)
	}
	return nil
}
