package bridge

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"runtime"
	"sync"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"
)

// socketBytes is the size of a socket's buffer in each direction.
const socketBytes = 64 << 10

// openSocket connects to the broker, and to no proxy.
func openSocket(address *url.URL, options mqtt.ClientOptions) (net.Conn, error) {
	var conn net.Conn
	var err error
	dialer := &net.Dialer{Timeout: patience}
	switch address.Scheme {
	case "ws", "wss":
		public := *address
		public.User = nil
		conn, err = mqtt.NewWebsocket(public.String(), options.TLSConfig, patience, nil, &mqtt.WebsocketOptions{Proxy: noProxy})
	case "tcp", "mqtt":
		conn, err = dialer.Dial("tcp", net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "1883")))
	default:
		conn, err = tls.DialWithDialer(dialer, "tcp", net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "8883")), options.TLSConfig)
	}
	if err != nil {
		return nil, err
	}
	s := &socket{Conn: conn, in: bufio.NewReaderSize(conn, socketBytes), flushed: make(chan struct{})}
	s.changed.L = &s.mu
	go s.flush()
	return s, nil
}

func noProxy(*http.Request) (*url.URL, error) { return nil, nil }

// socket buffers both directions. Left alone, paho makes three or more system
// calls to read a packet, and one to write each.
type socket struct {
	net.Conn
	in      *bufio.Reader
	flushed chan struct{}

	mu      sync.Mutex // guards the rest
	changed sync.Cond
	out     []byte
	// err ends the writing.
	err error
}

func (s *socket) Read(p []byte) (int, error) { return s.in.Read(p) }

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.err == nil && len(s.out) >= socketBytes {
		s.changed.Wait()
	}
	if s.err != nil {
		return 0, s.err
	}
	s.out = append(s.out, p...)
	s.changed.Broadcast()
	return len(p), nil
}

// SetWriteDeadline leaves the deadline to flush, which does the writing.
func (s *socket) SetWriteDeadline(time.Time) error { return nil }

func (s *socket) flush() {
	defer close(s.flushed)
	for out := s.take(nil); len(out) > 0; out = s.take(out) {
		err := s.Conn.SetWriteDeadline(time.Now().Add(writePatience))
		if err == nil {
			_, err = s.Conn.Write(out)
		}
		if err != nil {
			s.fail(err)
			// Paho takes a closed socket for its own doing, but reports a failed read.
			_ = s.SetReadDeadline(time.Now())
			return
		}
	}
}

// take waits for output, and swaps it for a spent buffer. It returns none at the end.
func (s *socket) take(spent []byte) (out []byte) {
	s.mu.Lock()
	for s.err == nil && len(s.out) == 0 {
		s.changed.Wait()
	}
	s.mu.Unlock()
	runtime.Gosched() // The rest of the group's packets are on their way.
	if cap(spent) > 4*socketBytes {
		spent = nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	out, s.out = s.out, spent[:0]
	s.changed.Broadcast()
	return out
}

func (s *socket) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = cmp.Or(s.err, err)
	s.changed.Broadcast()
}

// Close first sends the last acknowledgements, unless the broker takes none.
func (s *socket) Close() error {
	s.fail(net.ErrClosed)
	select {
	case <-s.flushed:
	case <-time.After(parting / 2):
	}
	return s.Conn.Close()
}
