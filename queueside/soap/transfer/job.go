package transfer

import (
	"context"
	"io"
	"time"

	"github.com/txgate/txgate/queueside/forward"
	"github.com/txgate/txgate/queueside/soap"
)

// headBytes is about what a head takes, besides its text.
const headBytes = 64

// job cuts an attempt into parcels. It holds no more of a large body than one.
type job struct {
	*forward.Attempt
	link     *link
	messages []outgoing
	awaited  bool

	// body reads on from bodyAt.
	body   io.Reader
	bodyAt Position
}

// outgoing is a message of an attempt.
type outgoing struct {
	*forward.Message
	transaction *forward.Transaction
	assurance   soap.Assurance
	// first and last say where it is in its transaction.
	first, last bool
}

func (l *link) newJob(attempt *forward.Attempt) *job {
	j := &job{Attempt: attempt, link: l}
	for _, t := range attempt.Transactions {
		for i, msg := range t.Messages {
			m := outgoing{Message: msg, transaction: t, assurance: l.driver.assuranceOf(msg.Message), first: i == 0, last: i == len(t.Messages)-1}
			j.messages, j.awaited = append(j.messages, m), j.awaited || m.assurance != soap.AssureForward
		}
	}
	return j
}

func (j *job) end() Position { return Position{Message: int64(len(j.messages))} }

// expired reports whether a transaction can no longer arrive whole. The time of
// one whose device awaits the verdict counts from its commit there.
func (j *job) expired(t *forward.Transaction) bool {
	now := j.link.station.now()
	for _, msg := range t.Messages {
		if !t.Direct() && !msg.Deadline.IsZero() && !msg.Deadline.After(now) {
			return true
		}
	}
	return false
}

func weigh(msg *forward.Message) int64 {
	return headBytes + int64(msg.HeaderSize()+len(msg.To.Queue))
}

// fits reports whether a whole transaction has room.
func fits(t *forward.Transaction, room int64, pieces int) bool {
	for _, msg := range t.Messages {
		if room -= weigh(msg) + msg.Size(); room < 0 {
			return false
		}
	}
	return len(t.Messages) <= pieces
}

// parcel returns an empty one, which asks only for the outcome so far.
func (j *job) parcel(start Position) *Parcel {
	state := &j.link.state
	return &Parcel{Stream: state.stream, Serial: state.serial, Attempt: j.ID, Start: start, Sent: j.link.station.now(), Awaited: j.awaited}
}

// cut returns the parcel that starts at a position, and where it ends. If fresh
// is set, it ends before a transaction that has expired, and may be empty.
func (j *job) cut(ctx context.Context, at Position, fresh bool) (*Parcel, Position, error) {
	p, room := j.parcel(at), j.link.budget.Load()
	for at.Before(j.end()) && room > 0 && len(p.Pieces) < maxPieces {
		m := &j.messages[at.Message]
		begins := m.first && at.Offset == 0
		if fresh && (begins || len(p.Pieces) == 0) && j.expired(m.transaction) {
			break
		}
		// A transaction in one parcel is committed without being staged.
		if begins && len(p.Pieces) > 0 && !fits(m.transaction, room, maxPieces-len(p.Pieces)) {
			break
		}
		piece, size := Piece{More: !m.last}, m.Size()-at.Offset
		if at.Offset == 0 {
			if room -= weigh(m.Message); size > room && len(p.Pieces) > 0 {
				break
			}
			piece.Head = m.head(p.Sent)
		}
		taken := min(size, max(room, smallestParcel/2))
		var err error
		if piece.Data, err = j.read(ctx, at, taken); err != nil {
			return nil, at, err
		}
		piece.Ends = taken == size
		p.Pieces, at, room = append(p.Pieces, piece), piece.After(at), room-taken
	}
	return p, at, nil
}

func (m *outgoing) head(now time.Time) *Head {
	h := &Head{To: m.To, Size: m.Size(), Fields: *m.Message.Message, Note: soap.NoteOf(m.Message.Message)}
	if h.Note.Assurance = m.assurance; m.transaction.Direct() {
		return h
	}
	if m.Delay > 0 {
		h.Fields.Delay = max(m.Time.Add(m.Delay).Sub(now), 0)
	}
	if h.Mortal = !m.Deadline.IsZero(); h.Mortal {
		h.Life = m.Deadline.Sub(now)
	}
	return h
}

func (j *job) read(ctx context.Context, at Position, size int64) ([]byte, error) {
	msg := j.messages[at.Message].Message
	if msg.Loaded() {
		return msg.Body[at.Offset : at.Offset+size], nil
	}
	if j.body == nil || j.bodyAt != at {
		j.body = j.OpenAt(ctx, msg, at.Offset)
	}
	data := make([]byte, size)
	_, err := io.ReadFull(j.body, data)
	j.bodyAt = Position{at.Message, at.Offset + size}
	return data, err
}

// conclude gives each transaction its outcome, from the receiver's of the attempt.
func (j *job) conclude(outcome *Outcome) {
	refusalOf := outcome.refusals()
	for i, m := range j.messages {
		if !m.first {
			continue
		}
		switch refusal := refusalOf(int64(i)); {
		case refusal != nil && refusal.Code != Expired:
			m.transaction.Refuse(refusal)
		case refusal == nil && outcome.Has(int64(i)):
			m.transaction.Outcome = forward.Delivered
		default:
			// The forwarder sends it again, or finds that it has expired.
			m.transaction.Outcome = forward.Unsent
		}
	}
}
