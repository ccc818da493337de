package gateway

import (
	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn/engine"
)

// Door says how a command came. The values are stored.
type Door uint8

// The doors that take commands.
const (
	Broker Door = iota
	Bridge
	HTTP
	CommandQueue
	doors
)

// Notice is a reply that answers no waiting command: a transaction has timed
// out, an operator has backed it out, or its verdict has come late.
type Notice struct {
	Client engine.Client
	// Slash is the spelling of the topic that the client used.
	Slash bool
	Reply wire.Reply

	replyTo, corr string
}

// OnNotice names the function that takes notices to a door's clients. Call it
// before the manager starts. The function runs on the writer.
func (g *Gateway) OnNotice(door Door, deliver func(tx *manager.Tx, notice *Notice)) {
	g.notices[door] = deliver
}

// returnAddress is kept with a transaction, for its notice.
type returnAddress struct {
	door Door
	// gateway is the one that took a commit which may be pending.
	gateway string
	Notice
}

func (r *Request) returnAddress(tx *manager.Tx) *returnAddress {
	a := &returnAddress{door: r.Door, Notice: Notice{
		Slash: r.Slash, Reply: r.reply(&engine.Result{}), replyTo: r.replyTo, corr: r.corr,
	}}
	if r.mayBePending() {
		a.gateway = tx.Gateway()
	}
	return a
}

func (a *returnAddress) names() [4]*wire.Name {
	return [...]*wire.Name{&a.Reply.ID, &a.Reply.Tx, &a.Reply.Msg, &a.Reply.App}
}

func (a *returnAddress) encode() []byte {
	e := make(queueside.Encoder, 0, 64)
	e.Uint(uint64(a.door))
	e.Bool(a.Slash)
	e.Bool(a.Reply.JSON)
	e.Text(string(a.Reply.Op))
	for _, name := range a.names() {
		e.Text(name.Text)
		e.Bool(name.Number)
	}
	e.Text(a.replyTo)
	e.Text(a.corr)
	e.Text(a.gateway)
	return e
}

func decodeReturnAddress(value []byte) (a returnAddress, ok bool) {
	d := queueside.NewDecoder(value)
	a.door, a.Slash, a.Reply.JSON, a.Reply.Op = Door(d.Uint()), d.Bool(), d.Bool(), wire.Verb(d.Text())
	for _, name := range a.names() {
		*name = wire.Name{Text: d.Text(), Number: d.Bool()}
	}
	a.replyTo, a.corr, a.gateway = d.Text(), d.Text(), d.Text()
	return a, d.Err() == nil && a.door < doors
}

func (g *Gateway) notify(tx *manager.Tx, ending *engine.Ending) {
	a, ok := decodeReturnAddress(ending.Return)
	if !ok {
		return // It was opened by a door that has no commands.
	}
	if passVerdict(tx, a.gateway, ending) {
		return
	}
	if !ending.WasPending {
		timeout := wire.Reply{JSON: a.Reply.JSON, Op: wire.Timeout, Tx: a.Reply.Tx}
		if ending.Name.Lone {
			timeout.Msg = a.Reply.Msg
		}
		a.Reply = timeout
	}
	a.Client = ending.Client
	describe(&a.Reply, &ending.Result)
	for _, observer := range g.observers {
		observer.Notified(tx, &a.Notice)
	}
	if deliver := g.notices[a.door]; deliver != nil {
		deliver(tx, &a.Notice)
	}
}
