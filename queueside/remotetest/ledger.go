package remotetest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
)

// local is the gateway's own queue, which each transaction reaches too.
const local = "near"

// padding makes a transaction span several of the proxy's reads.
var padding = strings.Repeat(".", 80<<10)

// ledger sends transactions through one gateway, and keeps what each queue must hold.
type ledger struct {
	*Gateway
	remote *Remote
	device *gatewaytest.Device
	queues [2]string
	names  int
	// owed has, for each queue, the bodies that were committed since the last audit.
	owed map[string][]string
}

// transaction is an open one.
type transaction struct {
	name string
	puts []put
}

type put struct{ queue, body string }

func newLedger(t *testing.T, r *Remote, setup Setup) *ledger {
	t.Helper()
	l := &ledger{
		Gateway: Start(t, r, setup.Store+gatewaytest.Open, "mode: "+setup.Mode), remote: r,
		queues: [2]string{r.NewQueue(t), r.NewQueue(t)}, owed: map[string][]string{},
	}
	l.device = l.Device("till")
	// Steps are to be those of a commit, and not of the first login.
	l.audit(t, "the start")
	return l
}

func (l *ledger) name() string {
	l.names++
	return fmt.Sprint("t", l.names)
}

// stage opens a transaction for both of the remote's queues and the local one.
func (l *ledger) stage(t *testing.T) transaction {
	t.Helper()
	name := l.name()
	tx := transaction{name, []put{
		{l.queues[0], name + FirstBody}, {l.queues[1], name + padding}, {local, name}, {l.queues[0], name + LastBody},
	}}
	l.device.Expect("begin tx="+name, "ok")
	for i, p := range tx.puts {
		Expect(t, l.device, fmt.Sprintf("put tx=%s id=%d queue=%s\n%s", name, i, p.queue, p.body), "ok state=open")
	}
	return tx
}

// record awaits the verdicts on transactions whose commits were sent in this order.
// Only the remote's own refusal may back one out.
func (l *ledger) record(t *testing.T, all ...transaction) {
	t.Helper()
	verdicts := map[string]gatewaytest.Reply{}
	for len(verdicts) < len(all) {
		verdict := Verdict(l.device)
		verdicts[verdict.Field("tx")] = verdict
	}
	// A commit that was sent again may get its verdict both unasked and as the reply.
	for reply := l.device.Ask("status tx=" + all[0].name); !reply.Has("op=status"); reply = l.device.Reply() {
		if first := verdicts[reply.Field("tx")]; reply.Field("state") != first.Field("state") {
			t.Fatalf("%q came after %q", reply, first)
		}
	}
	for _, tx := range all {
		switch verdict := verdicts[tx.name]; {
		case verdict.Has("ok state=committed"):
			for _, p := range tx.puts {
				l.owed[p.queue] = append(l.owed[p.queue], p.body)
			}
		case !verdict.Has("error state=backed_out code=UNAVAILABLE"):
			t.Fatalf("the verdict on %s is %q", tx.name, verdict)
		}
	}
}

// restart kills the gateway if it runs, starts it, and connects the device again.
func (l *ledger) restart() {
	l.Restart()
	l.device = l.Device("till")
}

// audit requires that each queue holds what was committed, in order, and no more.
func (l *ledger) audit(t *testing.T, after string) {
	t.Helper()
	// Nothing passes an earlier message for the same queue, so this one comes last.
	end := l.name()
	for _, queue := range []string{l.queues[0], l.queues[1], local} {
		Expect(t, l.device, fmt.Sprintf("put id=%s-%s queue=%[2]s body=%[1]s", end, queue), "ok state=committed")
	}
	compare := func(queue string, got []string) {
		t.Helper()
		if want := append(l.owed[queue], end); !slices.Equal(got, want) {
			t.Fatalf("after %s, %s held\n     %.16q\nwant %.16q", after, queue, got, want)
		}
	}
	for _, queue := range l.queues {
		compare(queue, l.bodies(l.remote.TakeThrough(t, queue, end)))
	}
	compare(local, l.device.Drain(local))
	clear(l.owed)
}

// bodies leaves out the repeats that the remote's promise allows.
func (l *ledger) bodies(messages []Message) (bodies []string) {
	seen := map[Message]bool{}
	for _, m := range messages {
		if l.remote.Atomic || m.ID == "" || !seen[m] {
			bodies = append(bodies, m.Body)
		}
		seen[m] = true
	}
	return bodies
}
