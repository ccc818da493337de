// Package remotes tests the real gateway in front of real RabbitMQ and ActiveMQ
// servers. Each is started once; a test makes its own queues there.
package remotes

import (
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/remotetest"
	"github.com/txgate/txgate/queueside/servertest"
)

// Both brokers have these users. The gateway may use far.* and the topics under
// far/; alice may put, and bob may only publish.
const (
	gatewayUser = "gateway"
	// password needs escaping in a URL and in a STOMP header.
	password = `s3cret:\/@word`
)

// broker is a server, and what its own clients can do there.
type broker struct {
	remotetest.Remote
	scheme string
	// consume passes a queue's messages to more, and removes them, until it returns false.
	consume func(t *testing.T, queue string, more func(native) bool)
	// send puts messages on a queue, durably.
	send func(t *testing.T, queue string, messages ...native)
	// newSmallQueue returns a queue that fill makes full. Fill returns what it sent.
	newSmallQueue func(t *testing.T) string
	fill          func(t *testing.T, queue string) []string
	// spoil makes the broker refuse a small queue's messages, with the code that it returns.
	spoil func(t *testing.T, queue string) string
	// listen subscribes to a topic, in the broker's spelling, and returns how to get a body.
	listen func(t *testing.T, topic string) (next func() string)
}

// native is a message as the broker's own clients see it.
type native struct {
	id, body, contentType, corr, replyTo string
	priority                             int
	persistent, expires                  bool
	headers                              map[string]string
}

// complete adds what follows from the rest.
func (b *broker) complete() *broker {
	b.URL = func(addr string) string { return b.urlAs(gatewayUser, password, addr) }
	b.TakeThrough = func(t *testing.T, queue, last string) (all []remotetest.Message) {
		t.Helper()
		b.consume(t, queue, func(m native) bool {
			all = append(all, remotetest.Message{ID: m.id, Body: m.body})
			return m.body != last
		})
		return all
	}
	return b
}

func (b *broker) urlAs(user, password, addr string) string {
	return b.scheme + "://" + url.UserPassword(user, password).String() + "@" + addr
}

// start runs a gateway in which anyone may do anything.
func (b *broker) start(t *testing.T, settings ...string) *remotetest.Gateway {
	t.Helper()
	return remotetest.Start(t, &b.Remote, gatewaytest.Open, settings...)
}

// next removes a queue's next message.
func (b *broker) next(t *testing.T, queue string) (message native) {
	t.Helper()
	b.consume(t, queue, func(m native) bool {
		message = m
		return false
	})
	return message
}

// expect requires that a queue begins with these bodies, and removes them.
func (b *broker) expect(t *testing.T, queue string, want ...string) {
	t.Helper()
	var got []string
	b.consume(t, queue, func(m native) bool {
		got = append(got, m.body)
		return len(got) < len(want) && m.body == want[len(got)-1]
	})
	if !slices.Equal(got, want) {
		t.Fatalf("%s begins with\n     %.20q\nwant %.20q", queue, got, want)
	}
}

// expectOnly is expect, and requires that the gateway has sent nothing more.
func (b *broker) expectOnly(t *testing.T, d *gatewaytest.Device, queue string, want ...string) {
	t.Helper()
	remotetest.Expect(t, d, "put queue="+queue+" body=end", "ok state=committed")
	b.expect(t, queue, append(want, "end")...)
}

// eachBroker runs a test on both brokers at once.
func eachBroker(t *testing.T, test func(t *testing.T, b *broker)) {
	t.Run("rabbitmq", func(t *testing.T) {
		t.Parallel()
		test(t, needRabbitMQ(t).broker)
	})
	t.Run("activemq", func(t *testing.T) {
		t.Parallel()
		test(t, needActiveMQ(t).broker)
	})
}

var names atomic.Int64

func newName(prefix string) string { return fmt.Sprint(prefix, names.Add(1)) }

func numbered(prefix string, count int) (bodies []string) {
	for i := range count {
		bodies = append(bodies, fmt.Sprint(prefix, i))
	}
	return bodies
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const patience = servertest.Patience / 2

// relay leads a listener's connections to a target, and returns its address. Back
// copies what the target sends.
func relay(t *testing.T, listener net.Listener, target string, back func(client, server net.Conn)) string {
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if server, err := net.Dial("tcp", target); err == nil {
				go func() { io.Copy(server, client); server.Close() }()
				go func() { back(client, server); client.Close() }()
			}
		}
	}()
	return listener.Addr().String()
}
