package forward

import (
	"bytes"
	"context"
	"io"
	"time"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// Attempt is some whole transactions, in commit order, that leave together.
type Attempt struct {
	// ID is new for each attempt, also when its transactions were tried before.
	ID           queueside.ID
	Transactions []*Transaction
	// Careful says that a destination was full just now, and may be again.
	Careful bool
	// OnSettle, if the driver sets it, runs in the job that records the outcomes,
	// while the messages are still claimed. There it may keep them, under records
	// of its own, for an acknowledgement that comes later.
	OnSettle func(tx *manager.Tx)

	manager *manager.Manager
}

// Outcome is what became of a transaction in an attempt.
type Outcome uint8

// The outcomes.
const (
	// Unknown is the outcome until the driver sets another.
	Unknown Outcome = iota
	// Unsent means that it is to be tried again, in a new attempt.
	Unsent
	// Delivered means that the remote has all of it, durably.
	Delivered
	// Refused means that the remote will not take it, for now or for good.
	Refused
)

// Transaction is the messages that one commit sends to a remote.
type Transaction struct {
	Messages []*Message
	Outcome  Outcome
	// Refusal says why it was Refused. A direct transaction is then backed out,
	// unless it has Begun. A forwarded one is tried again later if the code is
	// QueueFull, StoreFull or Unavailable, and otherwise dead-lettered.
	Refusal *queueside.Refusal
	// Begun says that some of it may have arrived, so that it can never be backed
	// out. A driver whose remote has no atomic commit sets it, and it stays set.
	Begun bool

	verdict string
	// blocked is why it should wait on a siding.
	blocked *queueside.Refusal
	// alone says that it is to be tried without others.
	alone bool
}

// Message is a message on its way to a remote. The driver changes only Arrived.
type Message struct {
	*queueside.Message
	To queueside.Destination
	// Time is the time of day of its commit. Deadline, unless zero, is when it expires.
	Time, Deadline time.Time
	// Arrived says that the remote has it, although not all of its transaction.
	// It will not be sent again.
	Arrived bool

	claim *manager.Claim
}

// Direct reports whether a device awaits the transaction's verdict.
func (t *Transaction) Direct() bool { return t.verdict != "" }

// Refuse sets the outcome to Refused.
func (t *Transaction) Refuse(refusal *queueside.Refusal) { t.Outcome, t.Refusal = Refused, refusal }

// SetRest gives an outcome to each transaction that has none.
func (a *Attempt) SetRest(outcome Outcome) {
	for _, t := range a.Transactions {
		if t.Outcome == Unknown {
			t.Outcome = outcome
		}
	}
}

func (a *Attempt) inDoubt() bool {
	for _, t := range a.Transactions {
		if t.Outcome == Unknown {
			return true
		}
	}
	return false
}

// pieceBytes is how much of a body one job reads. A body no longer than this is
// in memory by the time that the driver sees it.
const pieceBytes = 1 << 20

// Loaded reports whether Body holds the whole body. If not, use Attempt.Open.
func (m *Message) Loaded() bool { return int64(len(m.Body)) == m.Size() }

// Open returns a reader of a message's body. Any goroutine may use it, until
// Send or Recover returns.
func (a *Attempt) Open(ctx context.Context, msg *Message) io.Reader { return a.OpenAt(ctx, msg, 0) }

// OpenAt is Open from an offset.
func (a *Attempt) OpenAt(ctx context.Context, msg *Message, from int64) io.Reader {
	if msg.Loaded() {
		return bytes.NewReader(msg.Body[from:])
	}
	return &bodyReader{offset: from, size: msg.Size(), fetch: func(offset int64) ([]byte, error) {
		var piece []byte
		held := false
		err := a.manager.Do(ctx, func(tx *manager.Tx) {
			// Another gateway may have taken over, and settled it.
			c := tx.FindClaim(msg.claim.Owner, msg.claim.Number)
			if held = c != nil && c.Message.Blob == msg.Blob; held {
				piece = tx.ReadBody(&c.Message, offset, pieceBytes)
			}
		})
		if err != nil {
			return nil, err
		}
		if !held {
			return nil, errEnded
		}
		return piece, nil
	}}
}

type bodyReader struct {
	fetch        func(offset int64) ([]byte, error)
	offset, size int64
	piece        []byte
}

func (r *bodyReader) Read(b []byte) (n int, err error) {
	if r.offset == r.size {
		return 0, io.EOF
	}
	if len(r.piece) == 0 {
		if r.piece, err = r.fetch(r.offset); err != nil {
			return 0, err
		}
	}
	n = copy(b, r.piece)
	r.piece, r.offset = r.piece[n:], r.offset+int64(n)
	return n, nil
}
