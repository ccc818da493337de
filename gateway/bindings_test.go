package gateway

import (
	"slices"
	"testing"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside"
)

func TestBindingsMatchAsMQTTSays(t *testing.T) {
	matches := map[string][]string{
		"a":     {"#", "+", "a", "a/#"},
		"a/b":   {"#", "+/b", "a/#", "a/+", "a/+/#"},
		"a/":    {"#", "a/#", "a/+", "a/+/#"},
		"a/b/c": {"#", "a/#", "a/+/#"},
		"/b":    {"#", "+/b"},
		"$x/b":  {"$x/#"},
	}
	filters := []string{"#", "$x/#", "+", "+/b", "a", "a/#", "a/+", "a/+/#"}
	queues := map[string]*configs.Queue{}
	for _, filter := range filters {
		queues[filter] = &configs.Queue{Topics: []string{filter}}
	}
	bound := newBindings(queues)
	for topic, want := range matches {
		var got []string
		bound.match(topic, func(queue string) { got = append(got, queue) })
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%q is bound by %q, want %q", topic, got, want)
		}
		for _, filter := range filters {
			if queueside.TopicMatches(filter, topic) != slices.Contains(want, filter) {
				t.Errorf("TopicMatches(%q, %q) is wrong", filter, topic)
			}
		}
	}
}
