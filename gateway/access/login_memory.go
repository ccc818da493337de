package access

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"hash/maphash"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/txgate/txgate/configs"
)

const (
	// Successes and failures are kept apart, so that guesses evict no device.
	maxSuccesses = 1_000_000
	maxFailures  = 100_000
	guessWindow  = time.Minute
)

// proof stands for a password without revealing it: a digest, under a key that
// dies with the process, of the user, their hash and the password.
type proof [sha256.Size]byte

// source is one user name, as tried from one network.
type source struct {
	network netip.Addr
	user    uint64
}

type attempt struct {
	source
	proof proof
}

// guesses are the different passwords that a source has tried since a time, less those that were right.
type guesses struct {
	since  time.Time
	proofs []uint64
}

// loginMemory caches the outcome of hashing, and limits guessing.
type loginMemory struct {
	key  [32]byte
	seed maphash.Seed

	mu           sync.Mutex // guards the caches
	right, wrong *simplelru.LRU[proof, struct{}]
	lastGood     *simplelru.LRU[source, proof]
	guesses      *simplelru.LRU[source, guesses]
}

func newLoginMemory() *loginMemory {
	m := &loginMemory{
		seed:     maphash.MakeSeed(),
		right:    newCache[proof, struct{}](maxSuccesses),
		wrong:    newCache[proof, struct{}](maxFailures),
		lastGood: newCache[source, proof](maxSuccesses),
		guesses:  newCache[source, guesses](maxFailures),
	}
	_, _ = rand.Read(m.key[:]) // never fails
	return m
}

func newCache[K comparable, V any](size int) *simplelru.LRU[K, V] {
	cache, _ := simplelru.NewLRU[K, V](size, nil) // fails only for a size below 1
	return cache
}

func (m *loginMemory) attempt(from netip.Addr, user, password string, hash configs.Hash) attempt {
	// The hash enters as a number, so that the time does not show whether there is one.
	input := append(make([]byte, 0, 256), m.key[:]...)
	input = binary.BigEndian.AppendUint64(input, maphash.String(m.seed, hash.Text()))
	input = binary.AppendUvarint(input, uint64(len(user)))
	input = append(append(input, user...), password...)
	return attempt{source{from, maphash.String(m.seed, user)}, sha256.Sum256(input)}
}

// trusted reports whether this very login has succeeded from this network. Only
// that skips the limit: otherwise the cache would answer any number of guesses
// from anywhere.
func (m *loginMemory) trusted(try attempt) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	last, ok := m.lastGood.Get(try.source)
	return ok && last == try.proof
}

// admit counts the attempt, unless its source has reached the limit. Repeats
// count once, so a device with a stale password never locks out its fellows.
func (m *loginMemory) admit(try attempt, limit int, now time.Time) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	g, _ := m.guesses.Get(try.source)
	if now.Sub(g.since) >= guessWindow {
		g = guesses{since: now}
	}
	if slices.Contains(g.proofs, try.proof.short()) {
		return true
	}
	if len(g.proofs) >= limit {
		return false
	}
	g.proofs = append(g.proofs, try.proof.short())
	m.guesses.Add(try.source, g)
	return true
}

func (p proof) short() uint64 { return binary.BigEndian.Uint64(p[:]) }

func (m *loginMemory) recall(try attempt) (right, known bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	right = m.right.Contains(try.proof)
	return right, right || m.wrong.Contains(try.proof)
}

func (m *loginMemory) remember(try attempt, right bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !right {
		m.wrong.Add(try.proof, struct{}{})
		return
	}
	m.right.Add(try.proof, struct{}{})
	m.lastGood.Add(try.source, try.proof)
	g, _ := m.guesses.Peek(try.source)
	if g.proofs = slices.DeleteFunc(g.proofs, func(p uint64) bool { return p == try.proof.short() }); len(g.proofs) == 0 {
		m.guesses.Remove(try.source)
	} else {
		m.guesses.Add(try.source, g)
	}
}
