package bridge

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	mqtt "github.com/eclipse/paho.mqtt.golang"

	"github.com/txgate/txgate/queueside/manager"
)

// The most that is published and not yet acknowledged. Paho has no such window.
const (
	windowMessages = 1024
	windowBytes    = 8 << 20
)

// sender publishes the outbox on one connection, in order.
type sender struct {
	c *connection
	// Both channels have room for the whole window.
	due    chan packet
	tokens chan mqtt.Token
	// confirmed counts the acknowledged claims that the writer has not yet settled.
	confirmed atomic.Int64

	// Only the writer touches the rest.
	claims []*manager.Claim
	bytes  int64
	// fresh waits for the group's sync.
	fresh []packet
	// emptied, if set, is closed when the outbox is empty.
	emptied chan struct{}
}

type packet struct {
	topic   string
	qos     byte
	retain  bool
	payload []byte
}

func (s *sender) prepare(c *connection) {
	s.c, s.due, s.tokens = c, make(chan packet, windowMessages), make(chan mqtt.Token, windowMessages)
}

// Offer takes the outbox's next message, if the window has room.
func (s *sender) Offer(tx *manager.Tx) bool {
	b := s.c.b
	full := len(s.claims) == windowMessages || s.bytes >= windowBytes || b.outbox.suspects > 0 && len(s.claims) > 0
	if full || s.c.ctx.Err() != nil {
		return false
	}
	claim := tx.Claim(OutboxQueue, manager.Taker{Owner: tx.LiveOwner(role), Number: b.outbox.claims})
	if claim == nil {
		return false
	}
	b.outbox.claims++
	msg := &claim.Message
	s.claims, s.bytes = append(s.claims, claim), s.bytes+msg.Size()
	p := packet{topic: msg.Topic, qos: msg.QoS, retain: msg.Retain, payload: tx.ReadBody(msg, 0, int(msg.Size()))}
	s.c.expectEcho(tx, p.topic, p.payload)
	if s.fresh = append(s.fresh, p); len(s.fresh) == 1 {
		tx.After(s.release)
	}
	return true
}

func (s *sender) release(err error) {
	if err == nil {
		for _, p := range s.fresh {
			s.due <- p
		}
	}
	s.fresh = nil
}

func (s *sender) publish() {
	for {
		select {
		case p := <-s.due:
			s.tokens <- s.c.client.Publish(p.topic, p.qos, p.retain, p.payload)
		case <-s.c.ctx.Done():
			return
		}
	}
}

// confirm waits for the acknowledgements, in order.
func (s *sender) confirm() {
	for {
		select {
		case token := <-s.tokens:
			if err := s.c.await(token, nil); err != nil {
				s.c.end(fmt.Errorf("%w: %w", errLost, err))
				return
			}
			if s.confirmed.Add(1) == 1 {
				s.c.b.g.Manager.Submit(manager.Func(s.settle))
			}
		case <-s.c.ctx.Done():
			return
		}
	}
}

func (s *sender) settle(tx *manager.Tx) {
	b := s.c.b
	if b.current != s.c {
		return // A reset has given the claims up.
	}
	n := int(s.confirmed.Swap(0))
	for _, claim := range s.claims[:n] {
		s.bytes -= claim.Message.Size()
		tx.Settle(claim)
	}
	clear(s.claims[:n])
	s.claims, b.outbox.suspects = s.claims[n:], max(0, b.outbox.suspects-n)
	tx.Stir(OutboxQueue)
	if backlog := tx.Stats(OutboxQueue); s.emptied != nil && backlog.Depth() == 0 {
		close(s.emptied)
		s.emptied = nil
	}
}

// finish waits until the broker has all of the outbox.
func (s *sender) finish(ctx context.Context) {
	emptied := make(chan struct{})
	s.c.b.g.Manager.Submit(manager.Func(func(tx *manager.Tx) {
		s.emptied = emptied
		s.settle(tx)
	}))
	select {
	case <-emptied:
	case <-ctx.Done():
	}
}

// close returns what the broker has not acknowledged, for the next connection.
func (s *sender) close(tx *manager.Tx) {
	tx.Unwatch(OutboxQueue, s)
	if o := &s.c.b.outbox; errors.Is(context.Cause(s.c.ctx), errLost) && o.convict(s.claims) {
		o.setAside(tx, s.claims[0])
		return
	}
	for _, claim := range s.claims {
		tx.Return(claim, false)
	}
}
