package soap

import (
	"cmp"
	"encoding/base64"
	"slices"
	"time"

	"github.com/beevik/etree"
	"github.com/cespare/xxhash/v2"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
	"github.com/txgate/txgate/txn"
	"github.com/txgate/txgate/txn/engine"
)

const (
	// maxItems bounds the items of one reply, whatever MaxElements says.
	maxItems = 1000
	// ReasonAbortCount is the dead-letter reason of a message past a Pull's AbortCount.
	ReasonAbortCount = "abort_count"
)

// pulling is a prepared Pull.
type pulling struct {
	d  *Door
	r  *Request
	id string
	// hash is that of its MessageID, or zero in a sequence.
	hash uint64
	// queue and session are what the request says of its context, if anything.
	queue, session string
	transaction    string
	until          time.Time
	// abortCount and room are bounds on rollbacks and on the characters of Items.
	elements, room, abortCount uint64

	waited bool
	items  []*etree.Element
	last   queueside.Message
	// stopped is why a message could not be an item.
	stopped *soap.Fault
}

func (d *Door) pull(r *Request) (Work, *soap.Fault) {
	p := &pulling{d: d, r: r, elements: 1, room: soap.MaxNumber, abortCount: soap.MaxNumber}
	var fault *soap.Fault
	note := func(another *soap.Fault) { fault = cmp.Or(fault, another) }
	readNumber := func(number *uint64, e *etree.Element, least uint64) {
		if e != nil {
			n, bad := soap.ReadNumber(e, least)
			*number = n
			note(bad)
		}
	}
	id, badID := contextID(r, "Pull")
	note(badID)
	until, badTime := d.deadline(r, wsen.Child(r.Body, "MaxTime"))
	note(badTime)
	session, badSession := soap.ReadSession(r.Header(nq, "Sequence"))
	note(badSession)
	readNumber(&p.elements, wsen.Child(r.Body, "MaxElements"), 1)
	readNumber(&p.room, wsen.Child(r.Body, "MaxCharacters"), 1)
	readNumber(&p.abortCount, r.Header(nq, "AbortCount"), 0)
	if fault == nil && r.Header(nq, "QueueName") != nil {
		p.queue, fault = d.source(r)
	}
	if fault == nil {
		p.transaction, fault = d.enlist(r)
	}
	if r.Sequence == nil {
		p.hash = xxhash.Sum64String(r.MessageID)
	}
	p.id, p.until, p.session = id, until, session.Identifier
	p.elements, p.room = min(p.elements, maxItems), min(p.room, uint64(d.settings.MaxDocument))
	return p.run, fault
}

func (p *pulling) run(tx *manager.Tx) Result {
	c := loadContext(tx, p.id)
	if !c.stored || c.user != p.r.Principal.Name() {
		return Result{Fault: invalidContext()}
	}
	// The right may have gone since the Accept.
	if refusal := p.d.g.CheckGet(p.r.Principal, c.queue); refusal != nil {
		return Result{Fault: soap.Refused(refusal)}
	}
	switch at := slices.Index(c.answered, p.hash); {
	case at < 0 || p.hash == 0:
	case at == len(c.answered)-1:
		return repeatReply(tx, replies.key(c.id))
	default:
		// A copy that was held up on its way would take items that nobody reads.
		return Result{Fault: soap.Invalid("That MessageID is an earlier Pull's. Give each Pull its own.")}
	}
	if fault := p.check(tx, c); fault != nil {
		return Result{Fault: fault}
	}
	p.gather(tx, c)
	ended := c.session != "" && (p.last.End || c.exhausted(tx))
	switch {
	case len(p.items) > 0 || ended && p.stopped == nil:
		return p.deliver(tx, c, ended)
	case p.stopped == nil && time.Now().Before(p.until):
		if !p.waited {
			p.waited = true
			p.d.saveContext(tx, c, time.Until(p.until))
		}
		return Result{waitOn: c.queue, context: c.id, until: p.until}
	}
	p.d.saveContext(tx, c, 0)
	return Result{Fault: cmp.Or(p.stopped, wsen.Fault("TimedOut", "No message came in time. The context is still valid, so Pull again."))}
}

func (p *pulling) check(tx *manager.Tx, c *enumeration) *soap.Fault {
	switch limit := p.d.g.Config.Limits.UserStaged; {
	case c.finished:
		return invalidContext()
	case p.queue != "" && p.queue != c.queue:
		return wsen.Fault("InvalidEnumerationContext", "The context is of queue %s. Name that, or leave QueueName out.", c.queue)
	case p.session != "" && p.session != c.session:
		return invalidSession("The context is not of that session. Name its own, or leave nq:Sequence out.")
	case use(tx, c.user, replies, 0) > int64(limit):
		return nq.Fault("QueueFull", "More than %s of your replies are kept for repeating. End some sequences and contexts, or raise limits.user_staged.", limit)
	}
	return nil
}

// gather takes messages while there are some and the reply has room.
func (p *pulling) gather(tx *manager.Tx, c *enumeration) {
	left := int64(p.room) - int64(len("<wsen:Items></wsen:Items>"))
	screen := func(claim *manager.Claim) bool {
		msg := &claim.Message
		item := soap.Wrap(newItem(msg), nil, msg.Type)
		size := int64(len(soap.WriteXML(item)) + base64.StdEncoding.EncodedLen(int(msg.Size())))
		poison := uint64(msg.Deliveries-1) > p.abortCount
		switch {
		case !poison && size <= left:
			left -= size
			nq.Child(item, "WrappedXmlBase64").SetText(base64.StdEncoding.EncodeToString(tx.ReadBody(msg, 0, int(msg.Size()))))
			p.items, p.last = append(p.items, item), *msg
			return true
		case poison && len(p.items) == 0:
			tx.Reject(claim, ReasonAbortCount)
			p.d.noteLostEnd(tx, c.queue, msg)
			p.stopped = nq.Fault("PoisonMessage", "Message %s was rolled back %d times, and is now a dead letter. Pull again for the next.", msg.ID, msg.Deliveries-1)
		default:
			tx.Return(claim, false)
			p.stopped = soap.Invalid("The next message needs %d characters, and stays queued. Raise MaxCharacters or soap.max_document.", int64(p.room)-left+size)
		}
		return false
	}
	for more := true; more; {
		more = p.take(tx, c, screen) && uint64(len(p.items)) < p.elements && (c.session == "" || !p.last.End)
	}
}

// take consumes one message, or locks it for the transaction.
func (p *pulling) take(tx *manager.Tx, c *enumeration, screen func(*manager.Claim) bool) bool {
	if p.transaction == "" {
		claim := tx.Claim(c.queue, manager.Taker{Owner: c.holder(), Session: c.session, NoSession: c.session == ""})
		if claim == nil || !screen(claim) {
			return false
		}
		tx.Settle(claim)
		return true
	}
	request := transactionRequest(c.user, p.transaction)
	request.Step = txn.Step{ID: queueside.NewID().String()}
	// A get that is waiting and resumed leaves no trace when it finds nothing.
	result := p.d.g.Engine.Get(tx, &request, &engine.Get{
		Queue: c.queue, Session: c.session, NoSession: c.session == "", Holder: c.holder(),
		Screen: screen, Wait: time.Second, Resumed: true,
	})
	p.stopped = cmp.Or(p.stopped, soap.Refused(result.Refusal))
	return result.Message != nil
}

// newItem makes an ApplicationMessage, whose attributes are the message's fields.
func newItem(msg *queueside.Message) *etree.Element {
	item, extra := nq.New("ApplicationMessage"), msg.Extras()
	for _, field := range [...][2]string{
		{"MessageID", msg.ID.String()}, {"From", msg.From}, {"Corr", msg.Corr}, {"ReplyTo", msg.ReplyTo},
		{"Origin", extra.Origin}, {"Reason", extra.Reason},
	} {
		if field[1] != "" {
			item.CreateAttr(field[0], field[1])
		}
	}
	return item
}

func (p *pulling) deliver(tx *manager.Tx, c *enumeration, ended bool) Result {
	result := Result{Action: wsen.Action("PullResponse"), Body: wsen.New("PullResponse")}
	if !ended {
		wsen.AddText(result.Body, "EnumerationContext", c.id)
	}
	if len(p.items) > 0 {
		items := wsen.Add(result.Body, "Items")
		for _, item := range p.items {
			items.AddChild(item)
		}
	}
	if c.session != "" {
		note := soap.NoteOf(&p.last)
		result.Headers = append(result.Headers, soap.Session{Identifier: c.session, Number: note.Number, Ordered: note.Ordered, Last: p.last.End}.Element())
	}
	if ended {
		wsen.Add(result.Body, "EndOfSequence")
		c.finish(tx)
	} else if c.waiting(tx) > 0 {
		result.Headers = append(result.Headers, notification("MessageAvailable", c.queue, c.listener))
	}
	// Replying consumes the items, so the reply must outlive a lost response. In a
	// sequence that is the sequence's job.
	dropReply(tx, replies.key(c.id))
	if c.answered = append(c.answered[max(0, len(c.answered)+1-keptPulls):], p.hash); p.r.Sequence == nil {
		keepReply(tx, replies.key(c.id), c.user, &result)
	}
	p.d.nudge(tx, c.id)
	p.d.saveContext(tx, c, 0)
	return result
}
