// Package bridge_test runs the real binary beside a real Mosquitto, from the
// three files that configs/ ships for that.
package bridge_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

const (
	connected = `msg="connected to the broker"`
	cutOff    = `msg="no connection to the broker`
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shipped returns a file of configs/, with each old text in turn replaced by the next.
func shipped(t *testing.T, name string, changes ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(gatewaytest.Root(t), "configs", name))
	must(t, err)
	text := string(content)
	for change := range slices.Chunk(changes, 2) {
		if !strings.Contains(text, change[0]) {
			t.Fatalf("%s does not say %q", name, change[0])
		}
		text = strings.Replace(text, change[0], change[1], 1)
	}
	return text
}

func password(user string) string { return user + "-secret" }

// site is a running Mosquitto. Gateways reach it through link.
type site struct {
	t         *testing.T
	mosquitto *servertest.Server
	link      *servertest.Proxy
	passwords string
}

// newSite starts Mosquitto with changes to mosquitto.conf.
func newSite(t *testing.T, changes ...string) *site {
	t.Helper()
	program := servertest.Need(t, "mosquitto")
	s := &site{t: t, mosquitto: &servertest.Server{
		Args: []string{program, "-v", "-c", "mosquitto.conf"}, Dir: t.TempDir(), Addr: servertest.FreeAddr(), ReadyLine: " running",
	}}
	for _, user := range []string{"txgate", "till-7", "till-8", "backend"} {
		s.passwords += user + ":" + gatewaytest.Hash(password(user)) + "\n"
	}
	config := shipped(t, "mosquitto.conf", append([]string{"listener 1883", "listener " + servertest.Port(s.mosquitto.Addr)}, changes...)...)
	if os.Geteuid() == 0 {
		config += "user root\n" // Or it could not read the test's files.
	}
	s.write("mosquitto.conf", config)
	s.write("mosquitto.acl", shipped(t, "mosquitto.acl"))
	s.write("mosquitto.passwd", s.passwords)
	t.Cleanup(func() {
		if s.mosquitto.Kill(); t.Failed() {
			log := s.mosquitto.Log.String()
			t.Logf("mosquitto log:\n%s", log[max(0, len(log)-4000):])
		}
	})
	must(t, s.mosquitto.Start())
	s.link = servertest.NewProxy(t, s.mosquitto.Addr)
	return s
}

func (s *site) write(name, content string) {
	s.t.Helper()
	must(s.t, os.WriteFile(filepath.Join(s.mosquitto.Dir, name), []byte(content), 0o600))
}

// config is beside-mosquitto.yaml with changes. The harness adds a listener of the gateway's own.
func (s *site) config(changes ...string) string {
	return shipped(s.t, "beside-mosquitto.yaml", append([]string{
		"127.0.0.1:1883", s.link.Addr, "127.0.0.1:8080", "127.0.0.1:0",
	}, changes...)...)
}

// newGateway prepares a gateway, and leaves starting it to the caller.
func (s *site) newGateway(changes ...string) *gatewaytest.Gateway {
	g := gatewaytest.New(s.t, s.config(changes...))
	g.Process.Env = append(g.Process.Env, "BROKER_PASSWORD="+password("txgate"))
	g.WriteFile("mosquitto.passwd", s.passwords)
	return g
}

func (s *site) gateway(changes ...string) *gatewaytest.Gateway {
	s.t.Helper()
	g := s.newGateway(changes...)
	g.Start()
	return g
}

// onStore is the change that puts a gateway on a database.
func onStore(store string) []string { return []string{"\nmqtt:", "\n" + store + "\nmqtt:"} }

func login(user string) gatewaytest.Option { return gatewaytest.Login(user, password(user)) }

// device connects a user to Mosquitto.
func (s *site) device(user string, options ...gatewaytest.Option) *gatewaytest.Device {
	s.t.Helper()
	return gatewaytest.Connect(s.t, "tcp://"+s.mosquitto.Addr, user, append(options, login(user))...)
}

// after does something, and then waits until a server prints each line in turn.
func after(t *testing.T, action func(), server *servertest.Server, lines ...string) {
	t.Helper()
	offset := server.Log.Len()
	action()
	for _, line := range lines {
		found, err := server.WaitLog(offset, line)
		must(t, err)
		offset += strings.Index(server.Log.String()[offset:], found) + len(found) + 1
	}
}

// wantUpTo requires that a queue holds these bodies and then "end", which it waits for.
func wantUpTo(t *testing.T, d *gatewaytest.Device, queue string, want ...string) {
	t.Helper()
	var got []string
	for body := d.Take(queue).Body(); body != "end"; body = d.Take(queue).Body() {
		got = append(got, body)
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s held %q, want %q", queue, got, want)
	}
}

func wantQueue(t *testing.T, d *gatewaytest.Device, queue string, want ...string) {
	t.Helper()
	if got := d.Drain(queue); !slices.Equal(got, want) {
		t.Errorf("%s held %q, want %q", queue, got, want)
	}
}

func wantNext(t *testing.T, d *gatewaytest.Device, payload string) {
	t.Helper()
	if m := d.Next(); string(m.Payload()) != payload {
		t.Fatalf("%s got %.100q on %s, want %q", d.Name, m.Payload(), m.Topic(), payload)
	}
}

func wantReply(t *testing.T, d *gatewaytest.Device, words string) gatewaytest.Reply {
	t.Helper()
	reply := d.Reply()
	if !reply.Has(words) {
		t.Fatalf("%s got %q, want %s", d.Name, reply, words)
	}
	return reply
}

// skipTo waits for a reply, past earlier ones that a fault has had sent again.
func skipTo(d *gatewaytest.Device, words string) {
	for found := false; !found; {
		found = d.Reply().Has(words)
	}
}
