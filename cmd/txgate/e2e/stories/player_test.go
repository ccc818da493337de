package stories

import (
	"encoding/hex"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

// Every user's password is the name followed by "-secret".
const users = `
roles:
  all: {put: ["*"], get: ["*"], publish: ["#"], subscribe: ["#"], call: ["*"]}
users:
  bob: {password: %q, roles: [all], deny: {put: ["locked*"], get: ["locked*"], publish: [/happy/christmas/secret]}}
  alice: {password: %q, roles: [all]}
  mallory: {password: %q}
`

type player struct {
	t       *testing.T
	gateway *gatewaytest.Gateway
	devices map[identity]*gatewaytest.Device
	current identity
	values  map[string]string
	udp     net.PacketConn
	// spelling is the one that text commands are translated to.
	spelling spelling
	// sentInTopic says that the story itself spelled the latest command so.
	sentInTopic bool
}

type identity struct{ client, user string }

func play(t *testing.T, store string, in spelling, steps []step) {
	p := &player{
		t: t, devices: map[identity]*gatewaytest.Device{}, current: identity{"producer1", "bob"},
		udp: listenUDP(t), spelling: in,
	}
	echo := listenUDP(t)
	go serveEcho(echo)
	p.values = map[string]string{
		"$udp": p.udp.LocalAddr().String(), "$echo": echo.LocalAddr().String(),
		"$kilobyte": strings.Repeat("k", 1000),
	}

	config := `queues: {"*": {}}`
	if steps[0].word == "config" {
		config, steps = p.expand(steps[0].rest), steps[1:]
	}
	hash := func(user string) string { return gatewaytest.Hash(user + "-secret") }
	p.gateway = gatewaytest.Start(t, store+fmt.Sprintf(users, hash("bob"), hash("alice"), hash("mallory"))+config)

	var at step
	defer func() {
		if t.Failed() {
			t.Logf("at line %d: %s %s", at.line, at.word, at.rest)
		}
	}()
	for _, at = range steps {
		p.step(at.word, p.expand(at.rest))
	}
	for _, device := range p.devices {
		device.Expect("status tx=the-end", "op=status tx=the-end")
	}
}

func listenUDP(t *testing.T) net.PacketConn {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

func serveEcho(conn net.PacketConn) {
	for buffer := make([]byte, 2048); ; {
		n, sender, err := conn.ReadFrom(buffer)
		if err != nil {
			return
		}
		conn.WriteTo(append([]byte("echo:"), buffer[:n]...), sender)
	}
}

var placeholder = regexp.MustCompile(`\$[a-z]+|<[0-9A-F]{2}>`)

func (p *player) expand(text string) string {
	return placeholder.ReplaceAllStringFunc(text, func(name string) string {
		if b, err := hex.DecodeString(strings.Trim(name, "<>")); err == nil {
			return string(b)
		}
		if value, known := p.values[name]; known {
			return value
		}
		return name
	})
}

func (p *player) device() *gatewaytest.Device { return p.connect(p.current) }

func (p *player) connect(who identity) *gatewaytest.Device {
	if p.devices[who] == nil {
		p.devices[who] = p.gateway.Device(who.client, gatewaytest.Login(who.user, who.user+"-secret"))
	}
	return p.devices[who]
}

func (p *player) step(word, rest string) {
	first, second, _ := strings.Cut(rest, " ")
	switch word {
	case "device":
		if p.current = (identity{first, second}); second == "" {
			p.current.user = "bob"
		}
		p.device()
	case ">":
		p.sentInTopic = false
		levels, payload := p.spelling.respell(rest)
		p.device().Publish("/proxy/commands/"+p.current.client+levels, payload)
	case "repeat":
		p.repeat(first, second)
	case "<", "<=":
		got := p.device().Reply()
		if p.spelling == inJSON && !strings.HasPrefix(rest, "{") && !p.sentInTopic {
			got = replyAsText(got)
		}
		if !p.matches(got, rest, word == "<=" && p.spelling != inJSON) {
			p.t.Fatalf("\n got: %s\nwant: %s", got, rest)
		}
	case "holds":
		if got := p.connect(identity{"inspector", "alice"}).Drain(first); !slices.Equal(got, strings.Fields(second)) {
			p.t.Fatalf("the queue holds %q", got)
		}
	case "subscribe":
		p.device().Subscribe(rest)
	case "refused":
		if p.device().TrySubscribe(rest) {
			p.t.Fatal("the subscription was accepted")
		}
	case "publish":
		p.device().Publish(first, second)
	case "receives":
		if m := p.device().Next(); m.Topic() != first || string(m.Payload()) != second {
			p.t.Fatalf("received %s %s", m.Topic(), m.Payload())
		}
	case "datagram":
		buffer := make([]byte, 2048)
		p.udp.SetReadDeadline(time.Now().Add(servertest.Patience / 4))
		if n, _, err := p.udp.ReadFrom(buffer); err != nil || string(buffer[:n]) != rest {
			p.t.Fatalf("received %q, %v", buffer[:n], err)
		}
	case "disconnect":
		p.device().Close()
		delete(p.devices, p.current)
	case "restart":
		p.gateway.Restart()
		clear(p.devices)
	default:
		levels, spelled := strings.CutPrefix(word, ">/")
		if !spelled {
			p.t.Fatal("unknown step")
		}
		p.sentInTopic = true
		p.device().Publish("/proxy/commands/"+p.current.client+"/"+p.expand(levels), rest)
	}
}

func (p *player) repeat(times, command string) {
	const inFlight = 500
	count, err := strconv.Atoi(times)
	if err != nil {
		p.t.Fatal(err)
	}
	d := p.device()
	for n := range count + inFlight {
		if n < count {
			d.Client.Publish("/proxy/commands/"+d.Name, 1, false, strings.ReplaceAll(command, "$n", strconv.Itoa(n+1)))
		}
		if n >= inFlight {
			if reply := d.Reply(); !reply.OK() {
				p.t.Fatalf("got: %s", reply)
			}
		}
	}
}
