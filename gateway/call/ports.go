package call

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"
)

// quarantine is how long a UDP port that an instance had is kept from others,
// which would get its late answers.
const quarantine = 10 * time.Minute

// ports remembers when UDP ports were last an instance's. There are only 65,535.
type ports struct {
	mu     sync.Mutex
	usedAt map[int]time.Time
}

func newPorts() *ports { return &ports{usedAt: map[int]time.Time{}} }

func (p *ports) reserve(port int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.usedAt[port] = time.Now()
}

func (p *ports) reserved(port int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	usedAt, used := p.usedAt[port]
	return used && time.Since(usedAt) < quarantine
}

// dial connects from a port that no instance has had lately.
func (p *ports) dial(ctx context.Context, address string) (net.Conn, int, error) {
	const tries = 100
	for range tries {
		conn, err := dialFrom(ctx, address, 0)
		if err != nil {
			return nil, 0, err
		}
		if local, ok := conn.LocalAddr().(*net.UDPAddr); ok && !p.reserved(local.Port) {
			return conn, local.Port, nil
		}
		_ = conn.Close()
	}
	return nil, 0, errors.New("all UDP ports were used lately")
}

// dialFrom makes a connected socket, which hears only the service's address.
func dialFrom(ctx context.Context, address string, port int) (net.Conn, error) {
	return (&net.Dialer{LocalAddr: &net.UDPAddr{Port: port}}).DialContext(ctx, "udp", address)
}
