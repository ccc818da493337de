package soap

import (
	"cmp"
	"crypto/sha256"
	"time"

	"github.com/beevik/etree"
	"github.com/google/uuid"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
)

// listener is an application's interest in a queue's sessions.
type listener struct {
	record
	id, queue string
	filter    soap.Filter
	volatile  bool
	// callback is where its notifications go, if anywhere, and in which versions.
	callback            soap.Endpoint
	version, addressing soap.Namespace
}

func loadListener(tx *manager.Tx, id string) *listener {
	r, d := loadRecord(tx, listeners.key(id))
	l := &listener{
		record: r, id: id, queue: d.Text(), filter: soap.Filter{XML: d.Text()}, volatile: d.Bool(),
		callback: decodeEndpoint(d), version: soap.Namespace(d.Text()), addressing: soap.Namespace(d.Text()),
	}
	r.decoded(tx, d)
	return l
}

func (l *listener) encode() queueside.Encoder {
	var e queueside.Encoder
	e.Text(l.queue)
	e.Text(l.filter.XML)
	e.Bool(l.volatile)
	encodeEndpoint(&e, l.callback)
	e.Text(string(l.version))
	e.Text(string(l.addressing))
	return e
}

func (d *Door) serveListeners() {
	queueName := nq.Name("QueueName")
	d.Handle(nq.Action("Listen"), Action{Headers: []soap.Name{queueName, nq.Name("Volatile")}, Prepare: d.listen})
	d.Handle(nq.Action("Accept"), Action{Headers: []soap.Name{queueName}, Prepare: d.accept})
	d.expiries[listeners] = func(tx *manager.Tx, key string) {
		names, _ := queueside.KeyNames(key, 2)
		l := loadListener(tx, names[1])
		tx.Delete(callbacks.key(l.queue, l.id))
		l.remove(tx)
	}
}

// source returns the queue that a request names, if its user may consume that.
func (d *Door) source(r *Request) (string, *soap.Fault) {
	queue, fault := r.QueueName()
	if fault == nil {
		fault = d.refused(r, d.g.CheckGet(r.Principal, queue))
	}
	return queue, fault
}

func (d *Door) listen(r *Request) (Work, *soap.Fault) {
	queue, badQueue := d.source(r)
	body, badBody := r.Payload(nq, "Listen")
	if fault := cmp.Or(badQueue, badBody); fault != nil {
		return nil, fault
	}
	filter, fault := soap.ReadFilter(cmp.Or(nq.Child(body, "Filter"), wsen.Child(body, "Filter")))
	if fault == nil && filter.XML == "" && len(body.ChildElements()) > 0 {
		// To pass over a misspelt filter would hand out every session.
		fault = soap.Invalid("Listen holds an unknown element. Send nq:Filter, or nothing.")
	}
	l := &listener{queue: queue, filter: filter, volatile: r.Header(nq, "Volatile") != nil, version: r.Version, addressing: r.Addressing}
	if !r.ReplyTo.IsAnonymous() && r.ReplyTo.Address != soap.None {
		l.callback = r.ReplyTo
		if _, ok := d.settings.Allowed(l.callback.Address); !ok {
			fault = notAllowed(l.callback.Address)
		}
	}
	// The same interest is the same listener, so an application that listens at
	// each start leaves none behind.
	user, identity := r.Principal.Name(), l.encode()
	identity.Text(user)
	l.id = uriFor(identity)
	return func(tx *manager.Tx) Result {
		if l.record, _ = loadRecord(tx, listeners.key(l.id)); !l.stored {
			if fault := d.checkCount(tx, user, listeners); fault != nil {
				return Result{Fault: fault}
			}
			if l.count(tx, user); l.callback.Address != "" {
				tx.Set(callbacks.key(l.queue, l.id), []byte{})
			}
		}
		d.renew(tx, l)
		return Result{Action: nq.Action("ListenResponse"), Body: nq.Identified("ListenResponse", l.id)}
	}, fault
}

func uriFor(identity []byte) string { return uuid.NewHash(sha256.New(), uuid.Nil, identity, 8).URN() }

// renew puts off a listener's end, without a write for every use.
func (d *Door) renew(tx *manager.Tx, l *listener) {
	if idle := d.settings.IdleTimeout; l.expires < tx.Now().Add(idle) {
		l.expires = tx.Now().Add(idle + idle/16)
		l.save(tx, l.encode())
	}
}

// deadline is when a request stops waiting, by its MaxTime if it has one.
func (d *Door) deadline(r *Request, maxTime *etree.Element) (time.Time, *soap.Fault) {
	if maxTime == nil {
		return r.started.Add(d.settings.MaxWait), nil
	}
	wait, fault := soap.ReadDuration(maxTime)
	return r.started.Add(min(wait, d.settings.MaxWait)), fault
}

// accepting is a prepared Accept.
type accepting struct {
	d         *Door
	r         *Request
	id, queue string
	// context is the identifier to give out.
	context string
	until   time.Time
	search  search
}

func (d *Door) accept(r *Request) (Work, *soap.Fault) {
	queue, badQueue := d.source(r)
	body, badBody := r.Payload(nq, "Accept")
	id, badID := soap.ReadIdentifier(nq, body)
	until, badTime := d.deadline(r, cmp.Or(nq.Child(body, "MaxTime"), wsen.Child(body, "MaxTime")))
	a := &accepting{d: d, r: r, id: id, queue: queue, until: until, search: search{d: d, ctx: r.Context}}
	// A repeat finds its context again. The session would otherwise be held by one
	// that nobody knows, until that times out.
	if a.context = soap.NewURI(); r.Sequence == nil {
		a.context = uriFor([]byte(id + "\x00" + r.MessageID))
	}
	return a.run, cmp.Or(badQueue, badBody, badID, badTime)
}

func (a *accepting) run(tx *manager.Tx) Result {
	l := loadListener(tx, a.id)
	if !l.stored || l.user != a.r.Principal.Name() || l.queue != a.queue {
		return Result{Fault: nq.Fault("NoSuchListener", "You have no such listener on %s. Send Listen again.", a.queue)}
	}
	// The right may have gone while it waited.
	if refusal := a.d.g.CheckGet(a.r.Principal, a.queue); refusal != nil {
		return Result{Fault: soap.Refused(refusal)}
	}
	a.d.renew(tx, l)
	switch c := loadContext(tx, a.context); {
	case c.stored && len(c.answered) == 0:
		a.d.saveContext(tx, c, 0)
		return accepted(c)
	case c.stored:
		a.context = soap.NewURI()
	}
	found := a.search.step(tx, l)
	switch {
	case found.between != nil:
		return Result{between: found.between}
	case found.any:
		return a.open(tx, l, &found)
	case !time.Now().Before(a.until):
		return Result{Fault: nq.Fault("NoSessionAvailable", "No session came in time. Send Accept again.")}
	case found.long:
		// To search so many again at every change of the queue would starve others.
		return Result{between: func() { pause(a.r.Context, min(time.Until(a.until), time.Second)) }}
	}
	return Result{waitOn: a.queue, context: a.context, until: a.until}
}

func (a *accepting) open(tx *manager.Tx, l *listener, found *finding) Result {
	if fault := a.d.checkCount(tx, l.user, contexts); fault != nil {
		return Result{Fault: fault}
	}
	result := accepted(a.d.openContext(tx, l, a.context, found.session))
	a.d.nudge(tx, a.context)
	if found.more {
		result.Headers = append(result.Headers, notification("SessionAvailable", l.queue, l.id))
	}
	return result
}

func accepted(c *enumeration) Result {
	body := nq.New("AcceptResponse")
	wsen.AddText(body, "EnumerationContext", c.id)
	return Result{Action: nq.Action("AcceptResponse"), Body: body, Headers: []*etree.Element{notification("MessageAvailable", c.queue, c.listener)}}
}

func notification(name, queue, listener string) *etree.Element {
	e := nq.New(name)
	nq.AddText(e, "QueueName", queue)
	nq.AddText(e, "Identifier", listener)
	return e
}
