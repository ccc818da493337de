//go:build linux

package limits_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/configs"
)

const (
	exceeded = "LIMIT_EXCEEDED"
	busy     = packets.ErrRefusedServerUnavailable
)

// trial lowers a limit only where its default would take long to reach.
type trial struct {
	name, limits string
	try          func(c *capped)
}

var commandTrials = []trial{
	{"message", "message: 1MiB", func(c *capped) {
		half := strings.Repeat("x", 512<<10)
		c.greedy.Expect("fragment msg=M part=1 queue=q body="+half, "ok")
		c.refuses(c.greedy, "fragment msg=M part=2 last body=x"+half, "TOO_LARGE", "limits.message")
		c.greedy.Expect("fragment msg=M part=2 last body="+half, "ok state=committed")
	}},
	{"operations", "", func(c *capped) {
		c.greedy.Expect("batch"+repeat(10_000, "\nput queue=q body=x"), "ok count=10000")
		c.refuses(c.greedy, "batch"+repeat(10_001, "\nput queue=q body=x"), exceeded, "limits.operations")
		c.refuses(c.greedy, "batch"+repeat(85_000, "\nput queue=q"), exceeded, "limits.operations")
		c.greedy.Expect("batch"+repeat(85_000, "\nput queue=q"), "error at=10001")
	}},
	{"commit", "", func(c *capped) {
		wide := "queues=q" + repeat(5000, ",q%d") + " body=" + strings.Repeat("x", 8000)
		c.refuses(c.greedy, "batch"+repeat(25, "\nmulticast "+wide), exceeded, "limits.commit")
		c.greedy.Expect("begin tx=T", "ok")
		for id := range 6 {
			c.greedy.Expect(fmt.Sprintf("multicast tx=T id=%d %s", id, wide), "ok")
		}
		c.refuses(c.greedy, "multicast tx=T id=last "+wide, exceeded, "limits.commit")
	}},
	{"parts", "parts: 3", func(c *capped) {
		c.refuses(c.greedy, "fragment msg=M part=2000000000 last body=x", exceeded, "limits.parts")
		c.greedy.Expect("begin tx=T", "ok")
		for msg := range 3 {
			c.greedy.Expect(fmt.Sprintf("fragment tx=T msg=%d part=2 body=x", msg), "ok")
		}
		c.refuses(c.greedy, "fragment tx=T msg=M part=2 body=x", exceeded, "limits.parts")
	}},
	{"open_transactions", "", func(c *capped) {
		for i := range 64 {
			c.greedy.Expect(fmt.Sprint("begin tx=", i), "ok")
			c.greedy.Send(fmt.Sprintf("get tx=%d id=1 queue=q wait=1h", i))
		}
		c.refuses(c.greedy, "begin tx=more", exceeded, "limits.open_transactions")
		c.refuses(c.greedy, "get tx=0 id=2 queue=q wait=1h", exceeded, "limits.open_transactions")
		c.as("greedy", "another").Expect("begin tx=T", "ok")
	}},
	{"user_transactions", "user_transactions: 2", func(c *capped) {
		c.greedy.Expect("begin tx=T", "ok")
		second := c.as("greedy", "second")
		second.Expect("fragment msg=M part=2 body=x", "ok")
		c.refuses(second, "begin tx=T", exceeded, "limits.user_transactions")
		c.modest.Expect("begin tx=T", "ok")
		c.greedy.Expect("commit tx=T", "ok")
		second.Expect("begin tx=T", "ok")
	}},
	{"waiting gets", "user_transactions: 5000", func(c *capped) {
		padded := " begin id=1 queue=q wait=1h" + strings.Repeat(" ", 1_000_000)
		for i := range 5 {
			c.greedy.Send(fmt.Sprint("get tx=", i, padded))
		}
		c.greedy.Expect("get tx=more"+padded, "error code="+exceeded)
	}},
	{"user_clients", "user_clients: 1", func(c *capped) {
		c.greedy.Expect("put id=1 queue=q", "ok")
		c.refuses(c.as("greedy", "second"), "put id=1 queue=q", exceeded, "limits.user_clients")
		c.greedy.Expect("put id=2 queue=q", "ok")
	}},
	{"user_staged", "user_staged: 1MiB", func(c *capped) {
		body := " body=" + strings.Repeat("x", 600<<10)
		c.greedy.Expect("put tx=T begin id=1 queue=q"+body, "ok")
		c.refuses(c.greedy, "fragment msg=M part=2"+body, exceeded, "limits.user_staged")
		c.modest.Expect("fragment msg=M part=2"+body, "ok")
		c.greedy.Expect("backout tx=T", "ok")
		c.greedy.Expect("fragment msg=M part=2"+body, "ok")
	}},
	{"user_queues", "", func(c *capped) {
		c.refuses(c.greedy, "multicast queues=q"+repeat(140_000, ",%d"), exceeded, "limits.user_queues")
		c.greedy.Expect("multicast queues=q"+repeat(9999, ",%d"), "ok")
		c.refuses(c.greedy, "put queue=more", exceeded, "limits.user_queues")
		c.modest.Expect("put queue=more", "ok")
		c.greedy.Expect("put queue=more", "ok")
	}},
	{"user_retained", "user_retained: 3", func(c *capped) {
		c.refuses(c.greedy, "batch"+repeat(4, "\npublish topic=t%d retain body=x"), exceeded, "limits.user_retained")
		c.greedy.Expect("batch"+repeat(3, "\npublish topic=t%d retain body=x"), "ok")
		c.greedy.Expect("publish topic=t0 retain body=replaced", "ok")
		c.refuses(c.greedy, "publish topic=more retain body=x", exceeded, "limits.user_retained")
		c.modest.Expect("publish topic=more retain body=x", "ok")
	}},
	{"user_instances", "user_instances: 3, instances: 4", func(c *capped) {
		c.refuses(c.greedy, "batch"+repeat(4, "\ncall service=sink app=%d"), exceeded, "limits.user_instances")
		c.greedy.Expect("batch"+repeat(3, "\ncall service=sink app=%d\ncall service=sink app=%d"), "ok")
		c.refuses(c.greedy, "call service=sink app=more", exceeded, "limits.user_instances")
		c.refuses(c.modest, "batch"+repeat(2, "\ncall service=sink app=%d"), exceeded, "limits.instances")
	}},
	{"nesting of JSON", "", func(c *capped) {
		nested := func(depth int) string {
			return `{"op":"put","queue":"q","body":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
		}
		for depth, want := range map[int]string{256: `"committed"`, 257: "256", 500_000: "256"} {
			if reply := c.greedy.Ask(nested(depth)); !strings.Contains(string(reply), want) {
				c.t.Errorf("at depth %d: %s, want %s", depth, reply, want)
			}
		}
	}},
	{"names", "", func(c *capped) {
		for form, most := range map[string]int{
			"put queue=%s": 256, "put queue=q id=%s": 256, "begin tx=%s": 256, "put queue=q session=%s": 256,
			"fragment tx=F begin part=2 msg=%s": 256, "publish topic=%s": 4096,
		} {
			c.greedy.Expect(fmt.Sprintf(form, strings.Repeat("n", most)), "ok")
			for _, length := range []int{most + 1, 1_000_000} {
				if reply := c.greedy.Expect(fmt.Sprintf(form, strings.Repeat("n", length)), "error"); len(reply) > 1000 {
					c.t.Errorf("%s: a refusal of %d bytes", form, len(reply))
				}
			}
		}
		c.as("greedy", strings.Repeat("n", 256)).Expect("put id=1 queue=q", "ok")
		c.as("greedy", strings.Repeat("n", 257)).Expect("put id=1 queue=q", "error code=BAD_COMMAND")
	}},
	{"properties", "", func(c *capped) {
		c.greedy.Expect("put queue=q p.a="+strings.Repeat("x", 32_000), "ok")
		c.greedy.Expect("put queue=q"+repeat(90_000, " p.%d=x"), "error code=TOO_LARGE")
	}},
}

var brokerTrials = []trial{
	{"packet", "", func(c *capped) {
		// These claim more than the cap together, and send nothing.
		for i := range 400 {
			c.wantConnack("greedy", fmt.Sprint(i), packets.Accepted).Write([]byte{0x30, 0x80, 0x80, 0x3f, 0})
		}
		huge := c.wantConnack("greedy", "huge", packets.Accepted)
		huge.Write([]byte{0x30, 0xff, 0xff, 0xff, 0x7f})
		c.wantHangUp(huge)
		c.WaitLog("limits.packet")
		c.greedy.Expect("put queue=q body="+strings.Repeat("x", 1<<20-100), "ok")
	}},
	{"subscriptions", "user_subscriptions: 1500", func(c *capped) {
		c.park("wide", strings.Fields(repeat(50_000, "t/%d "))...)
		c.WaitLog("limits.subscriptions")
		c.park("second", strings.Fields(repeat(600, "t/%d "))...)
		c.WaitLog("limits.user_subscriptions")
		if c.greedy.TrySubscribe("more") {
			c.t.Error("one more subscription was granted")
		}
	}},
	{"user_sessions", "user_sessions: 2", func(c *capped) {
		c.park("stored", "t")
		c.wantConnack("greedy", "more", busy)
		c.WaitLog("limits.user_sessions")
		c.wantConnack("greedy", "stored", packets.Accepted)
	}},
	{"connections", "connections: 20", func(c *capped) {
		for i := range 17 {
			c.wantConnack("greedy", fmt.Sprint(i), packets.Accepted)
		}
		c.wantConnack("greedy", "more", busy)
		c.WaitLog("limits.user_connections")
		c.wantConnack("modest", "last", packets.Accepted)
		c.wantConnack("modest", "more", busy)
		c.WaitLog("limits.connections")
	}},
	{"pending_connections", "pending_connections: 20", func(c *capped) {
		for range 60 {
			c.dial(c.MQTT)
		}
		c.WaitLog("limits.pending_connections")
	}},
	{"http_connections", "http_connections: 20", func(c *capped) {
		for range 20 {
			defer c.dial(c.HTTP).Close()
		}
		c.wantHangUp(c.dial(c.HTTP))
		c.WaitLog("limits.http_connections")
	}},
	{"failed_logins", "", func(c *capped) {
		for guess := range 25 {
			want := byte(packets.ErrRefusedBadUsernameOrPassword)
			if guess >= 20 {
				want = busy
			}
			if _, code := c.connect("greedy", fmt.Sprint(guess), "guesser", false); code != want {
				c.t.Fatalf("guess %d got code %d, want %d", guess, code, want)
			}
		}
		c.WaitLog("limits.failed_logins")
		c.wantConnack("greedy", "known", packets.Accepted)
	}},
	{"session_messages", "session_messages: 3, session_bytes: 1KiB", func(c *capped) {
		c.park("many", "many")
		c.park("large", "large")
		c.greedy.Expect("batch"+repeat(4, "\npublish topic=many body=%d")+repeat(2, "\npublish topic=large body=%d"+strings.Repeat("x", 600)), "ok")
		if dead := c.greedy.Drain("dead"); len(dead) != 2 || dead[0] != "3" || dead[1][0] != '1' {
			c.t.Errorf("the dead letters are %.10q", dead)
		}
	}},
	{"fan-out to stored sessions", "", func(c *capped) {
		// The copies would come to more than twice the cap.
		const sessions, messages = 400, 120
		for i := range sessions {
			c.park(fmt.Sprint(i), "news")
		}
		c.greedy.Expect("batch"+repeat(messages, "\npublish topic=news body=%d:"+strings.Repeat("x", 8000)), "ok")
		c.greedy.Publish("news", fmt.Sprint(messages, ":"))
		reader := c.as("greedy", "reader", gatewaytest.Persistent("0"))
		for i := range messages + 1 {
			if got := string(reader.Next().Payload()); !strings.HasPrefix(got, fmt.Sprint(i, ":")) {
				c.t.Fatalf("message %d is %.20q", i, got)
			}
		}
	}},
}

func TestLimitsUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	for _, trial := range slices.Concat(commandTrials, brokerTrials) {
		t.Run(trial.name, func(t *testing.T) {
			t.Parallel()
			c := start(t, trial.limits)
			c.capMemory()
			trial.try(c)
			c.modest.Expect("put id=last queue=dead", "ok")
			c.Stop()
		})
	}
}

func TestEveryLimitIsTried(t *testing.T) {
	tried := " store: user_connections: " // in the storage tests, and with connections
	for _, trial := range slices.Concat(commandTrials, brokerTrials) {
		tried += trial.name + ": " + trial.limits + " "
	}
	for field := range reflect.TypeFor[configs.Limits]().Fields() {
		if setting := field.Tag.Get("yaml"); !strings.Contains(tried, " "+setting+":") {
			t.Errorf("no trial of limits.%s", setting)
		}
	}
}
