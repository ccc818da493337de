// Package remotetest is the one suite for every kind of remote. It puts the real
// gateway before a real server, breaks the link and each side during commits, and
// compares what the device was told with what the server then holds.
package remotetest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

// Remote is a running server, as the suite sees it.
type Remote struct {
	// Addr is the host:port that a gateway's proxy leads to.
	Addr string
	// URL is a remote's url, given the proxy's host:port.
	URL func(addr string) string
	// Atomic says that a transaction arrives exactly once. Otherwise a message may
	// come again after a fault, with the same id.
	Atomic bool
	// Steps are those of one commit. The last is the one after which the server
	// acts, and so is where Kills kills it.
	Steps []Step

	// NewQueue returns the name of an empty queue. It begins with QueuePrefix.
	NewQueue func(t *testing.T) string
	// TakeThrough removes a queue's messages, up to the first with the body last.
	TakeThrough func(t *testing.T, queue, last string) []Message
	// Restart kills the server, and starts it again.
	Restart func() error
}

// QueuePrefix begins the names of the queues that a gateway sends to the remote.
const QueuePrefix = "far."

// Step is a moment in a commit, known by some bytes on the wire.
type Step struct {
	Name    string
	Way     servertest.Direction
	Pattern string
}

// Text that the first and the last body of each transaction hold, for a Step.
// Between them lie more bytes than the proxy reads at once.
const (
	FirstBody = "[first]"
	LastBody  = "[last]"
)

// Message is a message that a server held.
type Message struct{ ID, Body string }

// Setup is how a gateway is configured.
type Setup struct {
	// Store is empty, or the line that gatewaytest.PostgresStore returns.
	Store string
	// Mode is the remote's mode.
	Mode string
}

// Gateway is a gateway whose remote, "far", lies behind a proxy.
type Gateway struct {
	*gatewaytest.Gateway
	Proxy *servertest.Proxy
}

// Start runs a gateway until the test ends. The config must hold its users and
// queues, and settings are further ones of the remote, such as "mode: forward".
func Start(t *testing.T, r *Remote, config string, settings ...string) *Gateway {
	t.Helper()
	proxy := servertest.NewProxy(t, r.Addr)
	return &Gateway{gatewaytest.Start(t, config+Config(r.URL(proxy.Addr), settings...)), proxy}
}

// Config is the `remotes` part of a config.
func Config(url string, settings ...string) string {
	return fmt.Sprintf("\nremotes:\n  far:\n    url: %q\n    queues: [\"%s*\"]\n    %s\n", url, QueuePrefix, strings.Join(settings, "\n    "))
}

// Settle sends a command as a device should, and returns its final reply: it
// waits out `pending`, and sends it again while the remote cannot be reached.
func Settle(t *testing.T, d *gatewaytest.Device, command string) gatewaytest.Reply {
	t.Helper()
	for deadline := time.Now().Add(servertest.Patience / 2); ; time.Sleep(20 * time.Millisecond) {
		d.Send(command)
		reply := Verdict(d)
		if !reply.Has("code=UNAVAILABLE") || reply.Has("op=commit") || time.Now().After(deadline) {
			return reply
		}
	}
}

// Verdict returns the next reply that is not `pending`.
func Verdict(d *gatewaytest.Device) gatewaytest.Reply {
	for {
		if reply := d.Reply(); !reply.Has("ok state=pending") {
			return reply
		}
	}
}

// Expect is Settle, and requires the words in the reply.
func Expect(t *testing.T, d *gatewaytest.Device, command, words string) gatewaytest.Reply {
	t.Helper()
	reply := Settle(t, d, command)
	if !reply.Has(words) {
		t.Fatalf("%.200q\n got: %.400s\nwant: %s", command, reply, words)
	}
	return reply
}
