package configs

import (
	"maps"
	"net/url"
	"slices"
	"strings"
)

// The modes of a remote.
const (
	// Direct commits at the remote, and replies with its verdict.
	Direct = "direct"
	// Forward commits locally, and delivers later.
	Forward = "forward"
)

// Remote is a queue manager that the gateway does not own.
type Remote struct {
	// URL is amqp(s):// for RabbitMQ, stomp(s):// for ActiveMQ, or http(s):// for another txgate.
	URL string `yaml:"url" config:"url"`
	// Queues are the names and patterns, and Topics the filters, that live there.
	Queues []string `yaml:"queues"`
	Topics []string `yaml:"topics"`
	// Mode is Direct or Forward.
	Mode string `yaml:"mode"`
	// AsUser logs in there as the device's user.
	AsUser bool  `yaml:"as_user"`
	Pull   *Pull `yaml:"pull"`
	// MaxMessage is the largest body that a broker takes; 0 means that broker's default.
	MaxMessage Size `yaml:"max_message"`
	// TokenQueues begins the names of the queues on ActiveMQ that record commits.
	TokenQueues string `yaml:"token_queues"`
	// TLS is used when the URL asks for it.
	TLS ClientTLS `yaml:"tls"`

	Transfer `yaml:",inline"`
}

// Pull brings the messages of a remote's queues into local ones.
type Pull struct {
	// Queues maps each queue there to a queue here.
	Queues map[string]string `yaml:"queues"`
	// User is who the pulled messages are from.
	User string `yaml:"user"`
}

// Scheme returns the scheme of the remote's URL, in lower case.
func (r *Remote) Scheme() string {
	u, err := url.Parse(r.URL)
	if err != nil {
		return ""
	}
	return u.Scheme
}

// QueueRemote returns the remote on which the named queue lives.
func (c *Config) QueueRemote(name string) (remote string, ok bool) {
	if name == DeadQueue || len(c.remoteQueues) == 0 || !validName(name) {
		return "", false
	}
	return firstRoute(c.remoteQueues, name, MatchName)
}

// TopicRemote returns the remote on which the topic lives.
func (c *Config) TopicRemote(topic string) (remote string, ok bool) {
	return firstRoute(c.remoteTopics, topic, matchFilter)
}

func (c *Config) indexRemotes() {
	for name, r := range c.Remotes {
		for _, pattern := range r.Queues {
			c.remoteQueues = append(c.remoteQueues, route{pattern, name})
		}
		for _, filter := range r.Topics {
			c.remoteTopics = append(c.remoteTopics, route{filter, name})
		}
	}
	sortRoutes(c.remoteQueues, "*")
	sortRoutes(c.remoteTopics, "+#")
}

func (r *Remote) setDefaults() { r.Mode, r.TokenQueues = Direct, "txgate.tokens" }

func (r *Remote) check(c *Config, at *spot) {
	checkName(at, at.name)
	checkServerURL(at.key("url"), r.URL, "amqp", "amqps", "stomp", "stomps", "http", "https")
	checkChoice(at.key("mode"), &r.Mode, Direct, Forward)
	checkName(at.key("token_queues"), r.TokenQueues)
	r.checkTransfer(at)
	if r.Pull != nil && strings.HasPrefix(r.Scheme(), "http") {
		at.key("pull").fail("works only with RabbitMQ and ActiveMQ; give the other gateway a remote that sends to this one")
	}
	if r.AsUser && r.Mode == Forward {
		at.key("as_user").fail("needs the device's password at delivery, and passwords are never stored; use mode: direct, or remove as_user")
	}
	for i, pattern := range r.Queues {
		checkNamePattern(at.key("queues").item(i), pattern)
		checkSoleRoute(at.key("queues").item(i), c.remoteQueues, route{pattern, at.name})
	}
	for i, filter := range r.Topics {
		checkFilter(at.key("topics").item(i), filter)
		checkSoleRoute(at.key("topics").item(i), c.remoteTopics, route{filter, at.name})
	}
}

func checkSoleRoute(at *spot, routes []route, mine route) {
	first, _ := firstRoute(routes, mine.pattern, func(a, b string) bool { return a == b })
	if first != mine.target {
		at.fail("%q also belongs to the remote %q; list it under one remote only", mine.pattern, first)
	}
}

func (p *Pull) check(c *Config, at *spot) {
	if len(p.Queues) == 0 {
		at.key("queues").fail("is missing; write it like {remote.queue: local.queue}")
	}
	for _, source := range slices.Sorted(maps.Keys(p.Queues)) {
		here := at.key("queues").key(source)
		checkName(here, source)
		if q := c.checkLocalQueue(here, p.Queues[source]); q != nil && q.Commands && p.User == "" {
			at.key("user").fail("is missing, and %q is a command queue; name the user whose rights the commands have", p.Queues[source])
		}
	}
	if p.User != "" {
		c.checkUser(at.key("user"), p.User)
	}
}
