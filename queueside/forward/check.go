package forward

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/txgate/txgate/queueside"
)

const (
	// A remote's yes is remembered this long; the commit asks it again anyway. A no
	// is never remembered, so that a mended right or queue works at once.
	verdictLife    = 2 * time.Second
	cachedVerdicts = 10000
	// A check waits for the remote this long, or briefly if it is known to be down.
	checkPatience, downPatience = 5 * time.Second, 200 * time.Millisecond
	// probeIdle closes a probe that nobody uses.
	probeIdle = time.Minute
)

var errNoAnswer = errors.New("the remote does not answer")

// checks is a remote's state for the checks on arrival.
type checks struct {
	mu       sync.Mutex // guards the next two
	askers   map[queueside.Login]*asker
	verdicts *simplelru.LRU[subject, verdict]
}

type subject struct {
	login queueside.Login
	to    queueside.Destination
}

// verdict is a yes to messages up to a size.
type verdict struct {
	size int64
	at   time.Time
}

func (c *checks) init() {
	c.askers = map[queueside.Login]*asker{}
	c.verdicts, _ = simplelru.NewLRU[subject, verdict](cachedVerdicts, nil) // The size is valid.
}

// Check asks a direct remote whether it would take a message. It fails quickly
// while the remote is down, and may be called concurrently.
func (f *Forwarder) Check(ctx context.Context, name string, login queueside.Login, to queueside.Destination, msg *queueside.Message) *queueside.Refusal {
	r := f.remotes[name]
	switch {
	case !r.settings.AsUser:
		login = queueside.Login{}
	case login.Password == "":
		return r.needsPassword()
	default:
		f.Greet(login)
	}
	if refusal := r.fits(to, msg, true); refusal != nil {
		return refusal
	}
	if _, probes := r.driver.(Prober); !probes {
		if r.health.isDown() {
			return r.unavailable()
		}
		return nil
	}
	about := subject{login, to}
	if r.remembers(about, msg.Size()) {
		return nil
	}
	return r.ask(ctx, &question{subject: about, size: msg.Size(), answer: make(chan *queueside.Refusal, 1)})
}

// Knows refuses a user as whom the remote cannot be reached. It does not block.
func (f *Forwarder) Knows(name, user string) *queueside.Refusal {
	r := f.remotes[name]
	if _, ok := r.login(user); !ok {
		return r.needsPassword()
	}
	return nil
}

func (r *remote) needsPassword() *queueside.Refusal {
	return queueside.Refuse(queueside.NotAuthenticated, "%s needs your password. Log in with one, or give user and pass.", r.name)
}

// fits refuses what is known to be impossible without asking the remote.
func (r *remote) fits(to queueside.Destination, msg *queueside.Message, direct bool) *queueside.Refusal {
	if direct && msg.Delay > 0 && !r.traits.Delays {
		return queueside.Refuse(queueside.Unsupported, "%s cannot delay a message. Leave delay out, or use mode: forward.", r.name)
	}
	return r.driver.Fits(to, msg)
}

func (r *remote) unavailable() *queueside.Refusal {
	return queueside.Refuse(queueside.Unavailable, "The remote %s cannot be reached. Send it again later.", r.name)
}

func (r *remote) remembers(about subject, size int64) bool {
	c := &r.checks
	c.mu.Lock()
	defer c.mu.Unlock()
	v, ok := c.verdicts.Peek(about)
	return ok && size <= v.size && time.Since(v.at) < verdictLife && !r.health.isDown()
}

// question is a check that needs the remote.
type question struct {
	subject
	size   int64
	answer chan *queueside.Refusal
}

// asker puts one login's questions to the remote, on its own connection.
type asker struct {
	r         *remote
	login     queueside.Login
	questions chan *question
	// users counts the checks that have the asker; checks.mu guards it.
	users int
	// busySince is when it took the question that it is asking, if any.
	busySince atomic.Pointer[time.Time]
	probe     Probe
}

func (r *remote) ask(ctx context.Context, q *question) *queueside.Refusal {
	a, done := r.asker(q.login)
	defer done()
	patience, wasDown := checkPatience, r.health.isDown()
	if wasDown {
		// The checks that come during one slow attempt share one short wait.
		patience = downPatience - a.busyFor()
	}
	timer := time.NewTimer(patience)
	defer timer.Stop()
	for questions := a.questions; ; {
		select {
		case questions <- q:
			questions = nil
		case refusal := <-q.answer:
			return refusal
		case <-timer.C:
			if !wasDown {
				r.health.failed(errNoAnswer)
			}
			return r.unavailable()
		case <-ctx.Done():
			return r.unavailable()
		case <-r.f.quit.Done():
			return r.unavailable()
		}
	}
}

// asker returns a login's asker, which lives at least until done is called.
func (r *remote) asker(login queueside.Login) (a *asker, done func()) {
	c := &r.checks
	c.mu.Lock()
	defer c.mu.Unlock()
	if a = c.askers[login]; a == nil {
		a = &asker{r: r, login: login, questions: make(chan *question)}
		c.askers[login] = a
		r.f.spawn(a.run)
	}
	a.users++
	return a, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		a.users--
	}
}

func (a *asker) busyFor() time.Duration {
	if since := a.busySince.Load(); since != nil {
		return time.Since(*since)
	}
	return 0
}

func (a *asker) run() {
	defer a.hangUp()
	for {
		var lost <-chan struct{}
		if a.probe != nil {
			lost = a.probe.Lost()
		}
		select {
		case q := <-a.questions:
			now := time.Now()
			a.busySince.Store(&now)
			refusal := a.answer(q)
			a.busySince.Store(nil)
			q.answer <- refusal
		case <-lost:
			a.hangUp()
			a.r.checks.forget()
		case <-time.After(probeIdle):
			if a.retire() {
				return
			}
		case <-a.r.f.quit.Done():
			return
		}
	}
}

func (c *checks) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.verdicts.Purge()
}

func (a *asker) retire() bool {
	c := &a.r.checks
	c.mu.Lock()
	defer c.mu.Unlock()
	if a.users == 0 {
		delete(c.askers, a.login)
	}
	return a.users == 0
}

func (a *asker) hangUp() {
	if a.probe != nil {
		a.probe.Close()
		a.probe = nil
	}
}

func (a *asker) answer(q *question) *queueside.Refusal {
	r := a.r
	if r.remembers(q.subject, q.size) {
		return nil
	}
	wasOpen := a.probe != nil
	refusal, err := a.put(q)
	if err != nil && wasOpen {
		// The connection may have been dead for a while.
		refusal, err = a.put(q)
	}
	if err != nil && (a.login.User == "" || !errors.As(err, &refusal)) {
		r.health.failed(err)
		return r.unavailable()
	}
	r.health.reached()
	if refusal == nil {
		r.checks.mu.Lock()
		defer r.checks.mu.Unlock()
		r.checks.verdicts.Add(q.subject, verdict{size: q.size, at: time.Now()})
	}
	return refusal
}

// put asks the remote, connecting first if need be.
func (a *asker) put(q *question) (refusal *queueside.Refusal, err error) {
	ctx, cancel := context.WithTimeout(a.r.f.ctx, checkPatience)
	defer cancel()
	if a.probe == nil {
		prober, _ := a.r.driver.(Prober)
		probe, err := prober.OpenProbe(ctx, a.login)
		if err != nil {
			return nil, err
		}
		a.probe = probe
	}
	if refusal, err = a.probe.Check(ctx, q.to, q.size); err != nil {
		a.hangUp()
	}
	return refusal, err
}
