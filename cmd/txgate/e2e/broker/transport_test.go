package broker_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/eclipse/paho.golang/packets"
	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	mqtt "github.com/txgate/txgate/mqttside/broker/mqtttest"
	"github.com/txgate/txgate/queueside/servertest"
)

// secured is a config with one listener, and the users al and till.
func secured(url string, ca *servertest.CA, more string) string {
	return fmt.Sprintf("mqtt: {listen: [%q]}\ntls: {cert: %q, key: %q, client_ca: %q, %s}\nqueues: {q: {}}\nusers:\n  till: {%s}\n",
		url, ca.Server.CertFile, ca.Server.KeyFile, ca.CertFile, more, everything) + user("al", everything)
}

func dialTLS(t *testing.T, addr string, config *tls.Config) *mqtt.Client {
	t.Helper()
	conn, err := tls.Dial("tcp", addr, config)
	must(t, err)
	return mqtt.Over(t, conn)
}

// handshakeFails allows for TLS 1.3, where a client hears of it at its first read.
func handshakeFails(t *testing.T, addr string, config *tls.Config) {
	t.Helper()
	if conn, err := tls.Dial("tcp", addr, config); err == nil {
		conn.Write(mqtt.Encode(5, mqtt.Hello(as("al"))))
		mqtt.Over(t, conn).Closed()
	}
}

func TestTLSAndClientCertificates(t *testing.T) {
	ca, addr := servertest.NewCA(t), servertest.FreeAddr()
	g := start(t, secured("tls://"+addr, ca, ""))
	till := ca.Client(t, "till")
	consumer := dialTLS(t, addr, ca.ClientConfig()).Connect(as("al")).Subscribe(1, "/proxy/queues/q")

	// The certificate decides, whatever name comes with it.
	large := strings.Repeat("large ", 150_000)
	dialTLS(t, addr, ca.ClientConfig(till)).Connect(as("al")).Publish("/proxy/queues/q", large)
	equal(t, "sender", mqtt.Property(consumer.Holds(large)[0], "from"), "till")

	equal(t, "no login", dialTLS(t, addr, ca.ClientConfig()).TryConnect(), notAuthorized)
	equal(t, "unknown name", dialTLS(t, addr, ca.ClientConfig(ca.Client(t, "stranger"))).TryConnect(as("al")), notAuthorized)
	handshakeFails(t, addr, ca.ClientConfig(servertest.NewCA(t).Client(t, "till")))
	ancient := ca.ClientConfig()
	ancient.MinVersion, ancient.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
	handshakeFails(t, addr, ancient)
	plain := mqtt.Dial(t, addr)
	plain.Send(mqtt.Hello())
	plain.Closed()
	g.WaitLog("does not look like a TLS handshake", "Check that the client uses TLS")

	run(t, "mosquitto_pub", "-h", "localhost", "-p", servertest.Port(addr), "--cafile", ca.CertFile, "--cert", till.CertFile, "--key", till.KeyFile,
		"-q", "1", "-t", "/proxy/queues/q", "-m", "from OpenSSL")
	consumer.Gets("from OpenSSL")
}

func TestReloadRenewsCertificatesAndKeepsConnections(t *testing.T) {
	before, after, addr := servertest.NewCA(t), servertest.NewCA(t), servertest.FreeAddr()
	g := start(t, secured("tls://"+addr, before, ""))
	resuming := before.ClientConfig(before.Client(t, "till"))
	resuming.ClientSessionCache, resuming.InsecureSkipVerify = tls.NewLRUClientSessionCache(1), true
	open := dialTLS(t, addr, resuming).Connect()
	equal(t, "resumed", dialTLS(t, addr, resuming).Connect().Conn.(*tls.Conn).ConnectionState().DidResume, true)

	config := secured("tls://"+addr, after, "require_client_cert: true")
	g.reload(config)
	open.Quiet()
	renewed := dialTLS(t, addr, after.ClientConfig(after.Client(t, "till"))).Connect()
	handshakeFails(t, addr, resuming)
	handshakeFails(t, addr, after.ClientConfig())

	g.reload(strings.Replace(config, "  till:", "  other:", 1))
	renewed.Ended(notAuthorized)
}

// dialWebSocket returns the status of the handshake, and a client if it succeeded.
func dialWebSocket(t *testing.T, url, host, origin string) (*mqtt.Client, int) {
	t.Helper()
	options := &websocket.DialOptions{Subprotocols: []string{"mqtt"}, Host: host}
	if origin != "" {
		options.HTTPHeader = http.Header{"Origin": {origin}}
	}
	socket, response, err := websocket.Dial(patient(t), url, options)
	if response == nil {
		t.Fatal(err)
	}
	if err != nil {
		return nil, response.StatusCode
	}
	equal(t, "subprotocol", socket.Subprotocol(), "mqtt")
	return mqtt.Over(t, websocket.NetConn(patient(t), socket, websocket.MessageBinary)), response.StatusCode
}

func TestMochiFaultWebSocketAcceptsEveryOrigin(t *testing.T) {
	addr := servertest.FreeAddr()
	g := start(t, gatewaytest.Open+fmt.Sprintf(`mqtt: {listen: ["ws://%s"], origins: ["https://app.example", "*.plant.example"]}`, addr))
	rebound, local := "site.example:"+servertest.Port(addr), "localhost:"+servertest.Port(addr)
	for _, c := range []struct {
		host, origin string
		allowed      bool
	}{
		{"", "", true}, {"", "http://" + addr, true}, {local, "http://" + local, true},
		{"", "https://app.example", true}, {"", "https://hall.plant.example", true},
		{"", "https://site.example", false}, {"", "http://app.example", false}, {"", "https://app.example.site.example", false},
		{"", "null", false}, {"", "http://127.0.0.1:1", false}, {rebound, "http://" + rebound, false},
	} {
		if client, status := dialWebSocket(t, "ws://"+addr, c.host, c.origin); c.allowed && client != nil {
			client.Connect().Leave()
		} else if c.allowed || status != http.StatusForbidden {
			t.Errorf("%+v: got status %d", c, status)
		}
	}
	g.WaitLog("site.example", "mqtt.origins")
}

func TestMochiFaultBindFailureIsOnlyLogged(t *testing.T) {
	g := start(t, gatewaytest.Open)
	second := gatewaytest.New(t, gatewaytest.Open+fmt.Sprintf(`mqtt: {listen: ["ws://%s"]}`, g.MQTT))
	result := gatewaytest.Run(t, "serve", "--config", second.ConfigFile)
	equal(t, "exit status", result.Status, 1)
	contains(t, result.Stderr, "cannot listen on ws://"+g.MQTT)
}

func TestWebSocketCarriesPacketsInAnyFrames(t *testing.T) {
	addr := servertest.FreeAddr()
	g := start(t, gatewaytest.Open+fmt.Sprintf(`mqtt: {listen: ["ws://%s/mqtt"]}`, addr))
	_, status := dialWebSocket(t, "ws://"+addr+"/other", "", "")
	equal(t, "status at another path", status, http.StatusNotFound)
	bare := mqtt.Dial(t, addr)
	bare.Send(mqtt.Hello())
	bare.Closed()
	g.WaitLog("It is not a WebSocket handshake")

	c, _ := dialWebSocket(t, "ws://"+addr+"/mqtt", "", "")
	for _, b := range mqtt.Encode(5, mqtt.Hello(mqtt.ID("c"))) {
		c.Write([]byte{b})
	}
	mqtt.Expect[*packets.Connack](c)
	large := strings.Repeat("large ", 150_000)
	c.Subscribe(1, "t").Publish("t", "small", large)
	c.Gets("small", large)

	next, _ := dialWebSocket(t, "ws://"+addr+"/mqtt", "", "")
	next.Connect(mqtt.ID("c"))
	c.Ended(takenOver)
}

func TestPahoOverSecureWebSocketWithACertificate(t *testing.T) {
	ca, url := servertest.NewCA(t), "wss://"+servertest.FreeAddr()
	start(t, secured(url, ca, ""))
	d := gatewaytest.Connect(t, url, "d", func(o *paho.ClientOptions) { o.SetTLSConfig(ca.ClientConfig(ca.Client(t, "till"))) })
	d.Expect("put queue=q body=tea", "ok state=committed")
	equal(t, "sender", d.Take("q").Field("from"), "till")
}
