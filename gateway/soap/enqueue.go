package soap

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
	"github.com/txgate/txgate/txn"
	"github.com/txgate/txgate/txn/engine"
)

const (
	// clientPrefix has a slash, which no device's client name may.
	clientPrefix = "soap/"
	// clientNames spreads a user's ids, since the engine's memory of outcomes and
	// its limit on open transactions are both per client.
	clientNames = 64
)

func clientFor(user, id string) engine.Client {
	return engine.Client{User: user, Name: clientPrefix + strconv.FormatUint(xxhash.Sum64String(id)%clientNames, 10)}
}

func (d *Door) serveEnqueue() {
	d.Handle(nq.Action("EnqueueMessage"), Action{Headers: slices.Concat(soap.PostingHeaders, contextHeaders), Prepare: d.enqueue})
	d.Handle(nq.Action("Detach"), Action{Headers: []soap.Name{nq.Name("QueueName")}, Prepare: d.detach})
	d.expiries[sessions] = d.expireSession
}

// enqueuing is a prepared Enqueue.
type enqueuing struct {
	d *Door
	r *Request
	soap.Posting
	// transaction is the identifier of its atomic transaction, if it has one.
	transaction string
	request     engine.Request
	ops         [1]engine.Operation
	// forbidden is the fault of a missing right or queue.
	forbidden *soap.Fault
}

func (d *Door) enqueue(r *Request) (Work, *soap.Fault) {
	posting, badHeader := r.Posting()
	body, badBody := r.Payload(nq, "EnqueueMessage")
	payload, contentType, badPayload := soap.Unwrap(nq.Child(body, "ApplicationMessage"))
	if fault := cmp.Or(badHeader, badBody, badPayload); fault != nil {
		return nil, fault
	}
	if children := body.ChildElements(); len(children) > 1 || len(children[0].ChildElements()) > 1 {
		return nil, soap.Invalid("EnqueueMessage holds more than one payload. Send one in each request.")
	}
	q := &enqueuing{d: d, r: r, Posting: posting}
	op := &wire.Operation{Queue: q.Queue, Message: queueside.Message{
		Body: payload, Type: contentType, Priority: queueside.DefaultPriority, Session: q.Session.Identifier, End: q.Session.Last,
	}}
	if q.ErrorQueue != "" {
		op.Message.Extra = &queueside.Extra{DeadLetter: q.ErrorQueue}
	}
	var refusal *queueside.Refusal
	q.ops[0], refusal = d.g.Resolve(r.Principal, op)
	q.forbidden = d.refused(r, cmp.Or(refusal, d.CheckErrorQueue(r.Principal, q.ErrorQueue)))

	var fault *soap.Fault
	if q.transaction, fault = d.enlist(r); fault != nil {
		return nil, fault
	}
	user, step := r.Principal.Name(), txn.Step{ID: r.MessageID, Digest: q.digest()}
	if q.transaction == "" {
		q.request = engine.Request{Client: clientFor(user, step.ID), Name: engine.Name{Text: step.ID, Lone: true}}
	} else {
		q.request = transactionRequest(user, q.transaction)
		if step.ID == "" { // It is in a sequence, and a resend must mend its earlier failure.
			step.ID = r.Sequence.Identifier + "#" + soap.FormatNumber(r.Sequence.Number)
		}
	}
	q.request.Step = step
	return q.run, nil
}

// CheckErrorQueue refuses an ErrorQueueName that the user could not put to, or
// where a failed message could not rest. The empty name is the default.
func (d *Door) CheckErrorQueue(principal *access.Principal, name string) *queueside.Refusal {
	if name == "" || name == queueside.DeadQueue {
		return nil
	}
	op, refusal := d.g.Resolve(principal, &wire.Operation{Queue: name})
	if refusal == nil && (op.Targets[0].Kind != engine.Queue || d.g.Manager.Rules(name).Commands) {
		return queueside.Refuse(queueside.Unsupported, "Queue %s cannot hold failed messages. Name an ordinary queue of this gateway.", name)
	}
	return refusal
}

// digest tells a repeat from another message under the same MessageID. It leaves
// out the expiry, which a sender may work out anew for each attempt.
func (q *enqueuing) digest() uint64 {
	msg := q.ops[0].Message
	e := make(queueside.Encoder, 0, 256)
	for _, field := range [...]string{q.r.MessageID, q.Queue, msg.Type, msg.Session} {
		e.Text(field)
	}
	e.Bool(msg.End)
	e.Uint(q.Session.Number)
	e.Fixed(xxhash.Sum64(msg.Body))
	return xxhash.Sum64(e)
}

// refusedHere stands for a fault of the door's while the engine looks for a repeat.
var refusedHere = queueside.Refuse(queueside.BadCommand, "The SOAP door refused it.")

func (q *enqueuing) run(tx *manager.Tx) Result {
	fault, msg := q.forbidden, q.ops[0].Message
	note := soap.Note{Ordered: q.Session.Ordered, Volatile: q.Volatile, Assurance: q.Assurance}
	var s *session
	if fault == nil && msg.Session != "" {
		s = loadSession(tx, q.Queue, msg.Session)
		if note.Number, fault = q.number(tx, s); fault == nil && note.Number <= s.last {
			return q.response()
		}
	}
	if !q.Expires.IsZero() {
		if msg.Expires = tx.At(q.Expires); fault == nil && msg.Expires <= tx.Now() {
			fault = nq.Fault("MessageExpired", "The message expired at %s. Give a later wsu:Expires.", soap.FormatTime(q.Expires))
			if msg.Session != "" {
				fault = fault.WithDetail(q.Session.Element())
			}
			fault = fault.WithDetail(nq.NewText("QueueName", q.Queue))
		}
	}
	if note.Attach(msg); fault != nil {
		q.request.Refusal = refusedHere
	}
	run := q.d.g.Engine.Lone
	if q.transaction != "" {
		run = q.d.g.Engine.Stage
	}
	switch result := run(tx, &q.request, q.ops[:]); {
	case result.Refusal == refusedHere:
		return Result{Fault: fault}
	case result.Refusal != nil && result.Refusal.Code == queueside.IDReused:
		return Result{Fault: soap.Invalid("The MessageID was used for another message. Give each message its own.")}
	case result.Refusal != nil:
		return Result{Fault: soap.Refused(result.Refusal)}
	case s != nil && !result.Duplicate:
		q.advance(tx, s)
	}
	return q.response()
}

func (q *enqueuing) response() Result {
	if q.r.Sequence != nil {
		return Result{}
	}
	return Result{Action: nq.Action("EnqueueMessageResponse")}
}
