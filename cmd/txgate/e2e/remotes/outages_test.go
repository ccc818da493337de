package remotes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/remotetest"
	"github.com/txgate/txgate/queueside/servertest"
)

func TestACommitIsPendingWhileItsAnswerIsUnknown(t *testing.T) {
	t.Parallel()
	eachBroker(t, func(t *testing.T, b *broker) {
		g, queue := b.start(t), b.NewQueue(t)
		d := g.Device("till")
		remotetest.Expect(t, d, "multicast tx=X begin timeout=2s id=1 queues=near,"+queue+" body=tea", "ok")
		g.Proxy.Down()
		// That takes as long as the timeout, which a pending transaction outlives.
		d.Expect("commit tx=X", "ok state=pending")
		d.Expect("commit tx=X", "ok state=pending")
		d.Expect("status tx=X", "ok state=pending")
		d.Expect("backout tx=X", "error state=pending")
		d.Expect("put id=2 queue="+queue+" body=lost", "error code=UNAVAILABLE")
		if early := d.Drain("near"); early != nil {
			t.Errorf("the local queue got %q before the verdict", early)
		}
		g.Proxy.Restore()
		if final := d.Reply(); !final.Has("ok op=commit tx=X state=committed count=1") {
			t.Errorf("the final reply is %q", final)
		}
		d.Expect("commit tx=X", "ok state=committed duplicate=true")
		b.expectOnly(t, d, queue, "tea")
		if got := d.Take("near").Body(); got != "tea" {
			t.Errorf("the local queue got %q", got)
		}
	})
}

func TestARemoteThatHangsStallsNothingElse(t *testing.T) {
	t.Parallel()
	r, a := needRabbitMQ(t), needActiveMQ(t)
	stuck, healthy := r.NewQueue(t), a.NewQueue(t)
	proxy := servertest.NewProxy(t, r.Addr)
	g := gatewaytest.Start(t, gatewaytest.Open+fmt.Sprintf("remotes: {rabbit: {url: %q, queues: [%s]}, active: {url: %q, queues: [%s]}}",
		r.URL(proxy.Addr), stuck, a.URL(a.Addr), healthy))
	d, waiting, other := g.Device("till"), g.Device("waiting"), g.Device("other")
	remotetest.Expect(t, d, "put tx=X begin id=1 queue="+stuck+" body=late", "ok")
	remotetest.Expect(t, d, "put tx=X id=2 queue="+healthy+" body=lost", "error code=UNSUPPORTED")

	proxy.Stall(servertest.ToClient)
	d.Send("commit tx=X count=1")
	waiting.Client.Publish("/proxy/commands/waiting", 1, false, "put id=1 queue="+stuck+" body=longer than what was checked")
	for _, body := range numbered("m", 20) {
		other.Expect("put queue=near body="+body, "ok state=committed")
		a.expectOnly(t, other, healthy)
	}
	if reply := waiting.Reply(); !reply.Has("error code=UNAVAILABLE") {
		t.Errorf("a put to the remote that hangs got %q", reply)
	}
	if reply := d.Reply(); !reply.Has("ok state=pending") {
		t.Errorf("its commit got %q", reply)
	}
	d.Expect("put queue=near body=same device", "ok state=committed")

	// A stop does not wait for it either.
	g.Stop()
	proxy.Restore()
	g.Start()
	d = g.Device("till")
	remotetest.Expect(t, d, "commit tx=X count=1", "ok state=committed")
	r.expect(t, stuck, "late")
}

func TestForwardKeepsAcceptingWhileTheRemoteIsDownAndThenCatchesUp(t *testing.T) {
	t.Parallel()
	eachBroker(t, func(t *testing.T, b *broker) {
		gatewaytest.EachStore(t, func(t *testing.T, store string) {
			g, queue := remotetest.Start(t, &b.Remote, store+gatewaytest.Open, "mode: forward"), b.NewQueue(t)
			g.Proxy.Down()
			d, bodies := g.Device("till"), numbered("m", 50)
			d.Expect("put ttl=1ms queue="+queue+" body=stale", "ok state=committed")
			for _, body := range bodies {
				d.Expect("put queue="+queue+" body="+body, "ok state=committed")
			}
			g.Stop()
			g.Start()
			d = g.Device("till")
			if dead := d.Take("dead"); dead.Body() != "stale" || !strings.Contains(dead.Line(), "expired") {
				t.Errorf("the dead letter is %q", dead)
			}
			g.Proxy.Restore()
			b.expectOnly(t, d, queue, bodies...)
		})
	})
}

func TestForwardHoldsADelayedMessageAndDeadLettersARefusedTransactionWhole(t *testing.T) {
	t.Parallel()
	eachBroker(t, func(t *testing.T, b *broker) {
		queue, d := b.NewQueue(t), b.start(t, "mode: forward", `topics: ["secret/#"]`).Device("till")
		d.Expect("batch id=1\nput delay=1h queue="+queue+" body=never\nput delay=300ms queue="+queue+" body=later\nput queue="+queue+" body=now", "ok")
		d.Expect("batch id=2\nput queue="+queue+" body=innocent\npublish topic=secret/plans body=guilty", "ok state=committed")
		for _, body := range []string{"innocent", "guilty"} {
			if dead := d.Take("dead"); dead.Body() != body || !strings.Contains(dead.Line(), "SECURITY_ERROR_PUBLISH_NOT_ALLOWED") {
				t.Errorf("the dead letter is %q", dead)
			}
		}
		b.expect(t, queue, "now", "later")
		b.expectOnly(t, d, queue)
	})
}

func TestForwardLetsOtherQueuesPassAFullOneWhichKeepsItsOrder(t *testing.T) {
	t.Parallel()
	eachBroker(t, func(t *testing.T, b *broker) {
		g, full, other := b.start(t, "mode: forward"), b.newSmallQueue(t), b.NewQueue(t)
		fillers, bodies := b.fill(t, full), numbered("m", 12)
		d := g.Device("till")
		for _, body := range bodies {
			d.Expect("put queue="+full+" body="+body, "ok state=committed")
		}
		b.expectOnly(t, d, other)
		g.Stop()
		g.Start()
		d = g.Device("till")
		b.expectOnly(t, d, other)
		b.expect(t, full, append(fillers, bodies...)...)
		b.expectOnly(t, d, full)
	})
}

func TestADeviceGetsItsVerdictFromAGatewayThatDoesNotDoTheSending(t *testing.T) {
	t.Parallel()
	eachBroker(t, func(t *testing.T, b *broker) {
		config, queue := gatewaytest.PostgresStore(t)+gatewaytest.Open, b.NewQueue(t)
		leader := remotetest.Start(t, &b.Remote, config)
		b.expectOnly(t, leader.Device("first"), queue)
		d := remotetest.Start(t, &b.Remote, config).Device("till")
		b.expectOnly(t, d, queue)

		remotetest.Expect(t, d, "put tx=X begin id=1 queue="+queue+" body=late", "ok")
		leader.Proxy.Down()
		d.Expect("commit tx=X", "ok state=pending")
		leader.Proxy.Restore()
		if final := d.Reply(); !final.Has("ok op=commit tx=X state=committed") {
			t.Errorf("the final reply is %q", final)
		}

		doomed := b.newSmallQueue(t)
		remotetest.Expect(t, d, "put tx=Z begin id=1 queue="+doomed+" body=lost", "ok op=put")
		code := b.spoil(t, doomed)
		remotetest.Expect(t, d, "commit tx=Z", "error state=backed_out code="+code)

		// The other gateway takes over a commit that the leader left in doubt.
		remotetest.Expect(t, d, "put tx=Y begin id=1 queue="+queue+" body="+remotetest.LastBody, "ok")
		step := b.Steps[len(b.Steps)-1]
		sprung := leader.Proxy.CutAfter(step.Way, step.Pattern)
		d.Send("commit tx=Y")
		<-sprung
		leader.Kill()
		if verdict := remotetest.Verdict(d); !verdict.Has("ok tx=Y state=committed") {
			t.Errorf("the verdict is %q", verdict)
		}
		b.expect(t, queue, "late", remotetest.LastBody)
		if b.Atomic {
			b.expectOnly(t, d, queue)
		}
	})
}
