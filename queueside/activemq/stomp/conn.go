package stomp

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	bufferBytes    = 64 << 10
	defaultMaxBody = 256 << 20
	// beatsPerTimeout heartbeats must go missing before a side gives up.
	beatsPerTimeout = 5
)

// Options say how to connect.
type Options struct {
	// Address is a host and port.
	Address string
	// TLS is nil for plain TCP.
	TLS            *tls.Config
	User, Password string
	// ClientID, if set, is refused to a second connection while this one lives.
	ClientID string
	// Timeout, if set, turns heartbeats on: each side ends the connection when the
	// other has been silent for that long.
	Timeout time.Duration
	// MaxBody bounds the body of a frame that is read. It defaults to 256 MiB.
	MaxBody int64
}

// Conn is a connection that has logged in. One goroutine may read while others write.
type Conn struct {
	socket  *timedConn
	reader  *bufio.Reader
	maxBody int64
	closed  chan struct{}
	close   sync.Once

	mu     sync.Mutex // guards writer
	writer *bufio.Writer
}

// Dial connects and logs in. A refusal by the broker is an *Error.
func Dial(ctx context.Context, options Options) (*Conn, error) {
	dial := (&net.Dialer{}).DialContext
	if options.TLS != nil {
		dial = (&tls.Dialer{Config: options.TLS}).DialContext
	}
	raw, err := dial(ctx, "tcp", options.Address)
	if err != nil {
		return nil, err
	}
	socket := &timedConn{Conn: raw, heard: make(chan struct{}, 1)}
	c := &Conn{
		socket: socket, maxBody: cmp.Or(options.MaxBody, defaultMaxBody), closed: make(chan struct{}),
		reader: bufio.NewReaderSize(socket, bufferBytes), writer: bufio.NewWriterSize(socket, bufferBytes),
	}
	defer context.AfterFunc(ctx, c.Close)()
	if err := c.logIn(&options); err != nil {
		c.Close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	return c, nil
}

func (c *Conn) logIn(options *Options) error {
	host, _, _ := net.SplitHostPort(options.Address)
	beat := options.Timeout / beatsPerTimeout
	// ActiveMQ allows no lateness, so we promise less than we send.
	headers := []Header{
		{"accept-version", "1.2"}, {"host", host},
		{"heart-beat", fmt.Sprintf("%d,%d", options.Timeout.Milliseconds(), beat.Milliseconds())},
	}
	if options.User != "" {
		headers = append(headers, Header{"login", options.User}, Header{"passcode", options.Password})
	}
	if options.ClientID != "" {
		headers = append(headers, Header{"client-id", options.ClientID})
	}
	c.Write("CONNECT", nil, headers...)
	if err := c.Flush(); err != nil {
		return err
	}
	f, err := c.Read()
	if err != nil {
		return err
	}
	if f.Command != "CONNECTED" {
		return cmp.Or(f.Err(), fmt.Errorf("the server answered CONNECT with %.40q; check that it speaks STOMP", f.Command))
	}
	if beat > 0 {
		sends, _, _ := strings.Cut(f.Get("heart-beat"), ",")
		if every, _ := strconv.Atoi(sends); every > 0 {
			c.socket.timeout.Store(int64(beatsPerTimeout * max(beat, time.Duration(every)*time.Millisecond)))
		}
		go c.beat(beat)
	}
	return nil
}

// beat also answers each read with a heartbeat, which carries TCP's acknowledgement.
// ActiveMQ leaves Nagle's algorithm on, so its next frame would wait 40 ms for that.
func (c *Conn) beat(every time.Duration) {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-c.socket.heard:
		case <-c.closed:
			return
		}
		c.mu.Lock()
		_ = c.writer.WriteByte('\n')
		_ = c.writer.Flush() // The reader finds out.
		c.mu.Unlock()
	}
}

// Write buffers a frame; Flush reports any failure. A body that is not nil gets
// a content-length, which makes it a BytesMessage.
func (c *Conn) Write(command string, body []byte, headers ...Header) {
	size := int64(len(body))
	if body == nil {
		size = -1
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	writeHead(c.writer, command, headers, size)
	_, _ = c.writer.Write(body)
	_ = c.writer.WriteByte(0)
}

// WriteFrom is Write for a body that is streamed. After an error, close the connection.
func (c *Conn) WriteFrom(command string, body io.Reader, size int64, headers ...Header) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	writeHead(c.writer, command, headers, size)
	if _, err := io.CopyN(c.writer, body, size); err != nil {
		return err
	}
	return c.writer.WriteByte(0)
}

// Flush sends the frames that were written.
func (c *Conn) Flush() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.writer.Flush()
}

// Read returns the next frame. An ERROR is a frame like any other; see Frame.Err.
func (c *Conn) Read() (*Frame, error) { return readFrame(c.reader, c.maxBody) }

// Close ends the connection, and with it any transaction. It may be called again.
func (c *Conn) Close() {
	c.close.Do(func() {
		close(c.closed)
		_ = c.socket.Close()
	})
}

// timedConn fails a read after a silence.
type timedConn struct {
	net.Conn
	timeout atomic.Int64
	// heard signals a read.
	heard chan struct{}
}

func (c *timedConn) Read(b []byte) (int, error) {
	if timeout := time.Duration(c.timeout.Load()); timeout > 0 {
		_ = c.SetReadDeadline(time.Now().Add(timeout))
	}
	n, err := c.Conn.Read(b)
	select {
	case c.heard <- struct{}{}:
	default:
	}
	return n, err
}
