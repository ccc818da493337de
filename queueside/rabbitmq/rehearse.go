package rabbitmq

import (
	"context"
	"errors"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/forward"
)

// rehearser publishes in a transaction that it never commits.
type rehearser struct {
	*connection
	// stage is nil until it is needed, and after a refusal has closed it.
	stage *channel
	// largest is the largest body that the broker has been seen to take.
	largest int64
}

// cue is one publish of a rehearsal.
type cue struct {
	to   queueside.Destination
	size int64
	// real, if set, makes the message itself. Otherwise a blank one stands in.
	real func() (amqp.Publishing, error)
}

// OpenProbe opens a connection for the checks on arrival.
func (d *Driver) OpenProbe(ctx context.Context, login queueside.Login) (forward.Probe, error) {
	c, err := d.dial(ctx, login)
	if err != nil {
		return nil, err
	}
	return &rehearser{connection: c}, nil
}

// Check rehearses one message.
func (r *rehearser) Check(ctx context.Context, to queueside.Destination, size int64) (*queueside.Refusal, error) {
	defer r.until(ctx)()
	return r.rehearse([]cue{{to: to, size: size}})
}

// rehearse returns the broker's refusal of any of the cues, in one round trip.
// The refusal is worded for the first.
func (r *rehearser) rehearse(cues []cue) (*queueside.Refusal, error) {
	if r.stage == nil {
		stage, err := r.channel()
		if err != nil {
			return nil, err
		}
		if err := stage.Tx(); err != nil {
			return nil, err
		}
		r.stage = stage
	}
	largest := r.largest
	err := r.socket.together(func() error {
		for _, c := range cues {
			if err := r.play(c, c.size > largest); err != nil {
				return err
			}
			largest = max(largest, c.size)
		}
		return nil
	})
	if err == nil {
		err = r.stage.TxRollback()
	}
	if err == nil {
		r.largest = largest
		return nil, nil
	}
	err, r.stage = r.stage.cause(err), nil
	if refusal := r.d.refusal(err, cues[0].to); refusal != nil {
		return refusal, nil
	}
	return nil, err
}

// play tries the right to publish before the queue's existence, as the protocol does.
func (r *rehearser) play(c cue, withBody bool) (err error) {
	var p amqp.Publishing
	if c.real != nil {
		if p, err = c.real(); err != nil {
			return err
		}
	} else if withBody {
		p.Body = make([]byte, c.size)
	}
	exchange, key := route(c.to)
	if err = r.stage.Publish(exchange, key, false, false, p); err == nil && c.to.Queue != "" {
		_, err = r.stage.QueueDeclarePassive(c.to.Queue, false, false, false, true, nil)
	}
	return err
}

// refusal translates the exception that closed a channel. It is nil for any
// other failure.
func (d *Driver) refusal(err error, to queueside.Destination) *queueside.Refusal {
	var e *amqp.Error
	if !errors.As(err, &e) || !e.Server {
		return nil
	}
	switch {
	case e.Code == amqp.AccessRefused, e.Code == amqp.ResourceLocked:
		return forward.Denied(d.name, to)
	case e.Code == amqp.NotFound && strings.Contains(e.Reason, "no queue"):
		return d.noQueue(to)
	case e.Code == amqp.NotFound:
		// The queue exists, but its node is down or it is still starting.
		return queueside.Refuse(queueside.Unavailable, "%s cannot reach a queue just now. Try again later. (%s)", d.name, e.Reason)
	case e.Code == amqp.PreconditionFailed && strings.Contains(e.Reason, "message size"):
		return queueside.Refuse(queueside.TooLarge, "It is too large for %s. Split it. (%s)", d.name, e.Reason)
	case e.Code == amqp.PreconditionFailed:
		return queueside.Refuse(queueside.Unsupported, "%s refused it: %s", d.name, e.Reason)
	}
	return nil
}

func (d *Driver) noQueue(to queueside.Destination) *queueside.Refusal {
	return queueside.Refuse(queueside.NoSuchQueue, "%s has no queue %s. Check the name, or declare it there.", d.name, to.Queue)
}
