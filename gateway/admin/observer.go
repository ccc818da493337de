package admin

import (
	"cmp"
	"sync/atomic"

	"github.com/txgate/txgate/gateway"
	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn/engine"
)

// verbs are the labels of observer.commands, the busiest first. The last is for
// a command that named none.
var verbs = [...]wire.Verb{
	wire.Put, wire.Batch, wire.Commit, wire.Get, wire.Publish, wire.Fragment, wire.Begin, wire.Multicast,
	wire.Read, wire.Call, wire.Backout, wire.Status, wire.Close, "unknown",
}

// observer counts what the gateway does, and feeds the refusals and the traces.
// For a command that succeeds while nobody traces, it only adds to one counter.
type observer struct {
	commands             [len(verbs)]atomic.Int64
	committed, backedOut atomic.Int64
	refusals             *refusals
	tracers              tracers
}

func newObserver() *observer { return &observer{refusals: newRefusals()} }

func (o *observer) Answered(tx *manager.Tx, r *gateway.Request, reply *wire.Reply) {
	i := 0
	for i < len(verbs)-1 && verbs[i] != reply.Op {
		i++
	}
	o.commands[i].Add(1)
	if reply.Refusal != nil {
		o.refusals.addCommand(r, reply)
	}
	if tracing := o.tracers.list.Load(); tracing != nil {
		offer(*tracing, tx, &happening{
			TraceEvent: TraceEvent{User: cmp.Or(r.User(), r.Command.User), Client: r.Client, Address: r.Address, Door: doorNames[r.Door]},
			levels:     r.Levels, payload: r.Payload,
		}, reply)
	}
}

func (o *observer) Notified(tx *manager.Tx, notice *gateway.Notice) {
	user, client := notice.Client.User, notice.Client.Name
	if refusal := notice.Reply.Refusal; refusal != nil {
		o.refusals.add(refusalKey{user: user, client: client, verb: "transaction", refusal: *refusal}, "", nil)
	}
	if tracing := o.tracers.list.Load(); tracing != nil {
		offer(*tracing, tx, &happening{TraceEvent: TraceEvent{User: user, Client: client}}, &notice.Reply)
	}
}

func (o *observer) Refused(r gateway.Refused) {
	o.refusals.add(refusalKey{user: r.User, client: r.Client, verb: r.What, refusal: *r.Refusal}, r.Address, nil)
	if tracing := o.tracers.list.Load(); tracing != nil {
		event := TraceEvent{User: r.User, Client: r.Client, Address: r.Address, Command: withoutPassword(r.What)}
		offer(*tracing, nil, &happening{TraceEvent: event}, &wire.Reply{Refusal: r.Refusal})
	}
}

func (o *observer) ended(_ *manager.Tx, ending *engine.Ending) {
	if ending.Result.State == queueside.Committed {
		o.committed.Add(1)
	} else {
		o.backedOut.Add(1)
	}
}

func (o *observer) totals() (commands, refused int64) {
	for i := range o.commands {
		commands += o.commands[i].Load()
	}
	for _, count := range o.refusals.byCode() {
		refused += count
	}
	return commands, refused
}

var doorNames = map[gateway.Door]string{gateway.Broker: "mqtt", gateway.Bridge: "bridge", gateway.HTTP: "http", gateway.CommandQueue: "queue"}

// withoutPassword makes any text one short printable line, cut where a password could begin.
func withoutPassword(text string) string { return wire.Redact("", []byte(text)) }
