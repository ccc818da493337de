package bridge

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
)

func TestEachWantedTopicMatchesOneSubscription(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	levels := func(choices ...string) string {
		picked := make([]string, 1+random.IntN(3))
		for i := range picked {
			picked[i] = choices[random.IntN(len(choices))]
		}
		return strings.Join(picked, "/")
	}
	prefix := wire.NewPrefix("p")
	for range 300 {
		capture := map[string]string{}
		for range 1 + random.IntN(4) {
			capture[levels("a", "p", "$s", "commands", "+", "+")+[]string{"", "/#"}[random.IntN(2)]] = "q"
		}
		filters := subscriptions(prefix, capture)
		for range 50 {
			topic := levels("a", "p", "$s", "commands", "other")
			wanted := prefix.Classify(topic).Kind == wire.Commands
			for filter := range capture {
				wanted = wanted || queueside.TopicMatches(filter, topic)
			}
			matches := 0
			for _, filter := range filters {
				if queueside.TopicMatches(filter, topic) {
					matches++
				}
			}
			if matches > 1 || wanted && matches == 0 {
				t.Fatalf("%s matches %d of %q, for %v", topic, matches, filters, capture)
			}
		}
	}
}
