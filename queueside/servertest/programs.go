// Package servertest runs real outside servers on loopback for tests and
// benchmarks, and has the TCP proxy and certificates that tests put around them.
//
// StartX functions return an error and leave Close to the caller. NewX functions
// take a test, skip it if the server is not installed, and clean up after it.
package servertest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

// Find returns the path of a program, given by name or by absolute path. It looks
// in the tools that `make servers` installs, on PATH, and where Debian keeps servers.
func Find(program string) (string, error) {
	var candidates []string
	if cache, err := os.UserCacheDir(); err == nil && !filepath.IsAbs(program) {
		candidates = append(candidates, filepath.Join(cache, "txgate", "bin", program))
	}
	candidates = append(candidates, program, filepath.Join("/usr/sbin", program))
	versions, _ := filepath.Glob(filepath.Join("/usr/lib/postgresql/*/bin", program))
	slices.Reverse(versions)
	if program == rabbitMQProgram {
		candidates, versions = []string{filepath.Join(rabbitMQPrefix(), "lib", "rabbitmq", "sbin", program)}, nil
	}
	for _, candidate := range append(candidates, versions...) {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed; `make servers` installs it", program)
}

// Need returns the path of a program, or gives up on the test as Missing does.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := Find(program)
	if err != nil {
		Missing(t, err.Error())
	}
	return path
}

// Missing skips a test for want of something outside Go. With TXGATE_TEST_ALL=1,
// which `make test` sets, it fails the test instead.
func Missing(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("TXGATE_TEST_ALL") == "1" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// forTest starts a server that lasts as long as the test.
func forTest[S interface{ base() *Server }](t testing.TB, program string, start func() (S, error)) S {
	t.Helper()
	Need(t, program)
	server, err := start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		server.base().Close()
		if t.Failed() {
			t.Logf("%s log:\n%s", program, server.base().Log.Tail())
		}
	})
	return server
}
