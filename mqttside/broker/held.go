package broker

import (
	"bytes"
	"context"
	"errors"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

const (
	// roomBytes is the output at which a connection is sent no more messages.
	// Once all connections have allOutputBytes, it is tightRoomBytes.
	roomBytes      = 1 << 20
	tightRoomBytes = 16 << 10
	allOutputBytes = 64 << 20

	// pageBytes is how much of a streamed body is read at a time.
	pageBytes = 256 << 10

	// fewConnections is how many the writer writes to itself. More are left to
	// their own goroutines, so that the next group can start.
	fewConnections = 4
)

// heldOutput is what a group has for a connection, until it is durable.
type heldOutput struct {
	segments []segment
	// load is the bytes of its messages, and earlierLoad that of the last output.
	load, earlierLoad int64
	touched           bool
	// wantsRoom asks for a wake once all is written, and last for the close.
	wantsRoom, last bool
}

// touch has the connection's held output released after the sync.
func (c *conn) touch(tx *manager.Tx) {
	if c.held.touched {
		return
	}
	c.held.touched = true
	if c.b.touched = append(c.b.touched, c); len(c.b.touched) == 1 {
		tx.After(c.b.release)
	}
}

// nextPacket returns the buffer to append one packet to.
func (c *conn) nextPacket(tx *manager.Tx) *bytes.Buffer {
	c.touch(tx)
	c.b.counters.sent.Add(1)
	h := &c.held
	if n := len(h.segments); n == 0 || h.segments[n-1].body != nil {
		h.segments = append(h.segments, newSegment(h.earlierLoad))
	}
	return h.segments[len(h.segments)-1].packets
}

func (b *Broker) release(err error) {
	for _, c := range b.touched {
		if err == nil {
			c.out.send(&c.held, len(b.touched) <= fewConnections)
		} else {
			c.abort()
		}
		clear(c.held.segments)
		c.held = heldOutput{segments: c.held.segments[:0], earlierLoad: c.held.load}
	}
	clear(b.touched)
	b.touched, b.heldBytes = b.touched[:0], 0
}

func (b *Broker) memoryIsTight() bool { return b.heldBytes+b.unsent.Load() > allOutputBytes }

// hasRoom reports whether the connection's output can take another message. If
// not, pump runs once it can.
func (c *conn) hasRoom(tx *manager.Tx) bool {
	load := c.held.load + c.out.load.Load()
	if load < tightRoomBytes || load < roomBytes && !c.b.memoryIsTight() {
		return true
	}
	c.touch(tx)
	c.held.wantsRoom = true
	return false
}

// mayCopy reports whether a body is to be copied to the output, not streamed.
func (b *Broker) mayCopy(msg *queueside.Message) bool {
	size := msg.Size()
	return size <= tightRoomBytes || (size <= pageBytes || size == int64(len(msg.Body))) && !b.memoryIsTight()
}

// wake has pump run in a job of its own. Any goroutine may call it.
func (c *conn) wake() { c.b.gateway.Manager.Submit(manager.Func(c.pump)) }

// pump goes on with whatever waited for room or for an acknowledgement.
func (c *conn) pump(tx *manager.Tx) {
	if c.session == nil {
		return
	}
	c.resend(tx)
	if c.behind {
		c.catchUp(tx)
	}
	for _, consumer := range c.consumers {
		if consumer.declined {
			consumer.declined = false
			tx.Stir(consumer.queue)
		}
	}
	c.replay(tx)
}

var errFlightOver = errors.New("the message is no longer in flight")

// streamedBody is the body of a claimed message, which goes from the store to
// the socket a page at a time.
type streamedBody struct {
	c       *conn
	id      uint16
	message *queueside.Message
}

// copyTo runs on the outbox's goroutine.
func (s *streamedBody) copyTo(write func([]byte) error) error {
	for offset := int64(0); offset < s.message.Size(); offset += pageBytes {
		var page []byte
		err := s.c.b.gateway.Manager.Do(context.Background(), func(tx *manager.Tx) { page = s.read(tx, offset) })
		if err != nil {
			return err
		}
		if page == nil {
			return errFlightOver
		}
		if err := write(page); err != nil {
			return err
		}
	}
	return nil
}

// read returns nil if the claim has ended, since the body may have gone with it.
func (s *streamedBody) read(tx *manager.Tx, offset int64) []byte {
	f := s.c.flights.byID[s.id]
	if f.claim == nil || &f.claim.Message != s.message {
		return nil
	}
	page := tx.ReadBody(s.message, offset, pageBytes)
	if f.awaits == nothing && offset+pageBytes >= s.message.Size() {
		s.c.land(tx, s.id, f, false)
		s.c.pump(tx)
	}
	return page
}
