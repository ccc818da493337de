package bridge_test

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/txgate/txgate/queueside/servertest"
)

func TestACommandIsAcknowledgedOnlyOnceItIsStored(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	store, err := url.Parse(servertest.Database(t))
	must(t, err)
	database := servertest.NewProxy(t, store.Host)
	store.Host = database.Addr
	g := s.gateway(append(onStore("store: "+store.String()), `capture: {"sensors/#": telemetry}`, "")...)
	till := s.device("till-7")

	database.Stall(servertest.ToServer)
	after(t, func() { till.Send("put id=1 queue=orders body=tea") }, s.mosquitto, "Sending PUBLISH to txgate")
	after(t, database.Down, g.Process, cutOff)
	g.Kill()
	if strings.Contains(s.mosquitto.Log.String(), "Received PUBACK from txgate") {
		t.Error("the gateway acknowledged what it could not store")
	}
	database.Restore()
	after(t, g.Start, s.mosquitto, "Received PUBACK from txgate")
	if reply := wantReply(t, till, "ok id=1 state=committed"); reply.Has("duplicate=true") {
		t.Errorf("the first try was not cut off: %s", reply)
	}
	wantQueue(t, s.device("backend"), "orders", "tea")
}

func TestTheOutboxOutlivesAKill(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	g := s.gateway()
	till, local := s.device("till-7"), g.Device("backend", login("backend"))
	till.Subscribe("announcements/#")

	// Nothing that the gateway sends arrives, neither a reply nor a publish.
	s.link.Stall(servertest.ToServer)
	till.Send("put id=1 queue=orders body=tea")
	local.Take("orders")
	const publishes = 1500 // more than the window
	batch := "batch id=1"
	for i := range publishes {
		batch += "\npublish topic=announcements/a body=" + strconv.Itoa(i)
	}
	local.Expect(batch, "ok state=committed")
	g.Kill()
	s.link.Cut()
	s.link.Restore()

	g.Start()
	if reply := wantReply(t, till, "ok id=1 state=committed"); reply.Has("duplicate=true") {
		t.Errorf("the stored reply is missing; the first was %s", reply)
	}
	for i := range publishes {
		wantNext(t, till, strconv.Itoa(i))
	}
	wantReply(t, till, "ok id=1 duplicate=true")
	wantQueue(t, s.device("backend"), "orders")
}

func TestCommandsWaitAtTheBrokerWhileTheGatewayIsAway(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	g := s.gateway()
	g.Kill()
	till := s.device("till-7")
	const puts = 1200 // Mosquitto's default would keep 1,000.
	till.Send("begin tx=X")
	for i := range puts {
		till.Client.Publish("/proxy/commands/till-7", 1, false, fmt.Sprintf("put tx=X quiet id=%d queue=orders body=%[1]d", i))
	}
	till.Send(fmt.Sprint("commit tx=X count=", puts))
	must(t, s.mosquitto.Stop())
	must(t, s.mosquitto.Start())
	till = s.device("till-7")
	g.Start()
	wantReply(t, till, "ok op=begin")
	wantReply(t, till, fmt.Sprint("ok state=committed count=", puts))
}

func TestTheBridgeKeepsReconnecting(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.mosquitto.Kill()
	g := s.gateway()
	g.WaitLog(cutOff)
	for round := range 3 {
		// A kill loses the broker's session, and with it the subscription.
		after(t, func() { must(t, s.mosquitto.Restart()) }, g.Process, connected)
		till := s.device("till-7")
		till.Send(fmt.Sprintf("put id=%d queue=orders body=%[1]d", round))
		skipTo(till, fmt.Sprint("ok state=committed id=", round))
	}
	wantQueue(t, s.device("backend"), "orders", "0", "1", "2")
}

func TestARefusalStopsTheStart(t *testing.T) {
	t.Parallel()
	refused := func(t *testing.T, s *site, want string, changes ...string) {
		t.Helper()
		g := s.newGateway(changes...)
		if g.Process.Start() == nil || g.Process.Wait() == nil {
			t.Fatal("the gateway started")
		}
		if log := g.Log(); !strings.Contains(log, want) || strings.Contains(log, "-secret") {
			t.Errorf("want %q and no password in:\n%s", want, log)
		}
	}
	t.Run("login", func(t *testing.T) {
		refused(t, newSite(t), "check username, password and client_id", "${BROKER_PASSWORD}", "wrong-secret")
	})
	t.Run("qos", func(t *testing.T) {
		refused(t, newSite(t, "persistence true", "max_qos 0"), "grants only QoS 0 for /proxy/commands/#")
	})
	t.Run("subscription", func(t *testing.T) {
		// An acl_file grants every subscription, and filters the messages.
		plugins, _ := filepath.Glob("/usr/lib/*/mosquitto_dynamic_security.so")
		if len(plugins) == 0 {
			servertest.Missing(t, "Mosquitto's dynamic security plugin is not installed")
		}
		rules := filepath.Join(t.TempDir(), "rules.json")
		must(t, os.WriteFile(rules, []byte(`{"defaultACLAccess": {"subscribe": false}}`), 0o600))
		s := newSite(t, "acl_file mosquitto.acl", "plugin "+plugins[0]+"\nplugin_opt_config_file "+rules)
		refused(t, s, "refused the gateway's subscription to /proxy/commands/#; allow it in the broker's ACL")
	})
	t.Run("certificate", func(t *testing.T) {
		s, addr := newSecureSite(t, servertest.NewCA(t), "mqtt")
		refused(t, s, "certificate is not trusted", "tcp://"+s.link.Addr, "tls://"+addr)
	})
}

// newSecureSite has a second listener, with TLS, that wants a client certificate.
func newSecureSite(t *testing.T, ca *servertest.CA, protocol string) (s *site, addr string) {
	addr = servertest.FreeAddr()
	return newSite(t, "max_packet_size 16777216", fmt.Sprintf(
		"listener %s 127.0.0.1\nprotocol %s\nsocket_domain ipv4\ncafile %s\ncertfile %s\nkeyfile %s\nrequire_certificate true",
		servertest.Port(addr), protocol, ca.CertFile, ca.Server.CertFile, ca.Server.KeyFile)), addr
}

func TestTLSWithAClientCertificate(t *testing.T) {
	t.Parallel()
	ca := servertest.NewCA(t)
	own := ca.Client(t, "txgate")
	for scheme, protocol := range map[string]string{"tls": "mqtt", "wss": "websockets"} {
		s, addr := newSecureSite(t, ca, protocol)
		g := s.gateway("tcp://"+s.link.Addr, fmt.Sprintf("%s://%s\n    tls: {ca: %q, cert: %q, key: %q}", scheme, addr, ca.CertFile, own.CertFile, own.KeyFile))
		g.WaitLog(connected)
		s.device("till-7").Expect("put id=1 queue=orders body=tea", "ok state=committed")
	}
}
