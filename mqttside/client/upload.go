package client

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
)

// transferWindow is the most fragments or reads of one message in flight.
const transferWindow = 32

// startOperation returns the request whose reply decides the operation. A large
// body has been uploaded by then.
func (c *Client) startOperation(ctx context.Context, tx string, op *Operation) (*request, error) {
	size, source := c.options.FragmentBytes, op.message.Stream
	if op.destination.Verb == wire.Call {
		size = c.options.PacketBytes // No fragment goes to a service; queue refuses a longer body.
	}
	whole := func(body []byte) (*request, error) {
		r, err := c.start(ctx, &wire.Command{Operation: op.wire(body), Tx: wire.Name{Text: tx}})
		if err == nil && op.message.Progress != nil {
			op.message.Progress(int64(len(body)))
		}
		return r, err
	}
	if source == nil {
		if len(op.message.Body) <= size || op.destination.Verb == wire.Call {
			return whole(op.message.Body)
		}
		source = bytes.NewReader(op.message.Body)
	}

	u := &upload{client: c, op: op, tx: tx, msg: c.NewName(), source: source, buffer: make([]byte, size)}
	u.open()
	body, last, err := u.read()
	switch {
	case err != nil:
		return nil, err
	case last || op.destination.Verb == wire.Call:
		return whole(body)
	}
	r, err := u.run(ctx, body)
	c.outbox.abandon(err, u.inFlight...)
	if err != nil && tx == "" && u.stored > 0 && !errors.Is(err, ErrUnknownOutcome) && !errors.Is(err, ErrTimeout) {
		u.discard(ctx)
	}
	return r, err
}

// discard frees the parts of a lone message that will never be finished, which
// would otherwise take up room for a day. Part 1 with other content does that.
func (u *upload) discard(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyPatience)
	defer cancel()
	_, _ = u.client.exchange(ctx, u.fragment(1, nil))
}

// upload sends one message in fragments.
type upload struct {
	client  *Client
	op      *Operation
	tx, msg string

	source io.Reader
	reader *bufio.Reader
	buffer []byte
	// seeker is nil if the source cannot go back to origin, the body's start.
	seeker io.Seeker
	origin int64

	inFlight []*request
	stored   int64
}

// open starts reading, and notes where the source starts if it can go back there.
func (u *upload) open() {
	if seeker, ok := u.source.(io.Seeker); ok {
		if origin, err := seeker.Seek(0, io.SeekCurrent); err == nil { // A pipe cannot.
			u.seeker, u.origin = seeker, origin
		}
	}
	u.reader = bufio.NewReader(u.source)
}

// read returns the next fragment's body, and whether the source ends there.
func (u *upload) read() (body []byte, last bool, err error) {
	// io.ReadFull would pass a source's own ErrUnexpectedEOF off as its end.
	n := 0
	for n < len(u.buffer) && err == nil {
		var more int
		more, err = u.reader.Read(u.buffer[n:])
		n += more
	}
	if err == nil {
		_, err = u.reader.Peek(1)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, false, fmt.Errorf("reading the body: %w", err)
	}
	return u.buffer[:n], err != nil, nil
}

func (u *upload) fragment(part uint32, body []byte) *wire.Command {
	command := &wire.Command{Tx: wire.Name{Text: u.tx}, Msg: wire.Name{Text: u.msg}, Part: part}
	if part == 1 {
		command.Operation = u.op.wire(nil)
	}
	command.Verb, command.Message.Body = wire.Fragment, body
	return command
}

// run sends the first fragment alone, since its destination may be refused, and
// the last alone, so that its reply is the verdict.
func (u *upload) run(ctx context.Context, body []byte) (_ *request, err error) {
	hash, part, last := sha256.New(), uint32(1), false
	for ; !last; part++ {
		hash.Write(body)
		if err = u.send(ctx, part, body); err != nil {
			return nil, err
		}
		allowed := transferWindow
		if part == 1 {
			allowed = 0
		}
		if err = u.settle(ctx, allowed, u.progress); err != nil {
			return nil, err
		}
		if body, last, err = u.read(); err != nil {
			return nil, err
		}
	}
	if err = u.settle(ctx, 0, u.progress); err != nil {
		return nil, err
	}
	hash.Write(body)
	return u.complete(ctx, u.lastFragment(part, body, hash.Sum(nil)))
}

func (u *upload) lastFragment(part uint32, body, checksum []byte) *wire.Command {
	command := u.fragment(part, bytes.Clone(body))
	command.Last, command.SHA256 = true, checksum
	return command
}

// complete sends the last fragment, and fills any gaps that it meets.
func (u *upload) complete(ctx context.Context, final *wire.Command) (_ *request, err error) {
	var mended []wire.PartRange
	defer func() {
		// Any part that fills a gap may be the one that commits.
		if err != nil && mended != nil && u.tx == "" && Code(err) == "" && !errors.Is(err, ErrUnknownOutcome) {
			err = fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
		}
	}()
	for {
		r, err := u.client.start(ctx, final)
		if err != nil {
			return nil, err
		}
		reply, err := u.client.result(ctx, r)
		if err == nil {
			u.progress(len(final.Message.Body))
		}
		if Code(err) != queueside.FragmentMissing || u.seeker == nil || slices.Equal(reply.Missing, mended) {
			return r, err
		}
		mended = reply.Missing
		if err := u.mend(ctx, mended); err != nil {
			return nil, err
		}
	}
}

// mend sends parts again. The checksum catches a source that has changed.
func (u *upload) mend(ctx context.Context, gaps []wire.PartRange) error {
	for _, gap := range gaps {
		if _, err := u.seeker.Seek(u.origin+int64(gap.First-1)*int64(len(u.buffer)), io.SeekStart); err != nil {
			return fmt.Errorf("reading the body again: %w", err)
		}
		u.reader.Reset(u.source)
		for part := gap.First; part <= gap.Last; part++ {
			body, _, err := u.read()
			if err == nil {
				err = u.send(ctx, part, body)
			}
			if err == nil {
				err = u.settle(ctx, transferWindow, func(int) {})
			}
			if err != nil {
				return err
			}
		}
	}
	return u.settle(ctx, 0, func(int) {})
}

func (u *upload) send(ctx context.Context, part uint32, body []byte) error {
	r := u.client.encode(u.fragment(part, body))
	r.commits = false // The reply to the last part is the verdict.
	if err := u.client.queue(ctx, r); err != nil {
		return err
	}
	u.inFlight = append(u.inFlight, r)
	return nil
}

// settle takes the replies that have come, and waits until at most allowed
// fragments are in flight.
func (u *upload) settle(ctx context.Context, allowed int, stored func(bytes int)) error {
	for len(u.inFlight) > allowed || len(u.inFlight) > 0 && isClosed(u.inFlight[0].done) {
		if _, err := u.client.result(ctx, u.inFlight[0]); err != nil {
			return err
		}
		u.inFlight = u.inFlight[1:]
		stored(len(u.buffer))
	}
	return nil
}

func (u *upload) progress(bytes int) {
	if u.stored += int64(bytes); u.op.message.Progress != nil {
		u.op.message.Progress(u.stored)
	}
}
