package rabbitmq

import (
	"context"
	"errors"
	"runtime"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/forward"
)

type source struct {
	*connection
	in         *channel
	deliveries <-chan amqp.Delivery
	last       uint64
}

// OpenSource consumes a queue with the gateway's own login.
func (d *Driver) OpenSource(ctx context.Context, queue string, window int) (forward.Source, error) {
	c, err := d.dial(ctx, queueside.Login{})
	if err != nil {
		return nil, err
	}
	c.until(ctx)
	s := &source{connection: c}
	if s.in, err = c.channel(); err == nil {
		err = s.in.Qos(window, 0, false)
	}
	if err == nil {
		s.deliveries, err = s.in.Consume(queue, "", false, false, false, false, nil)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return s, nil
}

func (s *source) Next(ctx context.Context) (batch []forward.Pulled, err error) {
	select {
	case delivery, open := <-s.deliveries:
		for open {
			batch, s.last = append(batch, pulled(&delivery)), delivery.DeliveryTag
			// The library hands deliveries over one at a time, from its own goroutine.
			runtime.Gosched()
			select {
			case delivery, open = <-s.deliveries:
			default:
				return batch, nil
			}
		}
		return nil, s.in.cause(errors.New("the broker ended the consumer; its queue may have been deleted"))
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *source) Acknowledge(context.Context) error { return s.in.Ack(s.last, true) }
