package broker

import (
	"github.com/txgate/txgate/gateway"
	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn/engine"
)

// topicSink takes each publish to MQTT subscribers, inside its commit.
type topicSink struct{ b *Broker }

func (s topicSink) Check(tx *manager.Tx, topic string, msg *queueside.Message, tally *engine.Tally) *queueside.Refusal {
	if refusal := checkTopic(topic); refusal != nil || !msg.Retain {
		return refusal
	}
	return s.b.checkRetained(tx, topic, msg, tally)
}

func checkTopic(topic string) *queueside.Refusal {
	if isPrintable(topic) {
		return nil
	}
	return queueside.Refuse(queueside.BadCommand, "The topic has a control character, which would disconnect its subscribers. Remove it.")
}

func (s topicSink) Deliver(tx *manager.Tx, _ string, msg *queueside.Message) {
	if msg.Retain {
		retain(tx, msg)
	}
	s.b.audience.begin()
	s.b.route(tx, msg, recipients{})
}

// recipients narrows who gets a reply. The zero value is for a publish.
type recipients struct {
	user string
	// sender is the session that the command came from, if it is still connected.
	sender       *session
	senderOnly   bool
	needsNoRight bool
}

// audience is the sessions that one message goes to. Overlapping subscriptions
// share a seat, and so a copy [MQTT-3.3.4-2].
type audience struct {
	round uint64
	seats []seat
}

type seat struct {
	session *session
	delivery
}

func (a *audience) begin() {
	clear(a.seats)
	a.round, a.seats = a.round+1, a.seats[:0]
}

func (a *audience) includes(s *session) bool { return s != nil && s.round == a.round }

// add seats a subscriber. A shared subscription has a copy of its own.
func (a *audience) add(sub *subscription, msg *queueside.Message) {
	s, at := sub.session, len(a.seats)
	switch {
	case sub.group != "":
		a.seats = append(a.seats, seat{session: s, delivery: delivery{share: sub.text}})
	case a.includes(s):
		at = s.seat
	default:
		s.round, s.seat, a.seats = a.round, at, append(a.seats, seat{session: s})
	}
	d := &a.seats[at].delivery
	d.qos, d.retain = max(d.qos, min(sub.qos, msg.QoS)), d.retain || msg.Retain && sub.keepsRetain
	if sub.id != 0 {
		d.ids = append(d.ids, sub.id)
	}
}

// route delivers a message to the subscribers that the audience does not have yet.
func (b *Broker) route(tx *manager.Tx, msg *queueside.Message, to recipients) {
	a := &b.audience
	first := len(a.seats)
	b.index.match(to.user, msg.Topic, func(f *filter) {
		for _, sub := range f.subscribers.list {
			if served := a.includes(sub.session) && sub.session.seat < first; !served && b.accepts(sub, msg, &to) {
				a.add(sub, msg)
			}
		}
		for _, group := range f.groups {
			if group.round == a.round {
				continue
			}
			if sub := b.choose(tx, group, msg, &to); sub != nil {
				group.round = a.round
				a.add(sub, msg)
			}
		}
	})
	for i := first; i < len(a.seats); i++ {
		seat := &a.seats[i]
		if seat.reply = to.user != ""; to.senderOnly {
			seat.connection = to.sender.connection
		}
		if seat.qos == 0 && !seat.session.online() {
			continue
		}
		if !seat.reply && tx.Busy() {
			tx.Share(msg)
		}
		b.deliver(tx, seat.session, msg, &seat.delivery)
	}
}

func (b *Broker) accepts(sub *subscription, msg *queueside.Message, to *recipients) bool {
	s := sub.session
	switch {
	case !s.online() && (!s.persistent() || msg.QoS == 0 || sub.qos == 0 && sub.group != ""):
		return false
	case to.user == "" && sub.noLocal && s.queue == b.gateway.Engine.Publisher:
		return false
	case to.user != "" && to.user != s.name.user, to.senderOnly && s != to.sender:
		return false
	}
	return to.needsNoRight || s.principal.May(access.Subscribe, msg.Topic)
}

// refusedFor reports a refusal that concerns a session.
func (b *Broker) refusedFor(s *session, what string, refusal *queueside.Refusal) {
	b.gateway.Refused(gateway.Refused{User: s.name.user, Client: s.name.client, Address: s.address, What: what, Refusal: refusal})
}
