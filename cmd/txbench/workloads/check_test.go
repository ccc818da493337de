package workloads

import (
	"context"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/txgate/txgate/cmd/txbench/load"
	"github.com/txgate/txgate/cmd/txbench/report"
	"github.com/txgate/txgate/cmd/txbench/systems"
)

func TestTheCheckCatchesAMessageTakenBehindItsBack(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("txbench needs Linux")
	}
	trial := &Trial{System: systems.Txgate, Pool: new(systems.Pool)}
	_, err := trial.Run(t.Context(), Workload{Run: func(ctx context.Context, t *Trial) ([]report.Figure, error) {
		if err := t.open(systems.Spec{Queues: 2}, bodySize); err != nil {
			return nil, err
		}
		if _, err := load.Drive(ctx, load.Plan{Clients: 1, Each: 3}, t.transactor); err != nil {
			return nil, err
		}
		g := t.gateway()
		thief, err := g.Device(ctx, g.Login(0))
		if err != nil {
			return nil, err
		}
		for _, command := range []string{"get tx=t begin id=1 queue=" + g.Queues[1], "commit tx=t"} {
			thief.Command([]byte(command))
			if _, _, err := thief.Reply("count=1"); err != nil {
				return nil, err
			}
		}
		t.consume(ctx, drainers)
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
			if _, seen := t.ledger.Counts(); seen >= 29 {
				break
			}
		}
		_, err = t.ledger.Settle(ctx, 100*time.Millisecond)
		return nil, err
	}})
	if err == nil || !strings.Contains(err.Error(), "message 1 of client 0 is missing; 29 of 30 came back") {
		t.Errorf("got %v", err)
	}
}
