package rabbitmq

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/forward"
)

const (
	topicExchange = "amq.topic"
	// directReplies begins the names of RabbitMQ's pseudo-queues for replies.
	directReplies = "amq.rabbitmq.reply-to"
	// shortString is the longest name or property that AMQP can carry.
	shortString = 255
	// longestTTL is the most that RabbitMQ accepts.
	longestTTL = 3650 * 24 * time.Hour
)

// reserved names the headers that RabbitMQ acts on: CC and BCC add destinations.
func reserved(name string) bool {
	return name == "CC" || name == "BCC" || strings.HasPrefix(name, "x-")
}

// Fits refuses what AMQP cannot carry.
func (d *Driver) Fits(to queueside.Destination, msg *queueside.Message) *queueside.Refusal {
	if msg.Size() > d.maxMessage {
		return forward.Oversize(d.name, d.maxMessage)
	}
	longest := max(len(to.Queue), len(to.Topic), len(msg.Type), len(msg.Corr), len(msg.ReplyTo))
	for _, header := range forward.Headers(msg, reserved) {
		longest = max(longest, len(header.Name))
	}
	if longest > shortString {
		return queueside.Refuse(queueside.TooLarge, "%s takes %d bytes in a name, topic, type or corr. Shorten it.", d.name, shortString)
	}
	if strings.HasPrefix(to.Queue, directReplies) || strings.HasPrefix(msg.ReplyTo, directReplies) {
		return queueside.Refuse(queueside.Unsupported, "%s confirms nothing for direct replies. Name a real queue.", d.name)
	}
	return nil
}

// route returns where a destination's messages are published. A topic is spelled as
// the MQTT plugin spells it, which leaves its dots as they are.
func route(to queueside.Destination) (exchange, key string) {
	if to.Queue != "" {
		return "", to.Queue
	}
	return topicExchange, strings.ReplaceAll(to.Topic, "/", ".")
}

func publishing(ctx context.Context, attempt *forward.Attempt, msg *forward.Message) (amqp.Publishing, error) {
	p := amqp.Publishing{
		DeliveryMode: amqp.Persistent, MessageId: msg.ID.String(), Timestamp: msg.Time, Priority: msg.Priority,
		ContentType: msg.Type, CorrelationId: msg.Corr, ReplyTo: msg.ReplyTo,
		Headers: amqp.Table{forward.FromHeader: msg.From}, Body: msg.Body,
	}
	for _, header := range forward.Headers(msg.Message, reserved) {
		p.Headers[header.Name] = header.Value
	}
	if msg.Session != "" {
		p.Headers[forward.SessionHeader] = msg.Session
	}
	if msg.End {
		p.Headers[forward.EndHeader] = true
	}
	if !msg.Deadline.IsZero() {
		p.Expiration = strconv.FormatInt(min(max(time.Until(msg.Deadline), time.Millisecond), longestTTL).Milliseconds(), 10)
	}
	if msg.Loaded() {
		return p, nil
	}
	// The library takes a body only whole; max_message bounds it.
	p.Body = make([]byte, msg.Size())
	_, err := io.ReadFull(attempt.Open(ctx, msg), p.Body)
	return p, err
}

func pulled(delivery *amqp.Delivery) forward.Pulled {
	msg := queueside.Message{
		Body: delivery.Body, Type: delivery.ContentType, Corr: delivery.CorrelationId, ReplyTo: delivery.ReplyTo,
		// AMQP does not tell priority 0 from none.
		Priority: min(cmp.Or(delivery.Priority, queueside.DefaultPriority), queueside.MaxPriority),
	}
	if ms, err := strconv.ParseInt(delivery.Expiration, 10, 64); err == nil && ms > 0 {
		msg.TTL = time.Duration(min(ms, longestTTL.Milliseconds())) * time.Millisecond
	}
	for _, name := range slices.Sorted(maps.Keys(delivery.Headers)) {
		if name != "x-delivery-count" && name != "x-acquired-count" {
			forward.AddHeader(&msg, name, headerText(delivery.Headers[name]))
		}
	}
	if delivery.ContentEncoding != "" {
		forward.AddHeader(&msg, "content_encoding", delivery.ContentEncoding)
	}
	p := forward.Pulled{Fresh: !delivery.Redelivered}
	if delivery.MessageId != "" {
		forward.AddHeader(&msg, forward.IDHeader, delivery.MessageId)
		// Publishers choose ids, and may repeat one, so the content counts too.
		p.Identity = fingerprint(&msg)
	}
	p.Message = msg
	return p
}

func fingerprint(msg *queueside.Message) string {
	var e queueside.Encoder
	e.Message(msg)
	sum := sha256.Sum256(e)
	return string(sum[:])
}

func headerText(value any) string {
	switch v := value.(type) {
	case string:
		return v
	case []byte:
		return string(v)
	}
	text, err := json.Marshal(value)
	if err != nil {
		return fmt.Sprint(value)
	}
	return string(text)
}
