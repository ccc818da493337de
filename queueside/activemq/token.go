package activemq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/activemq/stomp"
	"github.com/txgate/txgate/queueside/forward"
)

// A token's body is its series and the ID of the attempt that sent it. A lane's
// state is its token queue and the current series. A new series begins whenever
// a token is seeded, so that one left from an earlier try is never believed.
const (
	noAttempt = "none"
	// tokenPrefetch leaves room for an echo beside the token.
	tokenPrefetch = 16
	// tokenPatience is how long a token may take to come before it counts as lost.
	tokenPatience = 10 * time.Second
)

var errNoToken = errors.New("the lane's token is missing")

// tokenQueues begins the names of a login's token queues.
func (d *Driver) tokenQueues(login queueside.Login) string {
	user := strings.Map(func(r rune) rune {
		if r == '.' || !queueside.ValidQueueName(string(r)) {
			return '_'
		}
		return r
	}, cmp.Or(login.User, d.own.User, "anonymous"))
	return d.settings.TokenQueues + "." + user + "."
}

func (d *Driver) noTokens(login queueside.Login) *queueside.Refusal {
	return queueside.Refuse(queueside.PutNotAllowed, "%s does not allow the queues %s>. Grant read, write and admin there.", d.name, d.tokenQueues(login))
}

// open subscribes to the lane's token queue, and gets its token.
func (l *link) open(ctx context.Context) error {
	l.queue, l.series, _ = strings.Cut(string(l.lane.State), " ")
	if queue := l.d.tokenQueues(l.lane.Login) + l.lane.ID.String(); l.queue == "" || queue != l.queue && !l.lane.InDoubt {
		l.queue, l.series = queue, ""
	}
	err := l.subscribe(l.queue, "client-individual", tokenPrefetch)
	if err == nil && l.series != "" {
		err = l.awaitToken(ctx)
	}
	if err == nil && l.series == "" || errors.Is(err, errNoToken) {
		if l.lane.InDoubt {
			return nil // Recover says what is wrong.
		}
		err = l.seed(ctx)
	}
	if err != nil && l.d.refusal(err, queueside.Destination{}).Code == queueside.PublishNotAllowed {
		return l.d.noTokens(l.lane.Login)
	}
	return err
}

// seed begins a series. No attempt uses it until it is saved.
func (l *link) seed(ctx context.Context) error {
	l.series = queueside.NewID().String()
	l.ask("SEND", l.newToken(noAttempt), queueDestination(l.queue), persistent)
	if err := l.confirm(); err != nil {
		return err
	}
	l.lane.State = []byte(l.queue + " " + l.series)
	if err := l.lane.Save(); err != nil {
		return err
	}
	return l.awaitToken(ctx)
}

func (l *link) newToken(attempt string) []byte { return []byte(l.series + " " + attempt) }

// swapToken adds to a transaction the replacement of the token.
func (l *link) swapToken(ctx context.Context, attempt *forward.Attempt, transaction stomp.Header) error {
	expected := l.committed
	if err := l.awaitToken(ctx); err != nil {
		return err
	}
	if l.committed != expected {
		l.lane.State = nil
		return errors.New("the token queue holds a token that this gateway did not expect; a new one will be made")
	}
	l.conn.Write("SEND", l.newToken(attempt.ID.String()), queueDestination(l.queue), persistent, transaction)
	l.conn.Write("ACK", nil, acknowledgement(l.token), transaction)
	return nil
}

// awaitToken waits until the link holds the token, and discards other messages.
func (l *link) awaitToken(ctx context.Context) error {
	patience, cancel := context.WithTimeout(ctx, tokenPatience)
	defer cancel()
	for l.token == nil {
		frames, err := l.messages(patience)
		if errors.Is(err, context.DeadlineExceeded) {
			return errNoToken
		}
		for _, f := range frames {
			if series, attempt, _ := strings.Cut(strings.TrimSpace(string(f.Body)), " "); series == l.series && l.token == nil {
				l.token, l.committed = f, attempt
			} else {
				l.conn.Write("ACK", nil, acknowledgement(f))
			}
		}
		if err = cmp.Or(err, l.conn.Flush()); err != nil {
			return err
		}
	}
	return nil
}

// Recover reads the verdict from the token. The broker admitted this connection
// under the lane's client id only after it had finished with the previous one.
func (l *link) Recover(_ context.Context, attempt *forward.Attempt) error {
	switch {
	case l.token == nil:
		return fmt.Errorf("%w, so a commit stays pending; look for message_id %s at %s, and send to the queue %s the persistent message %q if it arrived, or %q if not",
			errNoToken, attempt.Transactions[0].Messages[0].ID, destination(attempt.Transactions[0].Messages[0].To).Value,
			l.queue, l.series+" "+attempt.ID.String(), l.series+" "+noAttempt)
	case l.committed == attempt.ID.String():
		attempt.SetRest(forward.Delivered)
	default:
		attempt.SetRest(forward.Unsent)
	}
	return nil
}
