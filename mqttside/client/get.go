package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
)

const (
	// pollWait is how long each get of Consume waits.
	pollWait = 30 * time.Second
	// readFieldBytes is room for the first line of a read's reply.
	readFieldBytes = 200
)

// Source says which message to get.
type Source struct {
	// Queue names a queue, or App an application instance. Set one of them.
	Queue, App string
	// Session asks for the messages of one session of the queue.
	Session string
	// Wait is how long to wait for a message.
	Wait time.Duration
}

// Delivery is a message that a transaction has got. Its body can be read until
// the transaction ends.
type Delivery struct {
	// ID is the same each time that the message is delivered.
	ID string
	// From is the authenticated sender.
	From string
	// Size is the length of the body.
	Size int64
	// Deliveries counts from 1.
	Deliveries int

	Props      []Property
	Type, Corr string
	ReplyTo    string
	Priority   uint8
	Session    string
	End        bool
	// Topic is set if the message was published.
	Topic string
	// Origin and Reason say where a dead letter came from, and why.
	Origin, Reason string

	tx   *Tx
	id   queueside.ID
	head []byte
}

// Get takes the next message, or returns ErrEmpty. Commit removes the message,
// so save it first; Backout returns it to its queue.
func (tx *Tx) Get(ctx context.Context, from Source) (*Delivery, error) {
	if err := tx.ready(ctx); err != nil {
		return nil, err
	}
	c, get := tx.client, tx.command(wire.Get)
	get.Queue, get.App.Text, get.Message.Session, get.Wait = from.Queue, from.App, from.Session, from.Wait
	// Percent-encoding can make the message's fields three times as long.
	get.Max = min(c.options.FragmentBytes+4*wire.MaxHeaderBytes, c.payloadRoom())
	reply, err := c.exchange(ctx, get)
	if err != nil {
		return nil, tx.fail(err)
	}
	m := reply.Message
	if m == nil {
		return nil, ErrEmpty
	}
	tx.count++
	return &Delivery{
		ID: m.ID.String(), From: m.From, Size: m.Size(), Deliveries: int(m.Deliveries),
		Props: m.Props, Type: m.Type, Corr: m.Corr, ReplyTo: m.ReplyTo, Priority: m.Priority,
		Session: m.Session, End: m.End, Topic: m.Topic, Origin: m.Extras().Origin, Reason: m.Extras().Reason,
		tx: tx, id: m.ID, head: reply.Body,
	}, nil
}

// Bytes returns the whole body. Use Save for one that may be large.
func (d *Delivery) Bytes(ctx context.Context) ([]byte, error) {
	if int64(len(d.head)) == d.Size {
		return d.head, nil
	}
	var body bytes.Buffer
	if err := d.Save(ctx, &body); err != nil {
		return nil, err
	}
	return body.Bytes(), nil
}

// Save writes the whole body to w, holding only a few fragments at a time. If it
// fails the transaction cannot commit, so the message is not lost.
func (d *Delivery) Save(ctx context.Context, w io.Writer) error {
	_, err := w.Write(d.head)
	if err == nil {
		err = d.copyRange(ctx, w, int64(len(d.head)), d.Size)
	}
	if err != nil {
		return d.tx.fail(err)
	}
	return nil
}

// copyRange writes the bytes from offset up to end, with reads in a pipeline.
func (d *Delivery) copyRange(ctx context.Context, w io.Writer, offset, end int64) error {
	c := d.tx.client
	stride := int64(c.options.FragmentBytes)
	var inFlight []*request
	defer func() { c.outbox.abandon(ErrFinished, inFlight...) }()
	for asked := offset; offset < end; {
		for ; asked < end && len(inFlight) < transferWindow; asked += stride {
			read := d.tx.command(wire.Read)
			read.MessageID, read.Offset = d.id, asked
			read.Max = min(int(min(stride, end-asked))+readFieldBytes, c.payloadRoom())
			r, err := c.start(ctx, read)
			if err != nil {
				return err
			}
			inFlight = append(inFlight, r)
		}
		reply, err := c.result(ctx, inFlight[0])
		if err != nil {
			return err
		}
		if len(reply.Body) == 0 || reply.Offset != offset {
			return fmt.Errorf("the gateway sent nothing for offset %d of message %s", offset, d.ID)
		}
		// A read's max covers its fields too, so it brings a little more than was
		// wanted, or less if the gateway has a lower limit.
		next := min(offset+stride, end)
		body := reply.Body[:min(int64(len(reply.Body)), next-offset)]
		if _, err := w.Write(body); err != nil {
			return err
		}
		if err := d.copyRange(ctx, w, offset+int64(len(body)), next); err != nil {
			return err
		}
		inFlight, offset = inFlight[1:], next
	}
	return nil
}

// Take gets one message in a transaction of its own, or returns ErrEmpty. If
// handle returns nil, the message is removed in one commit with whatever handle
// added to tx. Otherwise it goes back to its queue, and Take returns the error.
func (c *Client) Take(ctx context.Context, from Source, handle func(tx *Tx, d *Delivery) error) error {
	tx := c.Begin(0)
	d, err := tx.Get(ctx, from)
	if err == nil {
		err = handle(tx, d)
	} else if Code(err) == queueside.TxFinished {
		err = ErrEmpty // An outage outlasted the transaction while it waited.
	}
	if err != nil {
		tx.Abandon(ctx)
		return err
	}
	// The work is done, so it is committed even if ctx has just ended.
	graced, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() {
		time.AfterFunc(tidyPatience, func() { cancel(context.Cause(ctx)) })
	})()
	return tx.Commit(graced)
}

// Consume calls Take for one message after another, until ctx ends or something
// fails. It always waits for messages, whatever from.Wait is.
func (c *Client) Consume(ctx context.Context, from Source, handle func(tx *Tx, d *Delivery) error) error {
	from.Wait = pollWait
	for {
		got := false
		err := c.Take(ctx, from, func(tx *Tx, d *Delivery) error {
			got = true
			return handle(tx, d)
		})
		if err != nil && (got || !errors.Is(err, ErrEmpty)) {
			return err
		}
	}
}
