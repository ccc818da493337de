package gateway

import (
	"slices"
	"time"

	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn/engine"
)

// verdictPatience is how long a commit waits for a remote before it is told
// `pending`, so that a client that takes one reply usually gets the verdict.
const verdictPatience = 2 * time.Second

// Link is a connection that commands come by. Only the writer touches it. The
// zero value is ready to use.
type Link struct {
	waiters map[*waiter]struct{}
	// lost, if set, hears that a reset dropped a command that was waiting.
	lost func()
}

// Close forgets the link's waiting commands. A get then takes no message, and a
// pending commit's verdict comes as a Notice.
func (l *Link) Close(tx *manager.Tx) {
	for w := range l.waiters {
		w.leave(tx)
	}
}

// waiter is a get that waits for a message, or a commit for its verdict.
type waiter struct {
	r     *Request
	link  *Link
	to    Answerer
	until queueside.Time
	timer *time.Timer
	// queue is empty for a commit.
	queue string
	left  bool
}

// weight counts a waiter again for each KiB of the packet that it keeps in memory.
func (w *waiter) weight() int { return 1 + (len(w.r.Payload)+w.r.Extra)>>10 }

type waitingRoom struct {
	byClient map[engine.Client][]*waiter
	byUser   map[string]int
	// verdicts are the keys of those that other gateways have left.
	verdicts []string
}

func (room *waitingRoom) clear() {
	for _, waiters := range room.byClient {
		for _, w := range waiters {
			w.left = true
			w.timer.Stop()
			if w.link.lost != nil {
				w.link.lost()
			}
			delete(w.link.waiters, w)
		}
	}
	*room = waitingRoom{byClient: map[engine.Client][]*waiter{}, byUser: map[string]int{}}
}

// awaitsVerdict reports whether a final reply is to follow this result.
func (r *Request) awaitsVerdict(result engine.Result) bool {
	verb := r.Command.Verb
	return result.State == queueside.Pending && result.Refusal == nil && r.Door != CommandQueue &&
		(verb == wire.Commit || r.request.Name.Lone && verb != wire.Status)
}

// wait keeps a command for later, and returns a Waiting result. If there is no
// room, it returns what to answer now.
func (g *Gateway) wait(tx *manager.Tx, r *Request, link *Link, to Answerer, result engine.Result) engine.Result {
	w := &waiter{r: r, link: link, to: to, until: tx.Now().Add(verdictPatience)}
	if result.Waiting {
		w.queue, w.until = r.source(), tx.Now().Add(r.Command.Wait)
	}
	client, room := r.request.Client, &g.waiting
	for _, earlier := range slices.Clone(room.byClient[client]) {
		if earlier.r.request.Name == r.request.Name && earlier.r.request.Step == r.request.Step {
			// A resend neither waits longer than the original nor is answered twice.
			if w.until = min(w.until, earlier.until); earlier.link == link {
				earlier.leave(tx)
			}
		}
	}
	if limit := g.Config.Limits; len(room.byClient[client]) >= limit.OpenTransactions || room.byUser[client.User]+w.weight() > limit.UserTransactions {
		if result.Waiting {
			r.request.Refusal = queueside.Refuse(queueside.LimitExceeded, "Too many gets are waiting. Wait for one, or raise limits.open_transactions.")
			return r.get(tx, 0, false)
		}
		return result
	}
	room.byClient[client] = append(room.byClient[client], w)
	room.byUser[client.User] += w.weight()
	if link.waiters == nil {
		link.waiters = map[*waiter]struct{}{}
	}
	link.waiters[w] = struct{}{}
	w.timer = time.AfterFunc(w.until.Sub(tx.Now()), func() { g.Manager.Submit(manager.Func(w.expire)) })
	if w.queue != "" {
		tx.Watch(w.queue, w)
	}
	return engine.Result{Waiting: true}
}

func (w *waiter) leave(tx *manager.Tx) {
	client, room := w.r.request.Client, &w.r.g.waiting
	w.left = true
	w.timer.Stop()
	tx.Unwatch(w.queue, w)
	delete(w.link.waiters, w)
	room.byClient[client] = slices.DeleteFunc(room.byClient[client], func(other *waiter) bool { return other == w })
	if len(room.byClient[client]) == 0 {
		delete(room.byClient, client)
	}
	if room.byUser[client.User] -= w.weight(); room.byUser[client.User] == 0 {
		delete(room.byUser, client.User)
	}
}

func (w *waiter) finish(tx *manager.Tx, result engine.Result) {
	w.leave(tx)
	w.r.answer(tx, w.to, result)
}

// Offer tries a waiting get again.
func (w *waiter) Offer(tx *manager.Tx) bool {
	result := w.r.get(tx, w.r.Command.Wait, true)
	if result.Waiting {
		return false
	}
	w.finish(tx, result)
	w.r.g.recheck(tx, w.r.request.Client)
	return true
}

func (w *waiter) expire(tx *manager.Tx) {
	switch {
	case w.left:
	case w.queue != "":
		w.finish(tx, w.r.get(tx, 0, true))
	case !w.settled(tx):
		w.r.answer(tx, w.to, w.r.g.Engine.Status(tx, &w.r.request))
	}
}

// settled answers a commit whose verdict another gateway has recorded.
func (w *waiter) settled(tx *manager.Tx) bool {
	if w.r.g.collectVerdicts(tx); w.left {
		return true
	}
	result := w.r.g.Engine.Status(tx, &w.r.request)
	if result.State == queueside.Pending {
		return false
	}
	if result.State != queueside.Committed {
		result.State = queueside.BackedOut
		result.Refusal = queueside.Refuse(queueside.TxFinished, "The remote refused it, and got nothing. Send the work again.")
	}
	w.finish(tx, result)
	return true
}

// recheck tries a client's waiting commands again, after its state has changed.
func (g *Gateway) recheck(tx *manager.Tx, client engine.Client) {
	if len(g.waiting.byClient[client]) == 0 {
		return
	}
	tx.Soon(func(tx *manager.Tx) {
		for _, w := range slices.Clone(g.waiting.byClient[client]) {
			switch {
			case w.left:
			case w.queue != "":
				w.Offer(tx)
			default:
				w.settled(tx)
			}
		}
	})
}

// ended answers the commands that wait on a transaction, or else tells its
// client if it did not ask for the end.
func (g *Gateway) ended(tx *manager.Tx, ending *engine.Ending) {
	answered := false
	for _, w := range slices.Clone(g.waiting.byClient[ending.Client]) {
		if w.queue == "" && w.r.request.Name == ending.Name {
			answered = true
			w.finish(tx, ending.Result)
		}
	}
	if ending.Unasked && !answered {
		g.notify(tx, ending)
	}
	g.recheck(tx, ending.Client)
}
