package storage_test

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
)

func TestFailedSyncEndsTheGatewayUnacknowledged(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, gatewaytest.Open)
	d := g.Device("till")
	d.Expect("put id=1 queue=orders body=before", "ok")

	// The kernel now fails the journal's synced write, as a dying disk would.
	check(t, unix.Prlimit(g.Process.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1, Max: 1}, nil))
	if token := d.Client.Publish("/proxy/commands/till", 1, false, "put id=2 queue=orders body=after"); token.Wait() && token.Error() == nil {
		t.Error("the command was acknowledged")
	}
	if g.Process.Wait() == nil {
		t.Error("the exit status was 0")
	}
	wantParts(t, g.Log(), "the store has stopped writing", "write the journal in "+g.Data)

	g.Start()
	d = g.Device("till")
	d.Expect("put id=2 queue=orders body=after", "ok")
	wantBodies(t, d.Drain("orders"), "before", "after")
}
