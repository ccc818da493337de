package wire

import (
	"encoding/hex"
	"strings"
)

// Append encodes the command in the text spelling. A message's priority is
// written only if HasPriority.
func (c *Command) Append(dst []byte) []byte {
	w := fieldWriter{out: dst}.raw(string(c.Verb))
	w = w.name("tx", c.Tx).flag("begin", c.Begin).duration("timeout", c.Timeout).name("id", c.ID).flag("quiet", c.Quiet)
	w = w.name("msg", c.Msg).number("part", int64(c.Part), c.Part > 0).flag("last", c.Last)
	w = w.text("sha256", hex.EncodeToString(c.SHA256))
	if c.Verb == Read {
		w = w.text("message_id", c.MessageID.String()).number("offset", c.Offset, true)
	}
	w = w.operation(&c.Operation).duration("wait", c.Wait).number("max", int64(c.Max), c.Max > 0)
	w = w.number("count", int64(c.Count), c.HasCount).text("user", c.User).text("pass", c.Pass)
	if len(c.Message.Body) > 0 {
		w.out = append(w.raw("\n").out, c.Message.Body...)
	}
	for i := range c.Ops {
		op := &c.Ops[i]
		w = w.raw("\n").raw(string(op.Verb)).operation(op).number("len", int64(len(op.Message.Body)), true)
		w.out = append(w.raw("\n").out, op.Message.Body...)
	}
	return w.out
}

func (w fieldWriter) operation(op *Operation) fieldWriter {
	m := &op.Message
	w = w.text("queue", op.Queue).text("topic", op.Topic).text("queues", strings.Join(op.Queues, ","))
	w = w.text("group", op.Group).text("service", op.Service).name("app", op.App).flag("retain", m.Retain)
	return w.duration("delay", m.Delay).duration("ttl", m.TTL).headers(m, op.HasPriority)
}
