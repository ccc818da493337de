package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/forward"
)

// A quorum queue that has no leader neither confirms nor rejects a publish, and
// must not hold up the others. Sending again may double a message, so the wait is
// long, allows for a slow link, and doubles each time that it is in vain.
const (
	confirmPatience       = 10 * time.Second
	slowestBytesPerSecond = 32 << 10
	mostDoublings         = 5
)

var errUnconfirmed = errors.New("a message was neither confirmed nor rejected")

// flight is one message's publish.
type flight struct {
	t       *forward.Transaction
	msg     *forward.Message
	confirm *amqp.DeferredConfirmation
}

// publish sends at most a window, and reports whether all of it arrived.
func (l *link) publish(ctx context.Context, attempt *forward.Attempt, flights []flight) (all bool, err error) {
	tried := 0
	err = l.socket.together(func() error {
		for i := range flights {
			f := &flights[i]
			p, err := publishing(ctx, attempt, f.msg)
			if err != nil {
				return err
			}
			tried++
			exchange, key := route(f.msg.To)
			// A topic that nobody is bound to is no failure.
			if f.confirm, err = l.out.PublishWithDeferredConfirm(exchange, key, exchange == "", false, p); err != nil {
				return err
			}
		}
		return nil
	})
	flights = flights[:tried]
	if err == nil {
		err = l.awaitConfirms(flights)
	}
	// The library reports a closed channel's messages as rejected.
	err = l.out.cause(err)
	return l.judge(flights, err), err
}

// awaitConfirms waits until each flight has an answer, or one is overdue.
func (l *link) awaitConfirms(flights []flight) error {
	// The lane's state is the number of waits in a row that were in vain.
	var doublings byte
	if len(l.lane.State) == 1 {
		doublings = min(l.lane.State[0], mostDoublings)
	}
	timer := time.NewTimer(confirmPatience)
	defer timer.Stop()
	for i := 0; i < len(flights); {
		timer.Reset(confirmPatience<<doublings + time.Duration(flights[i].msg.Size()/slowestBytesPerSecond)*time.Second)
		select {
		case <-flights[i].confirm.Done():
			i++
		case <-timer.C:
			if !l.blocked.Load() {
				l.lane.State = []byte{doublings + 1}
				return errUnconfirmed
			}
		}
	}
	l.lane.State = nil
	return nil
}

// judge notes what became of each flight, given why the link is ending, if it is.
func (l *link) judge(flights []flight, ending error) (all bool) {
	// A return comes before its confirm, so confirms must be read first.
	for _, f := range flights {
		f.msg.Arrived = f.confirm != nil && f.confirm.Acked()
	}
	all, returned := true, l.returned()
	for _, f := range flights {
		to := f.msg.To
		if len(returned) > 0 && returned[[2]string{to.Queue, f.msg.ID.String()}] {
			f.t.Refuse(l.d.noQueue(to))
			all, f.msg.Arrived = false, false
			continue
		}
		// Even a rejected message may be stored, if its queue's node failed.
		f.t.Begun, all = true, all && f.msg.Arrived
		switch name := cmp.Or(to.Queue, to.Topic); {
		case f.msg.Arrived:
		case ending == nil:
			f.t.Refuse(queueside.Refuse(queueside.QueueFull, "%s rejects messages for %s. Try again when it has drained.", l.d.name, name))
		case errors.Is(ending, errUnconfirmed):
			f.t.Refuse(queueside.Refuse(queueside.Unavailable, "%s does not answer for %s. Try again later.", l.d.name, name))
		}
	}
	return all
}

// returned lists, by queue and id, the messages that reached no queue. RabbitMQ
// confirms those too, after it has returned them.
func (l *link) returned() map[[2]string]bool {
	returned := map[[2]string]bool{}
	for len(l.returns) > 0 {
		r := <-l.returns
		returned[[2]string{r.RoutingKey, r.MessageId}] = true
	}
	return returned
}
