package wire

import "strings"

// TopicKind says what an MQTT topic is for.
type TopicKind uint8

// The kinds of topic. All but Ordinary lie under the prefix.
const (
	Ordinary TopicKind = iota
	Commands
	Responses
	Queues
)

// Topic is a topic taken apart.
type Topic struct {
	Kind TopicKind
	// Name is the client or the queue, unchecked: it may be empty or a wildcard.
	// For a queue it is all the remaining levels.
	Name string
	// Levels is what follows the client and its slash.
	Levels string
	// Slash says that the prefix was spelled with its leading slash.
	Slash bool
}

// Prefix knows the layout of the gateway's own topics.
type Prefix struct {
	// root has a slash at each end.
	root string
}

// NewPrefix takes the setting mqtt.prefix, with or without its leading slash.
func NewPrefix(setting string) Prefix {
	if setting = strings.Trim(setting, "/"); setting == "" {
		return Prefix{root: "/"}
	}
	return Prefix{root: "/" + setting + "/"}
}

// Classify says what a topic, or a filter read literally, is for.
func (p Prefix) Classify(topic string) Topic {
	slash := strings.HasPrefix(topic, "/")
	rest, ours := strings.CutPrefix(topic, p.spelled(slash))
	if !ours {
		return Topic{}
	}
	section, rest, _ := strings.Cut(rest, "/")
	client, levels, _ := strings.Cut(rest, "/")
	switch section {
	case "commands":
		return Topic{Kind: Commands, Name: client, Levels: levels, Slash: slash}
	case "responses":
		return Topic{Kind: Responses, Name: client, Levels: levels, Slash: slash}
	case "queues":
		return Topic{Kind: Queues, Name: rest, Slash: slash}
	}
	return Topic{}
}

// Commands is the topic that a client publishes its commands to.
func (p Prefix) Commands(client string, slash bool) string {
	return p.spelled(slash) + "commands/" + client
}

// Responses is the topic that a client's replies are published to.
func (p Prefix) Responses(client string, slash bool) string {
	return p.spelled(slash) + "responses/" + client
}

// Queue is the topic for putting to a queue and consuming it.
func (p Prefix) Queue(queue string, slash bool) string {
	return p.spelled(slash) + "queues/" + queue
}

func (p Prefix) spelled(slash bool) string {
	if slash {
		return p.root
	}
	return p.root[1:]
}
