package forward

import (
	"log/slog"
	"strconv"
	"strings"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// remote is one remote, and the lanes of it that this gateway leads.
type remote struct {
	f        *Forwarder
	name     string
	settings *configs.Remote
	driver   Driver
	traits   Traits
	log      *slog.Logger
	// queue is where commits put its messages.
	queue string

	health health
	checks checks

	// Only the writer touches the rest.
	lines  map[string]*line
	pulls  map[string]*pull
	totals Totals
}

func newRemote(f *Forwarder, name string, settings *configs.Remote, driver Driver) *remote {
	r := &remote{
		f: f, name: name, settings: settings, driver: driver, traits: driver.Traits(),
		log: f.options.Log.With("remote", name), queue: queueside.RemoteQueue(name),
		lines: map[string]*line{}, pulls: map[string]*pull{},
	}
	r.health.log = r.log
	r.checks.init()
	m := f.options.Manager
	m.OnStart(r.watch)
	m.OnTick(r.tick)
	m.OnReset(r.reset)
	return r
}

func (r *remote) watch(tx *manager.Tx) {
	tx.Watch(r.delayedQueue(), dueSender{r})
	if r.settings.AsUser {
		tx.Watch(r.queue, sorter{r})
	}
}

func (r *remote) reset() {
	for _, ln := range r.lines {
		ln.cancel()
	}
	for _, p := range r.pulls {
		p.cancel()
	}
	clear(r.lines)
	clear(r.pulls)
}

// tick takes up the work that no gateway is doing, and tends what this one has.
func (r *remote) tick(tx *manager.Tx) {
	if !r.settings.AsUser {
		r.lead(tx, "")
	}
	r.eachQueue(tx, func(user string, stats manager.Stats) {
		// What commits queue for a user is the sorter's to take.
		if stats.Name != r.queue || stats.Claimed > 0 {
			r.lead(tx, user)
		}
	})
	for _, ln := range r.lines {
		ln.tick(tx)
	}
	r.leadPulls(tx)
}

// laneQueue names a lane's queue. Slot 0 is a main lane, and the rest are sidings.
func (r *remote) laneQueue(user string, slot int) string {
	if user == "" && slot == 0 {
		return r.queue
	}
	return r.queue + "/" + strconv.Itoa(slot) + "/" + user
}

// eachQueue visits the lanes' queues that hold messages.
func (r *remote) eachQueue(tx *manager.Tx, visit func(user string, stats manager.Stats)) {
	if stats := tx.Stats(r.queue); stats.Depth() > 0 {
		visit("", stats)
	}
	prefix := r.queue + "/"
	for _, stats := range tx.Queues(prefix, "", 0) {
		_, user, _ := strings.Cut(strings.TrimPrefix(stats.Name, prefix), "/")
		visit(user, stats)
	}
}

// login returns the login for a user's lanes, and whether this gateway has it.
func (r *remote) login(user string) (queueside.Login, bool) {
	if user == "" || !r.settings.AsUser {
		return queueside.Login{}, true
	}
	password, ok := r.f.password(user)
	return queueside.Login{User: user, Password: password}, ok
}

// lead opens a user's line here, unless another gateway has it. Only a gateway
// that knows the password can serve a user, so each line has its own leader.
func (r *remote) lead(tx *manager.Tx, user string) {
	if r.lines[user] != nil {
		return
	}
	if _, ok := r.login(user); ok && tx.Lead(r.laneQueue(user, 0)) {
		r.lines[user] = openLine(tx, r, user)
	}
}

// sorter hands each transaction for a remote that acts as the user to that
// user's lane, so that no user waits for another.
type sorter struct{ r *remote }

func (s sorter) Offer(tx *manager.Tx) bool {
	var number uint64
	t := claimTransaction(tx, s.r.queue, passingOwner, &number)
	if t == nil {
		return false
	}
	user := t.Messages[0].From
	t.move(tx, s.r.laneQueue(user, 0))
	s.r.lead(tx, user)
	return true
}
