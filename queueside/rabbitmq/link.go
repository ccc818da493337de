package rabbitmq

import (
	"context"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/forward"
)

// window is the most messages that are published and not yet confirmed.
const window = 1024

// proofLife is how long a destination's confirms stand in for a rehearsal. Under
// load that spares each attempt a round trip.
const proofLife = 20 * time.Millisecond

// link publishes a lane's attempts on one channel, which keeps their order.
type link struct {
	rehearser
	lane *forward.Lane
	out  *channel
	// returns has room for a whole window, because the library drops what waits.
	returns chan amqp.Return
	// proven has the destinations of the last attempt, if all of it arrived.
	proven   map[queueside.Destination]bool
	provenAt time.Time
}

// Connect opens a lane's connection.
func (d *Driver) Connect(ctx context.Context, lane *forward.Lane) (forward.Link, error) {
	c, err := d.dial(ctx, lane.Login)
	if err != nil {
		return nil, err
	}
	c.until(ctx)
	l := &link{rehearser: rehearser{connection: c}, lane: lane, proven: map[queueside.Destination]bool{}}
	if l.out, err = c.channel(); err == nil {
		l.returns = l.out.NotifyReturn(make(chan amqp.Return, window))
		err = l.out.Confirm(false)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return l, nil
}

// Recover cannot ask what arrived, so all of it is sent again, with the same ids.
func (l *link) Recover(_ context.Context, attempt *forward.Attempt) error {
	for _, t := range attempt.Transactions {
		t.Begun, t.Outcome = true, forward.Unsent
	}
	return nil
}

// Send leaves nothing in doubt: what is not confirmed is to be sent again.
func (l *link) Send(ctx context.Context, attempt *forward.Attempt) error {
	defer conclude(attempt)
	passed, err := l.screen(ctx, attempt)
	if clear(l.proven); err != nil {
		return err
	}
	var flights []flight
	for _, t := range passed {
		for _, msg := range t.Messages {
			flights = append(flights, flight{t: t, msg: msg})
		}
	}
	size := window
	if attempt.Careful {
		// A queue that refuses one message may take the next, out of order.
		size = 1
	}
	for some := range slices.Chunk(flights, size) {
		if all, err := l.publish(ctx, attempt, some); err != nil || !all {
			return err
		}
	}
	for _, f := range flights {
		l.proven[f.msg.To] = true
	}
	l.provenAt = time.Now()
	return nil
}

func conclude(attempt *forward.Attempt) {
	for _, t := range attempt.Transactions {
		if !slices.ContainsFunc(t.Messages, func(msg *forward.Message) bool { return !msg.Arrived }) {
			t.Outcome = forward.Delivered
		}
	}
	attempt.SetRest(forward.Unsent)
}

// screen rehearses the attempt, refuses what fails, and returns what may go.
func (l *link) screen(ctx context.Context, attempt *forward.Attempt) (passed []*forward.Transaction, err error) {
	all := cues(ctx, attempt, attempt.Transactions...)
	novel := func(c cue) bool { return !l.proven[c.to] || c.real != nil || c.size > l.largest }
	if time.Since(l.provenAt) < proofLife && !slices.ContainsFunc(all, novel) {
		return attempt.Transactions, nil
	}
	refusal, err := l.rehearse(all)
	if refusal == nil {
		return attempt.Transactions, err
	}
	// A refusal does not say whose it is. Those that share a destination with a
	// transaction that may be sent again must stay behind it.
	verdicts := map[queueside.Destination]*queueside.Refusal{}
	behind := map[queueside.Destination]bool{}
	for _, t := range attempt.Transactions {
		waits := slices.ContainsFunc(t.Messages, func(msg *forward.Message) bool { return behind[msg.To] })
		if !waits {
			if refusal, err = l.screenOne(cues(ctx, attempt, t), verdicts); err != nil {
				return nil, err
			}
			if refusal == nil {
				passed = append(passed, t)
				continue
			}
			t.Refuse(refusal)
		}
		if waits || t.Begun || refusal.Code == queueside.Unavailable {
			for _, msg := range t.Messages {
				behind[msg.To] = true
			}
		}
	}
	return passed, nil
}

// screenOne rehearses cues singly. Verdicts holds those that are about a
// destination alone.
func (l *link) screenOne(all []cue, verdicts map[queueside.Destination]*queueside.Refusal) (refusal *queueside.Refusal, err error) {
	for _, c := range all {
		plain := c.real == nil && c.size <= l.largest
		var known bool
		if refusal, known = verdicts[c.to]; !plain || !known {
			refusal, err = l.rehearse([]cue{c})
		}
		if plain {
			verdicts[c.to] = refusal
		}
		if refusal != nil || err != nil {
			break
		}
	}
	return refusal, err
}

// cues stands one blank in for all the messages of a destination. A message that
// was published before plays itself, since it may be what ended the channel.
func cues(ctx context.Context, attempt *forward.Attempt, transactions ...*forward.Transaction) (all []cue) {
	places := map[queueside.Destination]int{}
	for _, t := range transactions {
		for _, msg := range t.Messages {
			c := cue{to: msg.To, size: msg.Size()}
			at, seen := places[msg.To]
			switch {
			case t.Begun:
				c.real = func() (amqp.Publishing, error) { return publishing(ctx, attempt, msg) }
				all = append(all, c)
			case seen:
				all[at].size = max(all[at].size, c.size)
			default:
				places[msg.To], all = len(all), append(all, c)
			}
		}
	}
	return all
}
