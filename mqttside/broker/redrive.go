package broker

import (
	"github.com/txgate/txgate/gateway"
	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// The kinds of origin that the broker's dead letters have.
const (
	FailedDeliveries = backlogQueues
	FailedWills      = willQueue
)

// Redrive gives a dead letter to the session that now has its user and client
// id, or publishes it again if it is a will. It puts nothing on another queue.
func (b *Broker) Redrive(tx *manager.Tx, origin string, letter *queueside.Message, dryRun bool) *queueside.Refusal {
	msg := *letter
	if origin == FailedWills {
		var send gateway.Send
		b.prepareSend(&send, b.willOwner(&msg).principal, b.gateway.Prefix.Classify(msg.Topic), &msg)
		if send.Check() == nil && !dryRun {
			tx.Put(willQueue, &msg)
		}
		return send.Check()
	}
	name := backlogOwner(origin)
	s := b.sessions[name]
	switch {
	case s == nil:
		return queueside.Refuse(queueside.NoSuchQueue, "%s has no MQTT session %s. Redrive when it has connected again.", name.user, name.client)
	case !s.principal.May(access.Subscribe, msg.Topic):
		return lostRight()
	}
	refusal := b.checkBacklog(tx, s, &msg)
	if refusal == nil && !dryRun {
		d := deliveryOf(&msg)
		b.enqueue(tx, s, &msg, &d)
	}
	return refusal
}
