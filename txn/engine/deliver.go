package engine

import (
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// delayedQueue holds delayed publishes and datagrams until they are due.
const delayedQueue = "$delayed"

func (e *Engine) deliver(tx *manager.Tx, target Target, msg queueside.Message) {
	if msg.TTL > 0 && msg.Expires == 0 {
		msg.Expires = msg.Committed.Add(msg.TTL)
	}
	if target.Kind == Topic {
		msg.Topic = target.Name
	}
	if msg.Committed.Add(msg.Delay) > tx.Now() && target.Kind != Call {
		extra := msg.Extras()
		extra.To = target.Name
		msg.Extra = &extra
		tx.Put(delayedQueue, &msg)
		return
	}
	if target.Kind == Topic && e.fansOutLater(tx) {
		extra := msg.Extras()
		extra.To = e.Publisher
		msg.Extra = &extra
		tx.Put(fanOutQueue, &msg)
		return
	}
	e.toSinks(tx, target, &msg)
}

func (e *Engine) toSinks(tx *manager.Tx, target Target, msg *queueside.Message) {
	for _, sink := range e.sinks[target.Kind] {
		sink.Deliver(tx, target.Name, msg)
	}
}

type delayedSender struct{ e *Engine }

func (s delayedSender) Offer(tx *manager.Tx) bool {
	c := tx.Claim(delayedQueue, manager.Taker{Owner: delayedQueue})
	if c == nil {
		return false
	}
	msg, extra := c.Message, c.Message.Extras()
	target := Target{Kind: Topic, Name: extra.To}
	if msg.Topic == "" {
		target.Kind = Datagram
	}
	extra.To = ""
	msg.Extra, msg.Delay, msg.Deliveries = &extra, 0, 0
	s.e.deliver(tx, target, msg)
	tx.Settle(c)
	return true
}

// fanOutQueue holds publishes whose copies would not have fitted in their group.
// Each may go to any number of stored sessions, which no check could foresee.
const fanOutQueue = "$fanout"

// fansOutLater also keeps a publish behind those that are waiting.
func (e *Engine) fansOutLater(tx *manager.Tx) bool {
	return tx.Overgrown() || tx.Stats(fanOutQueue).Ready > 0
}

type fanOutSender struct{ e *Engine }

func (s fanOutSender) Offer(tx *manager.Tx) bool {
	c := tx.Claim(fanOutQueue, manager.Taker{Owner: fanOutQueue})
	if c == nil {
		return false
	}
	msg, extra := c.Message, c.Message.Extras()
	s.e.Publisher, extra.To = extra.To, ""
	msg.Extra, msg.Deliveries = &extra, 0
	s.e.toSinks(tx, Target{Kind: Topic, Name: msg.Topic}, &msg)
	s.e.Publisher = ""
	tx.Settle(c)
	return true
}
