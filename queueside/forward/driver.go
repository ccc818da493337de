// Package forward moves messages between the store and remotes, the queue
// managers that txgate does not own. All that is the same for every remote is
// here: claiming, order, retries, verdicts, dead letters, checks and pulls. A
// Driver speaks one protocol.
//
// Transactions leave by lanes. A lane is an internal queue, a goroutine and a
// Link, and has one Attempt at a time, which is recorded before it is sent. A
// remote has one main lane, or one for each user if it acts as the user. A
// transaction that must wait for room is moved to a siding, another lane, and
// those for the same destinations follow it there.
package forward

import (
	"context"
	"errors"

	"github.com/txgate/txgate/queueside"
)

// Driver speaks to one remote. It may be a Prober and a Puller too. Its methods
// are called concurrently, and return soon after their context ends.
type Driver interface {
	Traits() Traits
	// Fits refuses a message that the remote could never take. It does no I/O.
	Fits(to queueside.Destination, msg *queueside.Message) *queueside.Refusal
	// Connect opens a lane's link. The context lasts as long as the link. The
	// forwarder retries, with backoff. A *queueside.Refusal says that the remote
	// refused the login.
	Connect(ctx context.Context, lane *Lane) (Link, error)
}

// Traits are what the forwarder must know of a protocol.
type Traits struct {
	// An attempt takes no further transaction once it has BatchMessages messages
	// or BatchBytes bytes. A transaction is never split.
	BatchMessages int
	BatchBytes    int64
	// Delays says that the remote honours a message's delay. Otherwise a
	// forwarded message waits here until it is due, and a direct one is refused.
	Delays bool
}

// Connection is what links, probes and sources have in common. One goroutine
// uses each.
type Connection interface {
	// Lost is closed if the connection ends by itself. It may be nil.
	Lost() <-chan struct{}
	Close()
}

// Link carries a lane's attempts, one at a time.
type Link interface {
	Connection
	// Send sends an attempt that was recorded after this link was opened, so that
	// a gateway that has lost the lead cannot send on a new link. It sets the
	// Outcome of each transaction, and should deliver none that shares a
	// destination with an earlier one that it did not deliver. If it leaves any
	// Unknown it returns an error, and the whole attempt is in doubt. Any error
	// ends the link.
	Send(ctx context.Context, attempt *Attempt) error
	// Recover is Send for an attempt in doubt, on a later link and perhaps on
	// another gateway. It has the same ID and transactions, and the lane has the
	// State that was saved last. It may ask the remote, or send again.
	Recover(ctx context.Context, attempt *Attempt) error
}

// ErrReconnect ends a link that has not failed. The next is opened at once.
var ErrReconnect = errors.New("the link must be opened again")

// Lane is a driver's view of a lane. Only calls on that lane may use it.
type Lane struct {
	// ID is unique to the lane, and lasts as long as the store.
	ID queueside.ID
	// Login is the user's if the remote acts as the user, and otherwise zero.
	Login queueside.Login
	// State is the driver's own, and nil at first. Replace it; never modify it. It
	// is saved with each attempt, with each attempt's outcomes, and by Save.
	State []byte
	// InDoubt tells Connect that Recover will follow.
	InDoubt bool

	lane *lane
}

// Prober is a driver that can check operations when they arrive.
type Prober interface {
	// OpenProbe logs in; a zero login means the gateway's own. A
	// *queueside.Refusal says that the remote refused the login. The context ends
	// before the probe does.
	OpenProbe(ctx context.Context, login queueside.Login) (Probe, error)
}

// Probe asks a remote what it would take, and never delivers anything.
type Probe interface {
	Connection
	// Check returns the remote's refusal of a message, if any. An error ends the probe.
	Check(ctx context.Context, to queueside.Destination, size int64) (*queueside.Refusal, error)
}

// Puller is a driver that can consume a remote's queues.
type Puller interface {
	// OpenSource starts to consume, with at most window messages unacknowledged.
	// The context lasts as long as the source.
	OpenSource(ctx context.Context, queue string, window int) (Source, error)
}

// Source is a consumer of a remote's queue.
type Source interface {
	// Next waits for a message, and returns it with any that are ready behind it.
	Next(ctx context.Context) ([]Pulled, error)
	// Acknowledge removes from the remote all that Next has returned.
	Acknowledge(ctx context.Context) error
	Close()
}

// Pulled is a message from a remote.
type Pulled struct {
	Message queueside.Message
	// Identity is the same each time that the remote delivers this message, or
	// empty if nothing identifies it.
	Identity string
	// Fresh says that the remote has surely not delivered it before.
	Fresh bool
}
