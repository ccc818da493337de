package storage_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

func TestBackupWhileServingIsOfOneCommit(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, smallStore)
	d := g.Device("till")
	var bodies []string
	sell := func() {
		body := numbered(len(bodies), 100)
		d.Expect(fmt.Sprintf("batch id=%d\nput queue=orders body=%s\nput queue=stock body=%[2]s", len(bodies), body), "ok")
		bodies = append(bodies, body)
	}
	sell()
	d.Expect("put tx=T begin id=1 queue=open body=x", "ok")
	backup, ended := gatewaytest.Command(t, "backup", "--config", g.ConfigFile, filepath.Join(g.Dir, "copy")), make(chan error, 1)
	go func() { ended <- backup.Run() }()
	for len(ended) == 0 && len(bodies) < 300 {
		sell()
	}
	check(t, <-ended)
	run(t, g, 0, "verify", "No damage")
	run(t, g, 0, "verify copy", "No damage")
	run(t, g, 1, "backup copy", "exists", "--force")

	restored := gatewaytest.New(t, smallStore)
	run(t, restored, 0, "restore "+filepath.Join(g.Dir, "copy"), "Restored")
	run(t, restored, 1, "restore "+filepath.Join(g.Dir, "copy"), "already holds a store")
	restored.Start()
	d = restored.Device("till")
	d.Expect("commit tx=T", "ok state=committed")
	orders := d.Drain("orders")
	wantBodies(t, orders, bodies[:max(1, len(orders))]...)
	wantBodies(t, d.Drain("stock"), orders...)
}

func TestBackupThroughAPipe(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, smallStore)
	g.Device("till").Expect("put queue=orders body=tea", "ok")
	g.Kill()
	backup := gatewaytest.Run(t, "backup", "--data", g.Data, "-").Stdout
	restored := gatewaytest.New(t, smallStore)
	restore := func(input string) gatewaytest.Result {
		cmd := gatewaytest.Command(t, "restore", "--data", restored.Data, "-")
		cmd.Stdin = strings.NewReader(input)
		return gatewaytest.Finish(t, cmd)
	}
	wantParts(t, restore(backup[:len(backup)-1]).Stderr, "cut short")
	wantParts(t, restore(strings.Replace(backup, "tea", "sea", 1)).Stderr, "fail their checksum")
	wantParts(t, restore("\x1f\x8b").Stderr, "unpack it")
	wantParts(t, restore(backup).Stdout, "Restored")
	restored.Start()
	wantBodies(t, restored.Device("till").Drain("orders"), "tea")
}

func TestCompactGivesSpaceBack(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, smallStore)
	d := g.Device("till")
	d.Expect("put id=1 queue=kept body=tea", "ok")
	for i := range 10 {
		d.Expect("put queue=orders body="+numbered(i, 500<<10), "ok")
	}
	d.Drain("orders")
	g.Stop()
	size := func() int64 {
		info, err := os.Stat(filepath.Join(g.Data, "store.db"))
		check(t, err)
		return info.Size()
	}
	before := size()
	run(t, g, 0, "compact", "the files went from")
	if after := size(); after > before/10 {
		t.Errorf("the file went from %d bytes to %d", before, after)
	}
	g.Start()
	d = g.Device("till")
	d.Expect("put id=1 queue=kept body=tea", "ok duplicate=true")
	wantBodies(t, d.Drain("kept"), "tea")
}

func TestProgressShowsOnATerminal(t *testing.T) {
	t.Parallel()
	script := servertest.Need(t, "script")
	g := gatewaytest.Start(t, smallStore)
	g.Device("till").Expect("put id=1 queue=orders body=tea", "ok")
	g.Stop()
	for _, step := range [][2]string{
		{"backup copy --data data", "backing up"}, {"verify --data data", "verifying"},
		{"compact --data data", "compacting"}, {"restore copy --data other", "restoring"},
	} {
		cmd := exec.Command(script, "--quiet", "--return", "--command", `"$TXGATE" `+step[0], os.DevNull)
		cmd.Dir, cmd.Env = g.Dir, append(gatewaytest.Command(t).Env, "TXGATE="+gatewaytest.Binary(t))
		wantParts(t, gatewaytest.Finish(t, cmd).Stdout, step[1], "% |", " records (")
	}
}

func TestMaintenanceSendsPostgresUsersToItsTools(t *testing.T) {
	t.Parallel()
	run(t, gatewaytest.New(t, "store: postgres://txgate@127.0.0.1:1/txgate"+gatewaytest.Open), 1, "backup copy", "pg_dump")
}
