package clients

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

const commands, responses = "/proxy/commands/d", "/proxy/responses/d"

func TestAReplyHasTheCommandsQoSUpToOneAndIsNotRetained(t *testing.T) {
	g := start(t)
	listener := g.Device("other", bob)
	listener.Subscribe(responses)
	for qos, want := range map[string]byte{"0": 0, "1": 1, "2": 1} {
		output(t, mosquitto(t, g, "mosquitto_pub", "311", "-q", qos, "-t", commands, "-m", "begin tx="+qos))
		if m := listener.Next(); m.Qos() != want || m.Retained() {
			t.Errorf("a command at QoS %s: a reply at %d, retained %v", qos, m.Qos(), m.Retained())
		}
	}
	g.Device("d", bob).Expect("status tx=0", "op=status") // No earlier reply comes first.
}

func TestARetainedCommandIsRefused(t *testing.T) {
	g := start(t)
	d := g.Device("d", bob)
	output(t, mosquitto(t, g, "mosquitto_pub", "311", "-q", "1", "-r", "-t", commands, "-m", "put id=1 queue=destination body=x"))
	if reply := d.Reply(); !reply.Has("error code=BAD_COMMAND") || !strings.Contains(reply.Body(), "retain") {
		t.Errorf("got %s", reply)
	}
	if got := d.Drain("destination"); got != nil {
		t.Errorf("the queue holds %q", got)
	}
}

func TestAWillMayBeACommand(t *testing.T) {
	g := start(t)
	d := g.Device("d", bob)
	d.Expect("put tx=X begin id=1 queue=destination body=never", "ok")
	d.Expect("publish topic=/happy/ready retain body=x", "ok")
	dying := mosquitto(t, g, "mosquitto_sub", "311", "-t", "/happy/ready", "--will-topic", commands, "--will-payload", "backout tx=X")
	out, _ := dying.StdoutPipe()
	if err := dying.Start(); err != nil {
		t.Fatal(err)
	}
	out.Read(make([]byte, 1)) // It is connected.
	dying.Process.Kill()
	dying.Wait()
	if reply := d.Reply(); !reply.Has("ok op=backout tx=X state=backed_out") {
		t.Errorf("got %s", reply)
	}
}

func TestARefusedPublishIsNeverASuccess(t *testing.T) {
	g := start(t)
	for _, topic := range []string{"/happy/christmas/secret", "/proxy/queues/locked", responses} {
		for version, want := range map[string]string{"311": "connection was lost", "5": "Not authorized"} {
			result := gatewaytest.Finish(t, mosquitto(t, g, "mosquitto_pub", version, "-q", "1", "-t", topic, "-m", "x"))
			if !strings.Contains(result.Stderr, want) {
				t.Errorf("%s in MQTT %s: %+v, want %q", topic, version, result, want)
			}
		}
	}
	g.WaitLog("SECURITY_ERROR_PUBLISH_NOT_ALLOWED", "Ask for the publish right")
}

func TestAQueueIsNotConsumedAtQoS0(t *testing.T) {
	g := start(t)
	d := g.Device("d", bob)
	d.Expect("put queue=destination body=kept", "ok")
	result := gatewaytest.Finish(t, mosquitto(t, g, "mosquitto_sub", "311", "-q", "0", "-t", "/proxy/queues/destination", "-C", "1"))
	if got := d.Drain("destination"); !strings.Contains(result.Stderr, "denied") || !slices.Equal(got, []string{"kept"}) {
		t.Errorf("%+v, and the queue holds %q", result, got)
	}
	g.WaitLog("QoS 1")
}

func TestTheResponseTopicNeedsTheRightToPublish(t *testing.T) {
	g := start(t)
	d := g.Device("d", bob)
	d.Subscribe("/happy/#")
	for _, topic := range []string{"/happy/christmas/secret", "/happy/replies"} {
		output(t, mosquitto(t, g, "mosquitto_pub", "5", "-q", "1", "-t", commands, "-D", "publish", "response-topic", topic, "-m", "begin tx=X"))
	}
	if reply, m := d.Reply(), d.Next(); !reply.Has("ok op=begin") || m.Topic() != "/happy/replies" {
		t.Errorf("got %s, and a message on %s", reply, m.Topic())
	}
}

func TestAnotherPrefixAndACleanStop(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, gatewaytest.Open+"mqtt: {prefix: site/gw}\n")
	reply := output(t, program(t, "mosquitto_rr", "-h", "127.0.0.1", "-p", servertest.Port(g.MQTT),
		"-t", "/site/gw/commands/d", "-e", "/site/gw/responses/d", "-m", "put id=1 queue=q body=x"))
	if reply != "ok op=put id=1 state=committed count=1" {
		t.Errorf("got %s", reply)
	}
	for _, path := range []string{"/healthz", "/readyz"} {
		response, err := http.Get(g.URL(path))
		if err != nil || response.StatusCode != http.StatusOK {
			t.Fatalf("%s: %v, %v", path, response, err)
		}
		response.Body.Close()
	}
	g.Stop()
}
