package broker

import (
	"cmp"
	"slices"

	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// consumer sends a queue's messages to one subscriber of its topic. They are the
// connection's, not the session's: a disconnect returns them to the queue.
type consumer struct {
	c     *conn
	queue string
	// subscription is nil once unsubscribed, while acknowledgements are still due.
	subscription *subscription
	taker        manager.Taker
	window, out  int
	// declined says that it turned a message down for want of room.
	declined bool
}

// consume starts a subscription's consumer, unless it is running.
func (c *conn) consume(tx *manager.Tx, sub *subscription) {
	if sub.consumer != nil {
		return
	}
	queue := sub.topic.Name
	sub.consumer = &consumer{
		c: c, queue: queue, subscription: sub, taker: manager.Taker{Owner: tx.LiveOwner(queueside.NewID().String()), Bundled: true},
		window: cmp.Or(c.receiveMaximum, c.b.gateway.Manager.Rules(queue).Prefetch, 1),
	}
	c.consumers = append(c.consumers, sub.consumer)
	tx.Watch(queue, sub.consumer)
}

// resumeConsumers starts those of a stored session that are allowed now.
func (c *conn) resumeConsumers(tx *manager.Tx) {
	for _, sub := range c.session.subscriptions {
		if sub.topic.Kind != wire.Queues || sub.consumer != nil {
			continue
		}
		if refusal := c.b.gateway.CheckGet(c.sender.Principal, sub.topic.Name); refusal != nil {
			c.refused("subscription to "+sub.text, refusal)
		} else {
			c.consume(tx, sub)
		}
	}
}

func (k *consumer) Offer(tx *manager.Tx) bool {
	c := k.c
	if k.out >= k.window || !c.hasQuota() || !c.hasRoom(tx) || !c.sender.Principal.May(access.Get, k.queue) {
		k.declined = true
		return false
	}
	k.taker.Number++
	claim := tx.Claim(k.queue, k.taker)
	if claim == nil {
		return false
	}
	p := c.queuePublication(tx, &claim.Message, k.subscription)
	if refusal := c.checkFits(&p); refusal != nil {
		c.refused("delivery from "+k.queue, refusal)
		c.b.counters.deadLettered.Add(1)
		tx.Reject(claim, refusal.Error())
		return true
	}
	k.out++
	c.launch(tx, &p, c.flights.freeID(), flight{claim: claim, consumer: k})
	return true
}

// acknowledged removes a message, or returns one that the client has refused.
func (k *consumer) acknowledged(tx *manager.Tx, claim *manager.Claim, refused bool) {
	if refused {
		tx.Return(claim, true)
	} else {
		tx.Settle(claim)
	}
	if k.out--; k.subscription == nil {
		k.stop(tx)
	}
}

// stop takes no more messages. Those that are out may still be acknowledged.
func (k *consumer) stop(tx *manager.Tx) {
	tx.Unwatch(k.queue, k)
	if k.subscription = nil; k.out == 0 {
		k.abandon(tx)
		k.c.consumers = slices.DeleteFunc(k.c.consumers, func(other *consumer) bool { return other == k })
	}
}

// abandon returns its messages, and releases the queue's sessions that it holds.
func (k *consumer) abandon(tx *manager.Tx) {
	tx.Unwatch(k.queue, k)
	if k.subscription != nil {
		k.subscription.consumer = nil
	}
	if k.taker.Number > 0 {
		tx.Abandon(k.taker.Owner)
	}
}
