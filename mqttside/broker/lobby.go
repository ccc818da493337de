package broker

import (
	"net/netip"
	"sync"

	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/queueside"
)

// lobby counts the connections that have yet to log in.
type lobby struct {
	mu        sync.Mutex
	byNetwork map[netip.Addr]int
}

// enterLobby keeps a tenth of the places from any one address, which may be a
// balancer's with a whole fleet behind it, or one that is stuck in a loop.
func (b *Broker) enterLobby(c *conn) *queueside.Refusal {
	l, from, limit := &b.lobby, access.Network(c.socket.RemoteAddr().String()), b.limits.PendingConnections
	l.mu.Lock()
	defer l.mu.Unlock()
	if waiting := b.counters.pending.Load(); waiting >= int64(limit) || l.byNetwork[from] >= limit-limit/10 {
		return queueside.Refuse(queueside.LimitExceeded,
			"%d connections have yet to log in, %d of them from this address. Try again, or raise limits.pending_connections.", waiting, l.byNetwork[from])
	}
	l.byNetwork[from]++
	b.counters.pending.Add(1)
	return nil
}

func (b *Broker) leaveLobby(c *conn) {
	l, from := &b.lobby, access.Network(c.socket.RemoteAddr().String())
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byNetwork[from]--; l.byNetwork[from] == 0 {
		delete(l.byNetwork, from)
	}
	b.counters.pending.Add(-1)
}
