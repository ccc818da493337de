package gateway

import (
	"time"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn/engine"
)

// checkGet needs no grant for an instance, which belongs to the client.
func (r *Request) checkGet() *queueside.Refusal {
	if r.Command.App.Text != "" {
		return nil
	}
	return r.g.CheckGet(r.Principal, r.Command.Queue)
}

// source is the queue that a get takes from.
func (r *Request) source() string {
	if r.Command.App.Text != "" {
		return r.instance()
	}
	return r.Command.Queue
}

func (r *Request) get(tx *manager.Tx, wait time.Duration, resumed bool) engine.Result {
	if resumed {
		r.request.Refusal = r.checkGet()
	} else if r.Command.App.Text != "" && r.g.Instances != nil {
		r.g.Instances.Touch(tx, r.instance())
	}
	get := engine.Get{Queue: r.source(), Session: r.Command.Message.Session, Wait: wait, Resumed: resumed}
	if r.replyMax() > 0 {
		get.Check = func(result engine.Result) *queueside.Refusal { return r.checkFits(tx, result) }
	}
	return r.g.Engine.Get(tx, &r.request, &get)
}

// checkFits refuses a max so small that the device could learn nothing.
func (r *Request) checkFits(tx *manager.Tx, result engine.Result) *queueside.Refusal {
	reply := r.reply(&result)
	if reply.Max == 0 || reply.Max >= reply.MinMax() {
		return nil
	}
	if reply.Body = tx.ReadBody(reply.Message, reply.Offset, reply.Max); reply.Fits() {
		return nil
	}
	return queueside.Refuse(queueside.TooLarge, "The message's fields do not fit. Give max=%d or more.", reply.MinMax())
}

func (r *Request) read(tx *manager.Tx) engine.Result {
	result := r.g.Engine.Read(tx, &r.request, r.Command.MessageID)
	if result.Message == nil {
		return result
	}
	if size := result.Message.Size(); r.Command.Offset > size {
		result.Refusal = queueside.Refuse(queueside.BadCommand, "The offset is past the end. The message has %d bytes.", size)
	} else {
		result.Refusal = r.checkFits(tx, result)
	}
	if result.Refusal != nil {
		result.Message = nil
	}
	return result
}
