package gateway

import (
	"context"

	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// Execute runs a command for a door that takes exactly one reply to each, and
// returns that reply once it is durable. After an error the command may or may
// not have run, and is safe to send again.
func (g *Gateway) Execute(ctx context.Context, in Input) (*wire.Reply, error) {
	x := &execution{request: g.Prepare(ctx, in), done: make(chan error, 1)}
	x.link.lost = func() { x.end(queueside.ErrUnavailable) }
	g.Manager.Submit(x)
	select {
	case err := <-x.done:
		if err != nil {
			return nil, err
		}
		return &x.reply, nil
	case <-ctx.Done():
		g.Manager.Submit(manager.Func(x.link.Close))
		return nil, ctx.Err()
	case <-g.Manager.Stopped():
		return nil, manager.ErrClosed
	}
}

type execution struct {
	request *Request
	link    Link
	reply   wire.Reply
	done    chan error
}

func (x *execution) Run(tx *manager.Tx) { x.request.Run(tx, &x.link, x) }

func (x *execution) Done(err error) {
	if err != nil {
		x.end(err)
	}
}

func (x *execution) Answer(tx *manager.Tx, reply *wire.Reply) {
	x.reply = *reply
	x.link.Close(tx)
	tx.After(x.end)
}

func (x *execution) end(err error) {
	select {
	case x.done <- err:
	default:
	}
}
