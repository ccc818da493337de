package transfer

import (
	"cmp"
	"time"

	"github.com/beevik/etree"

	"github.com/txgate/txgate/gateway/access"
	door "github.com/txgate/txgate/gateway/soap"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/forward"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
	"github.com/txgate/txgate/queueside/soap/transfer"
	"github.com/txgate/txgate/txn/engine"
)

// maxRefusals bounds those of an attempt on a direct link. Its sender puts the
// rest in another.
const maxRefusals = 256

// unpacking is a parcel on its way into the queues.
type unpacking struct {
	*arrival
	parcel  *transfer.Parcel
	expires time.Time
	pieces  []piece
	// s is set on the writer.
	s *stream
}

// piece is a parcel's piece that has been checked.
type piece struct {
	*transfer.Piece
	start, end transfer.Position
	// op and refusal are set if it has a head. The message has the piece's data.
	op      engine.Operation
	refusal *queueside.Refusal
	prompt  bool
}

func (p *piece) whole() bool { return p.Head != nil && p.Ends }

func (p *piece) endsTransaction() bool { return p.Ends && !p.More }

func (a *arrival) prepareParcel() (door.Work, *soap.Fault) {
	if a.payload == nil || a.payload.Type != transfer.ParcelType {
		return nil, soap.Invalid("The Transfer has nq:Parcel, but no such payload. Send one of the type %s.", transfer.ParcelType)
	}
	parcel, err := transfer.DecodeParcel(a.payload.Body)
	if err != nil {
		return nil, soap.Invalid("The parcel cannot be read: %v. Send one as txgate does.", err)
	}
	expires, fault := expiry(a.message)
	u := &unpacking{arrival: a, parcel: parcel, expires: expires, pieces: make([]piece, len(parcel.Pieces))}
	var sender *access.Principal
	var claimed string
	var impostor *queueside.Refusal
	at := parcel.Start
	for i := range u.pieces {
		p := &u.pieces[i]
		*p = piece{Piece: &parcel.Pieces[i], start: at, end: parcel.Pieces[i].After(at)}
		if at = p.end; p.Head == nil {
			continue
		}
		if sender == nil || claimed != p.Head.Fields.From {
			claimed = p.Head.Fields.From
			sender, impostor = a.sender(claimed)
		}
		if p.refusal = impostor; impostor == nil {
			u.check(p, sender)
		}
	}
	return u.run, cmp.Or(fault, a.station.CheckReturn(a.back))
}

func (u *unpacking) check(p *piece, sender *access.Principal) {
	head := p.Head
	head.Fields.Body = p.Data
	head.Fields.Retain = head.Fields.Retain && head.To.Queue == ""
	if p.op, p.refusal = u.resolve(sender, head.To, &head.Fields); p.refusal == nil && !p.Ends {
		p.refusal = u.checkSize(head.Size)
	}
	if p.refusal == nil {
		p.prompt = u.stamp(p.op, head.Note, func() string { return transfer.MessageID(u.parcel.Attempt, p.start) })
	}
}

func (u *unpacking) run(tx *manager.Tx) door.Result {
	parcel := u.parcel
	s := loadStream(tx, streams.Key(u.request.Principal.Name(), u.route, parcel.Stream.String()))
	if u.s = s; !s.Stored() {
		if fault := u.count(tx, s.Key); fault != nil {
			return door.Result{Fault: fault}
		}
	}
	switch {
	case !s.Stored() || parcel.Serial > s.serial:
		u.discard(tx)
		s.serial, s.attempt, s.Outcome = parcel.Serial, parcel.Attempt, transfer.Outcome{}
	case parcel.Attempt != s.attempt:
		// A late copy, of an attempt whose outcome its sender has had.
		return u.answer(tx, &transfer.Outcome{Stopped: true})
	}
	defer s.save(tx)
	switch {
	case s.Stopped:
	case s.Next.Before(parcel.Start):
		u.abandon(tx, soap.Invalid("An earlier part of the transfer did not arrive. See the dead letters of the forwarders."))
	case len(u.pieces) == 0 || !s.Next.Before(u.pieces[len(u.pieces)-1].end):
	case !u.expires.IsZero() && tx.At(u.expires) <= tx.Now():
		u.abandon(tx, nq.Fault("MessageExpired", "It arrived after %s. Raise ack_timeout, or set the clocks.", soap.FormatTime(u.expires)))
	default:
		if wait := u.unpack(tx); wait != nil {
			u.answer(tx, &s.Outcome)
			return door.Result{Fault: transfer.FaultOf(wait)}
		}
	}
	return u.answer(tx, &s.Outcome)
}

// answer gives the transfer acknowledgement.
func (u *unpacking) answer(tx *manager.Tx, outcome *transfer.Outcome) door.Result {
	ack := transfer.Acknowledgement{MessageID: transfer.MessageID(u.parcel.Attempt, u.parcel.Start), Outcome: outcome}
	if !u.forwarded {
		return door.Result{Headers: []*etree.Element{ack.Element()}}
	}
	if outcome.From < outcome.To && u.parcel.Awaited {
		u.station.Acknowledge(tx, u.back, ack)
	}
	outcome.From, outcome.Refused = outcome.To, nil
	return door.Result{}
}

// abandon takes no more of the attempt. A sender on a direct link sends the rest again.
func (u *unpacking) abandon(tx *manager.Tx, fault *soap.Fault) {
	u.discard(tx)
	if u.s.Stopped = true; u.forwarded {
		u.logRefusal(queueside.Refuse(queueside.BadCommand, "%s", fault.Reason))
		id := transfer.MessageID(u.s.attempt, transfer.Position{Message: u.s.To})
		u.station.Acknowledge(tx, u.back, transfer.Acknowledgement{MessageID: id, Fault: fault})
	}
}

// unpack takes the pieces that are new. It returns a refusal if a forwarder must
// bring the parcel again later, since its sender has let go of it.
func (u *unpacking) unpack(tx *manager.Tx) (wait *queueside.Refusal) {
	s, rest := u.s, u.pieces
	for !s.Next.Before(rest[0].end) {
		rest = rest[1:]
	}
	if first := &rest[0]; first.start != s.Next {
		trimmed := *first.Piece
		trimmed.Head, trimmed.Data = nil, trimmed.Data[min(s.Next.Offset-first.start.Offset, int64(len(trimmed.Data))):]
		*first = piece{Piece: &trimmed, start: s.Next, end: first.end}
	}
	for len(rest) > 0 && !s.Stopped {
		// A step is one part of a message, or whole messages of one transaction.
		n := 1
		for n < len(rest) && rest[n-1].whole() && rest[n-1].More && rest[n].whole() {
			n++
		}
		if s.refusal == nil {
			refusal := u.step(tx, rest[:n])
			if u.forwarded && forward.Passing(refusal) {
				return refusal
			}
			if refusal != nil {
				u.logRefusal(refusal)
				u.discard(tx)
				s.refusal = refusal
			}
		}
		u.advance(&rest[n-1])
		rest = rest[n:]
	}
	return nil
}

// advance moves past a step.
func (u *unpacking) advance(last *piece) {
	s := u.s
	// A sender that hears at once need not send the rest of what is refused. After
	// a refusal that may pass, nothing overtakes the transaction.
	if s.refusal != nil && !u.forwarded && (!last.endsTransaction() || forward.Passing(s.refusal) || len(s.Refused) >= maxRefusals) {
		s.Refuse(transfer.Span{From: s.To, To: s.To + 1}, s.refusal)
		s.Stopped, s.refusal = true, nil
		return
	}
	if s.Next = last.end; !last.endsTransaction() {
		return
	}
	if s.refusal != nil {
		s.Refuse(transfer.Span{From: s.To, To: last.end.Message}, s.refusal)
	}
	s.To = last.end.Message
	s.reset()
}

func (p *progress) reset() {
	clear(p.wanted)
	*p = progress{wanted: p.wanted}
}
