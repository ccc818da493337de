package storage_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

const diskSize = 16 << 20

func startOnDisk(t *testing.T, kind string) (g *gatewaytest.Gateway, disk string) {
	disk = servertest.SmallDisk(t, kind, diskSize)
	return gatewaytest.Start(t, "data: "+filepath.Join(disk, "data")+gatewaytest.Open), disk
}

// fill puts until STORE_FULL, and returns what was accepted. A first refusal may
// last only until a checkpoint ends.
func fill(t *testing.T, d *gatewaytest.Device, size int) (bodies []string) {
	t.Helper()
	for refused := false; len(bodies)*size < 2*diskSize; {
		body := numbered(len(bodies), size)
		reply := d.Ask("put queue=orders body=" + body)
		switch {
		case reply.OK():
			bodies, refused = append(bodies, body), false
		case !reply.Has("code=STORE_FULL"):
			t.Fatal(reply)
		case refused:
			return bodies
		default:
			refused = true
			time.Sleep(500 * time.Millisecond)
		}
	}
	t.Fatal("the store never got full")
	return nil
}

func TestFullStoreDrainsAndResumes(t *testing.T) {
	t.Parallel()
	const limited = "limits: {store: 8MiB}" + gatewaytest.Open
	for name, start := range map[string]func(*testing.T) *gatewaytest.Gateway{
		"tmpfs":        func(t *testing.T) *gatewaytest.Gateway { g, _ := startOnDisk(t, "tmpfs"); return g },
		"ext4":         func(t *testing.T) *gatewaytest.Gateway { g, _ := startOnDisk(t, "ext4"); return g },
		"limits.store": func(t *testing.T) *gatewaytest.Gateway { return gatewaytest.Start(t, limited) },
		"postgres": func(t *testing.T) *gatewaytest.Gateway {
			return gatewaytest.Start(t, gatewaytest.PostgresStore(t)+limited)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := start(t)
			d := g.Device("till")
			d.Expect("put tx=T begin id=1 queue=early body=staged in time", "ok")
			bodies := fill(t, d, 200<<10)
			if len(bodies) < 15 {
				t.Fatalf("it was full after only %d messages", len(bodies))
			}
			g.WaitLog("the store is full")
			d.Expect("commit tx=T", "ok state=committed")

			// A full store must also start.
			g.Restart()
			d = g.Device("till")
			wantBodies(t, d.Drain("orders"), bodies...)
			wantBodies(t, d.Drain("early"), "staged in time")

			// The space is used again, and all without another restart.
			askUntil(t, d, "put queue=probe body=x", "ok")
			wantAgain := len(bodies) * 2 / 3
			if bodies = fill(t, d, 200<<10); len(bodies) < wantAgain {
				t.Errorf("the second time it took %d messages, want %d or more", len(bodies), wantAgain)
			}
			wantBodies(t, d.Drain("orders"), bodies...)
			askUntil(t, d, "put queue=probe body=x", "ok")
			g.WaitLog("the store has room again")
			g.Stop()
		})
	}
}

// takeDisk leaves not a byte free, and returns the file that has it all.
func takeDisk(t *testing.T, disk string) string {
	hog, err := os.Create(filepath.Join(disk, "hog"))
	check(t, err)
	defer hog.Close()
	for block := make([]byte, 4096); err == nil; {
		_, err = hog.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
	return hog.Name()
}

func TestAnotherProgramFillsTheDisk(t *testing.T) {
	t.Parallel()
	g, disk := startOnDisk(t, "tmpfs")
	d := g.Device("till")
	var bodies []string
	for i := range 30 {
		bodies = append(bodies, numbered(i, 1000))
		d.Expect("put queue=orders body="+bodies[i], "ok")
	}
	hog := takeDisk(t, disk)
	askUntil(t, d, "put queue=probe body=x", "error code=STORE_FULL")

	// An ordinary publish has no reply, so MQTT 3.1.1 is told by a disconnect.
	publisher := g.Device("publisher")
	if token := publisher.Client.Publish("/proxy/queues/orders", 1, false, "refused"); token.Wait() && token.Error() == nil {
		t.Error("a publish was acknowledged")
	}
	g.Restart()
	d = g.Device("till")
	wantBodies(t, d.Drain("orders"), bodies...)
	check(t, os.Remove(hog))
	askUntil(t, d, "put queue=orders body=x", "ok")
}

// After a backlog the tree may own the whole disk, and the journal cannot grow.
func TestLargeCommitsWhenOnlyTheTreeHasRoom(t *testing.T) {
	t.Parallel()
	g, disk := startOnDisk(t, "tmpfs")
	d := g.Device("till")
	bodies := fill(t, d, 100<<10)
	wantBodies(t, d.Drain("orders"), bodies...)
	takeDisk(t, disk)
	g.Restart()
	d = g.Device("till")
	bodies = nil
	for i := range 12 {
		bodies = append(bodies, numbered(i, 170<<10))
		askUntil(t, d, "put queue=orders body="+bodies[i], "ok")
	}
	d.Expect("put queue=orders body="+numbered(0, 700<<10), "error code=STORE_FULL")
	d.Expect("put tx=T begin id=1 queue=orders body="+numbered(0, 700<<10), "error code=STORE_FULL")
	wantBodies(t, d.Drain("orders"), bodies...)
}

func TestCommitThatWouldNotFitIsRefused(t *testing.T) {
	t.Parallel()
	g, _ := startOnDisk(t, "tmpfs")
	d := g.Device("till")
	var queues []string
	for i := range 4000 {
		queues = append(queues, fmt.Sprint("q", i))
	}
	fields := "queues=" + strings.Join(queues, ",") + " body=" + numbered(0, 8000)
	d.Expect("multicast id=1 "+fields, "error code=STORE_FULL")
	d.Expect("multicast tx=T begin id=1 "+fields, "ok")
	d.Expect("commit tx=T", "error state=backed_out code=STORE_FULL")
	d.Expect("put queue=q0 body=fits", "ok")
	wantBodies(t, d.Drain("q0"), "fits")
}

// Each refused transaction leaves an outcome, and a fleet may try for hours.
func TestRetriesCannotUseUpTheRoomToDrain(t *testing.T) {
	t.Parallel()
	g, _ := startOnDisk(t, "tmpfs")
	d := g.Device("till")
	bodies := fill(t, d, 200<<10)
	long := strings.Repeat("n", 240)
	for round := 0; !d.Ask(fmt.Sprint("begin tx=probe", round)).Has("error code=STORE_FULL"); round++ {
		if d.Ask(fmt.Sprint("backout tx=probe", round)); round == 100 {
			t.Fatal("new transactions are still remembered")
		}
		for i := range 300 {
			d.Client.Publish(fmt.Sprint("/proxy/commands/", long, round, "-", i), 0, false, "backout tx="+long)
		}
	}
	wantBodies(t, d.Drain("orders"), bodies...)
	askUntil(t, d, "begin tx=again", "ok")
	g.Stop()
}
