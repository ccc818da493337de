package mqtttest

import (
	"slices"

	"github.com/eclipse/paho.golang/packets"
)

// Message makes a PUBLISH at QoS 1.
func Message(topic, payload string) *packets.Publish {
	return &packets.Publish{Topic: topic, Payload: []byte(payload), QoS: 1, Properties: &packets.Properties{}}
}

// Publish publishes each payload at QoS 1, and requires success.
func (c *Client) Publish(topic string, payloads ...string) {
	c.t.Helper()
	list := make([]*packets.Publish, len(payloads))
	for i, payload := range payloads {
		list[i] = Message(topic, payload)
	}
	c.PublishAll(list...)
}

// PublishAll sends messages at QoS 0 or 1 without waiting in between, and
// requires their success in order.
func (c *Client) PublishAll(list ...*packets.Publish) {
	c.t.Helper()
	const window = 500
	for messages := range slices.Chunk(list, window) {
		batch := make([]packets.Packet, len(messages))
		for i, msg := range messages {
			msg.PacketID, batch[i] = c.nextID(), msg
		}
		c.Send(batch...)
		for _, msg := range messages {
			if msg.QoS == 0 {
				continue
			}
			if ack := Expect[*packets.Puback](c); ack.PacketID != msg.PacketID || ack.ReasonCode != 0 {
				c.t.Fatalf("publish %d to %s: got %v", msg.PacketID, msg.Topic, ack)
			}
		}
	}
}

// TryPublish takes a message through the exchange of its QoS, and returns the
// broker's reason code.
func (c *Client) TryPublish(msg *packets.Publish) byte {
	c.t.Helper()
	msg.PacketID = c.nextID()
	switch c.Send(msg); msg.QoS {
	case 0:
		c.Sync()
		return 0
	case 1:
		return Expect[*packets.Puback](c).ReasonCode
	}
	if code := Expect[*packets.Pubrec](c).ReasonCode; code != 0 {
		return code
	}
	c.Send(&packets.Pubrel{PacketID: msg.PacketID})
	return Expect[*packets.Pubcomp](c).ReasonCode
}

// Subscribe requires that each filter is granted at the QoS.
func (c *Client) Subscribe(qos byte, filters ...string) *Client {
	c.t.Helper()
	for _, filter := range filters {
		if code := c.TrySubscribe(packets.SubOptions{Topic: filter, QoS: qos}, 0); code != qos {
			c.t.Fatalf("subscribing to %s at QoS %d: got %#x", filter, qos, code)
		}
	}
	return c
}

// TrySubscribe returns the code of the SUBACK. An identifier of 0 is left out.
func (c *Client) TrySubscribe(options packets.SubOptions, identifier int) byte {
	c.t.Helper()
	pk := &packets.Subscribe{PacketID: c.nextID(), Subscriptions: []packets.SubOptions{options}, Properties: &packets.Properties{}}
	if identifier != 0 {
		pk.Properties.SubscriptionIdentifier = &identifier
	}
	c.Send(pk)
	return Expect[*packets.Suback](c).Reasons[0]
}

// Unsubscribe returns the codes of the UNSUBACK, which only version 5 has.
func (c *Client) Unsubscribe(filters ...string) []byte {
	c.t.Helper()
	c.Send(&packets.Unsubscribe{PacketID: c.nextID(), Topics: filters})
	return Expect[*packets.Unsuback](c).Reasons
}

// Sync returns when all that was sent is durable, and what it caused has come.
// That takes two round trips, since a queue's messages follow a group's answers.
func (c *Client) Sync() {
	c.t.Helper()
	c.Unsubscribe("sync")
	c.Unsubscribe("sync")
}

// Quiet requires that the broker has no more messages to send now.
func (c *Client) Quiet() {
	c.t.Helper()
	if c.Sync(); len(c.early) > 0 {
		c.t.Fatalf("%d messages too many, first %.100q on %s", len(c.early), c.early[0].Payload, c.early[0].Topic)
	}
}

// Waiting returns the messages that the broker has to send now, unacknowledged.
func (c *Client) Waiting() (list []*packets.Publish) {
	c.t.Helper()
	c.Sync()
	list, c.early = c.early, nil
	return list
}

// Receive returns the next message, unacknowledged.
func (c *Client) Receive() (msg *packets.Publish) {
	c.t.Helper()
	if len(c.early) == 0 {
		return Expect[*packets.Publish](c)
	}
	msg, c.early = c.early[0], c.early[1:]
	return msg
}

// Acknowledge completes the exchange of each message.
func (c *Client) Acknowledge(list ...*packets.Publish) {
	c.t.Helper()
	for _, msg := range list {
		switch msg.QoS {
		case 1:
			c.Send(&packets.Puback{PacketID: msg.PacketID})
		case 2:
			c.Send(&packets.Pubrec{PacketID: msg.PacketID})
			Expect[*packets.Pubrel](c)
			c.Send(&packets.Pubcomp{PacketID: msg.PacketID})
		}
	}
}

// Take receives and acknowledges the next message.
func (c *Client) Take() *packets.Publish {
	c.t.Helper()
	msg := c.Receive()
	c.Acknowledge(msg)
	return msg
}

// Holds requires that the next messages have these payloads, and returns them
// unacknowledged.
func (c *Client) Holds(payloads ...string) []*packets.Publish {
	c.t.Helper()
	list := make([]*packets.Publish, len(payloads))
	for i, want := range payloads {
		if list[i] = c.Receive(); string(list[i].Payload) != want {
			c.t.Fatalf("got %.100q on %s, want %.100q", list[i].Payload, list[i].Topic, want)
		}
	}
	return list
}

// Gets takes messages with these payloads, in order, and requires no more.
func (c *Client) Gets(payloads ...string) {
	c.t.Helper()
	for _, want := range payloads {
		c.Acknowledge(c.Holds(want)...)
	}
	c.Quiet()
}

// Property returns the first user property of a name, or "".
func Property(msg *packets.Publish, name string) string {
	for _, p := range msg.Properties.User {
		if p.Key == name {
			return p.Value
		}
	}
	return ""
}

// Payloads returns those of the messages.
func Payloads(list []*packets.Publish) (payloads []string) {
	for _, msg := range list {
		payloads = append(payloads, string(msg.Payload))
	}
	return payloads
}
