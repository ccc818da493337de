package transfer

import (
	"context"
	"errors"
	"slices"

	"github.com/txgate/txgate/queueside/forward"
	"github.com/txgate/txgate/queueside/soap"
)

// direct is a link to the final gateway, and the initiator of its reliable
// sequence. It has one number outstanding. The forwarder paces its retries.
type direct struct {
	*link
	// next is the lowest number that the sequence has not acknowledged.
	next uint64
}

// openDirect takes up the lane's sequence or creates one, after ending a stale one.
func openDirect(ctx context.Context, l *link, stale string) (*direct, error) {
	d := &direct{link: l}
	if stale != "" {
		request := newMessage(d.address, rm.Action("TerminateSequence"))
		request.Body = rm.Identified("TerminateSequence", stale)
		if _, err := d.post(ctx, request, 0); err != nil && !unknownSequence(err) {
			return nil, err
		}
	}
	if d.state.sequence != "" {
		request := newMessage(d.address, rm.Action("AckRequested"))
		request.Headers = append(request.Headers, rm.Identified("AckRequested", d.state.sequence))
		if err := d.note(d.post(ctx, request, 0)); !unknownSequence(err) {
			return d, err
		}
	}
	// Losing a sequence doubles nothing: the receiver remembers the stream for longer.
	request := newMessage(d.address, rm.Action("CreateSequence"))
	request.Body = rm.New("CreateSequence")
	soap.Anonymous(request.Addressing).Write(rm.Add(request.Body, "AcksTo"), request.Addressing)
	reply, err := d.ask(ctx, request, 0)
	if err != nil {
		return nil, err
	}
	id, fault := soap.ReadIdentifier(rm, reply.Body)
	if fault != nil {
		return nil, fault
	}
	d.state.sequence, d.next = id, 1
	return d, nil
}

func unknownSequence(err error) bool { return isFault(err, rm.Name("UnknownSequence")) }

// note takes the sequence's acknowledgement from the answer to a request.
func (d *direct) note(reply *soap.Envelope, err error) error {
	if err != nil {
		return err
	}
	if reply != nil {
		acks, fault := reply.Acknowledgements()
		if fault != nil {
			return fault
		}
		for _, ack := range acks {
			if ack.Identifier == d.state.sequence {
				d.next = ack.Received.Next()
				return nil
			}
		}
	}
	return errors.New(d.address + " did not acknowledge the sequence")
}

func (d *direct) Send(ctx context.Context, attempt *forward.Attempt) error {
	return d.sendFrom(ctx, d.newJob(attempt), &Outcome{})
}

// Recover asks how far the attempt has got, and goes on from there.
func (d *direct) Recover(ctx context.Context, attempt *forward.Attempt) error {
	j := d.newJob(attempt)
	// The number that was outstanding may yet arrive, with what has since expired.
	if slices.ContainsFunc(attempt.Transactions, j.expired) {
		if err := d.cancel(ctx, soap.Range{Lower: d.next, Upper: d.next}); err != nil {
			return err
		}
	}
	outcome, err := d.exchange(ctx, j, j.parcel(Position{}))
	if err != nil {
		return err
	}
	return d.sendFrom(ctx, j, outcome)
}

func (d *direct) cancel(ctx context.Context, numbers soap.Range) error {
	request := newMessage(d.address, CancelAction)
	request.Body = nq.New("CancelTransfer")
	rm.AddText(request.Body, "Identifier", d.state.sequence)
	soap.Ranges{numbers}.Write(rm, request.Body)
	return d.note(d.post(ctx, request, 0))
}

func (d *direct) sendFrom(ctx context.Context, j *job, outcome *Outcome) error {
	for !outcome.Stopped && outcome.Next.Before(j.end()) {
		parcel, _, err := j.cut(ctx, outcome.Next, true)
		if err != nil {
			return err
		}
		if len(parcel.Pieces) == 0 {
			break
		}
		if outcome, err = d.exchange(ctx, j, parcel); err != nil {
			return err
		}
		if !outcome.Stopped && !parcel.Start.Before(outcome.Next) {
			return errors.New(d.address + " took nothing of a transfer")
		}
	}
	j.conclude(outcome)
	return d.finish(j, true)
}

// exchange sends a parcel under the next number, and returns the attempt's outcome.
func (d *direct) exchange(ctx context.Context, j *job, parcel *Parcel) (*Outcome, error) {
	message, payload := d.transfer(d.address, parcel)
	number := soap.Sequence{RM: rm, Identifier: d.state.sequence, Number: d.next}
	message.Headers = append(message.Headers, message.Mandatory(number.Element()), Path{d.hop()}.Element())
	message.Body = payload.addTo(nq.New("TransferMessage"))
	reply, err := d.carry(ctx, message, len(payload.Body), d.post)
	if err := d.note(reply, err); err != nil {
		return nil, err
	}
	// If an earlier request took the number, this is its answer, and as true.
	ack, fault := ReadAcknowledgement(reply.Header(nq, "Acknowledgement"))
	if fault == nil && ack.Outcome != nil {
		attempt, _, _ := splitMessageID(ack.MessageID)
		if next := ack.Outcome.Next; attempt == j.ID && (next.Offset == 0 || next.Before(j.end()) && next.Offset < j.messages[next.Message].Size()) {
			return ack.Outcome, nil
		}
	}
	return nil, errors.New(d.address + " gave no outcome of a transfer")
}
