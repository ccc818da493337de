package transfer

import (
	"cmp"
	"maps"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/forward"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
	"github.com/txgate/txgate/queueside/soap/transfer"
	"github.com/txgate/txgate/txn"
	"github.com/txgate/txgate/txn/engine"
)

// engineRequest names the transaction in progress for the engine, which stages it as it
// does a device's, under the limits of the user who logged in.
func (u *unpacking) engineRequest() *engine.Request {
	return &engine.Request{
		// No device's client name has a slash.
		Client:  engine.Client{User: u.request.Principal.Name(), Name: "transfer/" + strconv.FormatUint(xxhash.Sum64String(u.s.Key), 16)},
		Name:    engine.Name{Text: u.s.attempt.String() + "/" + strconv.FormatInt(u.s.To, 10)},
		Timeout: u.g.Config.SOAP.IdleTimeout,
	}
}

// discard backs out what is staged of the transaction in progress.
func (u *unpacking) discard(tx *manager.Tx) {
	if u.s.staged {
		u.g.Engine.Backout(tx, u.engineRequest())
	}
	u.s.reset()
}

// step takes one part of a message, or whole messages of one transaction. After a
// refusal that may pass, it can be given the same pieces again.
func (u *unpacking) step(tx *manager.Tx, pieces []piece) *queueside.Refusal {
	s, last := u.s, &pieces[len(pieces)-1]
	ops, prompt := make([]engine.Operation, 0, len(pieces)), s.prompt
	for i := range pieces {
		p := &pieces[i]
		if p.Head == nil {
			continue
		}
		if p.refusal != nil {
			return p.refusal
		}
		u.setTimes(tx, p)
		if ops = append(ops, p.op); p.prompt {
			prompt = append(prompt, p.start.Message)
		}
	}
	if s.expires != 0 && s.expires <= tx.Now() {
		return queueside.Refuse(transfer.Expired, "It expired on its way. Give it a longer ttl.")
	}
	var refusal *queueside.Refusal
	if !s.staged && last.endsTransaction() && last.whole() {
		refusal = u.g.Engine.Lone(tx, &engine.Request{Client: engine.Client{User: u.request.Principal.Name()}}, ops).Refusal
	} else {
		refusal = u.stage(tx, pieces, ops)
	}
	if refusal != nil {
		return refusal
	}
	if s.prompt = prompt; last.endsTransaction() {
		for _, message := range prompt {
			id := transfer.MessageID(s.attempt, transfer.Position{Message: message})
			u.station.Acknowledge(tx, u.back, transfer.Acknowledgement{Stage: soap.AssureDelivery, MessageID: id})
		}
	}
	return nil
}

// setTimes puts a message's times on this gateway's clock. On a direct link they
// count from now, so the sender's clock need not be right.
func (u *unpacking) setTimes(tx *manager.Tx, p *piece) {
	msg, sent := p.op.Message, tx.Now()
	if u.forwarded {
		sent = min(sent, tx.At(u.parcel.Sent))
		msg.Delay = max(msg.Delay-tx.Now().Sub(sent), 0)
	}
	if p.Head.Mortal {
		msg.Expires = max(sent.Add(p.Head.Life), 1)
		u.s.expires = min(cmp.Or(u.s.expires, msg.Expires), msg.Expires)
	}
}

// stage adds to a transaction that one parcel does not hold, and commits it at its end.
func (u *unpacking) stage(tx *manager.Tx, pieces []piece, ops []engine.Operation) *queueside.Refusal {
	s, first, last := u.s, &pieces[0], &pieces[len(pieces)-1]
	r := u.engineRequest()
	// Room is checked here, since a commit that finds none drops all that is staged.
	wanted := maps.Clone(s.wanted)
	for i := range pieces {
		switch p := &pieces[i]; {
		case p.whole():
			wanted.add(p.op.Targets, int64(len(p.Data)))
		case p.Head != nil:
			wanted.add(p.op.Targets, p.Head.Size)
		}
	}
	if refusal := cmp.Or(tx.CheckSpace(), wanted.check(tx, r.Client.User)); refusal != nil {
		return refusal
	}
	if !s.staged {
		if refusal := u.g.Engine.Begin(tx, r).Refusal; refusal != nil {
			return refusal
		}
		s.staged = true
	}
	r.Step = txn.Step{ID: strconv.FormatInt(first.start.Message, 10)}
	if !first.whole() {
		r.Step.Part = s.part + 1
	}
	r.Step.Digest = xxhash.Sum64String(transfer.MessageID(s.attempt, first.start))
	var refusal *queueside.Refusal
	if first.whole() {
		refusal = u.g.Engine.Stage(tx, r, ops).Refusal
	} else {
		refusal = u.g.Engine.Fragment(tx, r, u.fragment(first)).Refusal
	}
	if refusal != nil {
		return u.lost(refusal)
	}
	if s.wanted, s.part = wanted, r.Step.Part; last.Ends {
		s.part = 0
	}
	if !last.endsTransaction() {
		return nil
	}
	count := int(last.end.Message - s.To)
	refusal = u.g.Engine.Commit(tx, r, &count, u.g.Allowed(u.g.Authority.Vouched(u.route, u.vouchers))).Refusal
	if u.forwarded && forward.Passing(refusal) {
		return queueside.Refuse(queueside.TxFinished, "%s", refusal.Reason) // It is backed out, so waiting is of no use.
	}
	return u.lost(refusal)
}

// lost has a sender on a direct link start a transaction again if it was backed
// out here, by an operator or for its age.
func (u *unpacking) lost(refusal *queueside.Refusal) *queueside.Refusal {
	if refusal != nil && !u.forwarded && (refusal.Code == queueside.TxFinished || refusal.Code == queueside.TxUnknown) {
		return queueside.Refuse(queueside.Unavailable, "The start of the transaction was backed out. Send it again.")
	}
	return refusal
}

func (u *unpacking) fragment(p *piece) *engine.Fragment {
	f := &engine.Fragment{
		Operation: p.op, Last: p.Ends, HasPriority: p.Head != nil,
		CheckWhole: func(op engine.Operation) *queueside.Refusal { return u.g.CheckSize(op.Message) },
	}
	if p.Head == nil {
		f.Message = &queueside.Message{Body: p.Data}
	}
	return f
}
