package engine

import (
	"bytes"
	"cmp"
	"strings"
	"time"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn"
)

// transaction is an unfinished transaction: a header record, and a record for
// each step. One that begins and ends in one group writes neither.
type transaction struct {
	client *client
	name   Name
	header

	// The rest is rebuilt from the steps, when first needed.
	loaded bool
	rules  txn.Transaction
	// size is the commitSize of its operations.
	size     int64
	messages map[string]*assembly
	// claims gives the number of the claim, which is that of its step.
	claims map[queueside.ID]int

	// steps are those from number savedSteps on, which are not yet written.
	steps                  []*step
	stored, unsaved, ended bool
}

type header struct {
	id       queueside.ID
	began    queueside.Time
	timeout  time.Duration
	deadline queueside.Time
	// timerAt may be before the deadline: it moves only when it fires.
	timerAt    queueside.Time
	savedSteps int
	staged     int64
	// remote is the direct remote that it reaches, if any.
	remote  string
	returns []byte
	// count and pending repeat what the steps say, for listings.
	count   int
	pending bool
}

func transactionKey(c Client, name Name) string {
	kind := "t"
	if name.Lone {
		kind = "l"
	}
	return queueside.SpaceTransaction.Key(c.User, c.Name, kind+name.Text)
}

func splitTransactionKey(key string) (Client, Name) {
	names, _ := queueside.KeyNames(key, 3)
	return Client{User: names[0], Name: names[1]}, Name{Text: names[2][1:], Lone: names[2][0] == 'l'}
}

func (t *transaction) key() string { return transactionKey(t.client.Client, t.name) }

// owner names the transaction as the owner of claims.
func (t *transaction) owner() string { return t.id.String() }

func (t *transaction) stepPrefix() string { return queueside.SpaceStep.Key() + string(t.id[:]) }

func (t *transaction) stepKey(number int) string {
	return queueside.Numbered(t.stepPrefix(), uint64(number))
}

func (h *header) encode() []byte {
	e := append(make(queueside.Encoder, 0, 64+len(h.returns)), h.id[:]...)
	for _, n := range [...]int64{int64(h.began), int64(h.timeout), int64(h.deadline), int64(h.timerAt), int64(h.savedSteps), h.staged, int64(h.count)} {
		e.Int(n)
	}
	e.Bool(h.pending)
	e.Text(h.remote)
	e.Bytes(h.returns)
	return e
}

func decodeTransaction(tx *manager.Tx, record queueside.Record) *transaction {
	t, d := &transaction{stored: true}, queueside.NewDecoder(record.Value)
	_, t.name = splitTransactionKey(record.Key)
	copy(t.id[:], d.Raw(uint64(len(t.id))))
	t.began, t.timeout = queueside.Time(d.Int()), time.Duration(d.Int())
	t.deadline, t.timerAt = queueside.Time(d.Int()), queueside.Time(d.Int())
	t.savedSteps, t.staged, t.count = int(d.Int()), d.Int(), int(d.Int())
	t.pending, t.remote, t.returns = d.Bool(), d.Text(), d.Bytes()
	tx.Decoded(record.Key, d)
	return t
}

// start opens a transaction under the subject's name, once checkOpen allows it.
func (e *Engine) start(tx *manager.Tx, s *subject, r *Request, id queueside.ID) {
	timeout := cmp.Or(r.Timeout, DefaultTimeout)
	if s.name.Lone {
		timeout = loneTimeout
	}
	s.open = &transaction{
		client: s.client, name: Name{Text: strings.Clone(s.name.Text), Lone: s.name.Lone}, loaded: true,
		header: header{id: id, began: tx.Now(), timeout: timeout, returns: bytes.Clone(r.Return)},
	}
	e.enrol(tx, s.client)
	s.client.add(s.open)
	e.usageOf(tx, s.client.User).transactions++
	e.grow(tx, clientWeight)
}

// touch restarts the transaction's idle time, and has it saved.
func (e *Engine) touch(tx *manager.Tx, t *transaction) {
	t.deadline = max(t.deadline, tx.Now().Add(t.timeout))
	e.markUnsaved(tx, t)
}

func (e *Engine) markUnsaved(tx *manager.Tx, t *transaction) {
	if !t.unsaved {
		t.unsaved = true
		e.unsaved = append(e.unsaved, t)
		e.saveLater(tx)
	}
}

func (t *transaction) save(tx *manager.Tx) {
	if t.unsaved = false; t.ended {
		return
	}
	for _, s := range t.steps {
		tx.Create(t.stepKey(t.savedSteps), s.encode())
		t.savedSteps++
	}
	t.steps, t.count, t.pending = nil, t.rules.Count(), t.rules.State() == queueside.Pending
	key := t.key()
	if t.pending {
		tx.MoveTimer(&t.timerAt, 0, key)
	} else if t.timerAt == 0 || t.timerAt > t.deadline {
		tx.MoveTimer(&t.timerAt, t.deadline, key)
	}
	if t.stored {
		tx.Set(key, t.encode())
	} else {
		t.stored = true
		tx.Create(key, t.encode())
	}
}

// record adds a step to the transaction, unless it would change nothing.
func (e *Engine) record(tx *manager.Tx, t *transaction, s *step) {
	e.touch(tx, t)
	if !t.rules.Changes(s.Event) {
		return
	}
	s.ID = strings.Clone(s.ID)
	t.steps = append(t.steps, s)
	t.replay(s)
	bytes := s.bytes()
	t.staged += bytes
	e.usageOf(tx, t.client.User).staged += bytes
	e.grow(tx, stepWeight)
}

func (t *transaction) replay(s *step) {
	number := t.rules.Events()
	if t.rules.Apply(s.Event); s.Kind == txn.Accepted {
		t.size += commitSize(s.ops)
	}
	switch {
	case s.Kind == txn.PartKept:
		t.assembly(s.ID, s.blob).add(s, number)
	case s.Kind == txn.PartsDiscarded || s.Kind == txn.Accepted && s.Part != 0:
		delete(t.messages, s.ID)
	case s.claimed != queueside.ID{}:
		if t.claims == nil {
			t.claims = map[queueside.ID]int{}
		}
		t.claims[s.claimed] = number
	}
}

func (e *Engine) load(tx *manager.Tx, t *transaction) {
	if !t.loaded {
		t.loaded = true
		t.eachStep(tx, t.replay)
		e.grow(tx, t.savedSteps*stepWeight)
	}
}

func (t *transaction) eachStep(tx *manager.Tx, visit func(*step)) {
	if t.savedSteps > 0 {
		read := 0
		tx.Each(queueside.Prefix(t.stepPrefix()), func(record queueside.Record) {
			read++
			visit(decodeStep(tx, record))
		})
		if read != t.savedSteps {
			tx.Damaged(t.key(), "some of its operations are missing")
		}
	}
	for _, s := range t.steps {
		visit(s)
	}
}

func (t *transaction) step(tx *manager.Tx, number int) *step {
	if number >= t.savedSteps {
		return t.steps[number-t.savedSteps]
	}
	key := t.stepKey(number)
	return decodeStep(tx, queueside.Record{Key: key, Value: tx.Get(key)})
}

// operations returns what the transaction has staged, in order.
func (t *transaction) operations(tx *manager.Tx) []Operation {
	ops := make([]Operation, 0, t.rules.Count())
	t.eachStep(tx, func(s *step) {
		if s.Kind == txn.Accepted {
			ops = append(ops, s.ops...)
		}
	})
	return ops
}
