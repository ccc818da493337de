package main

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/txgate/txgate/queueside/servertest"
)

// bench runs the command briefly. Each run checks its own messages, so a nil
// error says that the workloads still work; it says nothing of speed.
func bench(t *testing.T, args ...string) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("txbench needs Linux")
	}
	if err := run(append([]string{"-dir", os.TempDir(), "-runs=1", "-time=50ms", "-scale=0.002"}, args...)); err != nil {
		t.Fatal(err)
	}
}

func TestSavedResultsRenderAsTheRunDid(t *testing.T) {
	dir := t.TempDir()
	saved, first, second := filepath.Join(dir, "r.json"), filepath.Join(dir, "1.md"), filepath.Join(dir, "2.md")
	bench(t, "-systems=txgate", "-workloads=batch-1,pipelined,json,publish-1,idle,large-message", "-json", saved, "-markdown", first)
	bench(t, "-from", saved, "-markdown", second)
	want, _ := os.ReadFile(first)
	got, _ := os.ReadFile(second)
	if string(got) != string(want) || !strings.Contains(string(got), "read, MB/s") {
		t.Errorf("the run printed\n%s\nand its saved results\n%s", want, got)
	}
}

func TestEveryPeerReturnsWhatItAcknowledged(t *testing.T) {
	for _, program := range []string{"rabbitmq-server", "activemq", "nats-server", "postgres"} {
		servertest.Need(t, program)
	}
	bench(t, "-systems=rabbitmq,activemq,nats,postgresql", "-workloads=batch-1,publish-1")
}
