package soap

import (
	"cmp"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
)

const (
	// keptReplies is how many of its latest replies a sequence can repeat, as
	// long as they fit in twice soap.max_document.
	keptReplies = 1000
	// maxRanges bounds the gaps that cancelling may leave in a sequence.
	maxRanges = 1000
)

// sequence is the accepting end of a WS-ReliableMessaging sequence.
type sequence struct {
	record
	id       string
	rm       soap.Namespace
	received soap.Ranges
	closed   bool
	// endsAt is the end that the initiator asked for, or zero.
	endsAt queueside.Time
	acksTo soap.Endpoint
	// kept and keptBytes count its replies.
	kept, keptBytes int64
}

func loadSequence(tx *manager.Tx, user, id string) *sequence {
	r, d := loadRecord(tx, sequences.key(user, id))
	s := &sequence{
		record: r, id: id, rm: soap.RMVersions[d.Uint()%2], closed: d.Bool(), endsAt: queueside.Time(d.Int()),
		acksTo: decodeEndpoint(d), kept: d.Int(), keptBytes: d.Int(),
	}
	for range d.Count() {
		s.received = append(s.received, soap.Range{Lower: d.Uint(), Upper: d.Uint()})
	}
	r.decoded(tx, d)
	return s
}

func (d *Door) saveSequence(tx *manager.Tx, s *sequence) {
	e := make(queueside.Encoder, 0, 32)
	e.Bool(s.rm == soap.RMVersions[1])
	e.Bool(s.closed)
	e.Int(int64(s.endsAt))
	encodeEndpoint(&e, s.acksTo)
	e.Int(s.kept)
	e.Int(s.keptBytes)
	e.Uint(uint64(len(s.received)))
	for _, r := range s.received {
		e.Uint(r.Lower)
		e.Uint(r.Upper)
	}
	if s.expires = tx.Now().Add(d.settings.IdleTimeout); s.endsAt != 0 {
		s.expires = min(s.expires, s.endsAt)
	}
	s.save(tx, e)
}

func (s *sequence) end(tx *manager.Tx) {
	tx.Each(queueside.Prefix(replies.key(s.id)).Keys(), func(reply queueside.Record) { dropReply(tx, reply.Key) })
	s.remove(tx)
}

// findSequence returns a sequence of the request's user. Another's is unknown.
func findSequence(tx *manager.Tx, r *Request, rm soap.Namespace, id string) (*sequence, *soap.Fault) {
	s := loadSequence(tx, r.Principal.Name(), id)
	if !s.stored || s.rm != rm {
		return nil, soap.SequenceFault(rm, "UnknownSequence", id, "The sequence is unknown, or has ended. Create a new one.")
	}
	return s, nil
}

// acknowledge adds the sequence's acknowledgement to a result.
func (s *sequence) acknowledge(result Result) Result {
	ack := soap.Acknowledgement{RM: s.rm, Identifier: s.id, Received: s.received, Final: s.closed}
	if header := ack.Element(); header != nil {
		result.Action = cmp.Or(result.Action, s.rm.Action("SequenceAcknowledgement"))
		result.Headers, result.to = append(result.Headers, header), s.acksTo
	}
	return result
}

// runReliably runs a request's work in its place in its sequence, if it has one,
// and adds the acknowledgements that it asks for.
func (d *Door) runReliably(r *Request, work Work) Result {
	return d.run(r.Context, func(tx *manager.Tx) Result {
		asked, fault := askedSequences(tx, r)
		if fault != nil {
			return Result{Fault: fault}
		}
		var result Result
		if r.Sequence == nil {
			result = work(tx)
		} else {
			result = d.runNumbered(tx, r, work)
		}
		for _, s := range asked {
			result = s.acknowledge(result)
		}
		return result
	})
}

// askedSequences returns those that AckRequested names, besides the request's own.
func askedSequences(tx *manager.Tx, r *Request) (asked []*sequence, fault *soap.Fault) {
	for _, header := range r.Headers {
		name := soap.NameOf(header)
		if !isRM(name, "AckRequested") || r.Principal == nil {
			continue
		}
		id, fault := soap.ReadIdentifier(name.Space, header)
		if fault != nil {
			return nil, fault
		}
		if r.Sequence != nil && id == r.Sequence.Identifier || id == name.Space.Text(r.Body, "Identifier") {
			continue
		}
		s, fault := findSequence(tx, r, name.Space, id)
		if fault != nil {
			return nil, fault
		}
		asked = append(asked, s)
	}
	return asked, nil
}

func (d *Door) runNumbered(tx *manager.Tx, r *Request, work Work) Result {
	s, fault := findSequence(tx, r, r.Sequence.RM, r.Sequence.Identifier)
	if fault != nil {
		return Result{Fault: fault}
	}
	number := r.Sequence.Number
	switch {
	case s.received.Has(number):
		d.saveSequence(tx, s)
		return s.acknowledge(repeatReply(tx, s.replyKey(number)))
	case s.closed:
		subcode := map[soap.Namespace]string{soap.RM10: "LastMessageNumberExceeded", soap.RM11: "SequenceClosed"}[s.rm]
		return s.acknowledge(Result{Fault: soap.SequenceFault(s.rm, subcode, s.id, "The sequence is closed. Create a new one.")})
	case number != s.received.Next():
		return s.acknowledge(Result{})
	}
	result := work(tx)
	if result.unfinished() {
		return result
	}
	// The work may have cancelled numbers of this sequence, or ended it.
	if s = loadSequence(tx, s.user, s.id); !s.stored {
		return result
	}
	if result.Fault == nil || !result.Fault.Temporary() {
		s.received = s.received.With(soap.Range{Lower: number, Upper: number})
		s.closed = s.closed || r.Sequence.Last
		if result.Action != "" || result.Fault != nil || len(result.Headers) > 0 {
			d.keepInSequence(tx, s, number, &result)
		}
		d.saveSequence(tx, s)
	}
	return s.acknowledge(result)
}

func (s *sequence) replyKey(number uint64) string {
	return queueside.Numbered(replies.key(s.id), number)
}

func (d *Door) keepInSequence(tx *manager.Tx, s *sequence, number uint64, result *Result) {
	s.kept++
	s.keptBytes += keepReply(tx, s.replyKey(number), s.user, result)
	for s.kept > keptReplies || s.kept > 1 && s.keptBytes > 2*int64(d.settings.MaxDocument) {
		oldest := tx.Scan(queueside.Prefix(replies.key(s.id)).Keys().First(1))
		if len(oldest) == 0 {
			tx.Damaged(s.key, "the sequence counts replies that are not there")
		}
		s.kept--
		s.keptBytes -= dropReply(tx, oldest[0].Key)
	}
}

// Cancel takes numbers of one of the user's sequences as received, delivering
// nothing, and returns the acknowledgement.
func (d *Door) Cancel(tx *manager.Tx, r *Request, rm soap.Namespace, id string, numbers soap.Ranges) Result {
	s, fault := findSequence(tx, r, rm, id)
	if fault != nil {
		return Result{Fault: fault}
	}
	if !s.closed {
		if s.received = s.received.With(numbers...); len(s.received) > maxRanges {
			return Result{Fault: soap.Invalid("That would leave more than %d gaps. Fill the earlier ones first.", maxRanges)}
		}
		d.saveSequence(tx, s)
	}
	return s.acknowledge(Result{})
}
