// Package load drives clients against a system, times them, and accounts for
// every message that they send.
package load

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"
)

// stampSize is the start of each body: its source and number, in hex.
const stampSize = 16

// Ledger issues message bodies and checks that each comes back once, unaltered.
// Drive waits for every acknowledgement, so all that was issued was acknowledged.
type Ledger struct {
	filler []byte

	mu      sync.Mutex
	sources []*Source
	seen    int64
	last    time.Time
	fault   error
}

// Source issues the bodies of one client. It is not safe for concurrent use.
type Source struct {
	// ID counts from 0.
	ID     int
	issued uint32
	filler []byte
	seen   []uint64 // a bit for each message; guarded by the ledger
}

// NewLedger returns a ledger for bodies of a size, which is at least 16 bytes.
// They are random letters, so that they fit any spelling and compress badly.
func NewLedger(bodySize int) *Ledger {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	filler := make([]byte, bodySize-stampSize)
	for i := range filler {
		filler[i] = letters[rand.IntN(len(letters))]
	}
	return &Ledger{filler: filler}
}

// NewSource adds a source.
func (l *Ledger) NewSource() *Source {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := &Source{ID: len(l.sources), filler: l.filler}
	l.sources = append(l.sources, s)
	return s
}

// AppendBody appends the next body.
func (s *Source) AppendBody(dst []byte) []byte {
	var stamp [stampSize / 2]byte
	binary.BigEndian.PutUint64(stamp[:], uint64(s.ID)<<32|uint64(s.issued))
	s.issued++
	return append(hex.AppendEncode(dst, stamp[:]), s.filler...)
}

// Queue says which of so many queues the next body is for. They take turns.
func (s *Source) Queue(queues int) int { return (s.ID*31 + int(s.issued)) % queues }

// Saw records a body that came back.
func (l *Ledger) Saw(body []byte) {
	const mostPerSource = 1 << 28
	var stamp [stampSize / 2]byte
	_, err := hex.Decode(stamp[:], body[:min(stampSize, len(body))])
	intact := err == nil && len(body) >= stampSize && bytes.Equal(body[stampSize:], l.filler)
	source, number := int(binary.BigEndian.Uint32(stamp[:])), binary.BigEndian.Uint32(stamp[4:])

	l.mu.Lock()
	defer l.mu.Unlock()
	if !intact || source < 0 || source >= len(l.sources) || number >= mostPerSource {
		l.fault = fmt.Errorf("a message came back altered: %.40q, %d bytes", body, len(body))
		return
	}
	s := l.sources[source]
	if s.has(number) {
		l.fault = fmt.Errorf("message %d of client %d came back twice", number, source)
		return
	}
	for int(number/64) >= len(s.seen) {
		s.seen = append(s.seen, 0)
	}
	s.seen[number/64] |= 1 << (number % 64)
	l.seen++
	l.last = time.Now()
}

func (s *Source) has(number uint32) bool {
	return int(number/64) < len(s.seen) && s.seen[number/64]&(1<<(number%64)) != 0
}

// Counts returns how many bodies were issued and came back. Sources must be at rest.
func (l *Ledger) Counts() (issued, seen int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.sources {
		issued += int64(s.issued)
	}
	return issued, l.seen
}

// Settle waits until every issued body is back, and returns when the last one
// came. It fails once none has come for the given time. Sources must be at rest.
func (l *Ledger) Settle(ctx context.Context, silence time.Duration) (time.Time, error) {
	var before int64
	for progress := time.Now(); time.Since(progress) < silence; time.Sleep(20 * time.Millisecond) {
		if ctx.Err() != nil {
			return time.Time{}, context.Cause(ctx)
		}
		issued, seen := l.Counts()
		if seen >= issued {
			break
		}
		if seen > before {
			before, progress = seen, time.Now()
		}
	}
	return l.audit()
}

func (l *Ledger) audit() (time.Time, error) {
	issued, seen := l.Counts()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.fault != nil {
		return time.Time{}, l.fault
	}
	for _, s := range l.sources {
		for number := range s.issued {
			if !s.has(number) {
				return time.Time{}, fmt.Errorf("acknowledged message %d of client %d is missing; %d of %d came back", number, s.ID, seen, issued)
			}
		}
	}
	if seen > issued {
		return time.Time{}, errors.New("a message came back that was never sent")
	}
	return l.last, nil
}
