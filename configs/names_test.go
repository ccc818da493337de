package configs_test

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/txgate/txgate/configs"
)

func TestQueueLookup(t *testing.T) {
	c := parse(t, `
queues:
  "d*": {max_depth: 1}
  "devices.*": {max_depth: 2}
  "devices.*.log": {max_depth: 3}
  devices.main: {max_depth: 4}
`)
	type result struct {
		depth        int64
		declared, ok bool
	}
	for name, want := range map[string]result{
		"door": {1, false, true}, "devices.a": {2, false, true}, "devices.a.log": {3, false, true},
		"devices.main": {4, true, true}, "dead": {0, true, true}, "other": {}, "devices.*": {}, "devices.a/b": {}, "": {},
	} {
		var got result
		var q *configs.Queue
		if q, got.declared, got.ok = c.Queue(name); got.ok {
			got.depth = q.MaxDepth
		}
		equal(t, name, got, want)
	}
	open := configs.Default()
	q, declared, ok := open.Queue("anything")
	equal(t, "without a config", ok && !declared && q.MaxDeliveries == 10, true)
	_, _, ok = open.Queue("$internal")
	equal(t, "an internal queue", ok, false)
	equal(t, "max_deliveries of dead", open.Queues["dead"].MaxDeliveries, 0)
}

func TestRemoteLookup(t *testing.T) {
	c := parse(t, `
remotes:
  all: {url: "amqp://h", queues: ["*"], topics: ["#"]}
  erp: {url: "amqp://h", queues: ["erp.*"], topics: ["erp/#"]}
  one: {url: "amqp://h", queues: [erp.one], topics: ["erp/+/one"]}
`)
	for name, want := range map[string]string{"x": "all", "erp.x": "erp", "erp.one": "one", "dead": "", "$x": ""} {
		got, _ := c.QueueRemote(name)
		equal(t, name, got, want)
	}
	for topic, want := range map[string]string{"x": "all", "erp": "erp", "erp/a/one": "one", "/erp/a": "all", "$SYS/x": ""} {
		got, _ := c.TopicRemote(topic)
		equal(t, topic, got, want)
	}
}

func TestMatchNameAgreesWithRegexp(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	word := func(letters string) string {
		text := make([]byte, random.IntN(7))
		for i := range text {
			text[i] = letters[random.IntN(len(letters))]
		}
		return string(text)
	}
	for range 5000 {
		pattern, name := word("ab*"), word("ab")
		want := regexp.MustCompile("^" + strings.ReplaceAll(pattern, "*", ".*") + "$").MatchString(name)
		equal(t, pattern+" on "+name, configs.MatchName(pattern, name), want)
	}
}
