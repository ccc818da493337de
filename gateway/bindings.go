package gateway

import (
	"maps"
	"slices"
	"strings"

	"github.com/txgate/txgate/configs"
)

// bindings finds the queues that are bound to a topic. It is a tree of the
// filters' levels, so its cost does not grow with the number of queues.
type bindings struct {
	queues []string
	levels map[string]*bindings
}

func newBindings(queues map[string]*configs.Queue) *bindings {
	root := &bindings{}
	for _, queue := range slices.Sorted(maps.Keys(queues)) {
		for _, filter := range queues[queue].Topics {
			node := root
			for level := range strings.SplitSeq(filter, "/") {
				if node.levels == nil {
					node.levels = map[string]*bindings{}
				}
				if node.levels[level] == nil {
					node.levels[level] = &bindings{}
				}
				node = node.levels[level]
			}
			node.queues = append(node.queues, queue)
		}
	}
	return root
}

// match visits each queue once for every filter of it that matches. A leading
// wildcard does not match a topic that begins with '$' [MQTT-4.7.2-1].
func (b *bindings) match(topic string, visit func(queue string)) {
	b.descend(topic, !strings.HasPrefix(topic, "$"), visit)
}

func (b *bindings) descend(topic string, wildcards bool, visit func(string)) {
	level, rest, more := strings.Cut(topic, "/")
	children := [...]*bindings{b.levels[level], nil}
	if wildcards {
		b.levels["#"].each(visit)
		children[1] = b.levels["+"]
	}
	for _, child := range children {
		switch {
		case child == nil:
		case more:
			child.descend(rest, true, visit)
		default:
			child.each(visit)
			child.levels["#"].each(visit)
		}
	}
}

func (b *bindings) each(visit func(string)) {
	if b != nil {
		for _, queue := range b.queues {
			visit(queue)
		}
	}
}
