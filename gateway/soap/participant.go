package soap

import (
	"cmp"
	"strings"
	"time"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
	"github.com/txgate/txgate/txn/engine"
)

// Prepared is repeated after firstRepeat, and then ever more slowly.
const (
	firstRepeat = time.Second
	lastRepeat  = 16 * time.Second
)

// participant is what an atomic transaction needs beside the engine's own, which
// has its state and its operations. It has no coordinator while it registers.
// It expires at the end of its lifetime or, once prepared, at its next repeat.
type participant struct {
	record
	id          string
	version     soap.Namespace
	url         string
	coordinator soap.Endpoint
	repeatAfter time.Duration
	// imposed is the outcome that an operator chose in the coordinator's stead.
	imposed queueside.State
}

func loadParticipant(tx *manager.Tx, user, id string) *participant {
	r, d := loadRecord(tx, transactions.key(user, id))
	p := &participant{
		record: r, id: id, version: soap.Namespace(d.Text()), url: d.Text(),
		coordinator: decodeEndpoint(d), repeatAfter: time.Duration(d.Int()), imposed: queueside.State(d.Text()),
	}
	p.user = user
	r.decoded(tx, d)
	return p
}

func (p *participant) store(tx *manager.Tx) {
	var e queueside.Encoder
	e.Text(string(p.version))
	e.Text(p.url)
	encodeEndpoint(&e, p.coordinator)
	e.Int(int64(p.repeatAfter))
	e.Text(string(p.imposed))
	p.save(tx, e)
}

func transactionRequest(user, id string) engine.Request {
	return engine.Request{Client: clientFor(user, id), Name: engine.Name{Text: id}}
}

// twoPhase is a participant, as one message or timer finds it.
type twoPhase struct {
	*participant
	d       *Door
	tx      *manager.Tx
	request engine.Request
	state   queueside.State
}

func (d *Door) twoPhase(tx *manager.Tx, p *participant) *twoPhase {
	t := &twoPhase{participant: p, d: d, tx: tx, request: transactionRequest(p.user, p.id)}
	t.state = cmp.Or(p.imposed, d.g.Engine.Status(tx, &t.request).State)
	return t
}

func (d *Door) serveTransactions() {
	steps := map[string]func(*twoPhase) *soap.Fault{"Prepare": (*twoPhase).prepare, "Commit": (*twoPhase).commit, "Rollback": (*twoPhase).rollback}
	for message, step := range steps {
		d.Handle(wsat.Action(message), Action{
			Headers: []soap.Name{nq.Name("Participant")}, Lax: true, selfCertified: true,
			Prepare: func(r *Request) (Work, *soap.Fault) {
				_, fault := r.Payload(wsat, message)
				return func(tx *manager.Tx) Result { return Result{Fault: d.coordinate(tx, r, step)} }, fault
			},
		})
	}
	d.g.Engine.OnEnding(d.ended)
	d.expiries[transactions] = func(tx *manager.Tx, key string) {
		names, _ := queueside.KeyNames(key, 3)
		d.twoPhase(tx, loadParticipant(tx, names[1], names[2])).timeUp()
	}
}

func (d *Door) coordinate(tx *manager.Tx, r *Request, step func(*twoPhase) *soap.Fault) *soap.Fault {
	p := namedParticipant(tx, r.Header(nq, "Participant"))
	if p == nil {
		return wsat.Fault("UnknownTransaction", "No participant of ours is named. Copy the reference parameter that Register gave into the header.")
	}
	if p.coordinator.Address == "" {
		// Nothing is known but the message, which then says where to answer.
		p.version, p.url, p.coordinator = r.Version, r.URL, cmp.Or(r.From, r.ReplyTo)
		if p.coordinator.IsAnonymous() || p.coordinator.Address == soap.None {
			return r.MissingHeader("From")
		}
		if _, ok := d.settings.Allowed(p.coordinator.Address); !ok {
			return notAllowed(p.coordinator.Address)
		}
	}
	return step(d.twoPhase(tx, p))
}

func (t *twoPhase) prepare() *soap.Fault {
	e, allowed := t.d.g.Engine, t.d.g.Allowed(t.d.g.Authority.Principal(t.user, ""))
	switch {
	case t.state == queueside.Pending, t.imposed == queueside.Committed:
		t.tell("Prepared")
	case t.state != queueside.Open:
		t.abort()
	case e.Status(t.tx, &t.request).Count == 0 && e.Commit(t.tx, &t.request, nil, allowed).Refusal == nil:
		t.tell("ReadOnly")
	default:
		if refusal := e.Prepare(t.tx, &t.request, allowed).Refusal; refusal != nil {
			t.d.g.Log.Info("an atomic transaction cannot commit", "user", t.user, "tx", t.id, "code", refusal.Code, "reason", refusal.Reason)
			t.abort()
		} else {
			t.vote()
		}
	}
	return nil
}

// vote says Prepared, and has that repeated until the decision comes.
func (t *twoPhase) vote() {
	t.repeatAfter = min(max(firstRepeat, 2*t.repeatAfter), lastRepeat)
	t.expires = t.tx.Now().Add(t.repeatAfter)
	t.store(t.tx)
	t.tell("Prepared")
}

func (t *twoPhase) commit() *soap.Fault {
	switch t.state {
	case queueside.Pending:
		t.resolve(nil)
	case queueside.BackedOut:
		return t.inconsistent()
	case queueside.Committed:
	default:
		if t.stored {
			t.abort()
			return wscoor.Fault("InvalidState", "Commit came before Prepare, so the transaction is rolled back. Begin another.")
		}
	}
	t.tell("Committed")
	return nil
}

func (t *twoPhase) rollback() *soap.Fault {
	if t.imposed == queueside.Committed {
		return t.inconsistent()
	}
	t.abort()
	return nil
}

func (t *twoPhase) inconsistent() *soap.Fault {
	t.d.g.Log.Warn("a coordinator decided against the outcome of an atomic transaction; reconcile its work by hand", "user", t.user, "tx", t.id, "state", t.state)
	return wsat.Fault("InconsistentInternalState", "The transaction is %s here already. Reconcile its work by hand.", t.state)
}

// abort undoes whatever is unfinished. It says Aborted even of a transaction that
// committed: a coordinator that has forgotten one answers a late Prepared so.
func (t *twoPhase) abort() {
	switch {
	case t.state == queueside.Pending:
		t.resolve(queueside.Refuse(queueside.TxFinished, "Its coordinator rolled it back."))
	case t.stored && t.imposed == "":
		// This also marks the name of one that is still registering.
		t.d.g.Engine.Backout(t.tx, &t.request)
	}
	t.tell("Aborted")
}

// resolve carries out the coordinator's decision. It clears up first, so any
// other end of a prepared transaction is known to be an operator's.
func (t *twoPhase) resolve(refusal *queueside.Refusal) {
	t.d.settleSessions(t.tx, t.user, t.id, refusal == nil)
	t.remove(t.tx)
	t.d.g.Engine.Resolve(t.tx, engine.Verdict(t.request.Client, t.request.Name), refusal)
}

func (t *twoPhase) timeUp() {
	switch t.state {
	case queueside.Pending:
		t.vote()
	case queueside.Open:
		t.abort()
	default:
		t.remove(t.tx) // Its registration never finished, or an operator ended it long ago.
	}
}

func (t *twoPhase) tell(news string) {
	message := soap.NewMessage(t.version, soap.Addressing10, t.coordinator, wsat.Action(news))
	message.ReplyTo, message.From, message.Body = soap.Endpoint{Address: soap.None}, t.endpoint(t.tx), wsat.New(news)
	t.d.notify(t.tx, message)
}

// ended clears up after an atomic transaction, however it finished.
func (d *Door) ended(tx *manager.Tx, ending *engine.Ending) {
	if ending.Name.Lone || !strings.HasPrefix(ending.Client.Name, clientPrefix) {
		return
	}
	p := loadParticipant(tx, ending.Client.User, ending.Name.Text)
	if !p.stored {
		return
	}
	d.settleSessions(tx, p.user, p.id, ending.Result.State == queueside.Committed)
	if ending.WasPending {
		p.imposed, p.expires = ending.Result.State, tx.Now().Add(d.settings.IdleTimeout)
		p.store(tx)
		return
	}
	if p.remove(tx); ending.Unasked {
		d.twoPhase(tx, p).tell("Aborted")
	}
}
