package forward

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// stopGrace is how long Stop lets attempts finish before it leaves them in doubt.
const stopGrace = 3 * time.Second

// errEnded means that this gateway no longer does the work that was asked for.
var errEnded = errors.New("this gateway no longer serves the remote")

// Options are a forwarder's surroundings. All are required.
type Options struct {
	Manager *manager.Manager
	Log     *slog.Logger
	// Resolve ends the pending transaction that a verdict names.
	Resolve func(tx *manager.Tx, verdict string, refusal *queueside.Refusal) bool
	// CheckSize refuses a pulled message that is over the gateway's limits.
	CheckSize func(msg *queueside.Message) *queueside.Refusal
}

// Forwarder serves all of a gateway's remotes.
type Forwarder struct {
	options Options
	remotes map[string]*remote
	// passwords holds a string for each user, if any remote acts as the user.
	passwords sync.Map
	asUser    bool

	// The end of quit asks goroutines to finish what they have begun; that of ctx
	// stops them.
	quit, ctx         context.Context
	askToQuit, cancel context.CancelFunc

	mu      sync.Mutex // orders adding to running with the end of quit
	running sync.WaitGroup
}

// New returns a forwarder on a manager that has not been started. It starts to
// work when the manager does.
func New(options Options) *Forwarder {
	f := &Forwarder{options: options, remotes: map[string]*remote{}}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	f.quit, f.askToQuit = context.WithCancel(f.ctx)
	options.Manager.InternalQueues(delayedKind, manager.Rules{NoSessions: true, KeepExpired: true})
	return f
}

// Add adds a remote, before the manager starts.
func (f *Forwarder) Add(name string, settings *configs.Remote, driver Driver) {
	f.remotes[name] = newRemote(f, name, settings, driver)
	f.asUser = f.asUser || settings.AsUser
}

// Greet keeps a user's password, in memory, for the remotes that act as the user.
func (f *Forwarder) Greet(login queueside.Login) {
	if !f.asUser || login.Password == "" {
		return
	}
	if known, _ := f.password(login.User); known != login.Password {
		f.passwords.Store(strings.Clone(login.User), strings.Clone(login.Password))
	}
}

func (f *Forwarder) password(user string) (password string, ok bool) {
	value, _ := f.passwords.Load(user)
	password, ok = value.(string)
	return password, ok
}

// Stop returns when all of the forwarder's goroutines have ended. Call it
// before closing the manager.
func (f *Forwarder) Stop() {
	f.mu.Lock()
	f.askToQuit()
	f.mu.Unlock()
	defer time.AfterFunc(stopGrace, f.cancel).Stop()
	f.running.Wait()
	f.cancel()
}

// spawn runs a goroutine that Stop waits for, unless Stop has been called.
func (f *Forwarder) spawn(run func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.quitting() {
		f.running.Go(run)
	}
}

func (f *Forwarder) quitting() bool { return f.quit.Err() != nil }

// Status returns the condition of each remote, by name.
func (f *Forwarder) Status(ctx context.Context) ([]Status, error) {
	var all []Status
	err := f.options.Manager.Do(ctx, func(tx *manager.Tx) {
		for _, r := range f.remotes {
			all = append(all, r.status(tx))
		}
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(all, func(a, b Status) int { return strings.Compare(a.Name, b.Name) })
	return all, nil
}

// term is the time for which this gateway does one piece of work that only one
// gateway may do. Its goroutine changes the store only through do, so that it
// changes nothing once another gateway may have taken over.
type term struct {
	f      *Forwarder
	ctx    context.Context
	cancel context.CancelFunc
}

// begin starts a term, whose work runs once the group is durable.
func (t *term) begin(tx *manager.Tx, f *Forwarder, work func()) {
	t.f = f
	t.ctx, t.cancel = context.WithCancel(f.ctx)
	tx.After(func(err error) {
		if err == nil {
			f.spawn(work)
		}
	})
}

func (t *term) ended() bool { return t.ctx.Err() != nil }

// do runs a job and waits for its sync. A group that fails ends every term.
func (t *term) do(run func(tx *manager.Tx)) error {
	err := t.f.options.Manager.Do(t.ctx, func(tx *manager.Tx) {
		if !t.ended() {
			run(tx)
		}
	})
	if err != nil || t.ended() {
		return errEnded
	}
	return nil
}

// persist calls serve again after each failure, with backoff, until the term
// ends or the gateway stops. Serve calls worked when it has got somewhere.
func (t *term) persist(serve func(worked func()) error, failed func(error)) {
	pace := &backoff.ExponentialBackOff{
		InitialInterval: 20 * time.Millisecond, MaxInterval: 2 * time.Second, Multiplier: 2, RandomizationFactor: 0.2,
	}
	for {
		err := serve(pace.Reset)
		if errors.Is(err, errEnded) || t.ended() || t.f.quitting() {
			return
		}
		if errors.Is(err, ErrReconnect) {
			continue
		}
		failed(err)
		if !t.sleep(pace.NextBackOff()) {
			return
		}
	}
}

// sleep reports whether there is still work to do after a pause.
func (t *term) sleep(pause time.Duration) bool {
	select {
	case <-time.After(pause):
		return true
	case <-t.ctx.Done():
	case <-t.f.quit.Done():
	}
	return false
}
