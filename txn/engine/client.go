package engine

import (
	"math/rand/v2"
	"strings"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn"
)

const (
	// cacheBytes bounds the clients kept in memory; the others are read again.
	cacheBytes   = 128 << 20
	clientWeight = 400
	stepWeight   = 128
)

// client is the cached state of a Client. Its record exists for as long as it
// has an open transaction or an outcome.
type client struct {
	Client
	key    string
	stored bool
	// salt keeps a sender from choosing ids whose fingerprints collide.
	salt    uint64
	sweepAt queueside.Time

	open     map[Name]*transaction
	outcomes outcomes
}

func clientOf(key string) Client {
	names, _ := queueside.KeyNames(key, 2)
	return Client{User: names[0], Name: names[1]}
}

func (e *Engine) client(tx *manager.Tx, id Client) *client {
	if c := e.clients[id]; c != nil {
		return c
	}
	id = Client{User: strings.Clone(id.User), Name: strings.Clone(id.Name)} // They may be parts of a large packet.
	c := &client{Client: id, key: queueside.SpaceClient.Key(id.User, id.Name), salt: rand.Uint64()}
	c.outcomes.prefix = queueside.SpaceOutcome.Key(id.User, id.Name)
	if value := tx.Get(c.key); value != nil {
		d := queueside.NewDecoder(value)
		c.stored, c.salt, c.sweepAt = true, d.Fixed(), queueside.Time(d.Int())
		tx.Decoded(c.key, d)
		c.outcomes.load(tx)
		for _, record := range tx.Scan(queueside.Prefix(queueside.SpaceTransaction.Key(id.User, id.Name))) {
			t := decodeTransaction(tx, record)
			t.client = c
			c.add(t)
		}
	}
	e.clients[id] = c
	e.grow(tx, c.weight())
	return c
}

func (c *client) add(t *transaction) {
	if c.open == nil {
		c.open = map[Name]*transaction{}
	}
	c.open[t.name] = t
}

func (c *client) save(tx *manager.Tx, sweepAt queueside.Time) {
	tx.MoveTimer(&c.sweepAt, sweepAt, c.key)
	var e queueside.Encoder
	e.Fixed(c.salt)
	e.Int(int64(c.sweepAt))
	tx.Set(c.key, e)
}

// checkEnrol refuses a client name that would take its user past the limit.
func (e *Engine) checkEnrol(tx *manager.Tx, c *client) *queueside.Refusal {
	if limit := e.limits.UserClients; !c.stored && e.usageOf(tx, c.User).clients >= int64(limit) {
		return queueside.Refuse(queueside.LimitExceeded, "You have %d client names. Reuse one, or raise limits.user_clients.", limit)
	}
	return nil
}

func (e *Engine) enrol(tx *manager.Tx, c *client) {
	if !c.stored {
		c.stored = true
		e.usageOf(tx, c.User).clients++
		c.save(tx, tx.Now().Add(recentFor))
	}
}

// subject is what a command's name refers to.
type subject struct {
	client *client
	name   Name
	open   *transaction
	done   *remembered
}

func (e *Engine) find(tx *manager.Tx, id Client, name Name) subject {
	s := subject{client: e.client(tx, id), name: name}
	if s.open = s.client.open[name]; s.open != nil {
		e.load(tx, s.open)
	} else {
		s.done = s.client.recall(tx, name)
	}
	return s
}

func (s *subject) known() txn.Known {
	switch {
	case s.open != nil:
		return txn.Known{Open: &s.open.rules}
	case s.done != nil:
		return txn.Known{Done: &s.done.Outcome}
	default:
		return txn.Known{}
	}
}

// result gives the subject's state now, with a refusal or none.
func (s *subject) result(refusal *queueside.Refusal) Result {
	r := Result{Refusal: refusal}
	switch {
	case s.open != nil:
		r.State, r.Count, r.HasCount = s.open.rules.State(), s.open.rules.Count(), true
		if s.name.Lone && r.State == queueside.Open {
			r.State, r.HasCount = queueside.Assembling, false
		}
	case s.done != nil:
		r.State, r.Count, r.HasCount = s.done.State, s.done.Count, s.done.State == queueside.Committed
	}
	return r
}

func (c *client) weight() int {
	weight := clientWeight + c.outcomes.weight()
	for _, t := range c.open {
		weight += clientWeight + t.rules.Events()*stepWeight
	}
	return weight
}

func (e *Engine) grow(tx *manager.Tx, weight int) {
	if e.weight += weight; e.weight > cacheBytes {
		e.saveLater(tx)
	}
}

// trimCache runs when all is saved. The map's order picks who goes.
func (e *Engine) trimCache() {
	if e.weight <= cacheBytes {
		return
	}
	e.weight = 0
	for id, c := range e.clients {
		if weight := c.weight(); e.weight+weight <= cacheBytes*3/4 {
			e.weight += weight
		} else {
			delete(e.clients, id)
		}
	}
}
