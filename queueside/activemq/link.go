package activemq

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/activemq/stomp"
	"github.com/txgate/txgate/queueside/forward"
)

// link runs a lane's attempts, each as one transaction of the broker.
type link struct {
	*connection
	lane          *forward.Lane
	queue, series string
	// token is nil from a commit until the token that it sent has come.
	token *stomp.Frame
	// committed names the latest attempt that was committed.
	committed string
	headers   []stomp.Header
}

// Connect opens a lane's connection, under a client id that fences off any other.
func (d *Driver) Connect(ctx context.Context, lane *forward.Lane) (forward.Link, error) {
	c, err := d.dial(ctx, lane.Login, "txgate-"+lane.ID.String())
	if err != nil {
		return nil, err
	}
	c.until(ctx)
	l := &link{connection: c, lane: lane}
	if err := l.open(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return l, nil
}

// Send commits all of the attempt or none.
func (l *link) Send(ctx context.Context, attempt *forward.Attempt) error {
	transaction := l.begin()
	if err := l.stage(ctx, attempt, transaction); err != nil {
		// Ending the link aborts the transaction, and has the token delivered again.
		attempt.SetRest(forward.Unsent)
		return err
	}
	l.ask("COMMIT", nil, transaction)
	if err := l.confirm(); err != nil {
		return err
	}
	l.token, l.committed = nil, attempt.ID.String()
	attempt.SetRest(forward.Delivered)
	return nil
}

// stage sends the messages and swaps the token. It awaits every receipt, because
// the broker would commit the rest of a transaction after refusing a part.
func (l *link) stage(ctx context.Context, attempt *forward.Attempt, transaction stomp.Header) error {
	var failed error
	for _, t := range attempt.Transactions {
		for _, msg := range t.Messages {
			if failed == nil {
				failed = l.send(ctx, attempt, msg, transaction)
			}
		}
	}
	if failed == nil {
		failed = l.swapToken(ctx, attempt, transaction)
	}
	if failed != nil {
		l.end(failed)
	}
	answers, err := l.answers()
	if err = cmp.Or(err, failed); err != nil {
		l.blame(attempt, answers, err)
		return err
	}
	refused, sends := false, answers[1:]
	for _, t := range attempt.Transactions {
		mine := sends[:len(t.Messages)]
		sends = sends[len(mine):]
		if at := slices.IndexFunc(mine, func(answer error) bool { return answer != nil }); at >= 0 {
			refused = true
			t.Refuse(l.d.refusal(mine[at], t.Messages[at].To))
		}
	}
	if refused {
		return forward.ErrReconnect
	}
	return cmp.Or(answers...)
}

func (l *link) send(ctx context.Context, attempt *forward.Attempt, msg *forward.Message, transaction stomp.Header) error {
	l.headers = append(appendHeaders(l.headers[:0], msg), transaction, l.receipt())
	if msg.Loaded() && msg.Body != nil {
		l.conn.Write("SEND", msg.Body, l.headers...)
		return nil
	}
	return l.conn.WriteFrom("SEND", attempt.Open(ctx, msg), msg.Size(), l.headers...)
}

func (l *link) swapToken(ctx context.Context, attempt *forward.Attempt, transaction stomp.Header) error {
	expected := l.committed
	if err := l.awaitToken(ctx); err != nil {
		return err
	}
	if l.committed != expected {
		l.lane.State = nil
		return errors.New("the token queue holds a token that this gateway did not expect; a new one will be made")
	}
	l.sendToken(attempt.ID.String(), transaction)
	l.ask("ACK", nil, acknowledgement(l.token), transaction)
	return nil
}

// blame refuses the transaction whose size made the broker hang up, if one did.
func (l *link) blame(attempt *forward.Attempt, answers []error, cause error) {
	refusal := l.d.refusal(cause, queueside.Destination{})
	if refusal.Code != queueside.TooLarge {
		return
	}
	at := slices.IndexFunc(answers, func(answer error) bool { return errors.Is(answer, errUnanswered) }) - 1
	for _, t := range attempt.Transactions {
		if at -= len(t.Messages); at < 0 {
			t.Refuse(refusal)
			return
		}
	}
}
