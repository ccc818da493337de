package call

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/txgate/txgate/queueside/manager"
)

const (
	maxDatagram = 65507
	// rebindFor is how long an instance tries to take its UDP port again.
	rebindFor = 5 * time.Second
)

// link is an instance's own connection to a service.
type link struct {
	conn net.Conn
	// ended is closed once the instance has been told that it is over.
	ended chan struct{}
}

// write sends a call on the instance's connection, which it opens if need be.
func (r *runner) write(ctx context.Context, s *service, body []byte) error {
	l := r.links[s.name]
	if l != nil {
		select {
		case <-l.ended:
			l = nil
		default:
		}
	}
	if l == nil {
		var err error
		if l, err = r.open(ctx, s); err != nil {
			return err
		}
	}
	deadline, _ := ctx.Deadline()
	_ = l.conn.SetWriteDeadline(deadline) // A failure shows in Write.
	_, err := l.conn.Write(s.frame(body))
	if err != nil && !s.udp {
		_ = l.conn.Close()
		<-l.ended
	}
	return err
}

// open connects, and records the connection before anything is sent on it.
func (r *runner) open(ctx context.Context, s *service) (*link, error) {
	var conn net.Conn
	var err error
	port := tcpConnection
	if s.udp {
		conn, port, err = r.t.ports.dial(ctx, s.address)
	} else {
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", s.address)
	}
	if err != nil {
		return nil, err
	}
	err = r.update(func(tx *manager.Tx, in *instance) {
		in.ports[s.name] = port
		in.save(tx)
	})
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return r.listen(s, conn, port), nil
}

// resume takes a UDP port again after a restart.
func (r *runner) resume(name string, port int) {
	s := r.t.services[name]
	if s == nil || !s.udp {
		r.closed(name, "The service has changed. Call again.")
		return
	}
	conn, err := backoff.Retry(r.ctx, func() (net.Conn, error) { return dialFrom(r.ctx, s.address, port) },
		backoff.WithBackOff(backoff.NewConstantBackOff(rebindFor/25)), backoff.WithMaxElapsedTime(rebindFor))
	if err != nil {
		r.closed(name, "The instance could not take its port again. Call again.")
		return
	}
	r.listen(s, conn, port)
}

func (r *runner) closed(service, sentence string) {
	r.keep(notice(service, noticeClosed, "", sentence), func(tx *manager.Tx, in *instance) {
		delete(in.ports, service)
		in.save(tx)
	})
}

// listen keeps whatever comes back on a connection, until it ends.
func (r *runner) listen(s *service, conn net.Conn, port int) *link {
	l := &link{conn: conn, ended: make(chan struct{})}
	r.links[s.name] = l
	forget := context.AfterFunc(r.ctx, func() { _ = conn.Close() })
	r.t.workers.Go(func() {
		defer close(l.ended)
		var err error
		if s.udp {
			err = r.readDatagrams(s, conn)
		} else {
			err = r.readStream(s, conn)
		}
		forget()
		r.t.ports.reserve(port)
		_ = conn.Close()
		if errors.Is(err, io.EOF) {
			r.closed(s.name, "The server closed the connection.")
		} else {
			r.closed(s.name, "The connection ended: "+brief(err))
		}
	})
	return l
}

func (r *runner) readDatagrams(s *service, conn net.Conn) error {
	// One byte more than an answer may have shows that it was cut.
	buffer := make([]byte, min(maxDatagram, s.MaxAnswer)+1)
	for {
		n, err := conn.Read(buffer)
		switch {
		case errors.Is(err, syscall.ECONNREFUSED):
			r.keep(notice(s.name, noticeFailed, "", "Nothing listens at the service's port. Call again later."), nil)
		case err != nil:
			return err
		case n == len(buffer):
			r.keep(notice(s.name, noticeFailed, "", "The call failed: "+s.tooLong().Error()), nil)
		default:
			r.keep(answer(s.name, bytes.Clone(buffer[:n])), nil)
		}
	}
}

func (r *runner) readStream(s *service, conn net.Conn) error {
	reader := bufio.NewReader(conn)
	for {
		body, err := s.unframe(reader)
		if err != nil {
			return err
		}
		r.keep(answer(s.name, body), nil)
	}
}
