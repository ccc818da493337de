package soap

import (
	"cmp"
	"time"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
	"github.com/txgate/txgate/txn/engine"
)

// enumeration is a context that Accept gave out. It holds one session, or else
// stands for a queue's messages that are in none.
type enumeration struct {
	record
	id, queue, session, listener string
	// finished leaves it only to repeat its last reply.
	finished bool
	// answered has the hashed MessageIDs of its latest Pulls, ending with the one
	// whose reply it keeps. A Pull in a sequence counts as zero.
	answered []uint64
}

// keptPulls bounds enumeration.answered.
const keptPulls = 16

// endLost is the value of a context's entry under consuming once its session's
// last message has left the queue undelivered.
const endLost = "end lost"

func loadContext(tx *manager.Tx, id string) *enumeration {
	r, d := loadRecord(tx, contexts.key(id))
	c := &enumeration{record: r, id: id, queue: d.Text(), session: d.Text(), listener: d.Text(), finished: d.Bool()}
	for range d.Count() {
		c.answered = append(c.answered, d.Fixed())
	}
	r.decoded(tx, d)
	return c
}

// saveContext starts the context's idle time after a wait.
func (d *Door) saveContext(tx *manager.Tx, c *enumeration, wait time.Duration) {
	var e queueside.Encoder
	e.Text(c.queue)
	e.Text(c.session)
	e.Text(c.listener)
	e.Bool(c.finished)
	e.Uint(uint64(len(c.answered)))
	for _, pull := range c.answered {
		e.Fixed(pull)
	}
	idle := cmp.Or(d.g.Manager.Rules(c.queue).SessionTimeout, engine.DefaultTimeout)
	c.expires = max(c.expires, tx.Now().Add(wait+idle))
	c.save(tx, e)
}

func (c *enumeration) holder() string { return clientPrefix + c.id }

func (c *enumeration) entry() string { return consuming.key(c.queue, c.session, c.id) }

// openContext takes a session that is free, or none.
func (d *Door) openContext(tx *manager.Tx, l *listener, id, session string) *enumeration {
	c := &enumeration{record: record{key: contexts.key(id)}, id: id, queue: l.queue, session: session, listener: l.id}
	if session != "" {
		tx.AcceptSession(c.queue, session, c.holder())
	}
	c.count(tx, l.user)
	tx.Set(c.entry(), []byte{})
	d.saveContext(tx, c, 0)
	return c
}

// finish frees the context's session, once no transaction has a message of it.
func (c *enumeration) finish(tx *manager.Tx) {
	if c.session != "" {
		tx.ReleaseSession(c.queue, c.session, c.holder())
	}
	tx.Delete(c.entry())
	c.uncount(tx)
	c.finished = true
}

func (c *enumeration) end(tx *manager.Tx) {
	c.finish(tx)
	dropReply(tx, replies.key(c.id))
	c.remove(tx)
}

// waiting counts the messages that the context could still get.
func (c *enumeration) waiting(tx *manager.Tx) int64 {
	if c.session == "" {
		return tx.ReadyOutsideSessions(c.queue)
	}
	return tx.SessionWaiting(c.queue, c.session)
}

func (d *Door) serveContexts() {
	headers := []soap.Name{nq.Name("QueueName"), nq.Name("Sequence")}
	d.Handle(wsen.Action("Release"), Action{Headers: headers, Prepare: d.release})
	d.Handle(wsen.Action("Pull"), Action{Headers: append(append(headers, nq.Name("AbortCount")), contextHeaders...), Prepare: d.pull})
	d.expiries[contexts] = func(tx *manager.Tx, key string) {
		names, _ := queueside.KeyNames(key, 2)
		loadContext(tx, names[1]).end(tx)
	}
	d.g.Manager.OnLeave(func(tx *manager.Tx, queue string, msg *queueside.Message, reason string) {
		if reason != "" {
			d.noteLostEnd(tx, queue, msg)
		}
	})
}

// noteLostEnd lets whoever holds a session hear that nothing more will come.
func (d *Door) noteLostEnd(tx *manager.Tx, queue string, msg *queueside.Message) {
	if !msg.End || msg.Session == "" {
		return
	}
	for _, entry := range tx.Scan(queueside.Prefix(consuming.key(queue, msg.Session)).Keys()) {
		tx.Set(entry.Key, []byte(endLost))
		names, _ := queueside.KeyNames(entry.Key, 4)
		d.nudge(tx, names[3])
	}
}

// exhausted reports that the context's session has no message and will get none,
// because its last one left undelivered, since the Accept or before it.
func (c *enumeration) exhausted(tx *manager.Tx) bool {
	if c.waiting(tx) > 0 {
		return false
	}
	sender := loadSession(tx, c.queue, c.session)
	return sender.ended && sender.transaction == "" || string(tx.Get(c.entry())) == endLost
}

func invalidContext() *soap.Fault {
	return wsen.Fault("InvalidEnumerationContext", "The context is unknown, finished, or was idle too long. Send Accept for another.")
}

// contextID reads the EnumerationContext of a Pull or a Release.
func contextID(r *Request, message string) (string, *soap.Fault) {
	body, fault := r.Payload(wsen, message)
	id := wsen.Text(body, "EnumerationContext")
	if fault == nil && (id == "" || len(id) > soap.MaxURIBytes) {
		fault = invalidContext()
	}
	return id, fault
}

func (d *Door) release(r *Request) (Work, *soap.Fault) {
	id, fault := contextID(r, "Release")
	return func(tx *manager.Tx) Result {
		c := loadContext(tx, id)
		if !c.stored || c.user != r.Principal.Name() || c.finished {
			return Result{Fault: invalidContext()}
		}
		c.end(tx)
		d.nudge(tx, id)
		return Result{Action: wsen.Action("ReleaseResponse")}
	}, fault
}
