package broker

import (
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// messageOf makes the message of a PUBLISH or a will.
func messageOf(topic string, payload []byte, qos byte, retain bool, p *packets.Properties) queueside.Message {
	msg := queueside.Message{
		Topic: topic, Body: payload, QoS: qos, Retain: retain, Priority: queueside.DefaultPriority,
		Type: p.ContentType, Corr: string(p.CorrelationData), ResponseTopic: p.ResponseTopic,
		UTF8: p.PayloadFormat == 1, TTL: seconds(p.MessageExpiryInterval),
	}
	if len(p.User) > 0 {
		msg.Props = make([]queueside.Property, len(p.User))
		for i, property := range p.User {
			msg.Props[i] = queueside.Property{Name: property.Key, Value: property.Val}
		}
	}
	return msg
}

func seconds(n uint32) time.Duration { return time.Duration(n) * time.Second }

// noProperties is an empty list as MQTT 5 encodes it.
var noProperties = []byte{0}

// topicPublication makes the packet for a subscriber of the message's topic. A
// publisher's user properties go on as they are [MQTT-3.3.2-17].
func (c *conn) topicPublication(tx *manager.Tx, msg *queueside.Message, d *delivery) publication {
	p := publication{header: packets.FixedHeader{Qos: d.qos, Retain: d.retain}, topic: msg.Topic, message: msg}
	switch {
	case c.version != mqtt5:
	case len(msg.Props)+len(msg.Type)+len(msg.Corr)+len(msg.ResponseTopic)+len(msg.ReplyTo)+len(d.ids) == 0 && msg.Expires == 0 && !msg.UTF8:
		p.properties = noProperties
	default:
		list := c.startProperties(tx, msg, true)
		for _, id := range d.ids {
			list.subscription(id)
		}
		for _, property := range msg.Props {
			list.user(property.Name, property.Value)
		}
		p.properties = list.finish()
	}
	return p
}

// fieldNames are the user properties that the gateway sets on a queue's message.
var fieldNames = []string{"message_id", "from", "deliveries", "priority", "session", "end", "reply_to", "topic", "origin", "reason"}

// queuePublication makes the packet for a consumer of a queue.
func (c *conn) queuePublication(tx *manager.Tx, msg *queueside.Message, sub *subscription) publication {
	p := publication{header: packets.FixedHeader{Qos: 1}, topic: sub.filter, message: msg}
	if c.version != mqtt5 {
		return p
	}
	list := c.startProperties(tx, msg, strings.HasPrefix(sub.filter, "/"))
	list.subscription(sub.id)
	var priority, end string
	if msg.Priority != queueside.DefaultPriority {
		priority = strconv.Itoa(int(msg.Priority))
	}
	if msg.End {
		end = "true"
	}
	extra := msg.Extras()
	for i, value := range [...]string{
		msg.ID.String(), msg.From, strconv.Itoa(int(msg.Deliveries)), priority, msg.Session, end, msg.ReplyTo, msg.Topic, extra.Origin, extra.Reason,
	} {
		if value != "" {
			list.user(fieldNames[i], value)
		}
	}
	for _, property := range msg.Props {
		// No sender may pose as the gateway.
		if slices.ContainsFunc(fieldNames, func(name string) bool { return strings.EqualFold(name, property.Name) }) {
			property.Name = "p." + property.Name
		}
		list.user(property.Name, property.Value)
	}
	p.properties = list.finish()
	return p
}

// startProperties begins a list with the fields that MQTT 5 has properties for.
func (c *conn) startProperties(tx *manager.Tx, msg *queueside.Message, slash bool) *propertyList {
	list := &c.b.properties
	list.reset()
	if msg.UTF8 {
		list.markUTF8()
	}
	if msg.Expires != 0 {
		left := math.Ceil(msg.Expires.Sub(tx.Now()).Seconds())
		list.expiry(uint32(min(max(left, 1), math.MaxUint32))) // [MQTT-3.3.2-6]
	}
	responseTopic := msg.ResponseTopic
	if responseTopic == "" && msg.ReplyTo != "" {
		responseTopic = c.b.gateway.Prefix.Queue(msg.ReplyTo, slash)
	}
	list.data(packets.PropContentType, printable(msg.Type))
	list.data(packets.PropResponseTopic, printable(responseTopic))
	list.data(packets.PropCorrelationData, msg.Corr)
	return list
}

// isPrintable reports whether every client takes the text. MQTT lets one drop the
// connection over a control character or a non-character, and libmosquitto does.
func isPrintable(text string) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool {
				return unicode.IsControl(r) || unicode.Is(unicode.Noncharacter_Code_Point, r)
			})
		}
	}
	return true
}

// printable percent-encodes text that is not, since such a message would
// disconnect its subscriber every time it came back.
func printable(text string) string {
	if isPrintable(text) {
		return text
	}
	text = url.PathEscape(text)
	return text[:min(len(text), math.MaxUint16)]
}
