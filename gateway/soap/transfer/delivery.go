package transfer

import (
	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
	"github.com/txgate/txgate/queueside/soap/transfer"
	"github.com/txgate/txgate/txn/engine"
)

// stamp is what a message keeps of its transfer, in soap.Note.Transfer.
type stamp struct {
	// hops is how many of the users in its From are those of its path.
	hops int
	// messageID and back are set if its sender awaits the delivery acknowledgement.
	messageID string
	back      transfer.Return
}

func (s *stamp) encode() string {
	var e queueside.Encoder
	if e.Uint(uint64(s.hops)); s.messageID != "" {
		e.Text(s.messageID)
		e.Text(s.back.Service.Address)
		e.Text(s.back.Service.Parameters)
		s.back.Path.Encode(&e)
	}
	return string(e)
}

// stampOf has no hops for a message that no transfer brought.
func stampOf(msg *queueside.Message) (s stamp) {
	d := queueside.NewDecoder([]byte(soap.NoteOf(msg).Transfer))
	if s.hops = int(d.Uint()); d.More() {
		s.messageID, s.back.Service = d.Text(), soap.Endpoint{Address: d.Text(), Parameters: d.Text()}
		s.back.Path = transfer.DecodePath(d)
	}
	return s
}

// stamp marks a message as transferred, and reports whether its delivery must be
// acknowledged at its commit: only a queue of this gateway has a consumer to wait for.
func (a *arrival) stamp(op engine.Operation, note soap.Note, messageID func() string) (atCommit bool) {
	s := stamp{hops: len(a.back.Path)}
	if note.Assurance == soap.AssureDelivery {
		if atCommit = op.Targets[0].Kind != engine.Queue; !atCommit {
			s.messageID, s.back = messageID(), a.back
		}
	}
	// If it is sent on, that remote's setting decides.
	note.Transfer, note.Assurance = s.encode(), soap.AssureTransfer
	note.Attach(op.Message)
	return atCommit
}

// left acknowledges a message that was consumed, or that never will be.
func (v *receiver) left(tx *manager.Tx, queue string, msg *queueside.Message, reason string) {
	if msg.Extra.Origin == "" && len(msg.Extra.SOAP) > 0 && !queueside.InternalQueue(queue) {
		v.acknowledgeDelivery(tx, queue, msg, reason)
	}
}

func (v *receiver) acknowledgeDelivery(tx *manager.Tx, queue string, msg *queueside.Message, reason string) {
	s := stampOf(msg)
	if s.messageID == "" {
		return
	}
	ack := transfer.Acknowledgement{Stage: soap.AssureDelivery, MessageID: s.messageID}
	switch reason {
	case "":
	case manager.ReasonExpired:
		ack.Fault = nq.Fault("MessageExpired", "It expired unread on %s.", queue).WithDetail(nq.NewText("QueueName", queue))
		if msg.Session != "" {
			note := soap.NoteOf(msg)
			ack.Fault = ack.Fault.WithDetail(soap.Session{Identifier: msg.Session, Number: note.Number, Ordered: note.Ordered, Last: msg.End}.Element())
		}
	default:
		ack.Fault = nq.Fault("PoisonMessage", "It left %s unconsumed: %s", queue, reason)
	}
	v.station.Acknowledge(tx, s.back, ack)
}

// senderOf gives a transferred command the rights that its transfer had.
func (v *receiver) senderOf(msg *queueside.Message) *access.Principal {
	hops := stampOf(msg).hops
	if hops == 0 {
		return nil
	}
	var vouchers []*access.Principal
	for _, user := range transfer.UsersOf(msg.From, hops) {
		vouchers = append(vouchers, v.g.Authority.Principal(user, ""))
	}
	return v.g.Authority.Vouched(msg.From, vouchers)
}
