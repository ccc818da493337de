package soap

import (
	"time"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
)

// serveSequences adds the messages of WS-ReliableMessaging itself.
func (d *Door) serveSequences() {
	handle := func(rm soap.Namespace, message string, prepare func(*Request, soap.Namespace) (Work, *soap.Fault)) {
		d.Handle(rm.Action(message), Action{Lax: true, Prepare: func(r *Request) (Work, *soap.Fault) { return prepare(r, rm) }})
	}
	for _, rm := range soap.RMVersions {
		handle(rm, "CreateSequence", d.createSequence)
		handle(rm, "TerminateSequence", d.terminateSequence)
		handle(rm, "AckRequested", ackRequested)
		handle(rm, "SequenceAcknowledgement", refuseAcknowledgement)
	}
	handle(soap.RM11, "CloseSequence", d.closeSequence)
	d.Handle(soap.RM10.Action("LastMessage"), Action{Sequenced: true, Prepare: func(r *Request) (Work, *soap.Fault) {
		r.Sequence.Last = true
		return noWork, nil
	}})
	d.expiries[sequences] = func(tx *manager.Tx, key string) {
		names, _ := queueside.KeyNames(key, 3)
		loadSequence(tx, names[1], names[2]).end(tx)
	}
}

func noWork(*manager.Tx) Result { return Result{} }

func (d *Door) createSequence(r *Request, rm soap.Namespace) (Work, *soap.Fault) {
	body, fault := r.Payload(rm, "CreateSequence")
	if fault != nil {
		return nil, fault
	}
	acksTo, ok := soap.ReadEndpoint(rm.Child(body, "AcksTo"))
	if !ok || !acksTo.IsAnonymous() {
		return nil, rm.Fault("CreateSequenceRefused", "Acknowledgements travel only on HTTP responses. Give the anonymous address as AcksTo.")
	}
	var lifetime time.Duration
	if expires := rm.Child(body, "Expires"); expires != nil {
		if lifetime, fault = soap.ReadDuration(expires); fault != nil {
			return nil, fault
		}
	}
	id, user := soap.NewURI(), r.Principal.Name()
	// An Offer is declined by leaving Accept out.
	response := rm.Identified("CreateSequenceResponse", id)
	if lifetime > 0 { // Zero means never, but gSOAP takes a granted PT0S as now.
		rm.AddText(response, "Expires", soap.FormatDuration(lifetime))
	}
	if rm == soap.RM11 {
		rm.AddText(response, "IncompleteSequenceBehavior", "DiscardFollowingFirstGap")
	}
	return func(tx *manager.Tx) Result {
		if full := d.checkCount(tx, user, sequences); full != nil {
			refused := rm.Fault("CreateSequenceRefused", "%s", full.Reason)
			refused.Code = soap.Receiver
			return Result{Fault: refused}
		}
		s := &sequence{record: record{key: sequences.key(user, id)}, id: id, rm: rm, acksTo: soap.Endpoint{Parameters: acksTo.Parameters}}
		if lifetime > 0 {
			s.endsAt = tx.Now().Add(lifetime)
		}
		s.count(tx, user)
		d.saveSequence(tx, s)
		return Result{Action: rm.Action("CreateSequenceResponse"), Body: response}
	}, nil
}

func (d *Door) closeSequence(r *Request, rm soap.Namespace) (Work, *soap.Fault) {
	return finishSequence(r, rm, "CloseSequence", d.saveSequence)
}

func (d *Door) terminateSequence(r *Request, rm soap.Namespace) (Work, *soap.Fault) {
	return finishSequence(r, rm, "TerminateSequence", func(tx *manager.Tx, s *sequence) { s.end(tx) })
}

func finishSequence(r *Request, rm soap.Namespace, message string, finish func(*manager.Tx, *sequence)) (Work, *soap.Fault) {
	body, fault := r.Payload(rm, message)
	if fault != nil {
		return nil, fault
	}
	id, fault := soap.ReadIdentifier(rm, body)
	if fault != nil {
		return nil, fault
	}
	var last uint64
	if number := rm.Child(body, "LastMsgNumber"); number != nil {
		if last, fault = soap.ReadNumber(number, 0); fault != nil {
			return nil, fault
		}
	}
	return func(tx *manager.Tx) Result {
		s, fault := findSequence(tx, r, rm, id)
		if fault != nil {
			return Result{Fault: fault}
		}
		s.closed = true
		if highest := s.received.Highest(); last != 0 && last < highest {
			s.end(tx)
			return s.acknowledge(Result{Fault: soap.SequenceFault(rm, "SequenceTerminated", id,
				"LastMsgNumber is %d, but message %d was received, so the sequence has ended. Create a new one.", last, highest)})
		}
		if finish(tx, s); rm == soap.RM10 {
			return Result{} // gSOAP fails on an acknowledgement here.
		}
		return s.acknowledge(Result{Action: rm.Action(message + "Response"), Body: rm.Identified(message+"Response", id)})
	}, nil
}

// ackRequested has no work of its own: its header is honoured on any request.
func ackRequested(r *Request, rm soap.Namespace) (Work, *soap.Fault) {
	if r.Header(rm, "AckRequested") == nil {
		return nil, soap.Invalid("No sequence is named. Add the header wsrm:AckRequested.")
	}
	return noWork, nil
}

// refuseAcknowledgement answers one that comes on its own. The door sends on no
// sequence, so there is nothing that it could acknowledge.
func refuseAcknowledgement(r *Request, rm soap.Namespace) (Work, *soap.Fault) {
	header := r.Header(rm, "SequenceAcknowledgement")
	id, fault := soap.ReadIdentifier(rm, header)
	return func(tx *manager.Tx) Result {
		if _, unknown := findSequence(tx, r, rm, id); unknown != nil {
			return Result{Fault: unknown}
		}
		return Result{Fault: rm.Fault("InvalidAcknowledgement", "Nothing was sent to you on this sequence. Send AckRequested to learn what arrived.").WithDetail(header)}
	}, fault
}
