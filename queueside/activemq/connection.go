package activemq

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"sync"

	"github.com/txgate/txgate/queueside/activemq/stomp"
)

// inboxBytes is how much of a subscription's messages is read ahead.
const inboxBytes = 16 << 20

var errUnanswered = errors.New("the broker did not answer")

// connection pipelines requests and gathers their receipts. It reads on its own
// goroutine, so that the broker is never kept from writing while we are.
type connection struct {
	d    *Driver
	conn *stomp.Conn
	lost chan struct{}
	// arrived signals a change of inbox.
	arrived chan struct{}

	mu      sync.Mutex // guards the rest
	changed sync.Cond
	// asked holds an answer to each request since the last call of answers. The
	// first has the receipt number base.
	asked []error
	base  int
	inbox []*stomp.Frame
	bytes int
	// err is why the connection ended.
	err error
}

func newConnection(d *Driver, conn *stomp.Conn) *connection {
	c := &connection{d: d, conn: conn, lost: make(chan struct{}), arrived: make(chan struct{}, 1)}
	c.changed.L = &c.mu
	go func() {
		for c.note(conn.Read()) {
		}
	}()
	return c
}

// note takes what was read, and reports whether to read on.
func (c *connection) note(f *stomp.Frame, err error) bool {
	if err != nil {
		c.end(err)
		return false
	}
	receipt, unnumbered := strconv.Atoi(f.Get("receipt-id"))
	if f.Command == "ERROR" && unnumbered != nil {
		c.end(f.Err())
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if f.Command == "MESSAGE" {
		c.inbox, c.bytes = append(c.inbox, f), c.bytes+len(f.Body)
		select {
		case c.arrived <- struct{}{}:
		default:
		}
		for c.bytes > inboxBytes && c.err == nil {
			c.changed.Wait()
		}
	} else if at := receipt - c.base; unnumbered == nil && at >= 0 && at < len(c.asked) {
		if c.asked[at] = f.Err(); at == len(c.asked)-1 {
			c.changed.Broadcast()
		}
	}
	return c.err == nil
}

func (c *connection) end(err error) {
	c.conn.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.err = err
		close(c.lost)
		c.changed.Broadcast()
	}
}

func (c *connection) Lost() <-chan struct{} { return c.lost }

func (c *connection) Close() { c.end(errors.New("the connection was closed")) }

// until ends the connection if the context ends before stop is called.
func (c *connection) until(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() { c.end(ctx.Err()) })
}

// receipt makes the header that asks for the next request's answer.
func (c *connection) receipt() stomp.Header {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.asked = append(c.asked, errUnanswered)
	return stomp.Header{Name: "receipt", Value: strconv.Itoa(c.base + len(c.asked) - 1)}
}

// ask writes a request, whose answer the next call of answers returns.
func (c *connection) ask(command string, body []byte, headers ...stomp.Header) {
	c.conn.Write(command, body, append(headers, c.receipt())...)
}

// begin asks for a transaction, and returns the header that names it.
func (c *connection) begin() stomp.Header {
	receipt := c.receipt()
	transaction := stomp.Header{Name: "transaction", Value: receipt.Value}
	c.conn.Write("BEGIN", nil, transaction, receipt)
	return transaction
}

// answers waits for the last request's answer, and returns those of all since
// the previous call. The broker answers in order, so one that is missing by then
// was held back. If the connection ends, those that are missing are errUnanswered.
func (c *connection) answers() ([]error, error) {
	flushed := c.conn.Flush()
	c.mu.Lock()
	defer c.mu.Unlock()
	unanswered := func(answer error) bool { return errors.Is(answer, errUnanswered) }
	// After a failed write the reader ends too, perhaps with the broker's reason.
	for unanswered(c.asked[len(c.asked)-1]) && c.err == nil {
		c.changed.Wait()
	}
	answers := c.asked
	c.asked, c.base = nil, c.base+len(answers)
	if unanswered(answers[len(answers)-1]) {
		return answers, cmp.Or(c.err, flushed)
	}
	for i, answer := range answers {
		if unanswered(answer) {
			answers[i] = errHeldBack
		}
	}
	return answers, nil
}

// confirm is answers for requests that must all succeed.
func (c *connection) confirm() error {
	answers, err := c.answers()
	return cmp.Or(err, cmp.Or(answers...))
}

// subscribe starts the connection's one subscription.
func (c *connection) subscribe(queue, ack string, prefetch int) error {
	c.ask("SUBSCRIBE", nil, queueDestination(queue), stomp.Header{Name: "id", Value: "1"},
		stomp.Header{Name: "ack", Value: ack}, stomp.Header{Name: "activemq.prefetchSize", Value: strconv.Itoa(prefetch)})
	return c.confirm()
}

// messages waits for a message, and returns all that have come.
func (c *connection) messages(ctx context.Context) ([]*stomp.Frame, error) {
	for {
		c.mu.Lock()
		frames, err := c.inbox, c.err
		c.inbox, c.bytes = nil, 0
		c.changed.Broadcast()
		c.mu.Unlock()
		if err != nil || len(frames) > 0 {
			return frames, err
		}
		select {
		case <-c.arrived:
		case <-c.lost:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// acknowledgement makes the header of an ACK for a message.
func acknowledgement(message *stomp.Frame) stomp.Header {
	return stomp.Header{Name: "id", Value: message.Get("ack")}
}
