//go:build linux

// Package limits_test takes each limit to its edge and beyond, in a gateway that
// the kernel gives little memory.
package limits_test

import (
	"debug/buildinfo"
	"fmt"
	"net"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"
	"golang.org/x/sys/unix"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

const (
	// memoryCap is what a gateway may take beyond what it has when it is ready.
	memoryCap = 160 << 20
	// raceFactor allows for the race detector's own memory.
	raceFactor = 5
)

// config has the users greedy and modest. Nobody answers at its service.
func config(t testing.TB, limits string) string {
	sink, err := net.ListenPacket("udp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { sink.Close() })
	return fmt.Sprintf(`
limits: {%s}
queues: {"*": {}}
services: {sink: {url: "udp://%s"}}
users:
  greedy: &user {password: %q, put: ["*"], get: ["*"], publish: ["#"], subscribe: ["#"], call: ["*"], admin: true}
  modest: *user
`, limits, sink.LocalAddr(), gatewaytest.Hash(password))
}

const password = "secret"

type capped struct {
	*gatewaytest.Gateway
	t testing.TB
	// greedy is a device of the user who goes too far, and modest one of another user.
	greedy, modest *gatewaytest.Device
}

func start(t testing.TB, limits string) *capped {
	c := &capped{Gateway: gatewaytest.Start(t, config(t, limits)), t: t}
	c.greedy, c.modest = c.as("greedy", "device"), c.as("modest", "device")
	return c
}

func (c *capped) capMemory() {
	info, err := buildinfo.ReadFile(gatewaytest.Binary(c.t))
	check(c.t, err)
	allowed := uint64(memoryCap)
	if slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		allowed *= raceFactor
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.Process.PID()))
	check(c.t, err)
	allowed += uint64(number(c.t, status, `VmData:\s*(\d+) kB`)) << 10
	check(c.t, unix.Prlimit(c.Process.PID(), unix.RLIMIT_DATA, &unix.Rlimit{Cur: allowed, Max: allowed}, nil))
}

func (c *capped) as(user, name string, options ...gatewaytest.Option) *gatewaytest.Device {
	return c.Device(name, append(options, gatewaytest.Login(user, password))...)
}

// refuses wants a refusal that names the setting to raise.
func (c *capped) refuses(d *gatewaytest.Device, command, code, setting string) {
	c.t.Helper()
	if reply := d.Expect(command, "error code="+code); !strings.Contains(reply.Body(), setting) {
		c.t.Errorf("the refusal does not name %s: %s", setting, reply)
	}
}

func (c *capped) dial(address string) net.Conn {
	conn, err := net.Dial("tcp", address)
	check(c.t, err)
	c.t.Cleanup(func() { conn.Close() })
	conn.SetDeadline(time.Now().Add(servertest.Patience / 2))
	return conn
}

// connect returns the code of the CONNACK.
func (c *capped) connect(user, password, id string, persistent bool) (net.Conn, byte) {
	c.t.Helper()
	conn, hello := c.dial(c.MQTT), packets.NewControlPacket(packets.Connect).(*packets.ConnectPacket)
	hello.ProtocolName, hello.ProtocolVersion, hello.ClientIdentifier, hello.CleanSession = "MQTT", 4, id, !persistent
	hello.UsernameFlag, hello.Username, hello.PasswordFlag, hello.Password = true, user, true, []byte(password)
	check(c.t, hello.Write(conn))
	answer, err := packets.ReadPacket(conn)
	check(c.t, err)
	return conn, answer.(*packets.ConnackPacket).ReturnCode
}

func (c *capped) wantConnack(user, id string, want byte) net.Conn {
	c.t.Helper()
	conn, code := c.connect(user, password, id, true)
	if code != want {
		c.t.Fatalf("%s as %s got code %d, want %d", id, user, code, want)
	}
	return conn
}

// park leaves a stored session with subscriptions, and nobody connected to it.
func (c *capped) park(id string, filters ...string) {
	c.t.Helper()
	conn, request := c.wantConnack("greedy", id, packets.Accepted), packets.NewControlPacket(packets.Subscribe).(*packets.SubscribePacket)
	request.MessageID, request.Topics, request.Qoss = 1, filters, slices.Repeat([]byte{1}, len(filters))
	check(c.t, request.Write(conn))
	_, err := packets.ReadPacket(conn)
	check(c.t, err)
	check(c.t, packets.NewControlPacket(packets.Disconnect).Write(conn))
	c.wantHangUp(conn)
}

func (c *capped) wantHangUp(conn net.Conn) {
	c.t.Helper()
	if n, err := conn.Read(make([]byte, 1)); n > 0 || os.IsTimeout(err) {
		c.t.Fatalf("the gateway did not hang up: %v", err)
	}
}

// repeat joins n copies of a format, each with its number for every %d.
func repeat(n int, format string) string {
	var all strings.Builder
	for i := range n {
		all.WriteString(strings.ReplaceAll(format, "%d", strconv.Itoa(i)))
	}
	return all.String()
}

func number(t testing.TB, text []byte, pattern string) float64 {
	match := regexp.MustCompile(pattern).FindSubmatch(text)
	if match == nil {
		t.Fatalf("no %q in:\n%s", pattern, text)
	}
	n, err := strconv.ParseFloat(string(match[1]), 64)
	check(t, err)
	return n
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
