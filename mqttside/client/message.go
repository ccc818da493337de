package client

import (
	"context"
	"io"
	"time"

	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
)

// Property is a named value that travels with a message.
type Property = queueside.Property

// Message is what a sender sets. Every field is optional.
type Message struct {
	Body []byte
	// Stream is read to its end in place of Body, a fragment at a time. If it
	// can seek, the upload also survives the gateway's forgetting old parts.
	Stream io.Reader
	// Progress is told how many bytes of the body have gone so far.
	Progress func(bytes int64)

	Props []Property
	// Type is the content type, Corr the correlation id, and ReplyTo a queue.
	Type, Corr, ReplyTo string
	// Priority runs from 0 to 9, and is 4 if nil.
	Priority *uint8
	// Delay and TTL count from the commit.
	Delay, TTL time.Duration
	// Session names an ordered group of messages, and End marks its last.
	Session string
	End     bool
	// Retain keeps a published message for later subscribers.
	Retain bool
}

// Text is a message with this body and nothing else.
func Text(body string) Message { return Message{Body: []byte(body)} }

// Operation is a message and where it goes.
type Operation struct {
	destination wire.Operation
	message     Message
}

// Put is the operation that puts a message on a queue.
func Put(queue string, m Message) Operation {
	return Operation{wire.Operation{Verb: wire.Put, Queue: queue}, m}
}

// Publish is the operation that publishes a message to a topic.
func Publish(topic string, m Message) Operation {
	return Operation{wire.Operation{Verb: wire.Publish, Topic: topic}, m}
}

// Multicast is the operation that puts a message on all of the queues, or none.
func Multicast(queues []string, m Message) Operation {
	return Operation{wire.Operation{Verb: wire.Multicast, Queues: queues}, m}
}

// MulticastGroup is Multicast to a group that the gateway's config names.
func MulticastGroup(group string, m Message) Operation {
	return Operation{wire.Operation{Verb: wire.Multicast, Group: group}, m}
}

// Call is the operation that sends a message to a plain server. The answers wait
// for a Get with this app, which NewName can make. A call must fit one packet.
func Call(service, app string, m Message) Operation {
	return Operation{wire.Operation{Verb: wire.Call, Service: service, App: wire.Name{Text: app}}, m}
}

func (op *Operation) wire(body []byte) wire.Operation {
	w, m := op.destination, &op.message
	w.Message = queueside.Message{
		Body: body, Props: m.Props, Type: m.Type, Corr: m.Corr, ReplyTo: m.ReplyTo,
		Delay: m.Delay, TTL: m.TTL, Session: m.Session, End: m.End, Retain: m.Retain,
	}
	if m.Priority != nil {
		w.Message.Priority, w.HasPriority = *m.Priority, true
	}
	return w
}

// Do commits one operation by itself.
func (c *Client) Do(ctx context.Context, op Operation) error {
	r, err := c.startOperation(ctx, "", &op)
	if err == nil {
		_, err = c.result(ctx, r)
	}
	return err
}

// Put commits one message to a queue.
func (c *Client) Put(ctx context.Context, queue string, m Message) error {
	return c.Do(ctx, Put(queue, m))
}

// Publish commits one message to a topic.
func (c *Client) Publish(ctx context.Context, topic string, m Message) error {
	return c.Do(ctx, Publish(topic, m))
}

// Multicast commits one message to all of the queues, or to none.
func (c *Client) Multicast(ctx context.Context, queues []string, m Message) error {
	return c.Do(ctx, Multicast(queues, m))
}

// CloseApp ends an application instance that Call started.
func (c *Client) CloseApp(ctx context.Context, app string) error {
	_, err := c.exchange(ctx, &wire.Command{Operation: wire.Operation{Verb: wire.Close, App: wire.Name{Text: app}}})
	return err
}

// Batch commits all of the operations, or none. They travel in one packet if
// they fit, and otherwise as a transaction.
func (c *Client) Batch(ctx context.Context, ops ...Operation) error {
	if r := c.encodeBatch(ops); r != nil {
		err := c.queue(ctx, r)
		if err == nil {
			_, err = c.result(ctx, r)
		}
		return err
	}
	tx := c.Begin(0)
	for _, op := range ops {
		if tx.Do(ctx, op) != nil {
			break // Commit reports it.
		}
	}
	return tx.Commit(ctx)
}

// encodeBatch returns nil unless the operations make one packet.
func (c *Client) encodeBatch(ops []Operation) *request {
	batch, size := wire.Command{Operation: verb(wire.Batch), Ops: make([]wire.Operation, len(ops))}, 0
	for i := range ops {
		m := &ops[i].message
		if size += len(m.Body); m.Stream != nil || size > c.payloadRoom() {
			return nil
		}
		batch.Ops[i] = ops[i].wire(m.Body)
	}
	if r := c.encode(&batch); len(ops) > 0 && len(r.payload) <= c.payloadRoom() {
		return r
	}
	return nil
}
