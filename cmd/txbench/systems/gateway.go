package systems

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/txgate/txgate/cmd/txbench/load"
	"github.com/txgate/txgate/cmd/txbench/mqtt"
	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

// GatewayOptions are the ways in which a run departs from text batches over plain
// MQTT 3.1.1, with default settings.
type GatewayOptions struct {
	Spelling Spelling
	// Scheme is "tls" or "ws" for clients that send. Consumers stay on plain TCP.
	Scheme string
	V5     bool
	// RandomNames makes ids random rather than counted.
	RandomNames bool
	// Users is the length of the password file, if more than those who log in.
	Users int
	// Config has further top-level settings, such as `store` or `remotes`.
	Config string
}

const (
	password = "bench-secret"
	// logins is how many users the clients are spread over.
	logins = 64
)

// Gateway is a site of txgate: the real binary, with users and rights.
type Gateway struct {
	// Queues names the queues. Any name that starts with "bench" may be used.
	Queues []string
	// HTTP is the host:port of the HTTP listener.
	HTTP string
	// Startup is how long the latest start took to be ready.
	Startup time.Duration

	options      GatewayOptions
	server       *servertest.Server
	plain, front mqtt.Options
}

func openGateway(parent string, queues []string, options GatewayOptions) (Site, error) {
	binary, err := gatewaytest.Build()
	if err != nil {
		return nil, err
	}
	dir, err := servertest.TempDir(parent, "bench")
	if err != nil {
		return nil, err
	}
	g := &Gateway{
		Queues: queues, HTTP: servertest.FreeAddr(), options: options,
		server: &servertest.Server{Args: []string{binary, "serve", "--config", "txgate.yaml"}, Dir: dir, ReadyLine: "msg=ready"},
		plain:  mqtt.Options{URL: "tcp://" + servertest.FreeAddr(), User: "device0", Password: password},
	}
	if err := g.configure(); err != nil {
		return nil, err
	}
	return g, g.Restart()
}

func (g *Gateway) configure() error {
	g.front = g.plain
	g.front.V5 = g.options.V5
	listen, more := g.plain.URL, g.options.Config
	if g.options.Scheme != "" {
		g.front.URL = g.options.Scheme + "://" + servertest.FreeAddr()
		listen += ", " + g.front.URL
	}
	if g.options.Scheme == "tls" {
		ca, err := servertest.CreateCA(g.server.Dir)
		if err != nil {
			return err
		}
		g.front.TLS = ca.ClientConfig()
		more += fmt.Sprintf("\ntls: {cert: %q, key: %q}", ca.Server.CertFile, ca.Server.KeyFile)
	}

	// Those who log in come last. The rest share a hash, to save our time.
	var passwords strings.Builder
	hash := gatewaytest.Hash(password)
	for user := max(g.options.Users, logins) - 1; user >= 0; user-- {
		if user < logins {
			hash = gatewaytest.Hash(password)
		}
		fmt.Fprintf(&passwords, "device%d:%s\n", user, hash)
	}
	config := fmt.Sprintf(`data: data
mqtt: {listen: [%s]}
http: {listen: %q}
queues: {"bench*": {}}
roles:
  device: {put: ["bench*"], get: ["bench*"], publish: ["bench/#"], subscribe: ["bench/#"]}
password_file: {path: passwd, roles: [device]}
users:
  admin: {password: %q, admin: true}
%s
`, listen, g.HTTP, hash, more)
	return errors.Join(
		os.WriteFile(filepath.Join(g.server.Dir, "passwd"), []byte(passwords.String()), 0o600),
		os.WriteFile(filepath.Join(g.server.Dir, "txgate.yaml"), []byte(config), 0o600))
}

// Restart kills the gateway if it runs, starts it, and sets Startup.
func (g *Gateway) Restart() error {
	g.server.Kill()
	began := time.Now()
	err := g.server.Start()
	g.Startup = time.Since(began)
	return err
}

// Login says how the client with a number connects.
func (g *Gateway) Login(client int) mqtt.Options {
	login := g.front
	login.User = "device" + strconv.Itoa(client%logins)
	return login
}

// Publisher implements MQTTSite.
func (g *Gateway) Publisher(ctx context.Context, source *load.Source, qos byte) (load.Client, error) {
	return newPublisher(ctx, g.Login(source.ID), "/proxy/queues/"+g.Queues[0], qos, source)
}

// Consume implements Site. It uses MQTT 5 to ask for the same window as the peers give.
func (g *Gateway) Consume(ctx context.Context, queues []int, got func(body []byte)) error {
	var filters []string
	for _, queue := range queues {
		filters = append(filters, "/proxy/queues/"+g.Queues[queue])
	}
	login := g.plain
	login.V5, login.Window = true, prefetch
	return consumeMQTT(ctx, login, filters, got)
}

// Close implements Site. It reports a gateway that died.
func (g *Gateway) Close() error {
	defer g.server.Close()
	if !g.server.Running() {
		return fmt.Errorf("txgate ended: %w\n%s", cmp.Or(g.server.Wait(), errors.New("status 0")), g.server.Log.Tail())
	}
	return nil
}
