package configs

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// DeadQueue is the default dead-letter queue. It always exists, and never
// expires or refuses a message.
const DeadQueue = "dead"

// Queue holds the settings of a queue, or of all that match a pattern.
type Queue struct {
	// MaxDepth and MaxBytes bound the backlog; 0 leaves only the store's limit.
	MaxDepth int64 `yaml:"max_depth"`
	MaxBytes Size  `yaml:"max_bytes"`
	// MaxDeliveries is how often a message may come back; 0 for no limit.
	MaxDeliveries int    `yaml:"max_deliveries"`
	DeadLetter    string `yaml:"dead_letter"`
	// TTL applies to messages that have none of their own; 0 for none.
	TTL time.Duration `yaml:"ttl"`
	// SessionTimeout frees a session whose consumer is idle.
	SessionTimeout time.Duration `yaml:"session_timeout"`
	// Prefetch is the window of a subscriber that states no Receive Maximum.
	Prefetch int `yaml:"prefetch"`
	// Topics are filters: the queue gets a copy of each publish that matches.
	Topics []string `yaml:"topics"`
	// Commands runs the queue's messages as commands.
	Commands bool `yaml:"commands"`

	QueueSOAP `yaml:",inline"`
}

func (q *Queue) setDefaults() {
	q.MaxDeliveries, q.DeadLetter, q.SessionTimeout, q.Prefetch = 10, DeadQueue, 5*time.Minute, 64
}

func newQueue() *Queue {
	q := new(Queue)
	q.setDefaults()
	return q
}

var openQueue = newQueue()

// Queue returns the settings of the named queue: its own, in which case it is
// declared, or those of the most specific pattern that matches. They are shared
// and must not be changed.
func (c *Config) Queue(name string) (q *Queue, declared, ok bool) {
	if !validName(name) {
		return nil, false, false
	}
	if q, ok := c.Queues[name]; ok {
		return q, true, true
	}
	if pattern, ok := firstRoute(c.queuePatterns, name, MatchName); ok {
		return c.Queues[pattern], false, true
	}
	if c.Open {
		return openQueue, false, true
	}
	return nil, false, false
}

func (c *Config) indexQueues() {
	if c.Queues == nil {
		c.Queues = map[string]*Queue{}
	}
	if c.Queues[DeadQueue] == nil {
		c.Queues[DeadQueue] = newQueue()
	}
	c.Queues[DeadQueue].MaxDeliveries = 0
	for name := range c.Queues {
		if IsPattern(name) {
			c.queuePatterns = append(c.queuePatterns, route{name, name})
		}
	}
	sortRoutes(c.queuePatterns, "*")
}

func (q *Queue) check(c *Config, at *spot) {
	checkNamePattern(at, at.name)
	checkFilters(at.key("topics"), q.Topics)
	checkPositive(at.key("session_timeout"), q.SessionTimeout)
	if q.Prefetch < 1 || q.Prefetch > 65535 {
		at.key("prefetch").fail("must be from 1 to 65535")
	}
	if IsPattern(at.name) && (len(q.Topics) > 0 || q.Commands) {
		at.fail("a pattern cannot have topics or commands; declare the queue under its full name")
	}
	if remote, ok := c.QueueRemote(at.name); ok && !IsPattern(at.name) {
		at.fail("is also a queue of the remote %q; rename it, or narrow that remote's queues", remote)
	}
	if at.name == DeadQueue {
		q.checkDead(at)
		return
	}
	here := at.key("dead_letter")
	switch target := c.checkLocalQueue(here, q.DeadLetter); {
	case q.DeadLetter == at.name:
		here.fail("a queue cannot be its own dead-letter queue; name another, or leave it out for %q", DeadQueue)
	case target != nil && target.Commands:
		here.fail("%q is a command queue, which would run dead letters; name an ordinary queue", q.DeadLetter)
	}
}

func (q *Queue) checkDead(at *spot) {
	if q.MaxDepth != 0 || q.MaxBytes != 0 || q.TTL != 0 || q.Commands || q.DeadLetter != DeadQueue || at.key("max_deliveries").given {
		at.fail("this queue never expires, refuses or runs a message; remove max_depth, max_bytes, " +
			"max_deliveries, ttl, dead_letter and commands, or use a dead-letter queue of another name")
	}
}

// checkLocalQueue returns the settings of a queue of this gateway, or reports that there is none.
func (c *Config) checkLocalQueue(at *spot, name string) *Queue {
	if remote, ok := c.QueueRemote(name); ok {
		at.fail("%q is a queue of the remote %q; name a queue of this gateway", name, remote)
		return nil
	}
	q, _, ok := c.Queue(name)
	if !ok && !at.problems.Full() {
		at.fail("there is no queue %q; %sdeclare it under queues", name, suggest(name, slices.Collect(maps.Keys(c.Queues))))
	}
	return q
}

// Group is a named set of destinations for multicast.
type Group struct {
	Queues []string `yaml:"queues"`
	Topics []string `yaml:"topics"`
	// UDP is an address, as ip:port, that gets one datagram after the commit.
	UDP string `yaml:"udp"`
}

func (g *Group) check(c *Config, at *spot) {
	checkName(at, at.name)
	if len(g.Queues)+len(g.Topics) == 0 && g.UDP == "" {
		at.fail("has no destination; give it queues, topics or udp")
	}
	checkDistinct(at.key("queues"), g.Queues)
	checkDistinct(at.key("topics"), g.Topics)
	for i, name := range g.Queues {
		if _, remote := c.QueueRemote(name); !remote || !validName(name) {
			c.checkLocalQueue(at.key("queues").item(i), name)
		}
	}
	for i, topic := range g.Topics {
		if !validTopic(topic) || strings.HasPrefix(topic, "$") {
			at.key("topics").item(i).fail("%q cannot be published to; write a topic without +, # or a leading $", topic)
		}
	}
	if address, err := netip.ParseAddrPort(g.UDP); g.UDP != "" && (err != nil || address.Port() == 0) {
		at.key("udp").fail("is not ip:port; write it like 239.1.2.3:5000")
	}
}
