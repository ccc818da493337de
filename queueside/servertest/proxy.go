package servertest

import (
	"bytes"
	"net"
	"sync"
	"testing"
	"time"
)

// Direction is one way through a proxy.
type Direction int

// The two directions.
const (
	ToServer Direction = iota
	ToClient
)

// Proxy relays TCP connections to one address, and breaks them on request.
type Proxy struct {
	// Addr is where clients connect.
	Addr string

	target   string
	listener net.Listener
	workers  sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond // a stall ended or a link closed
	links   map[*link]struct{}
	down    bool
	stalled [2]bool
	delay   time.Duration
	traps   [2]*trap
}

// link is one client's connection and its counterpart.
type link struct {
	client, server net.Conn
	muted          bool // nothing more is relayed, in either direction
}

type trap struct {
	pattern []byte
	deliver bool
	sprung  chan struct{}
}

// chunk is bytes on their way.
type chunk struct {
	data []byte
	due  time.Time
}

// StartProxy starts a proxy to the target host:port.
func StartProxy(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{Addr: listener.Addr().String(), target: target, listener: listener, links: map[*link]struct{}{}}
	p.changed.L = &p.mu
	p.workers.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.workers.Go(func() { p.serve(client) })
		}
	})
	return p, nil
}

// NewProxy is StartProxy for a test.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	p, err := StartProxy(target)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

// Close ends the proxy and its connections.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Down()
	p.workers.Wait()
}

// Cut closes every open connection. New ones are still accepted.
func (p *Proxy) Cut() {
	p.change(func() {
		for l := range p.links {
			p.drop(l)
		}
	})
}

// Down cuts every connection, and closes new ones at once until Restore.
func (p *Proxy) Down() {
	p.change(func() { p.down = true })
	p.Cut()
}

// Stall holds back all bytes going one way, until Restore.
func (p *Proxy) Stall(way Direction) { p.change(func() { p.stalled[way] = true }) }

// Delay makes bytes take this long each way, without limiting how many travel.
func (p *Proxy) Delay(oneWay time.Duration) { p.change(func() { p.delay = oneWay }) }

// Restore undoes Down, Stall and Delay, and disarms CutAfter and CutBefore.
func (p *Proxy) Restore() {
	p.change(func() { p.down, p.stalled, p.delay, p.traps = false, [2]bool{}, 0, [2]*trap{} })
}

// CutAfter cuts the next connection on which the pattern travels that way. The
// bytes read with the pattern arrive, but no answer to them gets back. The
// channel is closed at the cut.
func (p *Proxy) CutAfter(way Direction, pattern string) <-chan struct{} {
	return p.arm(way, pattern, true)
}

// CutBefore is like CutAfter, but the bytes read with the pattern never arrive.
func (p *Proxy) CutBefore(way Direction, pattern string) <-chan struct{} {
	return p.arm(way, pattern, false)
}

func (p *Proxy) arm(way Direction, pattern string, deliver bool) <-chan struct{} {
	t := &trap{pattern: []byte(pattern), deliver: deliver, sprung: make(chan struct{})}
	p.change(func() { p.traps[way] = t })
	return t.sprung
}

func (p *Proxy) change(edit func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit()
	p.changed.Broadcast()
}

// drop closes a link. It runs inside change.
func (p *Proxy) drop(l *link) {
	l.muted = true
	_ = l.client.Close()
	_ = l.server.Close()
	delete(p.links, l)
}

func (p *Proxy) serve(client net.Conn) {
	var down bool
	p.change(func() { down = p.down })
	if down {
		_ = client.Close()
		return
	}
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		_ = client.Close()
		return
	}
	l := &link{client: client, server: server}
	p.change(func() {
		p.links[l] = struct{}{}
		if p.down {
			p.drop(l)
		}
	})
	var ways sync.WaitGroup
	ways.Go(func() { p.relay(l, ToServer, client, server) })
	ways.Go(func() { p.relay(l, ToClient, server, client) })
	ways.Wait()
	p.change(func() { p.drop(l) })
}

// relay copies one direction until its source ends, and then passes the end on.
func (p *Proxy) relay(l *link, way Direction, from, to net.Conn) {
	const longestPattern = 1024
	chunks := make(chan chunk, 1024)
	go p.read(from, chunks)
	var recent []byte
	for c := range chunks {
		time.Sleep(time.Until(c.due))
		overlap := len(recent)
		recent = append(recent, c.data...)
		t, muted := p.admit(l, way, recent, overlap)
		recent = recent[max(0, len(recent)-longestPattern):]
		if !muted && (t == nil || t.deliver) {
			if _, err := to.Write(c.data); err != nil {
				p.change(func() { p.drop(l) })
			}
		}
		if t != nil {
			// A full close could reset the connection and discard what was just sent.
			closeWrite(to)
			_ = from.Close()
			close(t.sprung)
		}
	}
	p.admit(l, way, nil, 0)
	closeWrite(to)
}

func closeWrite(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.CloseWrite()
	}
}

func (p *Proxy) read(from net.Conn, chunks chan<- chunk) {
	defer close(chunks)
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		p.mu.Lock()
		due := time.Now().Add(p.delay)
		p.mu.Unlock()
		chunks <- chunk{bytes.Clone(buffer[:n]), due}
	}
}

// admit waits out a stall, and returns the trap that the bytes spring, if any.
// The first overlap bytes were seen before, and only complete a split pattern.
func (p *Proxy) admit(l *link, way Direction, recent []byte, overlap int) (sprung *trap, muted bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.stalled[way] && !l.muted {
		p.changed.Wait()
	}
	t := p.traps[way]
	if l.muted || t == nil || len(recent) == 0 {
		return nil, l.muted
	}
	if !bytes.Contains(recent[max(0, overlap-len(t.pattern)+1):], t.pattern) {
		return nil, false
	}
	p.traps[way], l.muted = nil, true
	p.changed.Broadcast()
	return t, false
}
