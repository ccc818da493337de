package client_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/mqttside/client"
	"github.com/txgate/txgate/queueside/servertest"
)

// gatewayURL is the examples' gateway. Each test has one of its own.
var gatewayURL string

func TestMain(m *testing.M) {
	gateway, err := startGateway()
	if err != nil {
		log.Fatal(err)
	}
	defer gateway.Close()
	gatewayURL = "tcp://" + gateway.Addr
	m.Run()
}

func startGateway() (*servertest.Server, error) {
	binary, err := gatewaytest.Build()
	if err != nil {
		return nil, err
	}
	dir, err := servertest.TempDir("", "examples")
	if err != nil {
		return nil, err
	}
	config, addr := filepath.Join(dir, "txgate.yaml"), servertest.FreeAddr()
	if err := os.WriteFile(config, fmt.Appendf(nil, "mqtt: {listen: [\"tcp://%s\"]}%s", addr, gatewaytest.Open), 0o600); err != nil {
		return nil, err
	}
	gateway := &servertest.Server{Args: []string{binary, "serve", "--config", config}, Dir: dir, Addr: addr, ReadyLine: "msg=ready"}
	return gateway, gateway.Start()
}

func patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), servertest.Patience/2)
	t.Cleanup(cancel)
	return ctx
}

func connect(t testing.TB, options client.Options) *client.Client {
	t.Helper()
	c, err := client.Connect(patient(t), options)
	must(t, err)
	t.Cleanup(c.Close)
	return c
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig is a gateway, and a client that reaches it through a proxy.
type rig struct {
	*client.Client
	ctx     context.Context
	gateway *gatewaytest.Gateway
	proxy   *servertest.Proxy
}

func newRig(t *testing.T, config string, options client.Options) rig {
	t.Parallel()
	g := gatewaytest.Start(t, config)
	proxy := servertest.NewProxy(t, g.MQTT)
	options.URL = "tcp://" + proxy.Addr
	return rig{Client: connect(t, options), ctx: patient(t), gateway: g, proxy: proxy}
}

// expect empties a queue by other means than the library.
func (r rig) expect(t *testing.T, queue string, want ...string) {
	t.Helper()
	if got := r.gateway.Device("inspector").Drain(queue); fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		t.Errorf("%s holds %.40q, want %.40q", queue, got, want)
	}
}
