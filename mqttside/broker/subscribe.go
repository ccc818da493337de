package broker

import (
	"bytes"
	"slices"
	"strings"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// The values of Retain Handling.
const (
	replayAlways = iota
	replayIfNew
	replayNever
)

// filterBytes is about what a filter takes in memory besides its text.
const filterBytes = 256

// subscribeJob is a SUBSCRIBE.
type subscribeJob struct {
	ticket
	id     uint16
	wishes []wish
	// surplus counts the filters after those, which no session has room for.
	surplus int
}

// wish is one filter of a SUBSCRIBE, and the reason if it is refused.
type wish struct {
	sub            *subscription
	retainHandling byte
	reason         packets.Code
}

func (r *reader) subscribe(pk *packets.Packet) error {
	c := r.c
	if code := pk.SubscribeValidate(); code != packets.CodeSuccess {
		return code
	}
	if ids := pk.Properties.SubscriptionIdentifier; len(ids) > 1 || slices.Contains(ids, 0) {
		return packets.ErrProtocolViolationOversizeSubID
	}
	filters := pk.Filters[:min(len(pk.Filters), c.b.limits.Subscriptions)]
	job := &subscribeJob{id: pk.PacketID, wishes: make([]wish, len(filters)), surplus: len(pk.Filters) - len(filters)}
	if job.surplus > 0 {
		c.refused("subscriptions", c.b.tooManySubscriptions())
	}
	for i, asked := range filters {
		sub := c.b.newSubscription(strings.Clone(asked.Filter))
		if asked.RetainHandling > replayNever || asked.NoLocal && sub.group != "" { // [MQTT-3.8.3-4]
			return packets.ErrProtocolViolation
		}
		// A bridge must not get its own messages back, and passes the flag on.
		sub.options = options{qos: asked.Qos, noLocal: asked.NoLocal || c.bridge, keepsRetain: asked.RetainAsPublished || c.bridge, id: asked.Identifier}
		job.wishes[i] = wish{sub: sub, retainHandling: asked.RetainHandling}
		if code, refusal := c.checkSubscription(sub); refusal != nil {
			job.wishes[i].refuse(c, code, refusal)
		}
	}
	r.submit(job, pk.FixedHeader.Remaining+filterBytes*len(filters), 0)
	return nil
}

func (w *wish) refuse(c *conn, code packets.Code, refusal *queueside.Refusal) {
	w.reason = explained(code, refusal)
	c.refused("subscription to "+w.sub.text[:min(len(w.sub.text), queueside.MaxNameBytes)], refusal)
}

func (c *conn) checkSubscription(sub *subscription) (packets.Code, *queueside.Refusal) {
	shared := sub.text != sub.filter
	switch kind := sub.topic.Kind; {
	case !configs.ValidFilter(sub.filter) || len(sub.text) > queueside.MaxTopicBytes || shared && (sub.group == "" || hasWildcard(sub.group)):
		return packets.ErrTopicFilterInvalid, queueside.Refuse(queueside.BadCommand,
			"The filter is not valid. Use 1 to %d bytes, with + and # as whole levels and # last.", queueside.MaxTopicBytes)
	case hasWildcard(sub.filter) && strings.Count(sub.filter, "/") >= wildcardLevels:
		return packets.ErrTopicFilterInvalid, queueside.Refuse(queueside.LimitExceeded, "A filter with wildcards has at most %d levels. End it sooner with #.", wildcardLevels)
	case kind == wire.Commands:
		return packets.ErrNotAuthorized, queueside.Refuse(queueside.GetNotAllowed, "Only the gateway reads commands. Subscribe to the responses topic.")
	case kind == wire.Queues:
		return c.checkConsumer(sub)
	case kind == wire.Ordinary && !c.sender.Principal.MaySubscribe(sub.filter):
		return packets.ErrNotAuthorized, queueside.Refuse(queueside.GetNotAllowed, "You may not subscribe to it. Ask for the subscribe right.")
	}
	return packets.CodeSuccess, nil
}

func (c *conn) checkConsumer(sub *subscription) (packets.Code, *queueside.Refusal) {
	if hasWildcard(sub.filter) {
		return packets.ErrWildcardSubscriptionsNotSupported, queueside.Refuse(queueside.Unsupported, "A wildcard cannot consume queues. Name each one.")
	}
	if refusal := c.b.gateway.CheckGet(c.sender.Principal, sub.topic.Name); refusal != nil {
		if !c.sender.Principal.May(access.Get, sub.topic.Name) {
			return packets.ErrNotAuthorized, refusal
		}
		return packets.ErrTopicFilterInvalid, refusal
	}
	if sub.qos == 0 {
		return packets.ErrImplementationSpecificError, queueside.Refuse(queueside.Unsupported, "QoS 0 would lose a queue's messages. Subscribe at QoS 1.")
	}
	sub.qos = 1
	return packets.CodeSuccess, nil
}

func (j *subscribeJob) Run(tx *manager.Tx) {
	c := j.c
	if c.session == nil {
		return
	}
	codes, reason := bytes.Repeat([]byte{c.subackCode(packets.ErrQuotaExceeded)}, len(j.wishes)+j.surplus), ""
	for i := range j.wishes {
		w := &j.wishes[i]
		if !failed(w.reason.Code) {
			c.grant(tx, w)
		}
		if !failed(w.reason.Code) {
			codes[i] = w.sub.qos
		} else if codes[i] = c.subackCode(w.reason); c.wantsReasons && reason == "" {
			reason = w.reason.Reason
		}
	}
	pk := c.packet(packets.Suback, reason, len(codes))
	pk.PacketID, pk.ReasonCodes = j.id, codes
	_ = pk.SubackEncode(c.nextPacket(tx))
	c.replay(tx)
}

// subackCode is how the client's version of MQTT refuses a filter.
func (c *conn) subackCode(reason packets.Code) byte {
	if c.version != mqtt5 {
		return packets.ErrUnspecifiedError.Code
	}
	return reason.Code
}

// grant adds a subscription, or changes the options of one that exists.
func (c *conn) grant(tx *manager.Tx, w *wish) {
	s := c.session
	sub := s.subscriptions[w.sub.text]
	isNew := sub == nil
	if isNew {
		if refusal := c.b.checkSubscriptionLimits(s); refusal != nil {
			w.refuse(c, packets.ErrQuotaExceeded, refusal)
			return
		}
		sub = w.sub
		c.b.addSubscription(s, sub)
	}
	asked := w.sub.options
	asked.replayFrom, asked.since = sub.replayFrom, sub.since
	sub.options = asked
	switch {
	case sub.topic.Kind == wire.Queues:
		c.consume(tx, sub)
	case sub.topic.Kind == wire.Ordinary && sub.group == "" && (w.retainHandling == replayAlways || w.retainHandling == replayIfNew && isNew):
		c.startReplay(tx, sub)
	}
	sub.save(tx, isNew)
}

func (b *Broker) checkSubscriptionLimits(s *session) *queueside.Refusal {
	switch {
	case len(s.subscriptions) >= b.limits.Subscriptions:
		return b.tooManySubscriptions()
	case b.users[s.name.user].subscriptions >= b.limits.UserSubscriptions:
		return queueside.Refuse(queueside.LimitExceeded,
			"Your sessions have %d subscriptions. End some, or raise limits.user_subscriptions.", b.limits.UserSubscriptions)
	}
	return nil
}

func (b *Broker) tooManySubscriptions() *queueside.Refusal {
	return queueside.Refuse(queueside.LimitExceeded, "A session has at most %d subscriptions. Use wildcards, or raise limits.subscriptions.", b.limits.Subscriptions)
}

// unsubscribeJob is an UNSUBSCRIBE.
type unsubscribeJob struct {
	ticket
	id      uint16
	filters packets.Subscriptions
}

func (r *reader) unsubscribe(pk *packets.Packet) error {
	if code := pk.UnsubscribeValidate(); code != packets.CodeSuccess {
		return code
	}
	r.submit(&unsubscribeJob{id: pk.PacketID, filters: pk.Filters}, pk.FixedHeader.Remaining+filterBytes*len(pk.Filters), 0)
	return nil
}

func (j *unsubscribeJob) Run(tx *manager.Tx) {
	c := j.c
	if c.session == nil {
		return
	}
	pk := c.packet(packets.Unsuback, "", 0)
	pk.PacketID, pk.ReasonCodes = j.id, make([]byte, len(j.filters))
	for i, asked := range j.filters {
		sub := c.session.subscriptions[asked.Filter]
		if sub == nil {
			pk.ReasonCodes[i] = packets.CodeNoSubscriptionExisted.Code
			continue
		}
		tx.Delete(sub.key())
		if c.b.removeSubscription(sub); sub.consumer != nil {
			sub.consumer.stop(tx)
		}
	}
	c.replays = slices.DeleteFunc(c.replays, func(sub *subscription) bool { return sub.replayFrom == "" })
	_ = pk.UnsubackEncode(c.nextPacket(tx))
}
