package activemq

import (
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/activemq/stomp"
	"github.com/txgate/txgate/queueside/forward"
)

// Without this header ActiveMQ keeps a message only in memory.
var persistent = stomp.Header{Name: "persistent", Value: "true"}

// ownHeaders is more than the headers that a SEND has besides its properties.
const ownHeaders = 20

// brokerHeaders are those that ActiveMQ reads or sets.
var brokerHeaders = []string{
	"ack", "amq-msg-type", "content-length", "content-type", "correlation-id", "destination", "expires", "message-id",
	"original-destination", "persistent", "priority", "receipt", "redelivered", "reply-to", "scheduledJobId",
	"subscription", "timestamp", "transaction", "transformation", "transformation-error", "type",
}

func reserved(name string) bool {
	return slices.Contains(brokerHeaders, name) || strings.HasPrefix(name, "JMS") || strings.HasPrefix(name, "AMQ_") ||
		strings.HasPrefix(name, "ActiveMQ.") || strings.HasPrefix(name, "__AMQ_")
}

// ActiveMQ has no escapes for the names of headers.
var nameEscaper = strings.NewReplacer(":", "%3A", "\n", "%0A", "\r", "%0D", "\x00", "%00")

// topicSpelling is that of ActiveMQ's own MQTT door.
var topicSpelling = strings.NewReplacer("/", ".", ".", "/", "*", "+", ">", "#")

func queueDestination(queue string) stomp.Header {
	return stomp.Header{Name: "destination", Value: "/queue/" + queue}
}

func destination(to queueside.Destination) stomp.Header {
	if to.Queue != "" {
		return queueDestination(to.Queue)
	}
	return stomp.Header{Name: "destination", Value: "/topic/" + topicSpelling.Replace(to.Topic)}
}

// plainTopic reports whether ActiveMQ would read a topic as just that one. Its
// names have lists, options and prefixes such as queue://.
func plainTopic(topic string) bool {
	return !strings.ContainsAny(topic, ",?") && !strings.Contains(topic, ":..") && !strings.HasPrefix(topic, "ID:") &&
		!strings.ContainsFunc(topic, unicode.IsControl) && strings.TrimSpace(topic) == topic
}

// Fits refuses what would make ActiveMQ hang up, or do something else.
func (d *Driver) Fits(to queueside.Destination, msg *queueside.Message) *queueside.Refusal {
	switch {
	case msg.Size() > d.maxMessage:
		return forward.Oversize(d.name, d.maxMessage)
	case strings.HasPrefix(to.Queue, d.settings.TokenQueues+"."):
		return queueside.Refuse(queueside.PutNotAllowed, "That queue is the gateway's own. Use another.")
	case !plainTopic(to.Topic):
		return queueside.Refuse(queueside.Unsupported, "%s reads more into that topic than a name. Avoid commas, ? and outer spaces.", d.name)
	case !utf8.ValidString(msg.Corr):
		return queueside.Refuse(queueside.Unsupported, "%s takes only text as corr. Encode it.", d.name)
	case msg.HeaderSize() < stomp.MaxHeaderLine/4 && len(msg.Props) < stomp.MaxHeaders-ownHeaders:
		return nil // No escaping could make a header too long.
	}
	headers := appendHeaders(nil, &forward.Message{Message: msg, To: to})
	if len(msg.Props) > stomp.MaxHeaders-ownHeaders || slices.ContainsFunc(headers, func(h stomp.Header) bool { return h.Len() >= stomp.MaxHeaderLine }) {
		return queueside.Refuse(queueside.TooLarge, "%s takes %d properties of under %d bytes. Move some into the body.",
			d.name, stomp.MaxHeaders-ownHeaders, stomp.MaxHeaderLine)
	}
	return nil
}

func appendHeaders(headers []stomp.Header, msg *forward.Message) []stomp.Header {
	add := func(name, value string) {
		if value != "" {
			headers = append(headers, stomp.Header{Name: name, Value: value})
		}
	}
	headers = append(headers, destination(msg.To), persistent)
	add(forward.IDHeader, msg.ID.String())
	add(forward.FromHeader, msg.From)
	add("content-type", msg.Type)
	add("correlation-id", msg.Corr)
	// STOMP consumers are not shown a message's group, so it is a header as well.
	add(forward.SessionHeader, msg.Session)
	add("JMSXGroupID", msg.Session)
	if msg.End {
		add(forward.EndHeader, "true")
		// A sequence number of -1 closes the message group.
		add("JMSXGroupSeq", "-1")
	}
	if msg.Priority != queueside.DefaultPriority {
		add("priority", strconv.Itoa(int(msg.Priority)))
	}
	if msg.ReplyTo != "" {
		add("reply-to", "/queue/"+msg.ReplyTo)
	}
	if !msg.Deadline.IsZero() {
		add("expires", strconv.FormatInt(msg.Deadline.UnixMilli(), 10))
	}
	for _, p := range forward.Headers(msg.Message, reserved) {
		headers = append(headers, stomp.Header{Name: nameEscaper.Replace(p.Name), Value: p.Value})
	}
	return headers
}

func pulled(f *stomp.Frame) forward.Pulled {
	msg := queueside.Message{Body: f.Body, Priority: queueside.DefaultPriority}
	for _, h := range f.Headers {
		number, _ := strconv.ParseInt(h.Value, 10, 64)
		switch h.Name {
		case "content-type":
			msg.Type = h.Value
		case "correlation-id":
			msg.Corr = h.Value
		case "reply-to":
			msg.ReplyTo = strings.TrimPrefix(h.Value, "/queue/")
		case "priority":
			msg.Priority = uint8(min(max(number, 0), queueside.MaxPriority))
		case "expires":
			if number > 0 {
				msg.TTL = max(time.Until(time.UnixMilli(number)), time.Millisecond)
			}
		default:
			if h.Name == "type" || !slices.Contains(brokerHeaders, h.Name) {
				forward.AddHeader(&msg, h.Name, h.Value)
			}
		}
	}
	// The redelivered header does not survive a crash of the broker.
	return forward.Pulled{Message: msg, Identity: f.Get("message-id")}
}
