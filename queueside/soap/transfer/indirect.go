package transfer

import (
	"context"

	"github.com/txgate/txgate/queueside/forward"
	"github.com/txgate/txgate/queueside/soap"
)

// indirect is a link to the first of some forwarders. What that refuses is for
// an operator to mend, so messages wait here as they do for a wrong password.
type indirect struct{ *link }

// openIndirect tries the link, so that no attempt is in doubt while it is down.
func openIndirect(ctx context.Context, l *link) (indirect, error) {
	return indirect{l}, l.ping(ctx)
}

func (l indirect) Send(ctx context.Context, attempt *forward.Attempt) error {
	j := l.newJob(attempt)
	for l.state.reached.Before(j.end()) {
		// What has expired goes too: the final gateway takes no attempt with a gap.
		parcel, next, err := j.cut(ctx, l.state.reached, false)
		if err != nil {
			return err
		}
		message, payload := l.transfer(l.driver.settings.To, parcel)
		// Nothing arrives after this gateway has given up on it.
		expires := soap.FormatTime(parcel.Sent.Add(l.driver.settings.AckTimeout))
		message.Headers = append(message.Headers, soap.Utility.NewText("Expires", expires))
		f := wrap(message, payload)
		f.Path = Path{l.hop()}
		if _, err := l.carry(ctx, f.envelope(), len(payload.Body), l.ask); err != nil {
			return err
		}
		if l.state.reached = next; next.Before(j.end()) {
			if err := l.save(); err != nil {
				return err
			}
		}
	}
	attempt.SetRest(forward.Delivered)
	return l.finish(j, false)
}

// Recover goes on from the last parcel that is known to have been taken.
func (l indirect) Recover(ctx context.Context, attempt *forward.Attempt) error {
	return l.Send(ctx, attempt)
}
