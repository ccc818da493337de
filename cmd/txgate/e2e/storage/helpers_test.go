// Package storage_test tries the stores as an operator meets them: full, damaged,
// failing, old, and under maintenance.
package storage_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run runs a command on the gateway's config, and requires its status and parts of its output.
func run(t *testing.T, g *gatewaytest.Gateway, status int, command string, parts ...string) {
	t.Helper()
	cmd := gatewaytest.Command(t, append(strings.Fields(command), "--config", g.ConfigFile)...)
	cmd.Dir = g.Dir
	result := gatewaytest.Finish(t, cmd)
	if result.Status != status {
		t.Fatalf("txgate %s: %+v, want status %d", command, result, status)
	}
	wantParts(t, result.Stdout+result.Stderr, parts...)
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("no %q in:\n%s", part, text)
		}
	}
}

func wantBodies(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %d messages %.12q, want %d %.12q", len(got), got, len(want), want)
	}
}

// numbered makes a body of a size that says which one it is.
func numbered(n, size int) string {
	return fmt.Sprintf("%07d", n) + strings.Repeat(string(rune('a'+n%26)), size-7)
}

// askUntil repeats a command until its reply has the words.
func askUntil(t *testing.T, d *gatewaytest.Device, command, words string) {
	t.Helper()
	for deadline := time.Now().Add(servertest.Patience / 2); ; time.Sleep(20 * time.Millisecond) {
		if reply := d.Ask(command); reply.Has(words) {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("%.80s still gets %s, want %s", command, reply, words)
		}
	}
}
