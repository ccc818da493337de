package queueside

import "strings"

const (
	// MaxNameBytes bounds the name of a queue, client, transaction, id, session,
	// message or application instance.
	MaxNameBytes = 256
	// MaxTopicBytes bounds a topic or a topic filter.
	MaxTopicBytes = 4096
	// DeadQueue always exists, and never expires or refuses a message.
	DeadQueue = "dead"
)

// ValidQueueName reports whether users may give a queue this name.
func ValidQueueName(name string) bool {
	for i := range len(name) {
		switch c := name[i]; {
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9', c == '.', c == '_', c == '-':
		default:
			return false
		}
	}
	return name != "" && len(name) <= MaxNameBytes
}

// InternalQueue reports whether the queue is one that txgate keeps for itself,
// such as the backlog of an MQTT session. No command can name one.
func InternalQueue(name string) bool { return strings.HasPrefix(name, "$") }

// ValidTopic reports whether a message may be published to the topic.
func ValidTopic(topic string) bool {
	return topic != "" && len(topic) <= MaxTopicBytes && !strings.ContainsAny(topic, "+#\x00")
}

// TopicMatches reports whether an MQTT filter matches a topic. A leading
// wildcard does not match a topic that begins with '$' [MQTT-4.7.2-1].
func TopicMatches(filter, topic string) bool {
	if strings.HasPrefix(topic, "$") && !strings.HasPrefix(filter, "$") {
		return false
	}
	for {
		want, filterRest, filterMore := strings.Cut(filter, "/")
		if want == "#" {
			return true
		}
		level, topicRest, topicMore := strings.Cut(topic, "/")
		if want != "+" && want != level {
			return false
		}
		if !filterMore || !topicMore {
			return !topicMore && (!filterMore || filterRest == "#")
		}
		filter, topic = filterRest, topicRest
	}
}
