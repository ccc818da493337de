package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

// onTerminal returns what a command shows on a pseudo-terminal.
func (s *shell) onTerminal(args string) string {
	s.t.Helper()
	cmd := s.command()
	cmd.Env = append(cmd.Env, "SHELL=/bin/sh", "BINARY="+cmd.Path)
	cmd.Path = servertest.Need(s.t, "script")
	cmd.Args = []string{"script", "--quiet", "--return", "--command", `"$BINARY" ` + args, os.DevNull}
	result := gatewaytest.Finish(s.t, cmd)
	if result.Status != 0 {
		s.t.Fatalf("%s: %+v", args, result)
	}
	return result.Stdout
}

func TestATerminalGetsAProgressBarAndNoControlCharacters(t *testing.T) {
	s := newShell(t, gatewaytest.Open)
	must(t, os.WriteFile(filepath.Join(s.dir, "image"), make([]byte, 2<<20), 0o600))
	contains(t, s.onTerminal("put files image"), "image", "% |", "2.0 MiB", "Committed 1 message")
	if piped := s.run(0, "", "put", "files", "image").Stderr; strings.Contains(piped, "%") {
		t.Errorf("a pipe got %q", piped)
	}

	s.run(0, "", "put", "q", "--text", "é\x1b[2J")
	contains(t, s.onTerminal("get q"), `é\x1b[2J`)
}
