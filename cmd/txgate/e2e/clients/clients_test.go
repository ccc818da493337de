// Package clients talks to the real binary through other people's MQTT clients.
package clients

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

var protocolVersions = []string{"31", "311", "5"}

func start(t *testing.T) *gatewaytest.Gateway {
	t.Parallel()
	return gatewaytest.Start(t, fmt.Sprintf(`
queues: {"*": {}}
users:
  bob:
    password: %q
    put: ["destination*"]
    get: ["destination*"]
    publish: ["/happy/#"]
    subscribe: ["/happy/#"]
    deny: {publish: [/happy/christmas/secret]}
`, gatewaytest.Hash("secret")))
}

var bob = gatewaytest.Login("bob", "secret")

func program(t *testing.T, name string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), servertest.Patience/2)
	t.Cleanup(cancel)
	return exec.CommandContext(ctx, servertest.Need(t, name), args...)
}

func mosquitto(t *testing.T, g *gatewaytest.Gateway, tool, version string, args ...string) *exec.Cmd {
	login := []string{"-h", "127.0.0.1", "-p", servertest.Port(g.MQTT), "-u", "bob", "-P", "secret", "-V", version}
	return program(t, tool, append(login, args...)...)
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	result := gatewaytest.Finish(t, cmd)
	if result.Status != 0 || result.Stderr != "" {
		t.Fatalf("%v: %+v", cmd.Args, result)
	}
	return strings.TrimSuffix(result.Stdout, "\n")
}

func TestReferenceConversationWithMosquittoRR(t *testing.T) {
	for _, version := range protocolVersions {
		t.Run(version, func(t *testing.T) {
			g := start(t)
			watcher := g.Device("watcher", bob)
			watcher.Subscribe("/happy/#")
			for _, turn := range [][2]string{
				{"put tx=X begin id=1 queue=destinationqueue body=Hello", "ok op=put id=1 tx=X state=open count=1"},
				{"put tx=Y begin id=2 queue=destinationqueue2 body=Hello", "ok op=put id=2 tx=Y state=open count=1"},
				{"publish tx=X id=3 topic=/happy/christmas body=Hello", "ok op=publish id=3 tx=X state=open count=2"},
				{"commit tx=X", "ok op=commit tx=X state=committed count=2"},
				{
					"publish tx=Y id=4 topic=/happy/christmas/secret body=Hello",
					"error op=publish id=4 tx=Y state=open count=1 code=SECURITY_ERROR_PUBLISH_NOT_ALLOWED",
				},
				{"backout tx=Y", "ok op=backout tx=Y state=backed_out"},
			} {
				reply := output(t, mosquitto(t, g, "mosquitto_rr", version,
					"-t", "/proxy/commands/producer1", "-e", "/proxy/responses/producer1", "-m", turn[0]))
				if got := gatewaytest.Reply(reply).Line(); got != turn[1] {
					t.Fatalf("%s\n got: %s\nwant: %s", turn[0], got, turn[1])
				}
			}
			watcher.Publish("/happy/end", "")
			seen := []string{watcher.Next().Topic(), watcher.Next().Topic()}
			seen = slices.Concat(seen, watcher.Drain("destinationqueue"), watcher.Drain("destinationqueue2"))
			if want := []string{"/happy/christmas", "/happy/end", "Hello"}; !slices.Equal(seen, want) {
				t.Errorf("saw %q, want %q", seen, want)
			}
		})
	}
}

func TestMosquittoPubAndSubUseAQueue(t *testing.T) {
	for _, version := range protocolVersions {
		t.Run(version, func(t *testing.T) {
			g := start(t)
			for _, qos := range []string{"1", "2"} {
				output(t, mosquitto(t, g, "mosquitto_pub", version, "-q", qos, "-t", "/proxy/queues/destination", "-m", "qos"+qos))
			}
			output(t, mosquitto(t, g, "mosquitto_pub", version, "-q", "1", "-t", "proxy/commands/d/put/queue=destination/id=1", "-m", "topic"))
			g.Restart()
			got := output(t, mosquitto(t, g, "mosquitto_sub", version, "-q", "1", "-t", "/proxy/queues/destination", "-C", "3"))
			if want := "qos1\nqos2\ntopic"; got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestMQTT5PropertiesCrossTheGateway(t *testing.T) {
	g := start(t)
	reply := output(t, mosquitto(t, g, "mosquitto_rr", "5", "-t", "/proxy/commands/d", "-e", "/proxy/responses/elsewhere",
		"-D", "publish", "correlation-data", "ticket", "-D", "publish", "user-property", "colour", "red",
		"-F", "%t %D %p", "-m", "put id=1 queue=destination type=text/plain corr=7 p.from=alice body=x"))
	if want := "/proxy/responses/elsewhere ticket ok op=put id=1 state=committed"; !strings.HasPrefix(reply, want) {
		t.Errorf("got %q, want %q", reply, want)
	}
	got := gatewaytest.Reply(output(t, mosquitto(t, g, "mosquitto_sub", "5", "-q", "1", "-t", "/proxy/queues/destination", "-C", "1", "-F", "%C %D %P %p")))
	if !got.Has("text/plain 7 colour:red from:bob x") || got.Has("from:alice") {
		t.Errorf("the subscriber got %q", got)
	}
}

// libmosquitto drops its connection at a property with a line end, which would
// keep the message, and all behind it, from ever being consumed.
func TestMosquittoSubTakesAnyProperty(t *testing.T) {
	g := start(t)
	g.Device("d", bob).Expect("put queue=destination p.note=two%0Alines type=a%09b corr=%00 body=x", "ok")
	if got := output(t, mosquitto(t, g, "mosquitto_sub", "5", "-q", "1", "-t", "/proxy/queues/destination", "-C", "1")); got != "x" {
		t.Errorf("got %q", got)
	}
}

func TestPythonPaho(t *testing.T) {
	for _, version := range protocolVersions {
		t.Run(version, func(t *testing.T) {
			const python = "/usr/bin/python3"
			if program(t, python, "-c", "import paho.mqtt.client").Run() != nil {
				servertest.Missing(t, "python3-paho-mqtt is not installed")
			}
			g := start(t)
			output(t, program(t, python, "testdata/device.py", servertest.Port(g.MQTT), version))
			if got := g.Device("d", bob).Drain("destination.done"); !slices.Equal(got, []string{"5120 bytes"}) {
				t.Errorf("the worker left %q", got)
			}
		})
	}
}
