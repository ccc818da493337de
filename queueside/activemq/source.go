package activemq

import (
	"context"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/activemq/stomp"
	"github.com/txgate/txgate/queueside/forward"
)

type source struct {
	*connection
	last *stomp.Frame
}

// OpenSource consumes a queue with the gateway's own login.
func (d *Driver) OpenSource(ctx context.Context, queue string, window int) (forward.Source, error) {
	c, err := d.dial(ctx, queueside.Login{}, "")
	if err != nil {
		return nil, err
	}
	c.until(ctx)
	// In this mode one ACK covers all the messages before it.
	if err := c.subscribe(queue, "client", window); err != nil {
		c.Close()
		return nil, err
	}
	return &source{connection: c}, nil
}

func (s *source) Next(ctx context.Context) ([]forward.Pulled, error) {
	frames, err := s.messages(ctx)
	if err != nil {
		return nil, err
	}
	batch := make([]forward.Pulled, len(frames))
	for i, f := range frames {
		batch[i], s.last = pulled(f), f
	}
	return batch, nil
}

// Acknowledge asks for no receipt, which might wait behind unread messages.
func (s *source) Acknowledge(context.Context) error {
	s.conn.Write("ACK", nil, acknowledgement(s.last))
	return s.conn.Flush()
}
