package activemq

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/activemq/stomp"
	"github.com/txgate/txgate/queueside/forward"
)

// The broker may commit the rest of a transaction after refusing a part, so each
// SEND must be known to have succeeded. A receipt shows that, but the broker syncs
// its journal before each one. So receipts are asked for only after trouble.
// Otherwise a rehearsal finds the destinations that refuse, and an echo shows that
// nothing failed all the same.
const (
	// Without a receipt to withhold, a queue that fills up stops the connection.
	stallPatience = 5 * time.Second
	receiptsFor   = 30 * time.Second
)

var errStalled = errors.New("the broker stopped taking messages")

// stage sends all of an attempt in a transaction, which is then ready to commit.
func (l *link) stage(ctx context.Context, attempt *forward.Attempt) (transaction stomp.Header, err error) {
	if since := l.d.troubled.Load(); attempt.Careful || since != nil && time.Since(*since) < receiptsFor {
		return l.fill(ctx, attempt, true)
	}
	if err := l.rehearse(attempt); err != nil {
		return transaction, err
	}
	watchdog := time.AfterFunc(stallPatience, func() { l.end(errStalled) })
	transaction, err = l.fill(ctx, attempt, false)
	_, said := errors.AsType[*stomp.Error](err)
	if !watchdog.Stop() || said {
		now := time.Now()
		l.d.troubled.Store(&now)
		return transaction, forward.ErrReconnect
	}
	return transaction, err
}

// rehearse sends each destination a blank, which is not persistent and so costs no
// sync, in a transaction that it aborts.
func (l *link) rehearse(attempt *forward.Attempt) error {
	transaction := l.begin()
	places := map[queueside.Destination]int{}
	for _, t := range attempt.Transactions {
		for _, msg := range t.Messages {
			if places[msg.To] == 0 {
				places[msg.To] = len(places) + 1
				l.ask("SEND", []byte{}, destination(msg.To), transaction)
			}
		}
	}
	l.ask("ABORT", nil, transaction)
	answers, err := l.answers()
	if err != nil {
		return err
	}
	return cmp.Or(l.refuse(attempt, func(_ int, msg *forward.Message) error { return answers[places[msg.To]] }), cmp.Or(answers...))
}

// refuse refuses each transaction that has a message with a bad answer. Messages
// are numbered from 1.
func (l *link) refuse(attempt *forward.Attempt, answerTo func(number int, msg *forward.Message) error) (err error) {
	number := 0
	for _, t := range attempt.Transactions {
		for _, msg := range t.Messages {
			number++
			if answer := answerTo(number, msg); answer != nil && t.Outcome != forward.Refused {
				t.Refuse(l.d.refusal(answer, msg.To))
				err = forward.ErrReconnect
			}
		}
	}
	return err
}

// fill begins a transaction, sends the messages and swaps the token.
func (l *link) fill(ctx context.Context, attempt *forward.Attempt, receipts bool) (stomp.Header, error) {
	transaction := l.begin()
	failed := l.sendAll(ctx, attempt, transaction, receipts)
	if failed == nil {
		failed = l.swapToken(ctx, attempt, transaction)
	}
	if failed != nil {
		l.end(failed)
	}
	echo := "echo " + queueside.NewID().String()
	l.ask("SEND", []byte(echo), queueDestination(l.queue))
	answers, err := l.answers()
	switch {
	case !receipts:
	case err != nil:
		l.blame(attempt, answers, err)
	default:
		err = l.refuse(attempt, func(number int, _ *forward.Message) error { return answers[number] })
	}
	if err = cmp.Or(err, failed, cmp.Or(answers...)); err != nil {
		return transaction, err
	}
	return transaction, l.awaitEcho(ctx, echo)
}

func (l *link) sendAll(ctx context.Context, attempt *forward.Attempt, transaction stomp.Header, receipts bool) error {
	for _, t := range attempt.Transactions {
		for _, msg := range t.Messages {
			if l.headers = append(appendHeaders(l.headers[:0], msg), transaction); receipts {
				l.headers = append(l.headers, l.receipt())
			}
			if msg.Loaded() && msg.Body != nil {
				l.conn.Write("SEND", msg.Body, l.headers...)
			} else if err := l.conn.WriteFrom("SEND", attempt.Open(ctx, msg), msg.Size(), l.headers...); err != nil {
				return err
			}
		}
	}
	return nil
}

// awaitEcho waits for a message that was sent to the token queue. The ERROR for a
// frame without a receipt can come after a later frame's receipt, but it leaves by
// the same line as messages do, and ends the connection.
func (l *link) awaitEcho(ctx context.Context, echo string) error {
	ctx, cancel := context.WithTimeout(ctx, tokenPatience)
	defer cancel()
	for heard := false; !heard; {
		frames, err := l.messages(ctx)
		if errors.Is(err, context.DeadlineExceeded) {
			return errors.New("a message to " + l.queue + " did not come back; let nothing else consume that queue")
		}
		if err != nil {
			return err
		}
		for _, f := range frames {
			heard = heard || string(f.Body) == echo
			l.conn.Write("ACK", nil, acknowledgement(f))
		}
	}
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
