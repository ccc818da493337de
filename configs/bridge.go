package configs

import (
	"maps"
	"slices"
	"strings"
)

// The ways to tell who sent a command through an existing broker.
const (
	// IdentityTopic takes <client> as the user, as the broker's ACL enforces.
	IdentityTopic = "topic"
	// IdentityCommand needs user and pass on each command.
	IdentityCommand = "command"
)

// Broker is an existing MQTT broker that the gateway joins as a client.
type Broker struct {
	URL      string `yaml:"url" config:"url"`
	ClientID string `yaml:"client_id"`
	Username string `yaml:"username"`
	Password string `yaml:"password"`
	// Identity is IdentityTopic or IdentityCommand.
	Identity string `yaml:"identity"`
	// Capture maps topic filters of that broker to queues.
	Capture map[string]string `yaml:"capture"`
	// MaxPacket is the largest MQTT packet that the broker takes.
	MaxPacket Size `yaml:"max_packet"`
	// TLS is used when the URL asks for it.
	TLS ClientTLS `yaml:"tls"`
}

func (b *Broker) setDefaults() { b.ClientID, b.MaxPacket = "txgate", 16<<20 }

func (b *Broker) check(c *Config, at *spot) {
	checkServerURL(at.key("url"), b.URL, "tcp", "tls", "ws", "wss", "mqtt", "mqtts", "ssl")
	if b.ClientID == "" {
		at.key("client_id").fail("is empty, and the broker keeps the gateway's session under it; leave it out for \"txgate\"")
	}
	if b.Identity == "" {
		at.key("identity").fail("is missing; write \"identity: topic\" if the broker's ACL ties <client> to its user, " +
			"or \"identity: command\" if each command carries user and pass")
	} else {
		checkChoice(at.key("identity"), &b.Identity, IdentityTopic, IdentityCommand)
	}
	if b.MaxPacket < 1<<10 || b.MaxPacket > 256<<20 {
		at.key("max_packet").fail("must be from 1KiB to 256MiB; give the broker's own limit")
	}
	for _, filter := range slices.Sorted(maps.Keys(b.Capture)) {
		here := at.key("capture").key(filter)
		checkFilter(here, filter)
		switch q := c.checkLocalQueue(here, b.Capture[filter]); {
		case q == nil:
		case q.Commands:
			here.fail("%q is a command queue, and a captured message has no user to run as; name an ordinary queue", b.Capture[filter])
		case strings.HasPrefix(filter, "$share/"):
			here.fail("a shared subscription cannot be captured; write the filter without $share/<group>/")
		case ValidFilter(filter):
			c.bind(b.Capture[filter], *q, filter)
		}
	}
}

// bind binds a capture's queue to its filter, so that the gateway's own publishes
// reach it in their commit, and their echo from the broker can be dropped.
func (c *Config) bind(name string, q Queue, filter string) {
	if !slices.Contains(q.Topics, filter) {
		q.Topics = append(slices.Clip(q.Topics), filter)
		c.Queues[name] = &q
	}
}
