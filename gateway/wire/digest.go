package wire

import (
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/txgate/txgate/queueside"
)

// Digest tells a repeat from other content under the same id. It is the same in
// every spelling, and leaves out begin, timeout, quiet, wait, max, user and
// pass. Digests are stored, so the calculation is part of the stored format.
func (c *Command) Digest() uint64 {
	var hash xxhash.Digest
	hash.Reset()
	buffer := digestBuffers.Get().(*queueside.Encoder)
	defer digestBuffers.Put(buffer)

	*buffer = (*buffer)[:0]
	buffer.Text(c.Tx.Text)
	if c.Verb == Fragment { // Its id is its msg, and another is only echoed.
		buffer.Text(c.Msg.Text)
		buffer.Uint(uint64(c.Part))
		buffer.Bool(c.Last)
		buffer.Bytes(c.SHA256)
		buffer.Bool(c.HasPriority)
	} else {
		buffer.Text(c.ID.Text)
	}
	c.Operation.digest(&hash, buffer)
	for i := range c.Ops {
		c.Ops[i].digest(&hash, buffer)
	}
	return hash.Sum64()
}

var digestBuffers = sync.Pool{New: func() any { return new(queueside.Encoder) }}

// digest hashes what e holds and then the operation, and empties e.
func (op *Operation) digest(hash *xxhash.Digest, e *queueside.Encoder) {
	m := &op.Message
	for _, text := range [...]string{
		string(op.Verb), op.Queue, op.Topic, op.Group, op.Service, op.App.Text, m.Type, m.Corr, m.ReplyTo, m.Session,
	} {
		e.Text(text)
	}
	e.Uint(uint64(len(op.Queues)))
	for _, queue := range op.Queues {
		e.Text(queue)
	}
	e.Bool(m.End)
	e.Bool(m.Retain)
	e.Uint(uint64(m.Priority))
	e.Int(int64(m.Delay))
	e.Int(int64(m.TTL))

	// A sum does not depend on the order, which a JSON library may change.
	var properties uint64
	for _, property := range m.Props {
		mark := len(*e)
		e.Text(property.Name)
		e.Text(property.Value)
		properties += xxhash.Sum64((*e)[mark:])
		*e = (*e)[:mark]
	}
	e.Uint(properties)
	e.Uint(uint64(len(m.Body)))
	_, _ = hash.Write(*e) // It never fails.
	_, _ = hash.Write(m.Body)
	*e = (*e)[:0]
}
