package configs

import (
	"maps"
	"slices"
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
	// TLS is used when the URL asks for it.
	TLS ClientTLS `yaml:"tls"`
}

func (b *Broker) setDefaults() { b.ClientID = "txgate" }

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
	for _, filter := range slices.Sorted(maps.Keys(b.Capture)) {
		here := at.key("capture").key(filter)
		checkFilter(here, filter)
		c.checkLocalQueue(here, b.Capture[filter])
	}
}
