package broker

import (
	"strings"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/txgate/txgate/gateway"
	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// publish prepares and submits a PUBLISH from the client.
func (r *reader) publish(pk *packets.Packet) error {
	c, header := r.c, pk.FixedHeader
	if code := pk.PublishValidate(topicAliases); code.Code != packets.CodeSuccess.Code {
		return code
	}
	if strings.ContainsAny(pk.Properties.ResponseTopic, "+#") {
		return packets.ErrProtocolViolationSurplusWildcard // [MQTT-3.3.2-14]
	}
	if err := r.resolveAlias(pk); err != nil {
		return err
	}
	msg := messageOf(pk.TopicName, pk.Payload, header.Qos, header.Retain, &pk.Properties)
	arrived := arrival{id: pk.PacketID, qos: header.Qos}
	topic := c.b.gateway.Prefix.Classify(msg.Topic)
	if topic.Kind != wire.Commands {
		job := &sendJob{arrival: arrived, topic: msg.Topic}
		c.b.prepareSend(&job.send, c.sender.Principal, topic, &msg)
		r.submit(job, header.Remaining, 0)
		return nil
	}

	if r.address.topic == "" || r.address.client != topic.Name || r.address.slash != topic.Slash {
		r.address = c.b.replyAddress(topic)
	}
	job := &commandJob{arrival: arrived, command: command{b: c.b, from: c}}
	job.prepare(c.sender, r.address, topic.Levels, &msg, header.Remaining, c.maxPacket)
	if c.deaf.Load() {
		return errDeaf // A stop may have cut the preparation short.
	}
	r.submit(job, header.Remaining, job.request.ReplyBound())
	return nil
}

func (r *reader) resolveAlias(pk *packets.Packet) error {
	switch alias := pk.Properties.TopicAlias; {
	case alias == 0:
	case pk.TopicName == "":
		if pk.TopicName = r.aliases[alias]; pk.TopicName == "" {
			return packets.ErrProtocolViolationNoTopic
		}
	case len(pk.TopicName) > queueside.MaxTopicBytes:
		return packets.ErrTopicNameInvalid
	default:
		if r.aliases == nil {
			r.aliases = map[uint16]string{}
		}
		r.aliases[alias] = strings.Clone(pk.TopicName)
	}
	return nil
}

// prepareSend readies a message for its topic, or for the queue that this names.
func (b *Broker) prepareSend(send *gateway.Send, principal *access.Principal, topic wire.Topic, msg *queueside.Message) {
	send.Message = *msg
	send.Message.Topic = ""
	if topic.Kind == wire.Queues {
		send.Queue, send.Message.Retain, send.Message.QoS = topic.Name, false, 0
	} else {
		send.Topic = msg.Topic
	}
	if answers := b.gateway.Prefix.Classify(msg.ResponseTopic); answers.Kind == wire.Queues && queueside.ValidQueueName(answers.Name) {
		send.Message.ReplyTo = answers.Name
	}
	send.Prepare(b.gateway, principal)
}

// arrival is the part of a PUBLISH that its acknowledgement needs.
type arrival struct {
	ticket
	id  uint16
	qos byte
}

// isNew reports whether the publish is to be run. It answers a QoS 2 repeat.
func (a *arrival) isNew(tx *manager.Tx) bool {
	c := a.c
	if c.session == nil || a.qos < 2 {
		return c.session != nil
	}
	if _, repeat := c.received[a.id]; repeat {
		c.sendAck(tx, packets.Pubrec, a.id, packets.CodeSuccess)
		return false
	}
	if c.version == mqtt5 && len(c.received) >= receiveMaximum {
		c.end(tx, c.reportViolation(packets.ErrReceiveMaximum))
		return false
	}
	return true
}

// answer acknowledges the publish. A QoS 2 id is committed with its effect.
func (a *arrival) answer(tx *manager.Tx, reason packets.Code) {
	c := a.c
	switch a.qos {
	case 1:
		c.sendAck(tx, packets.Puback, a.id, reason)
	case 2:
		c.sendAck(tx, packets.Pubrec, a.id, reason)
		if failed(reason.Code) {
			return
		}
		if c.noteReceived(a.id); c.session.persistent() {
			tx.Create(receiptKey(c.session.queue, a.id), []byte{})
		}
	}
}

func receipts(queue string) string { return queueside.SpaceReceived.Key(queue) }

func receiptKey(queue string, id uint16) string {
	return queueside.Numbered(receipts(queue), uint64(id))
}

func (c *conn) noteReceived(id uint16) {
	if c.received == nil {
		c.received = map[uint16]struct{}{}
	}
	c.received[id] = struct{}{}
}

// released handles a PUBREL. The id is free in the store before the PUBCOMP leaves.
func (c *conn) released(tx *manager.Tx, id uint16) {
	if _, known := c.received[id]; !known {
		c.sendAck(tx, packets.Pubcomp, id, packets.ErrPacketIdentifierNotFound)
		return
	}
	if delete(c.received, id); c.session.persistent() {
		tx.Delete(receiptKey(c.session.queue, id))
	}
	c.sendAck(tx, packets.Pubcomp, id, packets.CodeSuccess)
}

// sendJob is an ordinary publish, or a put through a queue's topic.
type sendJob struct {
	arrival
	topic string
	send  gateway.Send
}

func (j *sendJob) Run(tx *manager.Tx) {
	if !j.isNew(tx) {
		return
	}
	c := j.c
	c.b.gateway.Engine.Publisher = c.session.queue
	refusal := j.send.Run(tx)
	c.b.gateway.Engine.Publisher = ""
	if refusal == nil {
		j.answer(tx, packets.CodeSuccess)
		return
	}
	c.refused("publish to "+j.topic[:min(len(j.topic), queueside.MaxNameBytes)], refusal)
	if c.version == mqtt5 || j.qos == 0 || c.isBridgeState(j.topic) {
		j.answer(tx, reasonFor(refusal))
	} else {
		c.end(tx, reasonFor(refusal)) // Before MQTT 5, every acknowledgement is a success.
	}
}

// isBridgeState reports whether the topic is where a Mosquitto bridge announces
// itself, unasked. Without the right, that notice is dropped and the bridge kept.
func (c *conn) isBridgeState(topic string) bool {
	return (c.bridge || c.version == mqtt5) && topic == "$SYS/broker/connection/"+c.name.client+"/state"
}

// commandJob is a publish to a command topic.
type commandJob struct {
	arrival
	command
}

func (j *commandJob) Run(tx *manager.Tx) {
	if !j.isNew(tx) {
		return
	}
	j.answer(tx, packets.CodeSuccess)
	j.b.gateway.Engine.Publisher = j.c.session.queue
	j.request.Run(tx, &j.c.link, &j.command)
	j.b.gateway.Engine.Publisher = ""
}
