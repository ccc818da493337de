package transfer

import (
	"context"
	"errors"
	"io"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/forward"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
)

// MaxBundle bounds the Forwards in one request.
const MaxBundle = 512

// relay is the driver of a route. Each of its transactions is one Forward. The
// final gateway drops repeats, so one in doubt is simply sent again.
type relay struct{ *endpoint }

func (relay) Traits() forward.Traits {
	return forward.Traits{BatchMessages: MaxBundle, BatchBytes: largestParcel}
}

func (relay) Fits(queueside.Destination, *queueside.Message) *queueside.Refusal { return nil }

func (r relay) Connect(ctx context.Context, _ *forward.Lane) (forward.Link, error) {
	p, err := r.open(queueside.Login{})
	if err != nil {
		return nil, err
	}
	if err := p.ping(ctx); err != nil {
		p.Close()
		return nil, err
	}
	return relayLink{p}, nil
}

// ping logs in with an empty bundle.
func (p *peer) ping(ctx context.Context) error {
	_, _, err := p.forward(ctx, nil, 0)
	return err
}

type relayLink struct{ *peer }

func loadForward(ctx context.Context, attempt *forward.Attempt, t *forward.Transaction) (*Forward, error) {
	body := make([]byte, t.Messages[0].Size())
	if _, err := io.ReadFull(attempt.Open(ctx, t.Messages[0]), body); err != nil {
		return nil, err
	}
	return decodeForward(body)
}

func (l relayLink) Recover(ctx context.Context, attempt *forward.Attempt) error {
	return l.Send(ctx, attempt)
}

func (l relayLink) Send(ctx context.Context, attempt *forward.Attempt) error {
	defer attempt.SetRest(forward.Unsent)
	for rest := attempt.Transactions; len(rest) > 0; {
		var bundle []*Forward
		size := 0
		for _, t := range rest {
			if more := t.Messages[0].Size(); len(bundle) > 0 && int64(size)+more > l.budget.Load() {
				break
			}
			f, err := loadForward(ctx, attempt, t)
			if err != nil {
				return err
			}
			f.Path = append(f.Path, l.hop())
			bundle, size = append(bundle, f), size+int(t.Messages[0].Size())
		}
		taken, fault, err := l.forward(ctx, bundle, size)
		if err != nil {
			return err
		}
		for _, t := range rest[:taken] {
			t.Outcome = forward.Delivered
		}
		if rest = rest[taken:]; fault != nil {
			l.refuse(attempt, rest[0], bundle[taken], fault)
			return nil
		}
	}
	return nil
}

// refuse has a Forward wait, or gives it up and tells its sender.
func (l relayLink) refuse(attempt *forward.Attempt, t *forward.Transaction, f *Forward, fault *soap.Fault) {
	if fault.Temporary() {
		t.Refuse(queueside.Refuse(queueside.Unavailable, "%v", fault))
		return
	}
	t.Refuse(&queueside.Refusal{Code: queueside.Code(fault.Subcode.Local), Reason: fault.Reason})
	inner, unreadable := f.Unwrap()
	if unreadable != nil || inner.Action != TransferAction {
		return
	}
	if to, unreadable := ReturnOf(inner, f.Path[:len(f.Path)-1]); unreadable == nil {
		attempt.OnSettle = func(tx *manager.Tx) {
			l.station.Acknowledge(tx, to, Acknowledgement{MessageID: inner.MessageID, Fault: fault})
		}
	}
}

// forward sends Forwards in one request. It returns how many were taken, and the
// fault of the next if that is not all.
func (p *peer) forward(ctx context.Context, bundle []*Forward, size int) (taken int, fault *soap.Fault, err error) {
	if len(bundle) == 1 {
		reply, err := p.carry(ctx, bundle[0].envelope(), size, p.ask)
		if err == nil {
			return 1, nil, nil
		}
		// Any other fault is the link's, such as that of a request that broke off.
		fault, ok := errors.AsType[*soap.Fault](err)
		if ok && reply.RelatesTo != "" && (fault.Subcode.Space == nq || fault.Subcode.Local == "DestinationUnreachable") {
			return 0, fault, nil
		}
		return 0, nil, err
	}
	request := newMessage(p.address, BundleAction)
	request.Body = nq.New("ForwardBundle")
	for _, f := range bundle {
		item := nq.Add(request.Body, "Forward")
		nq.AddText(item, "To", f.To)
		headers, body := f.parts()
		for _, e := range append(headers, body) {
			item.AddChild(e)
		}
	}
	reply, err := p.carry(ctx, request, size, p.ask)
	if err != nil {
		return 0, nil, err
	}
	count, unreadable := soap.ReadNumber(nq.Child(reply.Body, "Taken").NotNil(), 0)
	fault = soap.ReadFault(soap.SOAP12.Child(reply.Body, "Fault"))
	if unreadable != nil || count > uint64(len(bundle)) || (fault == nil) != (count == uint64(len(bundle))) {
		return 0, nil, errors.New(p.address + " gave no outcome of a bundle")
	}
	return int(count), fault, nil
}
