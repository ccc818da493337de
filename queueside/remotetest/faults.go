package remotetest

import (
	"fmt"
	"testing"
	"time"

	"github.com/txgate/txgate/queueside/servertest"
)

// Cuts cuts the link before and after each step of a commit. It does each twice:
// once the gateway lives on, and once it is killed with the link still down.
func Cuts(t *testing.T, r *Remote, setup Setup) {
	l := newLedger(t, r, setup)
	cuts := []struct {
		when string
		arm  func(servertest.Direction, string) <-chan struct{}
	}{{"before", l.Proxy.CutBefore}, {"after", l.Proxy.CutAfter}}
	for _, step := range r.Steps {
		for _, cut := range cuts {
			for _, kill := range []bool{false, true} {
				fault := fmt.Sprintf("a cut %s %s (gateway killed: %t)", cut.when, step.Name, kill)
				tx, dropped := l.stage(t), l.stage(t)
				l.device.Expect("backout tx="+dropped.name, "ok state=backed_out")
				sprung := cut.arm(step.Way, step.Pattern)
				l.device.Send("commit tx=" + tx.name)
				await(t, sprung, fault)
				if kill {
					l.Proxy.Down()
					l.Kill()
					l.Proxy.Restore()
					l.restart()
					l.device.Send("commit tx=" + tx.name)
				}
				l.record(t, tx)
				l.audit(t, fault)
			}
		}
	}
}

// Kills kills the server once, while a gateway of each setup has one commit just
// confirmed, one under way, and one that comes while the server is down. Nothing
// else may use the server meanwhile.
func Kills(t *testing.T, r *Remote, setups ...Setup) {
	type run struct {
		*ledger
		during, later transaction
		sprung        <-chan struct{}
	}
	var runs []*run
	for _, setup := range setups {
		l := newLedger(t, r, setup)
		runs = append(runs, &run{ledger: l, during: l.stage(t), later: l.stage(t)})
	}
	last := r.Steps[len(r.Steps)-1]
	for _, run := range runs {
		before := run.stage(t)
		run.device.Send("commit tx=" + before.name)
		run.record(t, before)
		run.sprung = run.Proxy.CutAfter(last.Way, last.Pattern)
	}
	for _, run := range runs {
		run.device.Send("commit tx=" + run.during.name)
	}
	for _, run := range runs {
		await(t, run.sprung, last.Name)
		run.Proxy.Down()
	}
	if err := r.Restart(); err != nil {
		t.Fatal(err)
	}
	for _, run := range runs {
		run.device.Send("commit tx=" + run.later.name)
		run.Proxy.Restore()
	}
	for _, run := range runs {
		run.record(t, run.during, run.later)
		run.audit(t, "a kill of the server")
	}
}

func await(t *testing.T, sprung <-chan struct{}, what string) {
	t.Helper()
	select {
	case <-sprung:
	case <-time.After(servertest.Patience / 2):
		t.Fatalf("the commit never came to %s", what)
	}
}
