package activemq

import (
	"context"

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
	transaction, err := l.stage(ctx, attempt)
	if err != nil {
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
