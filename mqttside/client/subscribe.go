package client

import (
	"context"

	mqtt "github.com/eclipse/paho.mqtt.golang"
)

// subscriptionBuffer is how far the connection reads ahead of the handler.
const subscriptionBuffer = 256

// Publication is a message that a subscription received.
type Publication struct {
	Topic    string
	Body     []byte
	Retained bool
}

// Subscription receives what is published to an MQTT filter. It has a connection
// of its own, so that a slow reader delays no command.
type Subscription struct {
	inbox chan mqtt.Message
	life  context.Context
	stop  context.CancelCauseFunc
	ended chan struct{}
}

// Subscribe returns once the broker has accepted the filter. The subscription
// reconnects, but misses what is published meanwhile: to miss nothing, bind a
// queue to the topic and Consume that.
func (c *Client) Subscribe(ctx context.Context, filter string) (*Subscription, error) {
	s := &Subscription{inbox: make(chan mqtt.Message, subscriptionBuffer), ended: make(chan struct{})}
	s.life, s.stop = context.WithCancelCause(c.life)
	wanted := subscription{filter: filter, qos: 1, receive: func(l *link, m mqtt.Message) {
		select {
		case s.inbox <- m:
		case <-l.life.Done():
		}
	}}
	first, err := c.dialer.first(ctx, wanted)
	if err != nil {
		s.stop(err)
		return nil, err
	}
	go func() {
		defer close(s.ended)
		s.stop(c.dialer.keep(s.life, first, wanted, func(l *link) { l.wait(s.life) }))
	}()
	return s, nil
}

// Receive waits for one message, and acknowledges it if handle returns nil. The
// acknowledgement is what removes a message from <prefix>/queues/<queue>.
func (s *Subscription) Receive(ctx context.Context, handle func(Publication) error) error {
	select {
	case m := <-s.inbox:
		if err := handle(Publication{Topic: m.Topic(), Body: m.Payload(), Retained: m.Retained()}); err != nil {
			return err
		}
		m.Ack()
		return nil
	case <-s.life.Done():
		return context.Cause(s.life)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Close ends the subscription.
func (s *Subscription) Close() {
	s.stop(ErrClosed)
	<-s.ended
}
