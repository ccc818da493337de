package forward

import (
	"cmp"
	"context"
	"errors"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

var errLinkLost = errors.New("the connection was lost")

// sender is a lane's goroutine. It keeps a link open and sends the attempts.
type sender struct {
	view Lane
	// doubt is an attempt whose outcomes are not known.
	doubt *Attempt
}

// Save makes State durable now.
func (view *Lane) Save() error {
	l, state := view.lane, view.State
	return l.do(func(tx *manager.Tx) {
		l.record.state = state
		l.save(tx)
	})
}

func (s *sender) run() {
	r := s.view.lane.r
	s.view.lane.persist(s.serve, func(err error) {
		var refusal *queueside.Refusal
		if login := s.view.Login; login.User != "" && errors.As(err, &refusal) {
			// One user's trouble is no outage, and may need a new password.
			r.health.trouble("the remote refused a user, whose messages wait for its next login", err)
			r.f.passwords.CompareAndDelete(login.User, login.Password)
			return
		}
		r.health.failed(err)
	})
}

// serve sends attempts on one link until it ends.
func (s *sender) serve(worked func()) error {
	l := s.view.lane
	login, ok := l.r.login(l.line.user)
	if s.view.Login = login; !ok {
		return queueside.Refuse(queueside.NotAuthenticated, "The gateway has no password of %s.", login.User)
	}
	ctx, cancel := context.WithCancel(l.ctx)
	defer cancel()
	s.view.InDoubt = s.doubt != nil
	link, err := l.r.driver.Connect(ctx, &s.view)
	if err != nil {
		return err
	}
	defer link.Close()
	if s.doubt == nil {
		l.r.health.reached()
	}

	for attempt, send := s.doubt, link.Recover; ; send = link.Send {
		if attempt != nil {
			if err = send(ctx, attempt); attempt.inDoubt() {
				s.doubt = attempt
				return cmp.Or(err, errors.New("the driver gave no outcome"))
			}
			if err == nil && s.doubt != nil {
				l.r.health.reached()
			} else if err == nil {
				worked()
			}
			s.doubt = nil
		}
		more := err == nil && !l.f.quitting()
		if err := cmp.Or(s.report(more), err); err != nil || !more {
			return err
		}
		select {
		case attempt = <-l.attempts:
		case <-link.Lost():
			return cmp.Or(s.report(false), errLinkLost)
		case <-l.f.quit.Done():
			return s.report(false)
		case <-ctx.Done():
			return errEnded
		}
	}
}

// report settles the attempt that is out, and says whether another is wanted.
// One that the sender has not taken was not sent.
func (s *sender) report(more bool) error {
	l, state := s.view.lane, s.view.State
	return l.do(func(tx *manager.Tx) {
		l.record.state = state
		if l.out != nil {
			l.out.SetRest(Unsent)
			l.settle(tx)
			l.save(tx)
		}
		l.ready = more
		l.advanceSoon(tx)
		if !more {
			tx.After(func(error) {
				select {
				case <-l.attempts:
				default:
				}
			})
		}
	})
}
