package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
)

// tidyPatience bounds what is still done after the caller's context has ended.
const tidyPatience = 3 * time.Second

// Tx is a transaction, for use by one goroutine.
//
// Its operations do not wait for their replies, so the refusal of one may be
// returned by a later call. After any error but ErrEmpty, it can only be backed
// out: Commit does that, and returns the error.
type Tx struct {
	client  *Client
	name    string
	timeout time.Duration

	begun, finished bool
	// inDoubt says that a commit was sent and not answered.
	inDoubt    bool
	count      int
	unanswered []*request
	err        error
}

// Begin starts a transaction, which the gateway backs out if it is idle for the
// timeout. Zero means five minutes. Nothing is sent until its first operation.
func (c *Client) Begin(timeout time.Duration) *Tx {
	return &Tx{client: c, name: c.NewName(), timeout: timeout}
}

// Name is the transaction's name at the gateway.
func (tx *Tx) Name() string { return tx.name }

// Do adds an operation.
func (tx *Tx) Do(ctx context.Context, op Operation) error {
	if err := tx.ready(ctx); err != nil {
		return err
	}
	r, err := tx.client.startOperation(ctx, tx.name, &op)
	if err != nil {
		return tx.fail(err)
	}
	tx.unanswered = append(tx.unanswered, r)
	tx.count++
	return nil
}

// Put adds a message for a queue.
func (tx *Tx) Put(ctx context.Context, queue string, m Message) error {
	return tx.Do(ctx, Put(queue, m))
}

// Publish adds a message for a topic.
func (tx *Tx) Publish(ctx context.Context, topic string, m Message) error {
	return tx.Do(ctx, Publish(topic, m))
}

// Multicast adds a message for several queues.
func (tx *Tx) Multicast(ctx context.Context, queues []string, m Message) error {
	return tx.Do(ctx, Multicast(queues, m))
}

// Call adds a message for a plain server. See the function Call.
func (tx *Tx) Call(ctx context.Context, service, app string, m Message) error {
	return tx.Do(ctx, Call(service, app, m))
}

// Flush waits until every operation so far is accepted.
func (tx *Tx) Flush(ctx context.Context) error {
	for tx.err == nil && len(tx.unanswered) > 0 {
		tx.collect(ctx)
	}
	return tx.err
}

// Commit makes every operation take effect, or none. If the gateway has to ask
// another queue manager, it waits for that one's answer. After
// ErrUnknownOutcome, calling it again finds out what happened.
func (tx *Tx) Commit(ctx context.Context) error {
	if tx.finished {
		return ErrFinished
	}
	if tx.err != nil || !tx.begun {
		tx.Abandon(ctx)
		return tx.err
	}
	err := tx.commit(ctx)
	if Code(err) == queueside.CountMismatch && tx.Flush(ctx) == nil {
		// An operation was lost on the way, and has now been sent again.
		err = tx.commit(ctx)
	}
	switch {
	case err == nil:
		tx.finish()
		return nil
	case errors.Is(err, ErrUnknownOutcome):
		return err
	case tx.inDoubt:
		return fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
	}
	err = tx.fail(err)
	tx.Abandon(ctx)
	return err
}

func (tx *Tx) commit(ctx context.Context) error {
	command := tx.command(wire.Commit)
	command.Count, command.HasCount = tx.count, true
	reply, err := tx.client.exchange(ctx, command)
	tx.inDoubt = reply == nil && (tx.inDoubt || errors.Is(err, ErrUnknownOutcome))
	return err
}

// Backout discards the transaction, and returns the messages that it got. It
// does nothing once the transaction is finished.
func (tx *Tx) Backout(ctx context.Context) error {
	open := tx.begun && !tx.finished
	tx.finish()
	if !open {
		return nil
	}
	reply, err := tx.client.exchange(ctx, tx.command(wire.Backout))
	if Code(err) == queueside.TxUnknown || reply != nil && reply.State == queueside.BackedOut {
		return nil
	}
	return err
}

// Abandon is Backout for tidying up, and can be deferred. It tries briefly, even
// if ctx has ended, and leaves the rest to the transaction's timeout.
func (tx *Tx) Abandon(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyPatience)
	defer cancel()
	_ = tx.Backout(ctx)
}

func (tx *Tx) finish() {
	tx.client.outbox.abandon(ErrFinished, tx.unanswered...)
	tx.finished, tx.unanswered = true, nil
}

func (tx *Tx) command(v wire.Verb) *wire.Command {
	return &wire.Command{Operation: verb(v), Tx: wire.Name{Text: tx.name}}
}

// ready begins the transaction if need be, and reports any failure so far.
func (tx *Tx) ready(ctx context.Context) error {
	switch {
	case tx.finished || tx.inDoubt:
		return ErrFinished
	case tx.begun || tx.err != nil:
		return tx.fail(nil)
	}
	begin := tx.command(wire.Begin)
	begin.Timeout = tx.timeout
	r, err := tx.client.start(ctx, begin)
	if err == nil {
		tx.begun, tx.unanswered = true, append(tx.unanswered, r)
	}
	return tx.fail(err)
}

// fail keeps the first error. An earlier operation's refusal comes before err,
// which it may well have caused.
func (tx *Tx) fail(err error) error {
	for tx.err == nil && len(tx.unanswered) > 0 && isClosed(tx.unanswered[0].done) {
		tx.collect(context.Background())
	}
	tx.err = cmp.Or(tx.err, err)
	return tx.err
}

// collect waits for the oldest reply.
func (tx *Tx) collect(ctx context.Context) {
	_, tx.err = tx.client.result(ctx, tx.unanswered[0])
	tx.unanswered = tx.unanswered[1:]
}
