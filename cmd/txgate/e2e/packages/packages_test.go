// Package packages installs txgate outside the checkout, in each way that the
// manual gives, and has it commit a transaction. Its tests take turns, so that
// the second finds the libraries compiled.
package packages

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

// run returns what a program printed. Builds go without cgo and with -trimpath,
// as a release does, so that they share Go's cache.
func run(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), servertest.Need(t, program), args...)
	cmd.Dir, cmd.Env = dir, append(append(os.Environ(), "CGO_ENABLED=0"), env...)
	cmd.Stdin = strings.NewReader("secret\n") // for `user add`
	result := gatewaytest.Finish(t, cmd)
	if result.Status != 0 {
		t.Fatalf("%v: %+v", cmd.Args, result)
	}
	return strings.TrimSpace(result.Stdout)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(text)
}

// site is an installed binary, and a gateway that it runs.
type site struct {
	t       *testing.T
	binary  string
	dir     string
	mqtt    string
	gateway *servertest.Server
}

// newSite writes a shipped config to path, with its listeners on free loopback ports.
func newSite(t *testing.T, binary, path, config string) *site {
	s := &site{t: t, binary: binary, dir: filepath.Dir(path), mqtt: servertest.FreeAddr()}
	web := servertest.FreeAddr()
	config = strings.NewReplacer("127.0.0.1:1883", s.mqtt, "0.0.0.0:1883", s.mqtt, "127.0.0.1:8080", web, "0.0.0.0:8080", web).Replace(config)
	must(t, os.WriteFile(path, []byte(config), 0o600))
	return s
}

func (s *site) txgate(args ...string) string {
	s.t.Helper()
	return run(s.t, s.dir, []string{"TXGATE_URL=tcp://" + s.mqtt, "TXGATE_USER=alice", "TXGATE_PASSWORD=secret"}, s.binary, args...)
}

func (s *site) serve(env []string, argv ...string) {
	s.t.Helper()
	s.gateway = &servertest.Server{Args: argv, Env: env, Dir: s.dir, ReadyLine: "msg=ready"}
	must(s.t, s.gateway.Start())
	s.t.Cleanup(s.gateway.Kill)
}

// mainJob commits one transaction across a kill, backs out another, and stops the gateway.
func (s *site) mainJob() {
	s.t.Helper()
	s.txgate("send", "put tx=X begin id=1 queue=orders body=coffee", "put tx=Y begin id=1 queue=orders body=never")
	must(s.t, s.gateway.Restart())
	s.txgate("send", "put tx=X id=2 queue=orders body=cake", "commit tx=X count=2", "backout tx=Y")
	if got := s.txgate("get", "orders", "--count", "0"); got != "coffee\ncake" {
		s.t.Errorf("the queue held %q", got)
	}
	must(s.t, s.gateway.Stop())
}
