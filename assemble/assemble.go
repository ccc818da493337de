// Package assemble holds the fragment rules of the device protocol (guarantee
// 9), with no I/O and no clock. It tracks the parts of a message; the caller
// keeps their bytes, and package txn recognises repeats.
package assemble

import (
	"bytes"
	"crypto/sha256"
	"hash"
	"iter"
	"slices"
	"sort"

	"github.com/txgate/txgate/queueside"
)

// Part describes one fragment.
type Part struct {
	Number uint32
	Size   int
	Last   bool
	// SHA256 is the checksum of the whole body, which any part may give.
	SHA256 []byte
}

// Range is the parts from First to Last, inclusive.
type Range struct{ First, Last uint32 }

// Limits bound a message.
type Limits struct {
	Bytes int64
	Parts int
}

// Message is a message in parts. The zero value has none.
type Message struct {
	// have is the parts received, sorted, with a gap between neighbours.
	have  []Range
	sizes map[uint32]int
	size  int64
	last  uint32
	sum   []byte

	// hash covers the parts up to hashed, so that no part is read twice.
	hash   hash.Hash
	hashed uint32
}

// Check refuses a new part that does not fit with the others.
func (m *Message) Check(p Part, limits Limits) *queueside.Refusal {
	switch {
	case int64(p.Number) > int64(limits.Parts):
		return queueside.Refuse(queueside.LimitExceeded, "A message has at most %d parts. Use larger ones, or raise limits.parts.", limits.Parts)
	case m.last != 0 && (p.Last || p.Number > m.last):
		return queueside.Refuse(queueside.BadCommand, "Part %d was marked last. Mark only the final part.", m.last)
	case p.Last && p.Number < m.highest():
		return queueside.Refuse(queueside.BadCommand, "Part %d has come, so this is not the last. Mark only the final part.", m.highest())
	case p.SHA256 != nil && m.sum != nil && !bytes.Equal(p.SHA256, m.sum):
		return queueside.Refuse(queueside.BadCommand, "Another part gave another sha256. Give that of the whole body.")
	case m.size+int64(p.Size) > limits.Bytes:
		return queueside.Refuse(queueside.TooLarge, "A message has at most %d bytes. Split it, or raise limits.message.", limits.Bytes)
	}
	return nil
}

func (m *Message) highest() uint32 {
	if len(m.have) == 0 {
		return 0
	}
	return m.have[len(m.have)-1].Last
}

// Completes reports whether a new part that passed Check makes the message whole.
func (m *Message) Completes(p Part) bool {
	last := m.last
	if p.Last {
		last = p.Number
	}
	return int64(last) == int64(len(m.sizes))+1
}

// Add records a new part that passed Check.
func (m *Message) Add(p Part) {
	if m.sizes == nil {
		m.sizes = map[uint32]int{}
	}
	m.sizes[p.Number] = p.Size
	m.size += int64(p.Size)
	if p.Last {
		m.last = p.Number
	}
	if p.SHA256 != nil {
		m.sum = bytes.Clone(p.SHA256)
	}
	n := p.Number
	i := sort.Search(len(m.have), func(i int) bool { return m.have[i].First > n })
	joinsBelow, joinsAbove := i > 0 && m.have[i-1].Last+1 == n, i < len(m.have) && m.have[i].First-1 == n
	switch {
	case joinsBelow && joinsAbove:
		m.have[i-1].Last = m.have[i].Last
		m.have = slices.Delete(m.have, i, i+1)
	case joinsBelow:
		m.have[i-1].Last = n
	case joinsAbove:
		m.have[i].First = n
	default:
		m.have = slices.Insert(m.have, i, Range{n, n})
	}
}

// Size is the bytes received.
func (m *Message) Size() int64 { return m.size }

// Missing returns up to limit of the gaps below the highest part, lowest first.
func (m *Message) Missing(limit int) []Range {
	var gaps []Range
	next := uint32(1)
	for _, r := range m.have {
		if len(gaps) == limit {
			break
		}
		if r.First > next {
			gaps = append(gaps, Range{next, r.First - 1})
		}
		next = r.Last + 1
	}
	return gaps
}

// Hash brings the checksum up to the first gap, reading the parts that it needs.
// Calling it after each Add spreads the work over the upload.
func (m *Message) Hash(read func(part uint32) []byte) {
	if m.hash == nil {
		m.hash = sha256.New()
	}
	for len(m.have) > 0 && m.have[0].First == 1 && m.hashed < m.have[0].Last {
		m.hashed++
		m.hash.Write(read(m.hashed))
	}
}

// Verify checks a whole message against its checksum, if it was given one.
func (m *Message) Verify(read func(part uint32) []byte) *queueside.Refusal {
	if m.sum == nil {
		return nil
	}
	if m.Hash(read); !bytes.Equal(m.hash.Sum(nil), m.sum) {
		return queueside.Refuse(queueside.ChecksumMismatch, "The body does not match its sha256. Send all parts again.")
	}
	return nil
}

// Sizes gives the sizes of a whole message's parts, in order.
func (m *Message) Sizes() iter.Seq[int] {
	return func(yield func(int) bool) {
		for part := uint32(1); part <= m.last && yield(m.sizes[part]); part++ {
		}
	}
}
