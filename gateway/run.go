package gateway

import (
	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn/engine"
)

// Answerer takes a command's replies to its door.
type Answerer interface {
	// Answer runs on the writer, and must hold the reply until the group is
	// durable. It is called during Run, or later for a waiting get or a pending
	// commit, which may get `pending` and then the final reply. It is not called
	// for a quiet operation that succeeds. The reply is valid only during the call.
	Answer(tx *manager.Tx, reply *wire.Reply)
}

// Run runs the command. The link is the connection that it came by.
func (r *Request) Run(tx *manager.Tx, link *Link, to Answerer) {
	result := r.execute(tx)
	if result.Waiting || r.awaitsVerdict(result) {
		if result = r.g.wait(tx, r, link, to, result); result.Waiting {
			return
		}
	}
	r.answer(tx, to, result)
	if result.Message != nil && !result.Duplicate {
		r.g.recheck(tx, r.request.Client) // A copy of this get may be waiting.
	}
}

func (r *Request) execute(tx *manager.Tx) engine.Result {
	e, c, request := r.g.Engine, r.Command, &r.request
	if r.stranger {
		return engine.Result{Refusal: request.Refusal}
	}
	if c.Begin || c.Verb == wire.Begin || r.mayBePending() {
		request.Return = r.returnAddress(tx).encode()
	}
	if r.malformed != nil {
		return r.executeMalformed(tx)
	}
	switch c.Verb {
	case wire.Begin:
		return e.Begin(tx, request)
	case wire.Fragment:
		return e.Fragment(tx, request, &engine.Fragment{
			Operation: r.ops[0], Last: c.Last, HasPriority: c.HasPriority, SHA256: c.SHA256, CheckWhole: r.g.checkWhole,
		})
	case wire.Get:
		return r.get(tx, c.Wait, false)
	case wire.Read:
		return r.read(tx)
	case wire.Commit:
		var count *int
		if c.HasCount {
			count = &c.Count
		}
		return e.Commit(tx, request, count, r.g.Allowed(r.Principal))
	case wire.Backout:
		return e.Backout(tx, request)
	case wire.Status:
		return e.Status(tx, request)
	case wire.Close:
		if r.g.Instances != nil {
			r.g.Instances.Close(tx, r.instance())
		}
		return engine.Result{}
	default:
		if request.Name.Lone {
			return e.Lone(tx, request, r.ops)
		}
		return e.Stage(tx, request, r.ops)
	}
}

// mayBePending reports whether a reply may have to follow with no command to answer.
func (r *Request) mayBePending() bool {
	lone := r.request.Name.Lone
	return lone && r.Command.Verb == wire.Fragment || r.g.Remotes != nil && (lone || r.Command.Verb == wire.Commit)
}

// executeMalformed counts the command as a failed operation if it may be one.
func (r *Request) executeMalformed(tx *manager.Tx) engine.Result {
	request := &r.request
	result := engine.Result{}
	switch r.Command.Verb {
	case wire.Begin, wire.Commit, wire.Backout, wire.Status, wire.Read:
		if request.Name.Text != "" {
			result = r.g.Engine.Status(tx, request)
		}
	case wire.Batch, wire.Close:
	default:
		if request.Name.Text != "" || !r.malformed.Legible {
			result = r.g.Engine.Malformed(tx, request)
		}
	}
	result.Refusal, result.At = request.Refusal, request.At
	return result
}

func (g *Gateway) checkWhole(op engine.Operation) *queueside.Refusal {
	op.Message.End = op.Message.End && op.Message.Session != ""
	return g.CheckSize(op.Message)
}

// reply makes the reply to a result, without any body.
func (r *Request) reply(result *engine.Result) wire.Reply {
	c := r.Command
	reply := wire.Reply{JSON: c.JSON, Op: c.Verb, ID: c.ID, Tx: c.Tx, Msg: c.Msg, App: c.App}
	describe(&reply, result)
	if c.Verb == wire.Batch {
		reply.At = result.At
	}
	if result.Message != nil {
		reply.Message, reply.Offset, reply.Max = result.Message, c.Offset, r.replyMax()
	}
	return reply
}

func describe(reply *wire.Reply, result *engine.Result) {
	reply.State, reply.Count, reply.HasCount = result.State, result.Count, result.HasCount
	reply.Duplicate, reply.Empty, reply.Refusal = result.Duplicate && result.Refusal == nil, result.Empty, result.Refusal
	for _, gap := range result.Missing {
		reply.Missing = append(reply.Missing, wire.PartRange(gap))
	}
}

func (r *Request) answer(tx *manager.Tx, to Answerer, result engine.Result) {
	g := r.g
	reply := &g.reply
	*reply = r.reply(&result)
	if reply.Message != nil {
		reply.Body = tx.ReadBody(reply.Message, reply.Offset, r.bodyBound())
	}
	for _, observer := range g.observers {
		observer.Answered(tx, r, reply)
	}
	if !r.silent(reply) || r.Door == HTTP || r.Door == CommandQueue {
		to.Answer(tx, reply)
	}
	*reply = wire.Reply{}
}

// silent reports whether the device asked not to get this reply. The fragment
// that finishes a lone message is its commit, and so is answered.
func (r *Request) silent(reply *wire.Reply) bool {
	finishes := r.request.Name.Lone && reply.State != queueside.Assembling
	return r.Command.Quiet && reply.Refusal == nil && !finishes
}
