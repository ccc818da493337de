package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/txgate/txgate/queueside"
)

const (
	longestResend = time.Minute
	// A gateway forgets all but its latest 10,000 outcomes, so a command is sent
	// again long before that many have overtaken it.
	overtakenLimit = 1000
	// A broker hangs up on a packet that is too large, and gives no reason. That
	// is assumed once hangUpLimit connections in a row have ended at once on the
	// same large command.
	hangUpLimit    = 6
	suspectedBytes = 1024
)

// outbox holds commands, in order, until they are answered.
type outbox struct {
	window      chan struct{}
	resendAfter time.Duration
	newName     func() string

	mu       sync.Mutex
	open     []*request
	answered uint64
	heard    time.Time
	closed   error
	link     *link
	attached time.Time
	work     chan struct{}
}

func newOutbox(window int, resendAfter time.Duration, newName func() string) *outbox {
	return &outbox{window: make(chan struct{}, window), resendAfter: resendAfter, newName: newName}
}

// add queues a request once the window has room. One that may wait at the
// gateway takes no room, or idle consumers would stop the producers.
func (o *outbox) add(ctx context.Context, r *request) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	r.done, r.unsent, r.inWindow, r.patience = make(chan struct{}), true, r.wait == 0, o.resendAfter
	if r.inWindow {
		select {
		case o.window <- struct{}{}:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed != nil {
		o.leaveWindow(r)
		return o.closed
	}
	o.open, r.added = append(o.open, r), time.Now()
	o.wake()
	return nil
}

// await returns the request's answer, or gives the request up when ctx ends.
func (o *outbox) await(ctx context.Context, r *request) (Answer, error) {
	select {
	case <-r.done:
	case <-ctx.Done():
		o.abandon(context.Cause(ctx), r)
	}
	return r.answer, r.err
}

func (o *outbox) abandon(cause error, requests ...*request) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, r := range requests {
		o.fail(r, cause)
	}
}

func (o *outbox) close(cause error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = cause
	for len(o.open) > 0 {
		o.fail(o.open[0], cause)
	}
}

// attach makes everything due on a new connection. The channel signals work,
// and is closed by detach.
func (o *outbox) attach(l *link) <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.link, o.attached, o.work = l, time.Now(), make(chan struct{}, 1)
	o.wake()
	return o.work
}

func (o *outbox) detach() {
	o.mu.Lock()
	defer o.mu.Unlock()
	close(o.work)
	o.link, o.work = nil, nil
	suspect := slices.IndexFunc(o.open, func(r *request) bool { return r.copies > 0 && len(r.payload) > suspectedBytes })
	for i, r := range slices.Clone(o.open) {
		if r.hangUps++; i != suspect || time.Since(o.attached) > steadyAfter {
			r.hangUps = 0
		}
		switch {
		case r.once && r.sends > 0:
			o.fail(r, errors.New("the connection was lost, and a command without an id is not safe to send again"))
		case r.hangUps == hangUpLimit:
			o.fail(r, fmt.Errorf("the broker hangs up whenever it is sent a command of %d bytes; "+
				"set the client's packet size to the broker's limit", len(r.payload)))
		}
		r.unsent, r.fenceDue, r.copies, r.fence, r.taken = true, false, 0, "", nil
	}
}

// next returns what to publish now, if l is still the connection.
func (o *outbox) next(l *link) (r *request, levels string, payload []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	i := slices.IndexFunc(o.open, func(r *request) bool { return r.unsent || r.fenceDue })
	if i < 0 || o.link != l {
		return nil, "", nil
	}
	r = o.open[i]
	r.taken, r.due, r.answered = nil, time.Time{}, o.answered
	if r.unsent {
		r.unsent, r.fenceDue, r.fence = false, r.fenced, ""
		r.sends++
		r.copies++
		return r, r.levels, r.payload
	}
	r.fenceDue, r.fence = false, o.newName()
	return r, "", []byte("status tx=" + r.fence)
}

// sent notes the channel that closes when the broker has taken the request.
func (o *outbox) sent(l *link, r *request, taken <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.link == l {
		r.taken = taken
	}
}

// resendOverdue times each request from when the broker took it, so that a slow
// link is not filled with copies of what is still on its way.
func (o *outbox) resendOverdue(now time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, r := range o.open {
		switch {
		case !isClosed(r.taken):
		case r.due.IsZero():
			r.due = now.Add(r.patience).Add(r.wait)
		case now.After(r.due):
			r.patience = max(r.patience, min(2*r.patience, longestResend))
			o.resend(r)
		}
	}
}

// expire fails the requests during which the gateway has been silent too long.
func (o *outbox) expire(now time.Time, timeout time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, r := range slices.Clone(o.open) {
		if now.Sub(r.added)-r.wait > timeout && now.Sub(o.heard) > timeout {
			o.fail(r, ErrTimeout)
		}
	}
}

func (o *outbox) resend(r *request) {
	if !r.once {
		r.unsent, r.taken = true, nil
		o.wake()
	}
}

// answer gives a reply to the oldest request that it echoes.
func (o *outbox) answer(a Answer) {
	o.mu.Lock()
	defer o.mu.Unlock()
	echoed := echo{verb: a.Reply.Op, id: a.Reply.ID.Text, tx: a.Reply.Tx.Text}
	i := slices.IndexFunc(o.open, func(r *request) bool {
		return r.sends > 0 && r.echo == echoed || r.fence != "" && r.fence == echoed.tx
	})
	if i < 0 {
		return // It answers a copy, or another holder of this client's name.
	}
	o.heard = time.Now()
	switch r := o.open[i]; {
	case r.echo != echoed:
		o.finish(r)
	case a.Reply.State == queueside.Pending && a.Reply.Refusal == nil && r.commits:
		r.fenced, r.fenceDue, r.fence = false, false, ""
		o.leaveWindow(r)
	case r.commits && r.sends > 1 && hidesThePast(a.Reply.Refusal):
		o.fail(r, fmt.Errorf("it was sent again, and then refused: %s", a.Reply.Refusal))
	case a.Reply.Refusal != nil && r.copies > 1:
		// A refusal leaves no memory, so a later copy may yet succeed.
		r.answer, r.fenceDue, r.fenced = a, r.fenceDue || !r.fenced, true
		o.wake()
	default:
		r.answer = a
		o.finish(r)
	}
	if o.answered++; o.answered%overtakenLimit == 0 {
		for _, r := range o.open {
			if r.copies > 0 && r.commits && o.answered-r.answered >= overtakenLimit {
				o.resend(r)
			}
		}
	}
}

// hidesThePast reports a refusal that an earlier copy's success would not prevent.
func hidesThePast(r *queueside.Refusal) bool {
	return r != nil && (r.Code == queueside.NotAuthenticated || r.Code == queueside.Unavailable || r.Code == queueside.TxUnknown)
}

func (o *outbox) fail(r *request, cause error) {
	if isClosed(r.done) {
		return
	}
	if r.answer, r.err = (Answer{}), cause; r.sends > 0 && r.commits {
		r.err = fmt.Errorf("%w: %w", ErrUnknownOutcome, cause)
	}
	o.finish(r)
}

func (o *outbox) finish(r *request) {
	i := slices.Index(o.open, r)
	o.open, r.payload = slices.Delete(o.open, i, i+1), nil
	o.leaveWindow(r)
	close(r.done)
}

func (o *outbox) leaveWindow(r *request) {
	if r.inWindow {
		r.inWindow = false
		<-o.window
	}
}

func (o *outbox) wake() {
	select {
	case o.work <- struct{}{}:
	default:
	}
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
