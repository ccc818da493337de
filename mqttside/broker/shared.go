package broker

import (
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// choose picks the member of a shared subscription whose turn it is, from those
// that keep up, or else those that are connected, or else any.
func (b *Broker) choose(tx *manager.Tx, group *members, msg *queueside.Message, to *recipients) *subscription {
	const offline, slow, ready = 1, 2, 3
	best, bestRank := 0, 0
	for i := 1; i <= len(group.list) && bestRank < ready; i++ {
		at, rank := (group.turn+i)%len(group.list), ready
		switch sub := group.list[at]; {
		case !b.accepts(sub, msg, to):
			continue
		case !sub.session.online():
			rank = offline
		case sub.session.conn != nil && !sub.session.conn.keepsUp(tx):
			rank = slow
		}
		if rank > bestRank {
			best, bestRank = at, rank
		}
	}
	if bestRank == 0 {
		return nil
	}
	group.turn = best
	return group.list[best]
}

// passOn gives a shared subscription's message to another member, after its
// session has ended (MQTT 5, 4.8.2). It reports whether there was one.
func (b *Broker) passOn(tx *manager.Tx, queue string, msg *queueside.Message, d *delivery) bool {
	group := b.index.group(b.newSubscription(d.share))
	if group == nil {
		return false
	}
	sub := b.choose(tx, group, msg, &recipients{})
	if sub == nil {
		return false
	}
	if d.qos == 2 && msg.Deliveries > 0 {
		// The first member may have it, so no other may [MQTT-4.8.2-5].
		b.giveUp(tx, queue, msg, d, reasonSessionEnded)
		return true
	}
	b.audience.begin()
	b.audience.add(sub, msg)
	b.deliver(tx, sub.session, msg, &b.audience.seats[0].delivery)
	return true
}
