package manager

import (
	"bytes"
	"iter"
	"slices"
	"sort"

	"github.com/txgate/txgate/queueside"
)

const (
	// inlineBytes is the longest body that is kept with its message, and so
	// copied by a claim. A longer one is a blob, which is never copied.
	inlineBytes = 8 << 10
	// sharedBytes is the same for a message with very many copies.
	sharedBytes = 256
	// chunkBytes is how a body that arrives whole is cut up.
	chunkBytes = 64 << 10

	chunksPerDrop = 512
	cachedLayouts = 256
)

// references counts the holders of a blob, as changed by this group.
type references struct {
	count, stored int64
}

func blobKey(id queueside.ID) string { return queueside.SpaceBlob.Key() + string(id[:]) }

// Chunks count from 1. Chunk 0 is the layout, unless all are of chunkBytes.
func chunkKey(id queueside.ID, part uint32) string {
	return queueside.Numbered(queueside.SpaceChunk.Key()+string(id[:]), uint64(part))
}

func (tx *Tx) referencesTo(id queueside.ID) *references {
	refs := tx.references[id]
	if refs == nil {
		stored := queueside.NewDecoder(tx.Get(blobKey(id))).Int()
		refs = &references{count: stored, stored: stored}
		tx.references[id] = refs
	}
	return refs
}

// Retain keeps a message's body for a record that the caller will store, until
// Release. A long body is first moved to a blob; Body stays set, as a cache.
func (tx *Tx) Retain(msg *queueside.Message) {
	if !msg.Large() {
		if len(msg.Body) <= inlineBytes {
			return
		}
		tx.moveToBlob(msg)
	}
	tx.referencesTo(msg.Blob.ID).count++
}

func (tx *Tx) moveToBlob(msg *queueside.Message) {
	msg.Blob = queueside.Blob{ID: queueside.NewID(), Size: int64(len(msg.Body))}
	tx.references[msg.Blob.ID] = &references{}
	part := uint32(0)
	for chunk := range slices.Chunk(msg.Body, chunkBytes) {
		part++
		tx.WriteChunk(msg.Blob.ID, part, chunk)
	}
}

// Share has the many copies that are about to be made of a message share its
// body, unless that is tiny. No Release may be due for this value of the message.
func (tx *Tx) Share(msg *queueside.Message) {
	if !msg.Large() && len(msg.Body) > sharedBytes {
		tx.moveToBlob(msg)
	}
}

// CopySize is about what each copy of a message takes. A long body is shared.
func CopySize(msg *queueside.Message) int64 {
	size := msg.EncodedSize()
	if !msg.Large() && len(msg.Body) > inlineBytes {
		size -= len(msg.Body)
	}
	return int64(size)
}

// Release undoes Retain. The body can be read until the group ends.
func (tx *Tx) Release(msg *queueside.Message) {
	if msg.Large() {
		tx.referencesTo(msg.Blob.ID).count--
	}
}

func (tx *Tx) saveBlobs() {
	for id, refs := range tx.references {
		var e queueside.Encoder
		e.Int(refs.count)
		switch {
		case refs.count <= 0:
			tx.Delete(blobKey(id))
			tx.DropChunks(id)
		case refs.stored == 0:
			tx.Create(blobKey(id), e)
		case refs.count != refs.stored:
			tx.Set(blobKey(id), e)
		}
	}
	clear(tx.references)
}

// WriteChunk stores a new part of a body that is still being put together.
func (tx *Tx) WriteChunk(id queueside.ID, part uint32, data []byte) {
	if data == nil {
		data = []byte{}
	}
	tx.Create(chunkKey(id, part), data)
}

// ReadChunk returns a part that was written.
func (tx *Tx) ReadChunk(id queueside.ID, part uint32) []byte {
	key := chunkKey(id, part)
	data := tx.Get(key)
	if data == nil {
		tx.Damaged(key, "it is missing")
	}
	return data
}

// DropChunks discards the parts of a body that will not be sealed.
func (tx *Tx) DropChunks(id queueside.ID) {
	delete(tx.layouts, id)
	tx.dropChunks(chunkKey(id, 0))
}

// dropChunks deletes some chunks from a key on, and leaves the rest to a timer.
func (tx *Tx) dropChunks(from string) {
	chunks := queueside.Prefix(from[:len(from)-8]).Keys().First(chunksPerDrop + 1)
	chunks.From = from
	for i, chunk := range tx.Scan(chunks) {
		if i == chunksPerDrop {
			tx.SetTimer(tx.now, chunk.Key)
			return
		}
		tx.Delete(chunk.Key)
	}
}

// layout describes a blob's chunks, as stretches of equal size.
type layout []stretch

type stretch struct {
	offset, chunkSize int64
	firstPart         uint32
}

// SealBlob makes the written chunks, whose sizes are given in order, the body of
// a message. Unless that is put or retained in this group, they are discarded.
func (tx *Tx) SealBlob(id queueside.ID, sizes iter.Seq[int], msg *queueside.Message) {
	var e queueside.Encoder
	total, part, previous := int64(0), uint64(0), -1
	for size := range sizes {
		if part++; size != previous {
			e.Int(total)
			e.Int(int64(size))
			e.Uint(part)
		}
		total, previous = total+int64(size), size
	}
	tx.Create(chunkKey(id, 0), e)
	tx.references[id] = &references{}
	msg.Body, msg.Blob = nil, queueside.Blob{ID: id, Size: total}
}

func (tx *Tx) layout(id queueside.ID) layout {
	if l, cached := tx.layouts[id]; cached {
		return l
	}
	key := chunkKey(id, 0)
	d := queueside.NewDecoder(tx.Get(key))
	var l layout
	for d.More() {
		l = append(l, stretch{offset: d.Int(), chunkSize: d.Int(), firstPart: uint32(d.Uint())})
	}
	tx.Decoded(key, d)
	if l == nil {
		l = layout{{chunkSize: chunkBytes, firstPart: 1}}
	}
	if len(tx.layouts) >= cachedLayouts {
		clear(tx.layouts)
	}
	tx.layouts[id] = l
	return l
}

// ReadBody returns up to limit bytes of a message's body from an offset. The
// message must still be queued, claimed or retained. Do not modify the result.
func (tx *Tx) ReadBody(msg *queueside.Message, offset int64, limit int) []byte {
	want := min(int64(limit), msg.Size()-offset)
	if want <= 0 {
		return nil
	}
	if int64(len(msg.Body)) == msg.Size() {
		return msg.Body[offset : offset+want]
	}
	l := tx.layout(msg.Blob.ID)
	// The last stretch that starts by the offset; empty chunks start none alone.
	s := l[sort.Search(len(l), func(i int) bool { return l[i].offset > offset })-1]
	part, skip := s.firstPart+uint32((offset-s.offset)/s.chunkSize), (offset-s.offset)%s.chunkSize
	var pieces [][]byte
	for ; want > 0; part, skip = part+1, 0 {
		chunk := tx.ReadChunk(msg.Blob.ID, part)[skip:]
		chunk = chunk[:min(want, int64(len(chunk)))]
		pieces, want = append(pieces, chunk), want-int64(len(chunk))
	}
	if len(pieces) == 1 {
		return pieces[0]
	}
	return bytes.Join(pieces, nil)
}
