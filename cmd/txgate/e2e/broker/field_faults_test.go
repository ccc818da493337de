package broker_test

// Each test here is something that has hurt the users of other brokers.

import (
	"bufio"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	mqtt "github.com/txgate/txgate/mqttside/broker/mqtttest"
	"github.com/txgate/txgate/queueside/servertest"
)

// ESP-MQTT resends on a live connection without DUP, and others under a new packet id.
func TestFieldOnlyTheCommandsIDIdentifiesARepeat(t *testing.T) {
	g := start(t, gatewaytest.Open)
	c := g.connect(mqtt.Level(4)).Subscribe(1, responses)
	send := func(packetID uint16, dup bool, command string) {
		c.Send(&packets.Publish{Topic: commands, QoS: 1, PacketID: packetID, Duplicate: dup, Payload: []byte(command)})
		mqtt.Expect[*packets.Puback](c)
	}
	send(5, false, "put id=1 queue=q body=a")
	send(5, false, "put id=1 queue=q body=a")
	send(6, false, "put id=1 queue=q body=a")
	send(6, true, "put id=2 queue=q body=b")
	const repeat = "ok op=put id=1 state=committed count=1 duplicate=true"
	c.Gets("ok op=put id=1 state=committed count=1", repeat, repeat, "ok op=put id=2 state=committed count=1")
	g.connect().Subscribe(1, "/proxy/queues/q").Gets("a", "b")
}

// PubSubClient publishes at QoS 0 only, and drops packets over 256 bytes.
func TestFieldQoS0DeviceWithSmallPackets(t *testing.T) {
	g := start(t, gatewaytest.Open)
	c := g.connect(mqtt.Level(4)).Subscribe(0, responses)
	ask := func(command, words string) gatewaytest.Reply {
		c.Send(message(commands, command, 0))
		reply := gatewaytest.Reply(c.Receive().Payload)
		if len(c.Last) > 256 || !reply.Has(words) {
			t.Fatalf("%s: got %q in %d bytes, want %s", command, reply, len(c.Last), words)
		}
		return reply
	}
	ask("put tx=X begin id=1 queue=out body=a", "ok")
	ask("commit tx=X count=2", "error code=COUNT_MISMATCH") // The second put was lost.
	ask("put tx=X id=2 queue=out "+strings.Repeat("k", 200)+"=1", "error code=BAD_COMMAND")
	ask("put tx=X id=2 queue=out body=b", "ok")
	ask("commit tx=X count=2", "ok state=committed")

	want := strings.Repeat("0123456789", 100)
	g.connect().Publish("/proxy/queues/in", want)
	first := ask("get tx=G begin id=1 queue=in max=230", "ok more=true")
	got := first.Body()
	for len(got) < len(want) {
		got += ask(fmt.Sprintf("read tx=G message_id=%s offset=%d max=230", first.Field("message_id"), len(got)), "ok").Body()
	}
	equal(t, "body", got, want)
}

// AT commands cannot carry quotes or commas, and one modem caps topics at 64 bytes.
func TestFieldModemWithAShortPrefix(t *testing.T) {
	g := start(t, gatewaytest.Open+"mqtt: {prefix: g}")
	c := g.connect(mqtt.Level(4)).Subscribe(1, "g/responses/m")
	c.Publish("g/commands/m/put/queue=q/id=1", "21.5")
	c.Gets("ok op=put id=1 state=committed count=1")
	c.Subscribe(1, "g/queues/q").Gets("21.5")
}

func TestFieldToolsStripTheLeadingSlash(t *testing.T) {
	g := start(t, "queues: {q: {}}\nusers:\n"+user("al", everything)+user("eve", `publish: ["#"], subscribe: ["#"]`))
	eve := g.connect(as("eve")).Subscribe(1, "#")
	for _, listens := range []string{"/proxy", "proxy"} {
		for _, sends := range []string{"/proxy", "proxy"} {
			c := g.connect(as("al")).Subscribe(1, listens+"/responses/d")
			c.Publish(sends+"/commands/d", "put queue=q body=x")
			equal(t, "topic of the reply", c.Take().Topic, listens+"/responses/d")
			c.Quiet()
			c.Leave()
		}
		equal(t, "forged reply", eve.TryPublish(mqtt.Message(listens+"/responses/d", "")), notAuthorized)
		equal(t, "put", eve.TryPublish(mqtt.Message(listens+"/queues/q", "")), notAuthorized)
		equal(t, "get", eve.TrySubscribe(packets.SubOptions{Topic: listens + "/queues/q", QoS: 1}, 0), notAuthorized)
	}
	eve.Quiet()
}

func TestFieldMQTT31AndBridgeLevelsConnect(t *testing.T) {
	g := start(t, gatewaytest.Open)
	old := g.connect(mqtt.Level(3))
	old.Write([]byte{0x8A, 6, 0, 1, 0, 1, 't', 1}) // MQTT 3.1 sets DUP on a repeated SUBSCRIBE.
	mqtt.Expect[*packets.Suback](old)
	for _, level := range []byte{131, 132} {
		bridge := g.connect(mqtt.Level(level))
		bridge.TrySubscribe(packets.SubOptions{Topic: "t", QoS: 1}, 0)
		bridge.Publish("t", "not echoed")
		old.PublishAll(retained("t", ""))
		equal(t, "RETAIN", bridge.Holds("")[0].Retain, true)
		old.Gets("not echoed", "")
	}
}

func TestFieldRetainedCommandNeverRuns(t *testing.T) {
	g := start(t, gatewaytest.Open)
	c := g.connect().Subscribe(1, responses)
	c.PublishAll(retained(commands, "put queue=q body=x"))
	contains(t, string(c.Take().Payload), "code=BAD_COMMAND")
	g.Restart()
	g.connect().Subscribe(1, "#", responses, "/proxy/queues/q").Quiet()
}

func TestFieldWildcardBypassesNoReadRule(t *testing.T) {
	g := start(t, "queues: {q: {}}\nusers:\n"+user("al", everything)+user("eve", `subscribe: ["a/#"], deny: {subscribe: [a/secret]}`))
	filters := []string{"#", "+/+", "$share/g/#"}
	g.connect(as("eve"), mqtt.Persistent("stored")).Subscribe(1, "#").Leave()
	var live []*mqtt.Client
	for _, filter := range filters {
		live = append(live, g.connect(as("eve")).Subscribe(1, filter, "/proxy/responses/#"))
	}
	al := g.connect(as("al"))
	al.PublishAll(retained("a/secret", "denied"), retained("b/x", "not granted"), retained("a/open", "open"))
	al.Publish(commands, "put queue=q body=x")
	for _, c := range append(live, g.connect(as("eve"), mqtt.Persistent("stored")), g.connect(as("eve")).Subscribe(1, "#")) {
		c.Gets("open")
	}
}

func TestFieldStuckSubscribersDelayNobodyAndLoseNothing(t *testing.T) {
	g := start(t, gatewaytest.Open)
	var stuck []*mqtt.Client
	for qos := range byte(2) {
		c := g.connect(mqtt.Level(4)).Subscribe(qos, "t")
		must(t, c.Conn.(*net.TCPConn).SetReadBuffer(64<<10))
		stuck = append(stuck, c)
	}
	// Neither reads until 12 MiB have gone by, which is more than the sockets hold.
	healthy, source := g.connect(mqtt.Level(4)).Subscribe(1, "t"), g.connect()
	var all []string
	for _, n := range numbers(96) {
		all = append(all, n+strings.Repeat("x", 128<<10))
		source.Publish("t", all[len(all)-1])
		healthy.Acknowledge(healthy.Holds(all[len(all)-1])...)
	}
	for _, c := range stuck {
		c.Gets(all...)
	}
}

func TestFieldFiveThousandDevicesReconnectAtOnce(t *testing.T) {
	const devices = 5000
	t.Parallel()
	g := gatewaytest.New(t, "password_file: passwd")
	var passwd strings.Builder
	for n := range devices {
		fmt.Fprintf(&passwd, "device%d:%s\n", n, secretHash)
	}
	g.WriteFile("passwd", passwd.String())
	g.Start()

	began, results := time.Now(), make(chan string)
	for n := range devices {
		name, level := fmt.Sprint("device", n), byte(4+n%2)
		hello := mqtt.Encode(level, mqtt.Hello(mqtt.Level(level), as(name), mqtt.Persistent(name)))
		go func() { results <- greet(t, g.MQTT, level, hello) }()
	}
	var failures []string
	for range devices {
		if failure := <-results; failure != "" {
			failures = append(failures, failure)
		}
	}
	t.Logf("all were answered in %v", time.Since(began))
	if len(failures) > 0 {
		t.Errorf("%d did not get in: %.400q", len(failures), slices.Compact(failures))
	}
}

// greet connects until the test ends, and returns what went wrong, if anything.
// On a machine so slow that its turn does not come in a minute, it is told "busy"
// and tries again, as a device would.
func greet(t *testing.T, addr string, level byte, hello []byte) (failure string) {
	began := time.Now()
	conn, err := net.DialTimeout("tcp", addr, servertest.Patience)
	if err != nil {
		return err.Error()
	}
	t.Cleanup(func() { conn.Close() })
	conn.SetDeadline(time.Now().Add(servertest.Patience))
	conn.Write(hello)
	pk, err := mqtt.Decode(level, bufio.NewReaderSize(conn, 64))
	switch connack, ok := pk.(*packets.Connack); {
	case ok && connack.ReasonCode == 0:
		return ""
	case ok && time.Since(began) >= time.Minute && (connack.ReasonCode == serverBusy || connack.ReasonCode == 3):
		conn.Close()
		return greet(t, addr, level, hello)
	}
	return fmt.Sprint(pk, err)
}
