package transfer

import (
	"context"
	"errors"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/forward"
	"github.com/txgate/txgate/queueside/soap"
)

// services is the driver that posts acknowledgements to the ErrorService that a
// transfer named. Each address is a destination, and waits without the others.
type services struct{ *endpoint }

func (services) Traits() forward.Traits {
	return forward.Traits{BatchMessages: 64, BatchBytes: largestParcel}
}

func (services) Fits(queueside.Destination, *queueside.Message) *queueside.Refusal { return nil }

func (s services) Connect(context.Context, *forward.Lane) (forward.Link, error) {
	p, err := s.open(queueside.Login{})
	return serviceLink{p}, err
}

type serviceLink struct{ *peer }

func (l serviceLink) Recover(ctx context.Context, attempt *forward.Attempt) error {
	return l.Send(ctx, attempt)
}

func (l serviceLink) Send(ctx context.Context, attempt *forward.Attempt) error {
	defer attempt.SetRest(forward.Unsent)
	for _, t := range attempt.Transactions {
		f, err := loadForward(ctx, attempt, t)
		if err != nil {
			return err
		}
		if refusal := l.deliver(ctx, f); refusal != nil {
			t.Refuse(refusal)
			return nil
		}
		t.Outcome = forward.Delivered
	}
	return nil
}

func (l serviceLink) deliver(ctx context.Context, f *Forward) *queueside.Refusal {
	message, fault := f.Unwrap()
	target, allowed := l.station.config.SOAP.Allowed(f.To)
	if fault != nil || !allowed {
		return queueside.Refuse(queueside.Unsupported, "The gateway may no longer contact %.200q. Add it to soap.allow.", f.To)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := l.client.Post(ctx, target, message)
	if err == nil {
		return nil
	}
	if fault, ok := errors.AsType[*soap.Fault](err); ok && fault.Code == soap.Sender && fault.Subcode.Space != soap.Security {
		return queueside.Refuse(queueside.BadCommand, "%v", err)
	}
	return queueside.Refuse(queueside.Unavailable, "%v", err)
}
