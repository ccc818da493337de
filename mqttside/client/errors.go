package client

import (
	"errors"
	"fmt"

	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
)

var (
	// ErrUnknownOutcome means that a command was sent but not answered, so it
	// may have taken effect. Doing the work again could double it.
	ErrUnknownOutcome = errors.New("the outcome is unknown")
	// ErrEmpty means that a get found no message.
	ErrEmpty = errors.New("no message is waiting")
	// ErrLogin means that the broker refused the user or the password.
	ErrLogin = errors.New("the login was refused; check the user and the password")
	// ErrSubscription means that the broker refused a subscription.
	ErrSubscription = errors.New("the subscription was refused; check the filter and the user's rights")
	// ErrTimeout means that Options.Timeout has passed.
	ErrTimeout = errors.New("the gateway does not answer; check that it is running, and the prefix")
	// ErrClosed means that Close was called.
	ErrClosed = errors.New("the client is closed")
	// ErrFinished means that Commit or Backout has already been called.
	ErrFinished = errors.New("the transaction is finished; begin another")
)

// Refusal is the gateway's definite no.
type Refusal struct {
	Code queueside.Code
	// Reason names the cause and the remedy.
	Reason string
	// State is where the transaction stood, if there was one.
	State queueside.State
	// At is the refused operation of a batch, from 1, or else zero.
	At int
}

func (r *Refusal) Error() string {
	if r.At > 0 {
		return fmt.Sprintf("operation %d: %s: %s", r.At, r.Code, r.Reason)
	}
	return fmt.Sprintf("%s: %s", r.Code, r.Reason)
}

// Code returns the code of the Refusal in err, or "" if it has none.
func Code(err error) queueside.Code {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal.Code
	}
	return ""
}

func refusalOf(reply *wire.Reply) error {
	if reply.Refusal == nil {
		return nil
	}
	return &Refusal{Code: reply.Refusal.Code, Reason: reply.Refusal.Reason, State: reply.State, At: reply.At}
}
