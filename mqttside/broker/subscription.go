package broker

import (
	"strings"

	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

const sharePrefix = "$share/"

// subscription is one filter of one session.
type subscription struct {
	session *session
	// text is as the client gave it: any $share/<group>/, then the filter.
	text, group, filter string
	// topic says whether the filter is one of the gateway's own.
	topic wire.Topic
	options

	// indexed is nil for a queue's topic, which is served by a consumer.
	indexed  *filter
	place    int
	consumer *consumer
}

// options are the stored part of a subscription.
type options struct {
	qos                  byte
	noLocal, keepsRetain bool
	id                   int
	// replayFrom is the key of the next retained message to send, if any is left.
	// Those that were published after since have been sent already.
	replayFrom string
	since      queueside.Time
}

func (b *Broker) newSubscription(text string) *subscription {
	sub := &subscription{text: text, filter: text}
	if rest, shared := strings.CutPrefix(text, sharePrefix); shared {
		sub.group, sub.filter, _ = strings.Cut(rest, "/")
	}
	sub.topic = b.gateway.Prefix.Classify(sub.filter)
	return sub
}

func (sub *subscription) key() string {
	return queueside.SpaceSubscription.Key(sub.session.name.user, sub.session.name.client, sub.text)
}

func (sub *subscription) save(tx *manager.Tx, isNew bool) {
	e := make(queueside.Encoder, 0, 16)
	e.Uint(uint64(sub.qos))
	e.Bool(sub.noLocal)
	e.Bool(sub.keepsRetain)
	e.Uint(uint64(sub.id))
	e.Text(sub.replayFrom)
	e.Int(int64(sub.since))
	if isNew {
		tx.Create(sub.key(), e)
	} else {
		tx.Set(sub.key(), e)
	}
}

// loadSubscription brings a subscription in line with its record, whose value may be nil.
func (b *Broker) loadSubscription(tx *manager.Tx, stored queueside.Record) {
	s := b.sessions[sessionNameIn(stored.Key)]
	if s == nil {
		return
	}
	names, _ := queueside.KeyNames(stored.Key, 3)
	sub := s.subscriptions[names[2]]
	if stored.Value == nil {
		if sub != nil {
			b.removeSubscription(sub)
		}
		return
	}
	if sub == nil {
		sub = b.newSubscription(names[2])
		b.addSubscription(s, sub)
	}
	d := queueside.NewDecoder(stored.Value)
	sub.options = options{
		qos: byte(d.Uint()), noLocal: d.Bool(), keepsRetain: d.Bool(), id: int(d.Uint()),
		replayFrom: d.Text(), since: queueside.Time(d.Int()),
	}
	tx.Decoded(stored.Key, d)
}

// subscriptionChanged reads the session first, since changes come in any order.
func (b *Broker) subscriptionChanged(tx *manager.Tx, key string) {
	if name := sessionNameIn(key); b.sessions[name] == nil {
		b.sessionChanged(tx, name.key())
	}
	b.loadSubscription(tx, queueside.Record{Key: key, Value: tx.Get(key)})
}

func (b *Broker) addSubscription(s *session, sub *subscription) {
	if s.subscriptions == nil {
		s.subscriptions = map[string]*subscription{}
	}
	sub.session, s.subscriptions[sub.text] = s, sub
	b.count(s.name.user, usage{subscriptions: 1})
	switch sub.topic.Kind {
	case wire.Ordinary:
		b.index.add(scoped{text: sub.filter}, sub)
	case wire.Responses:
		b.index.add(scoped{user: s.name.user, text: sub.filter}, sub)
	default:
	}
}

func (b *Broker) removeSubscription(sub *subscription) {
	delete(sub.session.subscriptions, sub.text)
	b.count(sub.session.name.user, usage{subscriptions: -1})
	if sub.replayFrom = ""; sub.indexed != nil {
		b.index.remove(sub)
	}
}
