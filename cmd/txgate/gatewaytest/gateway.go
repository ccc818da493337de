// Package gatewaytest runs the real txgate binary for end-to-end tests, and
// talks to it as a device would. Methods fail the test when something goes
// wrong, so call them from the test's own goroutine.
//
//	g := gatewaytest.Start(t, gatewaytest.Open)
//	g.Device("till").Expect("put id=1 queue=orders body=tea", "ok state=committed")
//	g.Restart()
//	bodies := g.Device("kitchen").Drain("orders")
package gatewaytest

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/txgate/txgate/queueside/servertest"
)

// Gateway is a `txgate serve` process. Its addresses and data outlast restarts.
type Gateway struct {
	// MQTT and HTTP are the host:port of its first plain MQTT and its HTTP listener.
	MQTT, HTTP string
	// Dir holds ConfigFile, so relative paths start there. Data is the data directory.
	Dir, ConfigFile, Data string
	// Process is for what the methods here leave out: its Env, PID, Signal and
	// Wait, and a Start or Restart that returns its error.
	Process *servertest.Server

	t testing.TB
}

// Start runs a gateway until the test ends. The YAML config gets `data`,
// `mqtt.listen` and `http.listen` unless it has them.
func Start(t testing.TB, config string) *Gateway {
	t.Helper()
	g := New(t, config)
	g.Start()
	return g
}

// New prepares a gateway as Start does, but does not run it yet.
func New(t testing.TB, config string) *Gateway {
	t.Helper()
	dir := t.TempDir()
	g := &Gateway{
		MQTT: servertest.FreeAddr(), HTTP: servertest.FreeAddr(),
		Dir: dir, ConfigFile: filepath.Join(dir, "txgate.yaml"), Data: filepath.Join(dir, "data"),
		t: t,
	}
	g.Process = &servertest.Server{
		Args: []string{Binary(t), "serve", "--config", g.ConfigFile}, Env: []string{raceOptions},
		Dir: dir, ReadyLine: "msg=ready",
	}
	g.Configure(config)
	t.Cleanup(g.finish)
	return g
}

func (g *Gateway) finish() {
	g.Process.Kill()
	log := g.Log()
	for _, alarm := range []string{raceReport, "\npanic: ", "\nfatal error: "} {
		if at := strings.Index(log, alarm); at >= 0 {
			g.t.Errorf("txgate reported:\n%.8000s", log[at:])
		}
	}
	if g.t.Failed() {
		g.t.Logf("txgate log:\n%s", g.Process.Log.Tail())
	}
}

// EachStore runs a subtest for the embedded store and one for PostgreSQL. Put
// store, which is empty or a line of YAML, before the rest of the config.
func EachStore(t *testing.T, test func(t *testing.T, store string)) {
	t.Helper()
	t.Run("embedded", func(t *testing.T) { test(t, "") })
	t.Run("postgres", func(t *testing.T) { test(t, PostgresStore(t)) })
}

// PostgresStore returns the `store` line of a config, for an empty database.
func PostgresStore(t testing.TB) string {
	t.Helper()
	return "store: " + servertest.Database(t) + "\n"
}

// Configure replaces the config file, for the next Reload or Start.
func (g *Gateway) Configure(config string) {
	g.t.Helper()
	complete, err := g.completeConfig(config)
	check(g.t, err)
	check(g.t, os.WriteFile(g.ConfigFile, complete, 0o600))
}

// WriteFile puts a file beside the config, and returns its path.
func (g *Gateway) WriteFile(name, content string) string {
	g.t.Helper()
	path := filepath.Join(g.Dir, name)
	check(g.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// MQTTURL is the MQTT address as clients take it.
func (g *Gateway) MQTTURL() string { return "tcp://" + g.MQTT }

// URL is the address of a path on the HTTP listener.
func (g *Gateway) URL(path string) string { return "http://" + g.HTTP + path }

// Start runs the gateway, at first or after Kill or Stop, and waits until it is ready.
func (g *Gateway) Start() {
	g.t.Helper()
	check(g.t, g.Process.Start())
}

// Kill ends the gateway with SIGKILL.
func (g *Gateway) Kill() { g.Process.Kill() }

// Stop ends the gateway with SIGTERM, and requires exit status 0.
func (g *Gateway) Stop() {
	g.t.Helper()
	if err := g.Process.Stop(); err != nil {
		g.t.Fatalf("txgate did not stop cleanly: %v", err)
	}
}

// Restart kills the gateway if it runs, and starts it again.
func (g *Gateway) Restart() {
	g.t.Helper()
	check(g.t, g.Process.Restart())
}

// Reload sends SIGHUP, and waits until the gateway has taken up its files again.
func (g *Gateway) Reload() {
	g.t.Helper()
	offset := g.Process.Log.Len()
	check(g.t, g.Process.Signal(syscall.SIGHUP))
	_, err := g.Process.WaitLog(offset, "msg=reloaded")
	check(g.t, err)
}

// WaitLog returns the first line, of this run or an earlier one, that has every part.
func (g *Gateway) WaitLog(parts ...string) string {
	g.t.Helper()
	line, err := g.Process.WaitLog(0, parts...)
	check(g.t, err)
	return line
}

// Log returns all that the gateway has printed.
func (g *Gateway) Log() string { return g.Process.Log.String() }
