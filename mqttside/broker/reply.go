package broker

import (
	"strings"

	"github.com/txgate/txgate/gateway"
	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// replyAddress is a client's name, and the topic of its replies.
type replyAddress struct {
	client, topic string
	slash         bool
}

func (b *Broker) replyAddress(commands wire.Topic) replyAddress {
	topic := b.gateway.Prefix.Responses(commands.Name, commands.Slash)
	return replyAddress{client: topic[len(topic)-len(commands.Name):], topic: topic, slash: commands.Slash}
}

// command is a prepared command, and the way back for its replies.
type command struct {
	b *Broker
	// from is nil for a will.
	from        *conn
	request     *gateway.Request
	topic, corr string
	replyQoS    byte
}

// prepare may block. maxPacket is the sender's Maximum Packet Size, or zero.
func (c *command) prepare(sender gateway.Sender, address replyAddress, levels string, msg *queueside.Message, packetBytes, maxPacket int) {
	in := gateway.Input{
		Sender: sender, Door: gateway.Broker, Client: address.client, Levels: levels, Payload: msg.Body,
		Slash: address.slash, Retained: msg.Retain, Props: msg.Props, ContentType: msg.Type, Extra: packetBytes - len(msg.Body),
	}
	if maxPacket > 0 {
		// The headers, with room for a few subscription identifiers.
		const headers = 32
		in.MaxReply = max(1, maxPacket-headers-max(len(address.topic), len(msg.ResponseTopic))-len(msg.Corr))
	}
	c.request, c.topic, c.corr, c.replyQoS = c.b.gateway.Prepare(c.b.ctx, in), address.topic, msg.Corr, min(msg.QoS, 1)
	if c.mayReplyTo(msg.ResponseTopic) {
		c.topic = msg.ResponseTopic
	}
}

func (c *command) mayReplyTo(topic string) bool {
	if !queueside.ValidTopic(topic) {
		return false
	}
	kind := c.b.gateway.Prefix.Classify(topic).Kind
	return kind == wire.Responses || kind == wire.Ordinary && c.request.Principal.May(access.Publish, topic)
}

// Answer sends a reply to its user's subscribers.
func (c *command) Answer(tx *manager.Tx, reply *wire.Reply) {
	to := recipients{user: c.request.Principal.Name()}
	if c.from != nil {
		to.sender = c.from.session
	}
	if c.request.Private() {
		if to.sender == nil {
			return
		}
		to.user, to.senderOnly = c.from.name.user, true
	}
	c.b.sendReply(tx, to, reply, &queueside.Message{Topic: c.topic, Corr: c.corr, QoS: c.replyQoS})
}

func (b *Broker) notify(tx *manager.Tx, notice *gateway.Notice) {
	topic := b.gateway.Prefix.Responses(notice.Client.Name, notice.Slash)
	b.sendReply(tx, recipients{user: notice.Client.User}, &notice.Reply, &queueside.Message{Topic: topic, QoS: 1})
}

// sendReply also serves a device that subscribed under the other spelling of
// the prefix, as happens when one of its tools strips the slash.
func (b *Broker) sendReply(tx *manager.Tx, to recipients, reply *wire.Reply, msg *queueside.Message) {
	if len(msg.Topic) > queueside.MaxTopicBytes {
		return
	}
	b.reply = reply.Append(b.reply[:0])
	msg.Body, msg.From = b.reply, to.user
	own := b.gateway.Prefix.Classify(msg.Topic).Kind == wire.Responses
	to.needsNoRight = own

	b.audience.begin()
	b.route(tx, msg, to)
	if served := b.audience.includes(to.sender) || to.sender == nil && len(b.audience.seats) > 0; own && !served {
		topic, slash := strings.CutPrefix(msg.Topic, "/")
		if msg.Topic = topic; !slash {
			msg.Topic = "/" + topic
		}
		b.route(tx, msg, to)
	}
	if cap(b.reply) > 2*roomBytes {
		b.reply = nil
	}
}
