package embedded

import (
	"fmt"

	"go.etcd.io/bbolt"

	"github.com/txgate/txgate/queueside/overlay"
)

// checkpoint brings the tree up to the end of a generation, in transactions
// that each write about batchSize. That bounds their memory, and the free pages
// that they need. Only the last one moves the journal's position: replaying a
// generation over a part of itself gives the same result.
func (t *tree) checkpoint(g generation, batchSize int64, committed func() error) error {
	for from, more := "", true; more; {
		err := t.update(func(tx *bbolt.Tx) (err error) {
			if from, more, err = t.writeBatch(tx, g.writes, from, batchSize); !more {
				t.state.next = g.end
			}
			return err
		})
		if err == nil {
			err = committed()
		}
		if err != nil {
			return fmt.Errorf("checkpoint: %w", err)
		}
	}
	return nil
}

// writeBatch applies writes from a key on, and returns the key to go on from.
func (t *tree) writeBatch(tx *bbolt.Tx, writes *overlay.Overlay, from string, batchSize int64) (rest string, more bool, err error) {
	before, err := t.viewOf(tx)
	if err != nil {
		return "", false, err
	}
	// The cursor goes ahead of bbolt, which would copy a damaged page into a
	// sound-looking one.
	var written int64
	checked := map[uint64]bool{}
	ahead := cursor{view: before, entered: func(p page) bool {
		if checked[p.id()] {
			return true
		}
		checked[p.id()] = true
		written += int64(len(p))
		return p.packed()
	}}
	if before.recordsErr != nil {
		return "", false, before.recordsErr
	}
	if !before.records.packed() {
		return "", false, before.unsoundRoot()
	}

	bucket, shrunk := t.startBatch(tx), uint64(0)
	for key, value := range writes.From(from) {
		if written >= batchSize {
			return key, true, nil
		}
		if !ahead.done && ahead.key < key {
			if err := ahead.seek(key); err != nil {
				return "", false, err
			}
		}
		existed := !ahead.done && ahead.key == key
		if existed {
			t.state.records--
		}
		if value != nil {
			written += int64(elementSize + len(key) + recordHeaderSize + len(value))
			err = t.put(bucket, key, value)
		} else if existed {
			if leaf := ahead.path[ahead.depth].page.id(); leaf != shrunk {
				shrunk, err = leaf, ahead.checkNeighbours()
			}
			if err == nil {
				err = bucket.Delete(bytesOf(key))
			}
		}
		if err != nil {
			return "", false, fmt.Errorf("%s: %w", describe(key), err)
		}
	}
	return "", false, nil
}

func (t *tree) startBatch(tx *bbolt.Tx) *bbolt.Bucket {
	t.arena = t.arena[:0]
	bucket := tx.Bucket([]byte(recordsBucket))
	bucket.FillPercent = 0.9 // Most keys ascend, so half-filled pages would stay so.
	return bucket
}

func (t *tree) put(bucket *bbolt.Bucket, key string, value []byte) error {
	start := len(t.arena)
	if need := recordHeaderSize + len(value); start+need > cap(t.arena) {
		t.arena, start = make([]byte, 0, max(need, min(2*cap(t.arena), 2*maxBatchSize))), 0
	}
	t.arena = appendRecord(t.arena, key, value)
	t.state.records++
	return bucket.Put(bytesOf(key), t.arena[start:])
}
