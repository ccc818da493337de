// Package examples runs the examples for device authors while their gateway is killed.
package examples

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

var programs = []string{"sale", "upload", "worker"}

type language struct {
	// argv starts one of the programs.
	argv                   func(program string) []string
	packetBytes, partBytes int
}

func TestPython(t *testing.T) {
	t.Parallel()
	const python = "/usr/bin/python3"
	if exec.Command(python, "-c", "import paho.mqtt.client").Run() != nil {
		servertest.Missing(t, "python3-paho-mqtt is not installed")
	}
	dir := filepath.Join(gatewaytest.Root(t), "docs/examples/python")
	language{func(p string) []string { return []string{python, "-B", filepath.Join(dir, p+".py")} }, 1 << 20, 64 << 10}.test(t)
}

func TestC(t *testing.T) {
	t.Parallel()
	if exec.Command("pkg-config", "--exists", "libmosquitto").Run() != nil {
		servertest.Missing(t, "libmosquitto-dev is not installed")
	}
	dir := t.TempDir()
	for _, p := range programs {
		build(t, "docs/examples/c", servertest.Need(t, "cc"), "-Wall", "-Werror", "-o", filepath.Join(dir, p), p+".c", "device.c", "-lmosquitto")
	}
	language{func(p string) []string { return []string{filepath.Join(dir, p)} }, 256, 128}.test(t)
}

func TestGo(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	build(t, "mqttside/client/examples", "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s", "-o", dir, "./...")
	language{func(p string) []string { return []string{filepath.Join(dir, p)} }, 1 << 20, 64 << 10}.test(t)
}

func build(t *testing.T, dir, tool string, args ...string) {
	t.Helper()
	cmd := exec.Command(tool, args...)
	cmd.Dir, cmd.Env = filepath.Join(gatewaytest.Root(t), dir), append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, out)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// trial is a gateway, and the programs of one language that reach it through a relay.
type trial struct {
	language
	*relay
}

func (l language) test(t *testing.T) {
	for name, run := range map[string]func(trial, *testing.T){"sale": trial.sale, "upload": trial.upload, "worker": trial.worker} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := gatewaytest.Start(t, fmt.Sprintf(`
queues: {"*": {}, stock: {max_depth: 1}}
users:
  anonymous: {put: [jobs], get: ["*"]}
  device: {password: %q, put: ["*"], get: [jobs]}
`, gatewaytest.Hash("secret")))
			run(trial{l, newRelay(t, g)}, t)
		})
	}
}

func (tr trial) command(program string, args ...string) (*exec.Cmd, context.CancelFunc) {
	ctx, kill := context.WithTimeout(tr.t.Context(), servertest.Patience)
	argv := append(tr.argv(program), args...)
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), "TXGATE_URL="+tr.url, "TXGATE_USER=device", "TXGATE_PASSWORD=secret")
	return cmd, kill
}

func (tr trial) run(status int, want, program string, args ...string) {
	tr.t.Helper()
	cmd, kill := tr.command(program, args...)
	defer kill()
	if got := gatewaytest.Finish(tr.t, cmd); got.Status != status || !strings.Contains(got.Stdout+got.Stderr, want) {
		tr.t.Fatalf("%s: %+v, want status %d and %q", program, got, status, want)
	}
}

func (tr trial) holds(queue string, want ...string) {
	tr.t.Helper()
	if got := tr.gateway.Device("inspector").Drain(queue); !slices.Equal(got, want) {
		tr.t.Errorf("%s holds %d messages, %.60q; want %.60q", queue, len(got), got, want)
	}
}

func (tr trial) sale(*testing.T) {
	tr.killAt("queue=stock", "state=committed")
	tr.run(0, "sold", "sale", "coffee")
	tr.run(1, "not sold", "sale", "tea") // The stock queue is full.
	tr.tally(tr.packetBytes)
	tr.holds("orders", "coffee")
	tr.holds("stock", "-1 coffee")
}

func (tr trial) upload(t *testing.T) {
	const parts = 80
	body := make([]byte, parts*tr.partBytes-7)
	rand.NewChaCha8([32]byte{}).Read(body)
	file := filepath.Join(t.TempDir(), "photo")
	must(t, os.WriteFile(file, body, 0o600))

	// First the gateway dies, and then the device.
	cmd, kill := tr.command("upload", "photo-of-24-bytes-long.x", file)
	tr.killAt(" part=5")
	dead := make(chan struct{})
	tr.at(" part=76", func() { kill(); <-dead })
	result := gatewaytest.Finish(t, cmd)
	if close(dead); result.Status != -1 {
		t.Fatalf("it was not killed: %+v", result)
	}
	first := tr.tally(tr.packetBytes)
	tr.holds("uploads")

	tr.run(0, "uploaded", "upload", "photo-of-24-bytes-long.x", file)
	if second := tr.tally(tr.packetBytes); second > first*2/3 {
		t.Errorf("it did not resume: %d bytes passed before it died, and %d after", first, second)
	}
	tr.run(0, "uploaded", "upload", "photo-of-24-bytes-long.x", file)
	if got := gatewaytest.Run(t, "get", "uploads", "--url", tr.gateway.MQTTURL()); got.Stdout != string(body) {
		t.Errorf("%d bytes came back as %d others: %s", len(body), len(got.Stdout), got.Stderr)
	}
	tr.holds("uploads")
}

func (tr trial) worker(t *testing.T) {
	const jobs = 8
	producer := tr.gateway.Device("producer")
	for n := range jobs {
		producer.Expect("put queue=jobs\n"+strings.Repeat("a line of the job, some forty bytes long\n", n), "ok")
	}
	done := make(chan struct{})
	tr.killAt("deliveries=1", "3 lines", "state=committed")
	tr.at(fmt.Sprint(jobs-1, " lines"), func() { close(done) })
	cmd, kill := tr.command("worker")
	cmd.Stderr = t.Output()
	must(t, cmd.Start())
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	select {
	case <-done:
		defer func() { kill(); <-ended }()
	case err := <-ended:
		t.Fatalf("the worker ended: %v", err)
	}

	consumer := tr.gateway.Device("consumer")
	for n := range jobs {
		if got, want := consumer.Take("results").Body(), fmt.Sprint(n, " lines"); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	tr.tally(tr.packetBytes)
	tr.holds("results")
	tr.holds("jobs")
}
