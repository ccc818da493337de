package queueside

import (
	"encoding/binary"
	"errors"
)

// Encoder builds a record's value, field by field. A later format adds fields
// at the end, and reads them only if Decoder.More.
type Encoder []byte

// Uint appends an unsigned number.
func (e *Encoder) Uint(n uint64) { *e = binary.AppendUvarint(*e, n) }

// Int appends a signed number.
func (e *Encoder) Int(n int64) { *e = binary.AppendVarint(*e, n) }

// Fixed appends a number that is likely to need all of its eight bytes.
func (e *Encoder) Fixed(n uint64) { *e = binary.BigEndian.AppendUint64(*e, n) }

// Bool appends a flag.
func (e *Encoder) Bool(b bool) {
	if b {
		*e = append(*e, 1)
	} else {
		*e = append(*e, 0)
	}
}

// Bytes appends bytes and their length.
func (e *Encoder) Bytes(b []byte) { *e = append(binary.AppendUvarint(*e, uint64(len(b))), b...) }

// Text appends a string and its length.
func (e *Encoder) Text(s string) { *e = append(binary.AppendUvarint(*e, uint64(len(s))), s...) }

var errShortRecord = errors.New("the record ends too soon")

// Decoder reads what an Encoder wrote. After a failure every read gives a zero
// value, so check Err once, at the end.
type Decoder struct {
	rest []byte
	err  error
}

// NewDecoder reads from value, and returns slices of it.
func NewDecoder(value []byte) *Decoder { return &Decoder{rest: value} }

// Err reports whether a read went past the end.
func (d *Decoder) Err() error { return d.err }

// More reports whether unread bytes remain.
func (d *Decoder) More() bool { return len(d.rest) > 0 }

// Rest returns the unread bytes.
func (d *Decoder) Rest() []byte { return d.rest }

// Raw reads n bytes.
func (d *Decoder) Raw(n uint64) []byte {
	if n > uint64(len(d.rest)) {
		d.fail()
		return nil
	}
	b := d.rest[:n:n]
	d.rest = d.rest[n:]
	return b
}

// Uint reads an unsigned number.
func (d *Decoder) Uint() uint64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 {
		d.fail()
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

// Int reads a signed number.
func (d *Decoder) Int() int64 {
	zigzag := d.Uint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

// Fixed reads an eight-byte number.
func (d *Decoder) Fixed() uint64 {
	if b := d.Raw(8); b != nil {
		return binary.BigEndian.Uint64(b)
	}
	return 0
}

// Count reads the length of a list, which cannot exceed the bytes that remain.
func (d *Decoder) Count() int {
	n := d.Uint()
	if n > uint64(len(d.rest)) {
		d.fail()
		return 0
	}
	return int(n)
}

// Bool reads a flag.
func (d *Decoder) Bool() bool { return d.Uint() != 0 }

// Bytes reads bytes without copying them.
func (d *Decoder) Bytes() []byte { return d.Raw(d.Uint()) }

// Text reads a string.
func (d *Decoder) Text() string { return string(d.Bytes()) }

func (d *Decoder) fail() { d.rest, d.err = nil, errShortRecord }
