package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/manager/managertest"
	"github.com/txgate/txgate/txn"
	"github.com/txgate/txgate/txn/engine"
)

const day = 24 * time.Hour

var device = engine.Client{User: "bob", Name: "device"}

func anyTarget(engine.Target) *queueside.Refusal   { return nil }
func anyWhole(engine.Operation) *queueside.Refusal { return nil }

func puts(queue string, bodies ...string) (ops []engine.Operation) {
	for _, body := range bodies {
		ops = append(ops, engine.Operation{
			Targets: []engine.Target{{Kind: engine.Queue, Name: queue}},
			Message: &queueside.Message{ID: queueside.NewID(), From: device.User, Body: []byte(body)},
		})
	}
	return ops
}

type rig struct {
	*managertest.Rig
	t       *testing.T
	engine  *engine.Engine
	unasked []string
}

func start(t *testing.T, yaml string) *rig {
	r := &rig{t: t}
	r.Rig = managertest.Start(t, yaml, func(started *managertest.Rig) {
		r.engine = engine.New(started.Manager, started.Config.Limits)
		r.engine.OnEnding(func(_ *manager.Tx, ending *engine.Ending) {
			if ending.Unasked {
				r.unasked = append(r.unasked, ending.Name.Text+" "+string(ending.Result.State))
			}
		})
	})
	return r
}

func (r *rig) wantQueue(queue string, want ...string) {
	r.t.Helper()
	var got []string
	for _, msg := range r.Drain(queue) {
		got = append(got, string(msg.Body))
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("queue %s holds %.20q, want %.20q", queue, got, want)
	}
}

// wantNothingLeft checks that, given time, the engine frees all that it stored.
func (r *rig) wantNothingLeft() {
	r.t.Helper()
	for range 3 {
		r.Pass(40 * day)
	}
	if left := r.Leftovers(queueside.SpaceClient, queueside.SpaceTransaction, queueside.SpaceStep, queueside.SpaceOutcome,
		queueside.SpaceUsage, queueside.SpaceClaim, queueside.SpaceBlob, queueside.SpaceChunk, queueside.SpaceTimer); len(left) > 0 {
		r.t.Errorf("records were left behind: %q", left)
	}
}

// want runs a command, and checks its code, or its state if it has no code.
func (r *rig) want(want string, run func(*engine.Engine, *manager.Tx) engine.Result) {
	r.t.Helper()
	var result engine.Result
	r.Run(func(tx *manager.Tx) { result = run(r.engine, tx) })
	got := string(result.State)
	if result.Refusal != nil {
		got = string(result.Refusal.Code)
	} else if result.Duplicate {
		got += " duplicate"
	}
	if got != want {
		r.t.Errorf("got %s (%+v), want %s", got, result, want)
	}
}

func request(client engine.Client, name engine.Name, id string) *engine.Request {
	return &engine.Request{Client: client, Name: name, Step: txn.Step{ID: id, Digest: xxhash.Sum64String(id)}}
}

func lone(client engine.Client, id string, ops []engine.Operation) func(*engine.Engine, *manager.Tx) engine.Result {
	return func(e *engine.Engine, tx *manager.Tx) engine.Result {
		return e.Lone(tx, request(client, engine.Name{Text: id, Lone: true}, id), ops)
	}
}

func stage(name, id, body string) func(*engine.Engine, *manager.Tx) engine.Result {
	return command{verb: "put", tx: name, id: id, begin: id == "1", body: body}.run
}

func commit(name string) func(*engine.Engine, *manager.Tx) engine.Result {
	return command{verb: "commit", tx: name}.run
}

func TestOutcomesAreRememberedAsPromised(t *testing.T) {
	r := start(t, "queues: {q: {}}")
	r.Run(func(tx *manager.Tx) {
		for i := range 10001 {
			lone(device, fmt.Sprint(i), nil)(r.engine, tx)
		}
	})
	remembered := func(i int, want string) {
		t.Helper()
		r.want(want, func(e *engine.Engine, tx *manager.Tx) engine.Result {
			return e.Status(tx, request(device, engine.Name{Text: fmt.Sprint(i), Lone: true}, ""))
		})
	}
	r.Restart(59 * time.Minute)
	r.Jump(400 * day)
	remembered(0, "TX_UNKNOWN")
	remembered(1, "committed")
	r.Pass(29 * day)
	r.Restart(0)
	remembered(9900, "TX_UNKNOWN")
	remembered(9901, "committed")
	r.want("committed duplicate", lone(device, "10000", nil))
	r.wantNothingLeft()
}

func TestIdleTransactionTimesOut(t *testing.T) {
	r := start(t, "queues: {q: {}}")
	r.want("open", stage("T", "1", strings.Repeat("large", 10000)))
	r.Pass(4 * time.Minute)
	r.want("open", stage("T", "2", "b"))
	r.Restart(4 * time.Minute)
	if r.Pass(0); len(r.unasked) > 0 {
		t.Fatalf("ended early: %q", r.unasked)
	}
	if r.Pass(time.Minute); !slices.Equal(r.unasked, []string{"T backed_out"}) {
		t.Errorf("endings are %q, want T backed out", r.unasked)
	}
	r.want("TX_FINISHED", commit("T"))
	r.wantQueue("q")
	r.wantNothingLeft()
}

func TestLimits(t *testing.T) {
	r := start(t, "{queues: {q: {}}, limits: {operations: 2, open_transactions: 2, user_clients: 2, user_staged: 2MiB, message: 2MiB}}")
	r.want("open", stage("A", "1", "a1"))
	r.want("open", stage("A", "2", "a2"))
	r.want("LIMIT_EXCEEDED", stage("A", "3", "a3"))
	r.want("open", stage("B", "1", strings.Repeat("b", 1500_000)))
	r.Restart(0)
	r.want("LIMIT_EXCEEDED", stage("B", "2", strings.Repeat("b", 700_000)))
	r.want("LIMIT_EXCEEDED", stage("C", "1", "c"))
	r.want("backed_out", command{verb: "backout", tx: "B"}.run)
	r.want("open", stage("C", "1", strings.Repeat("c", 700_000)))

	r.want("LIMIT_EXCEEDED", lone(device, "batch", puts("q", "1", "2", "3")))
	r.want("committed", lone(engine.Client{User: "bob", Name: "second"}, "x", puts("q", "second")))
	r.want("LIMIT_EXCEEDED", lone(engine.Client{User: "bob", Name: "third"}, "x", puts("q", "third")))
	r.want("committed", lone(engine.Client{User: "eve", Name: "third"}, "x", puts("q", "other user")))
	r.wantQueue("q", "second", "other user")
	r.wantNothingLeft()
}

func TestCommitChecksRoomAndRightsAgain(t *testing.T) {
	r := start(t, "queues: {q: {max_depth: 1}}")
	r.want("open", stage("A", "1", "a"))
	r.want("open", stage("A", "2", "b"))
	r.want("QUEUE_FULL", commit("A"))
	r.want("TX_FINISHED", commit("A"))
	r.want("open", stage("B", "1", "b"))
	r.want("SECURITY_ERROR_PUT_NOT_ALLOWED", func(e *engine.Engine, tx *manager.Tx) engine.Result {
		return e.Commit(tx, request(device, engine.Name{Text: "B"}, ""), nil, func(engine.Target) *queueside.Refusal {
			return queueside.Refuse(queueside.PutNotAllowed, "revoked")
		})
	})
	r.wantQueue("q")
}

func TestPendingTransactionWaitsForItsVerdict(t *testing.T) {
	r := start(t, "queues: {q: {}}")
	resolve := func(refusal *queueside.Refusal) {
		sent := r.Drain(queueside.RemoteQueue("erp"))
		if len(sent) != 2 || !sent[0].Extra.More || sent[1].Extra.More || sent[1].Extra.To != "there" {
			t.Fatalf("the remote got %+v", sent)
		}
		r.Run(func(tx *manager.Tx) { r.engine.Resolve(tx, sent[1].Extra.Verdict, refusal) })
	}
	batch := func() func(*engine.Engine, *manager.Tx) engine.Result {
		ops := puts("q", "local", "remote 1", "remote 2")
		for _, op := range ops[1:] {
			op.Targets[0] = engine.Target{Kind: engine.RemoteQueue, Name: "there", Via: "erp", Direct: true}
		}
		return lone(device, "b", ops)
	}
	r.want("pending", batch())
	resolve(queueside.Refuse(queueside.QueueFull, "full"))
	r.wantQueue("q")

	r.want("pending", batch())
	r.Restart(100 * day)
	r.want("pending duplicate", batch())
	r.wantQueue("q")
	resolve(nil)
	r.want("committed duplicate", batch())
	r.wantQueue("q", "local")
	if !slices.Equal(r.unasked, []string{"b backed_out", "b committed"}) {
		t.Errorf("endings are %q", r.unasked)
	}
	r.wantNothingLeft()
}
