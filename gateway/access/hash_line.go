package access

import (
	"context"
	"net/netip"
	"runtime"
	"sync"

	"golang.org/x/sync/semaphore"
)

// The most logins that wait to be hashed, in all and from one network.
const (
	maxWaiting           = 50_000
	maxWaitingPerNetwork = 20_000
)

// hashLine bounds the hashing of passwords. A login waits first among those
// from its own network, then in the common line, so networks take turns and a
// flood from one delays the others little.
type hashLine struct {
	workers int64
	common  *semaphore.Weighted

	mu       sync.Mutex // guards the counts and the map
	waiting  int
	networks map[netip.Addr]*networkLine
}

type networkLine struct {
	turns   *semaphore.Weighted
	waiting int
}

func newHashLine() *hashLine {
	// One core is left to those who are already in.
	workers := int64(max(runtime.GOMAXPROCS(0)-1, 1))
	return &hashLine{workers: workers, common: semaphore.NewWeighted(workers), networks: map[netip.Addr]*networkLine{}}
}

// enter waits for a turn, which leave ends. Its only error is ErrBusy.
func (l *hashLine) enter(ctx context.Context, from netip.Addr) (leave func(), err error) {
	own := l.join(from)
	if own == nil {
		return nil, ErrBusy
	}
	if own.turns.Acquire(ctx, 1) == nil {
		if l.common.Acquire(ctx, 1) == nil {
			return func() {
				l.common.Release(1)
				own.turns.Release(1)
				l.part(from, own)
			}, nil
		}
		own.turns.Release(1)
	}
	l.part(from, own)
	return nil, ErrBusy
}

// join returns nil if the line is full.
func (l *hashLine) join(from netip.Addr) *networkLine {
	l.mu.Lock()
	defer l.mu.Unlock()
	own := l.networks[from]
	if l.waiting >= maxWaiting || own != nil && own.waiting >= maxWaitingPerNetwork {
		return nil
	}
	if own == nil {
		own = &networkLine{turns: semaphore.NewWeighted(l.workers)}
		l.networks[from] = own
	}
	l.waiting++
	own.waiting++
	return own
}

func (l *hashLine) part(from netip.Addr, own *networkLine) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting--
	if own.waiting--; own.waiting == 0 {
		delete(l.networks, from)
	}
}
