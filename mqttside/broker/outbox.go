package broker

import (
	"bytes"
	"errors"
	"math"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

const (
	// windowJobs and windowBytes bound what a connection has waiting for the
	// writer. Past allJobsBytes in all, each may have one job.
	windowJobs   = receiveMaximum
	windowBytes  = 8 << 20
	allJobsBytes = 256 << 20

	// framedWriteBytes is the step in which progress is seen through TLS and
	// WebSocket, where a write that has timed out cannot go on.
	framedWriteBytes = 32 << 10
	// linger is how long a client has to take its last output and hang up.
	linger = 500 * time.Millisecond
)

// segment is encoded packets. The last may lack its body, which then follows.
type segment struct {
	packets *bytes.Buffer
	body    *streamedBody
}

// Buffers are shared, so that an idle connection holds none. In one pool, every
// device's short reply would come to have a buffer that a subscriber had grown.
var shortBuffers, longBuffers = sync.Pool{New: newBuffer}, sync.Pool{New: newBuffer}

const shortBytes = 4 << 10

func newBuffer() any { return new(bytes.Buffer) }

func newSegment(expectedBytes int64) segment {
	buffer, _ := buffersFor(expectedBytes).Get().(*bytes.Buffer)
	return segment{packets: buffer}
}

func buffersFor(size int64) *sync.Pool {
	if size <= shortBytes {
		return &shortBuffers
	}
	return &longBuffers
}

func (s segment) recycle() {
	if s.packets.Reset(); s.packets.Cap() <= 2*roomBytes {
		buffersFor(int64(s.packets.Cap())).Put(s.packets)
	}
}

func (s segment) bodyBytes() int64 {
	if s.body == nil {
		return 0
	}
	return s.body.message.Size()
}

// outbox writes a connection's output, with a goroutine only while there is
// some. It also keeps the window that holds back the connection's reader.
type outbox struct {
	c *conn
	// load is the bytes still to write, with those of streamed bodies.
	load atomic.Int64

	mu      sync.Mutex // guards the rest
	changed sync.Cond
	stream  net.Conn
	direct  *directWriter
	queue   []segment
	// unsent is the part of load that is in memory.
	unsent         int
	jobs, jobBytes int
	// closing refuses more output, and closed says that none is left.
	flushing, closing, closed bool
	// wanted says that the writer waits for the outbox to empty.
	wanted bool
}

func (o *outbox) init(c *conn) { o.c, o.stream, o.changed.L = c, c.socket, &o.mu }

// attach names the stream that carries MQTT, before any output.
func (o *outbox) attach(stream net.Conn) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.closing {
		o.stream, o.direct = stream, newDirectWriter(stream)
	}
}

// admit waits until the window has room for a job.
func (o *outbox) admit(t *ticket) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.unsent > windowBytes || o.jobs > 1 && (o.jobs >= windowJobs || o.jobBytes > windowBytes || o.c.b.unrun.Load() > allJobsBytes) {
		o.changed.Wait()
	}
	o.jobs++
	o.jobBytes += t.packetBytes + t.replyBytes
	o.c.b.unrun.Add(int64(t.packetBytes))
}

func (o *outbox) retire(t *ticket) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.jobs--
	o.jobBytes -= t.packetBytes + t.replyBytes
	o.c.b.unrun.Add(-int64(t.packetBytes))
	o.changed.Signal()
}

// pong answers a PINGREQ, which need not wait for the store.
func (o *outbox) pong() {
	o.mu.Lock()
	for o.unsent > windowBytes {
		o.changed.Wait()
	}
	o.mu.Unlock()
	s := newSegment(0)
	(&packets.FixedHeader{Type: packets.Pingresp}).Encode(s.packets)
	o.send(&heldOutput{segments: []segment{s}}, true)
}

// close ends the connection once its output has been written.
func (o *outbox) close() { o.send(&heldOutput{last: true}, false) }

// wait returns when the outbox has closed.
func (o *outbox) wait() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for !o.closed {
		o.changed.Wait()
	}
}

// send takes over the output's segments, and never blocks. If atOnce, the caller
// spends a system call on trying to write them itself.
func (o *outbox) send(output *heldOutput, atOnce bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closing {
		return
	}
	if atOnce && !o.flushing && o.direct != nil && len(output.segments) > 0 {
		first := output.segments[0].packets
		first.Next(o.direct.write(first.Bytes()))
	}
	for _, s := range output.segments {
		o.enqueue(s)
	}
	o.closing, o.wanted = output.last, o.wanted || output.wantsRoom
	switch {
	case o.flushing:
	case len(o.queue) > 0 || o.closing:
		o.flushing = true
		go o.flush()
	default:
		o.emptied()
	}
}

func (o *outbox) enqueue(s segment) {
	o.account(s.packets.Len(), s.bodyBytes())
	switch last := len(o.queue) - 1; {
	case s.packets.Len() == 0 && s.body == nil:
		s.recycle()
	case last >= 0 && o.queue[last].body == nil:
		o.queue[last].packets.Write(s.packets.Bytes())
		o.queue[last].body = s.body
		s.recycle()
	default:
		o.queue = append(o.queue, s)
	}
}

func (o *outbox) account(inMemory int, streamed int64) {
	if inMemory != 0 || streamed != 0 {
		o.unsent += inMemory
		o.load.Add(int64(inMemory) + streamed)
		o.c.b.unsent.Add(int64(inMemory))
	}
}

func (o *outbox) emptied() {
	if o.wanted {
		o.wanted = false
		o.c.wake()
	}
}

// flush writes until nothing is left.
func (o *outbox) flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.queue) > 0 {
		s := o.queue[0]
		o.queue = append(o.queue[:0], o.queue[1:]...)
		o.mu.Unlock()
		err := o.write(s.packets.Bytes())
		if err == nil && s.body != nil {
			err = s.body.copyTo(o.write)
		}
		o.mu.Lock()
		o.account(-s.packets.Len(), -s.bodyBytes())
		s.recycle()
		o.changed.Signal()
		if err != nil {
			o.account(-o.unsent, 0)
			o.queue, o.closing = nil, true
		}
	}
	if o.closing {
		o.hangUp()
		return
	}
	o.flushing, o.queue = false, o.queue[:0:min(cap(o.queue), 1)]
	clear(o.queue[:cap(o.queue)])
	o.emptied()
}

// write fails if the client takes nothing for the length of the write timeout.
func (o *outbox) write(data []byte) error {
	plain := o.stream == o.c.socket
	for len(data) > 0 {
		piece := data
		if !plain {
			piece = data[:min(len(data), framedWriteBytes)]
		}
		_ = o.stream.SetWriteDeadline(time.Now().Add(o.c.b.timeouts.write)) // The write reports a closed stream.
		n, err := o.stream.Write(piece)
		if slow := plain && n > 0 && errors.Is(err, os.ErrDeadlineExceeded); err != nil && !slow {
			return err
		}
		data = data[n:]
	}
	return o.stream.SetWriteDeadline(time.Time{})
}

// hangUp ends the output, and gives the reader a moment to see the input end.
func (o *outbox) hangUp() {
	o.load.Store(math.MaxInt32) // There is never room again.
	o.mu.Unlock()
	time.AfterFunc(linger, func() { _ = o.c.socket.Close() })
	if stream, ok := o.stream.(interface{ CloseWrite() error }); ok {
		_ = stream.CloseWrite()
	} else {
		_ = o.stream.Close()
	}
	o.mu.Lock()
	o.closed = true
	o.changed.Signal()
}
