package transfer

import (
	"cmp"
	"time"

	"github.com/beevik/etree"

	door "github.com/txgate/txgate/gateway/soap"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
	"github.com/txgate/txgate/queueside/soap/transfer"
	"github.com/txgate/txgate/txn/engine"
)

// lateCopies is how long after its expiry a forwarded Transfer is remembered.
const lateCopies = time.Hour

// single is a Transfer of one message, as any queue manager may send it.
type single struct {
	*arrival
	soap.Posting
	op      engine.Operation
	refusal *queueside.Refusal
	prompt  bool
}

func (a *arrival) prepareSingle() (door.Work, *soap.Fault) {
	posting, fault := a.message.Posting()
	if fault != nil {
		return nil, fault
	}
	switch session := posting.Session; {
	case session.Identifier != "" && session.Number == 0:
		return nil, soap.Invalid("A Transfer's nq:Sequence has no MessageNumber. Add one.")
	case session.Identifier == "" && a.payload == nil:
		return nil, soap.Invalid("There is no payload. Send one, or the nq:Sequence whose gap this closes.")
	case posting.Assurance == soap.AssureDelivery && a.message.MessageID == "":
		return nil, a.message.MissingHeader("MessageID")
	case posting.Assurance == soap.AssureDelivery, a.forwarded && posting.Assurance == soap.AssureTransfer:
		if fault := a.station.CheckReturn(a.back); fault != nil {
			return nil, fault
		}
	}
	t := &single{arrival: a, Posting: posting}
	msg := queueside.Message{Priority: queueside.DefaultPriority, Session: t.Session.Identifier, End: t.Session.Last}
	if a.payload != nil {
		msg.Body, msg.Type = a.payload.Body, a.payload.Type
	}
	sender, refusal := a.sender("")
	if t.refusal = refusal; refusal == nil {
		t.op, t.refusal = a.resolve(sender, queueside.Destination{Queue: t.Queue}, &msg)
	}
	if t.refusal != nil {
		a.logRefusal(t.refusal)
		return t.run, nil
	}
	note := soap.Note{Number: t.Session.Number, Ordered: t.Session.Ordered, Volatile: t.Volatile, Assurance: t.Assurance}
	t.prompt = a.stamp(t.op, note, func() string { return a.message.MessageID })
	return t.run, nil
}

func (t *single) run(tx *manager.Tx) door.Result {
	fault, repeat := t.once(tx)
	if fault != nil && fault.Temporary() {
		return door.Result{Fault: fault}
	}
	ack := transfer.Acknowledgement{MessageID: t.message.MessageID, Fault: fault}
	if t.forwarded && (fault != nil || t.Assurance != soap.AssureForward) {
		t.station.Acknowledge(tx, t.back, ack)
	}
	if t.prompt && fault == nil && !repeat && t.payload != nil {
		t.station.Acknowledge(tx, t.back, transfer.Acknowledgement{Stage: soap.AssureDelivery, MessageID: ack.MessageID})
	}
	if t.forwarded {
		return door.Result{}
	}
	return door.Result{Fault: fault, Headers: []*etree.Element{ack.Element()}}
}

// once takes the message unless it has come before, and returns its first outcome.
// On a direct link the sequence sees to that.
func (t *single) once(tx *manager.Tx) (fault *soap.Fault, repeat bool) {
	if !t.forwarded {
		return t.take(tx), false
	}
	record, d := transfer.LoadRecord(tx, seen.Key(t.route, t.message.MessageID))
	if record.Stored() {
		e, _ := soap.ReadXML(d.Rest(), "") // It is empty after a success.
		return soap.ReadFault(e), true
	}
	if fault = transfer.FaultOf(tx.CheckSpace()); fault == nil {
		fault = t.take(tx)
	}
	if fault != nil && fault.Temporary() {
		return fault, false
	}
	var outcome []byte
	if fault != nil {
		outcome = soap.WriteXML(fault.Element(soap.SOAP12))
	}
	// Past its expiry too, so that a late copy of what arrived is not called expired.
	until := tx.Now().Add(t.g.Config.SOAP.IdleTimeout)
	if !t.Expires.IsZero() {
		until = max(tx.At(t.Expires), tx.Now()).Add(lateCopies)
	}
	record.Save(tx, outcome, until)
	return fault, false
}

func (t *single) take(tx *manager.Tx) *soap.Fault {
	if t.refusal != nil {
		return transfer.FaultOf(t.refusal)
	}
	var expired *soap.Fault
	if msg := t.op.Message; !t.Expires.IsZero() && t.payload != nil {
		if msg.Expires = tx.At(t.Expires); msg.Expires <= tx.Now() {
			expired = nq.Fault("MessageExpired", "The message expired at %s. Give a later wsu:Expires.", soap.FormatTime(t.Expires))
		}
	}
	switch {
	case t.Session.Ordered:
		// What has expired leaves no gap.
		return cmp.Or(t.takeInOrder(tx, t.payload == nil || expired != nil), expired)
	case t.payload == nil || expired != nil:
		return expired
	}
	return t.commit(tx)
}

func (t *single) commit(tx *manager.Tx) *soap.Fault {
	request := &engine.Request{Client: engine.Client{User: t.request.Principal.Name()}}
	return transfer.FaultOf(t.g.Engine.Lone(tx, request, []engine.Operation{t.op}).Refusal)
}
