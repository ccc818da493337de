package call

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// roomAgainAfter paces a connection whose instance has too many unread answers.
const roomAgainAfter = 200 * time.Millisecond

// runner sends one instance's calls, in order, and holds its connections.
type runner struct {
	t      *Table
	name   string
	ctx    context.Context
	cancel context.CancelFunc
	// busy is the writer's: a call is claimed.
	busy  bool
	calls chan outgoing
	// links belongs to the goroutine that sends.
	links map[string]*link
}

type outgoing struct {
	claim *manager.Claim
	body  []byte
}

// run starts the runner of an instance that this gateway owns, if it has none.
func (t *Table) run(tx *manager.Tx, in *instance) {
	if in.owner != tx.Gateway() || t.running[in.name] != nil || t.stopped {
		return
	}
	r := &runner{t: t, name: in.name, calls: make(chan outgoing, 1), links: map[string]*link{}}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	t.running[in.name] = r
	tx.Watch(outbox(in.name), r)
	earlier := maps.Clone(in.ports)
	for _, port := range earlier {
		t.ports.reserve(port)
	}
	t.workers.Go(func() { r.work(earlier) })
}

func (t *Table) stop(tx *manager.Tx, name string) {
	if r := t.running[name]; r != nil {
		delete(t.running, name)
		tx.Unwatch(outbox(name), r)
		r.cancel()
	}
}

// Offer hands the next call to the sender, once its commit is durable.
func (r *runner) Offer(tx *manager.Tx) bool {
	if r.busy || r.ctx.Err() != nil {
		return false
	}
	claim := tx.Claim(outbox(r.name), manager.Taker{Owner: tx.LiveOwner(r.name)})
	if claim == nil {
		return false
	}
	r.busy = true
	next := outgoing{claim: claim, body: tx.ReadBody(&claim.Message, 0, int(claim.Message.Size()))}
	tx.After(func(err error) {
		if err == nil {
			r.calls <- next
		}
	})
	return true
}

// update changes the instance in a job, unless this runner has been stopped.
func (r *runner) update(change func(tx *manager.Tx, in *instance)) error {
	err := r.t.g.Manager.Do(r.ctx, func(tx *manager.Tx) {
		if r.t.running[r.name] == r {
			change(tx, load(tx, r.name))
		}
	})
	return errors.Join(err, r.ctx.Err())
}

func (r *runner) work(earlier map[string]int) {
	for service, port := range earlier {
		r.resume(service, port)
	}
	for {
		select {
		case <-r.ctx.Done():
			return
		case next := <-r.calls:
			r.finish(next.claim, r.send(next))
		}
	}
}

// sent is how a call went. Only HTTP, and TCP until close, answer at once.
type sent struct {
	answer *queueside.Message
	err    error
}

func (r *runner) send(next outgoing) sent {
	call := &next.claim.Message
	s := r.t.services[call.Extra.To]
	if s == nil {
		return sent{err: errors.New("the service has left the config")}
	}
	pace := backoff.NewExponentialBackOff()
	pace.InitialInterval, pace.MaxInterval = 100*time.Millisecond, 5*time.Second
	reply, err := backoff.Retry(r.ctx, func() (*queueside.Message, error) {
		ctx, cancel := context.WithTimeout(r.ctx, s.Timeout)
		defer cancel()
		if s.exchange != nil {
			return s.exchange(ctx, call, next.body)
		}
		return nil, r.write(ctx, s, next.body)
	}, backoff.WithBackOff(pace), backoff.WithMaxElapsedTime(max(s.RetryFor, 1)))
	if reply != nil {
		reply.Corr = call.Corr
	}
	if err != nil && r.ctx.Err() == nil {
		r.t.g.Log.Warn("a call failed; check that the service runs", "service", s.name, "instance", r.name, "error", err)
	}
	return sent{answer: reply, err: err}
}

// finish removes a call, in the same commit as its answer if it has one.
func (r *runner) finish(claim *manager.Claim, result sent) {
	r.keep(result.answer, func(tx *manager.Tx, in *instance) {
		if result.err != nil {
			tx.Reject(claim, brief(result.err))
		} else {
			tx.Settle(claim)
		}
		r.busy = false
		tx.Stir(outbox(r.name))
		if in.closed {
			r.t.end(tx, in)
		}
	})
}

// keep stores a message for the instance, unless it is nil, and makes a change
// in the same job. It waits for room, and so holds back the server.
func (r *runner) keep(msg *queueside.Message, change func(tx *manager.Tx, in *instance)) {
	for {
		kept := false
		err := r.update(func(tx *manager.Tx, in *instance) {
			if msg != nil && !in.closed {
				if !hasRoom(tx.Stats(in.name)) || tx.CheckSpace() != nil {
					if in.idleAt() > tx.Now() {
						return
					}
					tx.DeadLetter(in.name, msg, reasonIdle) // Nobody is coming to make room.
				} else {
					in.put(tx, msg)
				}
			}
			if kept = true; change != nil {
				change(tx, in)
			}
		})
		if err != nil || kept {
			return
		}
		select {
		case <-r.ctx.Done():
		case <-time.After(roomAgainAfter):
		}
	}
}
