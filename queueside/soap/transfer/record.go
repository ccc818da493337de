package transfer

import (
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// Kind is the first name of a key in queueside.SpaceTransfer. The values are stored.
type Kind string

// The kinds of this package, each with the names that follow it in a key.
const (
	identity Kind = "identity"
	counter  Kind = "counter"
	mail     Kind = "mail"  // user, mailbox, number
	early    Kind = "early" // owner of an attempt's claims, number
	sent     Kind = "sent"  // owner of an attempt's claims, message; only a timer
)

// Key makes a key of the kind.
func (k Kind) Key(names ...string) string {
	return queueside.SpaceTransfer.Key(append([]string{string(k)}, names...)...)
}

// Record is a stored value that is deleted when its time is up.
type Record struct {
	Key string
	due queueside.Time
}

// LoadRecord returns a record, which may not be stored, and its value.
func LoadRecord(tx *manager.Tx, key string) (Record, *queueside.Decoder) {
	return openRecord(queueside.Record{Key: key, Value: tx.Get(key)})
}

func openRecord(stored queueside.Record) (Record, *queueside.Decoder) {
	d := queueside.NewDecoder(stored.Value)
	return Record{Key: stored.Key, due: queueside.Time(d.Int())}, d
}

// Stored reports whether the record exists.
func (r *Record) Stored() bool { return r.due != 0 }

// Decoded checks the decoder of a record that is stored.
func (r *Record) Decoded(tx *manager.Tx, d *queueside.Decoder) {
	if r.Stored() {
		tx.Decoded(r.Key, d)
	}
}

// Save stores a value until a time.
func (r *Record) Save(tx *manager.Tx, value []byte, until queueside.Time) {
	tx.MoveTimer(&r.due, until, r.Key)
	e := make(queueside.Encoder, 0, 8+len(value))
	e.Int(int64(until))
	tx.Set(r.Key, append(e, value...))
}

// Remove deletes the record.
func (r *Record) Remove(tx *manager.Tx) {
	tx.MoveTimer(&r.due, 0, r.Key)
	tx.Delete(r.Key)
}

// appendRecord stores a value under a prefix and a number that only ever rises.
func appendRecord(tx *manager.Tx, prefix string, value []byte, until queueside.Time) {
	r := Record{Key: queueside.Numbered(prefix, uint64(tx.Count(counter.Key(), 1)))}
	r.Save(tx, value, until)
}
