package engine_test

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/txgate/txgate/assemble"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn"
	"github.com/txgate/txgate/txn/engine"
)

// command is what a device sends in the property test.
type command struct {
	verb, tx, id string
	begin        bool
	body         string
	forbidden    bool
	part, parts  uint32
	sum          []byte
	count        *int
}

func (c command) content() string { return fmt.Sprint(c.verb, c.id, c.body, c.part, c.sum) }

func (c command) run(e *engine.Engine, tx *manager.Tx) engine.Result {
	r := &engine.Request{
		Client: device, Name: engine.Name{Text: c.tx}, Begin: c.begin,
		Step: txn.Step{ID: c.id, Part: c.part, Digest: xxhash.Sum64String(c.content())},
	}
	if c.forbidden {
		r.Refusal = queueside.Refuse(queueside.PutNotAllowed, "no")
	}
	ops := puts("q", c.body)
	switch c.verb {
	case "put":
		return e.Stage(tx, r, ops)
	case "fragment":
		if c.part != 1 {
			ops[0].Targets = nil
		}
		return e.Fragment(tx, r, &engine.Fragment{Operation: ops[0], Last: c.part == c.parts, SHA256: c.sum, CheckWhole: anyWhole})
	case "commit":
		return e.Commit(tx, r, c.count, anyTarget)
	default:
		return e.Backout(tx, r)
	}
}

// answer is the part of a reply that the model predicts.
type answer struct {
	code      queueside.Code
	state     queueside.State
	count     int
	duplicate bool
	missing   string
}

func answerOf(r engine.Result) answer {
	a := answer{state: r.State, count: r.Count, duplicate: r.Duplicate && r.Refusal == nil, missing: fmt.Sprint(expand(r.Missing))}
	if r.Refusal != nil {
		a.code = r.Refusal.Code
	}
	return a
}

func expand(ranges []assemble.Range) (parts []uint32) {
	for _, r := range ranges {
		for part := r.First; part <= r.Last; part++ {
			parts = append(parts, part)
		}
	}
	return parts
}

// modelTx is a transaction as the protocol's guarantees describe it.
type modelTx struct {
	state    queueside.State
	opener   command
	accepted map[string]command // by id and part
	refused  map[string]bool    // by content
	failed   map[string]bool    // by id
	parts    map[string]map[uint32]command
	bodies   []string
	spoiled  bool
}

type model struct {
	txs   map[string]*modelTx
	queue []string
}

func (m *model) run(c command) answer {
	t := m.txs[c.tx]
	operation := c.verb == "put" || c.verb == "fragment"
	if t == nil && operation && !c.begin {
		return answer{code: queueside.TxUnknown, missing: "[]"}
	}
	var a answer
	if t == nil {
		t = &modelTx{
			state: queueside.Open, opener: c, accepted: map[string]command{},
			refused: map[string]bool{}, failed: map[string]bool{}, parts: map[string]map[uint32]command{},
		}
		if m.txs[c.tx] = t; !operation {
			t.state, a.code = queueside.BackedOut, queueside.TxUnknown
		}
	}
	switch {
	case a.code != "":
	case operation:
		a = t.operation(c)
	case c.verb == "commit":
		if a = t.commit(c); a == (answer{}) {
			m.queue = append(m.queue, t.bodies...)
		}
	case t.state == queueside.Committed:
		a.code = queueside.TxFinished
	default:
		a.duplicate, t.state = t.state == queueside.BackedOut, queueside.BackedOut
	}
	return t.describe(c, a)
}

func (t *modelTx) describe(c command, a answer) answer {
	var missing []uint32
	if a.state = t.state; t.state != queueside.BackedOut {
		a.count = len(t.bodies)
	}
	if parts := t.parts[c.id]; c.verb == "fragment" && t.state == queueside.Open && parts != nil {
		a.state = queueside.Assembling
		for part := uint32(1); part < slices.Max(slices.Collect(maps.Keys(parts))); part++ {
			if _, have := parts[part]; !have {
				missing = append(missing, part)
			}
		}
		if c.part == c.parts && a.code == "" {
			a.code, a.duplicate = queueside.FragmentMissing, false
		}
	}
	a.missing = fmt.Sprint(missing)
	return a
}

func (t *modelTx) operation(c command) answer {
	name := fmt.Sprint(c.id, "/", c.part)
	earlier, taken := t.accepted[name]
	switch {
	case t.state == queueside.BackedOut:
		return answer{code: queueside.TxFinished}
	case taken && earlier.content() == c.content():
		return answer{duplicate: true}
	case t.state == queueside.Committed:
		t.spoiled = t.spoiled || !t.refused[c.content()]
		return answer{code: queueside.TxFinished}
	case taken || c.begin && (c.id != t.opener.id || c.part != t.opener.part):
		t.state = queueside.BackedOut
		return answer{code: queueside.IDReused}
	case c.forbidden:
		t.failed[c.id], t.refused[c.content()] = true, true
		return answer{code: queueside.PutNotAllowed}
	}
	t.accepted[name] = c
	if c.verb == "fragment" {
		return t.fragment(c)
	}
	delete(t.failed, c.id)
	t.bodies = append(t.bodies, c.body)
	return answer{}
}

func (t *modelTx) fragment(c command) answer {
	if t.parts[c.id] == nil {
		t.parts[c.id] = map[uint32]command{}
	}
	parts := t.parts[c.id]
	if parts[c.part] = c; len(parts) < int(c.parts) {
		return answer{}
	}
	delete(t.parts, c.id)
	var body strings.Builder
	for part := range c.parts {
		body.WriteString(parts[part+1].body)
	}
	if sum := sha256.Sum256([]byte(body.String())); string(sum[:]) != string(parts[c.parts].sum) {
		for _, part := range parts {
			delete(t.accepted, fmt.Sprint(c.id, "/", part.part))
			t.refused[part.content()] = true
		}
		t.failed[c.id] = true
		return answer{code: queueside.ChecksumMismatch}
	}
	delete(t.failed, c.id)
	t.bodies = append(t.bodies, body.String())
	return answer{}
}

func (t *modelTx) commit(c command) answer {
	wrongCount := c.count != nil && *c.count != len(t.bodies)
	switch {
	case t.state == queueside.BackedOut, t.state == queueside.Committed && (t.spoiled || wrongCount):
		return answer{code: queueside.TxFinished}
	case t.state == queueside.Committed:
		return answer{duplicate: true}
	case len(t.parts) > 0:
		return answer{code: queueside.FragmentMissing}
	case wrongCount:
		return answer{code: queueside.CountMismatch}
	case c.count == nil && len(t.failed) > 0:
		return answer{code: queueside.TxFailed}
	}
	t.state = queueside.Committed
	return answer{}
}

// plan makes a transaction's commands, with a device's occasional mistakes.
func plan(random *rand.Rand, name string) (commands []command) {
	operations := 1 + random.IntN(4)
	for i := range operations {
		c := command{verb: "put", tx: name, id: fmt.Sprint(i), body: fmt.Sprint(name, ".", i)}
		switch random.IntN(12) {
		case 0:
			refused := c
			refused.forbidden, refused.body = true, "secret"
			commands = append(commands, refused, c)
		case 1:
			other := c
			other.body = "other"
			commands = append(commands, c, other)
		case 2, 3, 4, 5:
			c.verb, c.parts = "fragment", 1+random.Uint32N(5)
			whole := ""
			for part := range c.parts {
				c.part, c.body = part+1, strings.Repeat(fmt.Sprint(part), random.IntN(4))
				if whole += c.body; c.part == c.parts {
					sum := sha256.Sum256([]byte(whole + strings.Repeat("wrong", random.IntN(8)/7)))
					c.sum = sum[:]
				}
				commands = append(commands, c)
			}
		default:
			commands = append(commands, c)
		}
	}
	commands[0].begin, commands[len(commands)-1].begin = true, len(commands) == 1 || random.IntN(20) == 0
	last := []command{{verb: "commit", count: &operations}, {verb: "commit", count: &operations}, {verb: "commit"}, {verb: "backout"}}[random.IntN(4)]
	last.tx = name
	return append(commands, last)
}

// overBadLink sends commands several times over, losing, repeating and swapping some.
func overBadLink(random *rand.Rand, commands []command) (arrived []command) {
	for range 3 {
		for _, c := range commands {
			arrived = append(arrived, slices.Repeat([]command{c}, []int{0, 1, 1, 1, 1, 1, 1, 2}[random.IntN(8)])...)
		}
	}
	for i := range arrived {
		if j := i + random.IntN(4); j < len(arrived) && random.IntN(5) == 0 {
			arrived[i], arrived[j] = arrived[j], arrived[i]
		}
	}
	return arrived
}

func TestTransactionsAgreeWithModel(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			random, rig, m := rand.New(rand.NewPCG(seed, 2)), start(t, "queues: {q: {}}"), model{txs: map[string]*modelTx{}}
			codes := map[queueside.Code]bool{}
			for i := range 40 {
				arriving := overBadLink(random, slices.Concat(plan(random, fmt.Sprint("a", i)), plan(random, fmt.Sprint("b", i))))
				for len(arriving) > 0 && !t.Failed() {
					together := arriving[:min(len(arriving), 1+random.IntN(8))]
					arriving = arriving[len(together):]
					rig.Run(func(tx *manager.Tx) {
						for _, c := range together {
							got, want := answerOf(c.run(rig.engine, tx)), m.run(c)
							if codes[got.code] = true; got != want {
								t.Errorf("%+v: got %+v, want %+v", c, got, want)
							}
						}
					})
					if random.IntN(25) == 0 {
						rig.Restart(0)
					}
				}
			}
			if len(codes) < 9 {
				t.Errorf("the run met only the codes %v", codes)
			}
			rig.wantQueue("q", m.queue...)
			rig.wantNothingLeft()
		})
	}
}
