package engine

import (
	"cmp"
	"slices"

	"github.com/txgate/txgate/assemble"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn"
)

// gapsReported is more gaps than fit in a short reply.
const gapsReported = 64

// Fragment is one part of a message, whose id and number are the request's step.
type Fragment struct {
	// Operation has the part's bytes and fields, and in part 1 the targets.
	Operation
	Last        bool
	HasPriority bool
	SHA256      []byte
	// CheckWhole may refuse the message that the parts make, and tidy it.
	CheckWhole func(Operation) *queueside.Refusal
}

// assembly is a message whose parts are arriving.
type assembly struct {
	assemble.Message
	blob queueside.ID
	// heads are the steps of the parts that gave targets or fields.
	heads []head
}

type head struct {
	part uint32
	step int
}

func (t *transaction) assembly(id string, blob queueside.ID) *assembly {
	if t.messages == nil {
		t.messages = map[string]*assembly{}
	}
	if t.messages[id] == nil {
		t.messages[id] = &assembly{blob: blob}
	}
	return t.messages[id]
}

func (s *step) part() assemble.Part {
	return assemble.Part{Number: s.Part, Size: s.size, Last: s.last, SHA256: s.sum}
}

func (a *assembly) add(s *step, number int) {
	a.Add(s.part())
	if len(s.ops) > 0 {
		a.heads = append(a.heads, head{part: s.Part, step: number})
	}
}

// describeMessage makes the result that of a message that is assembling, if the
// subject has one under the id.
func (s *subject) describeMessage(id string, result *Result) {
	if s.open != nil && s.open.messages[id] != nil {
		result.State, result.Missing = queueside.Assembling, s.open.messages[id].Missing(gapsReported)
	}
}

// Fragment runs a fragment. A lone message's name is its id.
func (e *Engine) Fragment(tx *manager.Tx, r *Request, f *Fragment) Result {
	s := e.find(tx, r.Client, r.Name)
	_, result, runs := e.admit(tx, &s, r)
	if runs {
		result = e.addPart(tx, &s, r, f)
	}
	if t := s.open; t != nil && s.name.Lone && len(t.messages) == 0 && t.rules.Count() == 0 {
		// A refused lone message with no other part leaves no memory.
		e.discard(tx, t)
		return Result{Refusal: result.Refusal}
	}
	s.describeMessage(r.Step.ID, &result)
	if f.Last && result.Refusal == nil && len(result.Missing) > 0 {
		result.Refusal = queueside.Refuse(queueside.FragmentMissing, "Send the missing parts.")
	}
	return result
}

func (e *Engine) addPart(tx *manager.Tx, s *subject, r *Request, f *Fragment) Result {
	if refusal := cmp.Or(e.ready(tx, s, r), r.Refusal); refusal != nil {
		return e.fail(tx, s, r, refusal)
	}
	t, body := s.open, f.Message.Body
	a := t.messages[r.Step.ID]
	if a == nil {
		a = &assembly{blob: queueside.NewID()}
	}
	kept := &step{
		Event: txn.Event{Kind: txn.PartKept, Step: r.Step},
		blob:  a.blob, size: len(body), last: f.Last, hasPriority: f.HasPriority, sum: f.SHA256,
	}
	if len(f.Targets) > 0 || assemble.HasFields(f.Message, f.HasPriority) {
		fields := *f.Message
		fields.Body = nil
		kept.ops = []Operation{{Targets: f.Targets, Message: &fields}}
	}
	refusal := cmp.Or(
		a.Check(kept.part(), assemble.Limits{Bytes: int64(e.limits.Message), Parts: e.limits.Parts}),
		e.checkParts(t), e.checkStage(tx, r.Client.User, kept.bytes()), e.checkOperation(tx, t, kept.ops))
	if refusal != nil {
		return e.fail(tx, s, r, refusal)
	}
	read := func(part uint32) []byte {
		if part == r.Step.Part {
			return body
		}
		return tx.ReadChunk(a.blob, part)
	}
	if a.Completes(kept.part()) {
		return e.complete(tx, s, r, f, a, kept, read)
	}
	tx.WriteChunk(a.blob, r.Step.Part, body)
	e.record(tx, t, kept)
	t.messages[r.Step.ID].Hash(read)
	return s.result(nil)
}

func (e *Engine) checkParts(t *transaction) *queueside.Refusal {
	if limit := e.limits.Parts; t.rules.Parts() >= limit {
		return queueside.Refuse(queueside.LimitExceeded, "A transaction has at most %d parts. Use larger ones, or raise limits.parts.", limit)
	}
	return nil
}

// complete takes the part that makes a message whole. If the targets have no
// room, only that part is refused, so that sending it again tries again.
func (e *Engine) complete(tx *manager.Tx, s *subject, r *Request, f *Fragment, a *assembly, final *step, read func(uint32) []byte) Result {
	t := s.open
	op := a.merge(tx, t, final)
	op.Message.Blob = queueside.Blob{ID: a.blob, Size: a.Size() + int64(final.size)}
	ops := []Operation{op}
	if refusal := cmp.Or(f.CheckWhole(op), e.checkOperation(tx, t, ops)); refusal != nil {
		return e.fail(tx, s, r, refusal)
	}
	a.Add(final.part())
	if refusal := a.Verify(read); refusal != nil {
		tx.DropChunks(a.blob)
		t.staged -= a.Size() - int64(final.size)
		e.usageOf(tx, r.Client.User).staged -= a.Size() - int64(final.size)
		e.record(tx, t, &step{Event: txn.Event{Kind: txn.PartsDiscarded, Step: r.Step}})
		return s.result(refusal)
	}
	tx.WriteChunk(a.blob, r.Step.Part, read(r.Step.Part))
	tx.SealBlob(a.blob, a.Sizes(), op.Message)
	final.ops = ops
	e.accept(tx, t, final)
	if s.name.Lone {
		return e.conclude(tx, s, r, ops)
	}
	return s.result(nil)
}

// merge makes the operation that the parts describe, without its body.
func (a *assembly) merge(tx *manager.Tx, t *transaction, final *step) Operation {
	const finalStep = -1
	heads := slices.Clone(a.heads)
	if len(final.ops) > 0 {
		heads = append(heads, head{part: final.Part, step: finalStep})
	}
	slices.SortFunc(heads, func(x, y head) int { return cmp.Compare(x.part, y.part) })
	var whole Operation
	for _, h := range heads {
		s := final
		if h.step != finalStep {
			s = t.step(tx, h.step)
		}
		if op := s.ops[0]; whole.Message == nil {
			first := *op.Message
			first.Props = slices.Clone(first.Props)
			whole = Operation{Targets: op.Targets, Message: &first}
		} else if whole.Message.HeaderSize() <= mergedHeaderBytes {
			assemble.Merge(whole.Message, op.Message, s.hasPriority)
		}
	}
	return whole
}

// mergedHeaderBytes is far beyond what CheckWhole allows. Merging stops there.
const mergedHeaderBytes = 128 << 10
