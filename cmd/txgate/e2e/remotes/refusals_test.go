package remotes

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/remotetest"
	"github.com/txgate/txgate/queueside/servertest"
)

func TestAnOperationIsCheckedAtTheRemoteWhenItArrives(t *testing.T) {
	t.Parallel()
	eachBroker(t, func(t *testing.T, b *broker) {
		queue := b.NewQueue(t)
		d := b.start(t, `topics: ["secret/#"]`, "max_message: 1KiB").Device("till")
		remotetest.Expect(t, d, "put tx=X begin id=1 queue="+queue+" body=kept", "ok state=open count=1")
		for id, refused := range [][2]string{
			{"publish topic=secret/plans", "SECURITY_ERROR_PUBLISH_NOT_ALLOWED"},
			{"put delay=1s queue=" + queue, "UNSUPPORTED"},
			{"get queue=" + queue, "UNSUPPORTED"},
		} {
			remotetest.Expect(t, d, fmt.Sprintf("%s tx=X id=r%d", refused[0], id), "error state=open count=1 code="+refused[1])
		}
		d.Expect("put tx=X id=2 queue="+queue+" body="+strings.Repeat("x", 1025), "error code=TOO_LARGE")
		remotetest.Expect(t, d, "batch id=b\nput queue="+queue+" body=lost\npublish topic=secret/plans body=lost",
			"error at=2 code=SECURITY_ERROR_PUBLISH_NOT_ALLOWED")
		d.Expect("commit tx=X", "error state=open code=TX_FAILED")

		// Neither the checks nor the open transaction have delivered anything.
		b.expectOnly(t, d, queue)
		remotetest.Expect(t, d, "commit tx=X count=1", "ok state=committed")
		b.expectOnly(t, d, queue, "kept")
	})
}

func TestARefusalAtTheCommitBacksOutLocalWorkTooAndSparesItsNeighbours(t *testing.T) {
	t.Parallel()
	eachBroker(t, func(t *testing.T, b *broker) {
		gatewaytest.EachStore(t, func(t *testing.T, store string) {
			good, doomed := b.NewQueue(t), b.newSmallQueue(t)
			g := remotetest.Start(t, &b.Remote, store+gatewaytest.Open)
			d := g.Device("till")
			names := []string{"A", "B", "C", "D"}
			for _, name := range names {
				d.Expect("put queue=in body="+name, "ok")
				d.Expect("get begin id=1 queue=in tx="+name, "ok")
				remotetest.Expect(t, d, fmt.Sprintf("multicast tx=%s id=2 queues=%s,out body=%[1]s", name, good), "ok")
			}
			remotetest.Expect(t, d, "put tx=C id=3 queue="+doomed+" body=C", "ok")
			code := b.spoil(t, doomed)

			// While the first commit is held up, the rest gather into one attempt.
			g.Proxy.Stall(servertest.ToClient)
			for _, name := range names {
				d.Send("commit tx=" + name)
			}
			g.Proxy.Restore()
			for range names {
				verdict, want := remotetest.Verdict(d), "ok state=committed"
				if verdict.Has("tx=C") {
					want = "error state=backed_out code=" + code
				}
				if !verdict.Has(want) {
					t.Errorf("got %q, want %s", verdict, want)
				}
			}
			b.expectOnly(t, d, good, "A", "B", "D")
			if in, out := d.Drain("in"), d.Drain("out"); !slices.Equal(in, []string{"C"}) || !slices.Equal(out, []string{"A", "B", "D"}) {
				t.Errorf("in holds %q, and out %q", in, out)
			}
		})
	})
}

func TestRabbitMQRefusesAMissingQueueUntilItIsDeclared(t *testing.T) {
	t.Parallel()
	r := needRabbitMQ(t)
	d, queue := r.start(t).Device("till"), newName("far.missing")
	remotetest.Expect(t, d, "put id=1 queue="+queue+" body=tea", "error code=NO_SUCH_QUEUE")
	_, err := r.channel(t).QueueDeclare(queue, true, false, false, false, nil)
	check(t, err)
	remotetest.Expect(t, d, "put id=1 queue="+queue+" body=tea", "ok state=committed")
	r.expectOnly(t, d, queue, "tea")
}

func TestRabbitMQsOwnSizeLimitComesBackAsTooLarge(t *testing.T) {
	t.Parallel()
	r := needRabbitMQ(t)
	d, queue := r.start(t).Device("till"), r.NewQueue(t)
	remotetest.Expect(t, d, "put tx=X begin id=1 queue="+queue+" body=lost", "ok")
	sendFragments(t, d, "tx=X msg=m", queue, strings.Repeat("x", rabbitMaxMessage+1))
	remotetest.Expect(t, d, "commit tx=X", "error state=backed_out code=TOO_LARGE")
	r.expectOnly(t, d, queue)
}

// RabbitMQ may have stored a message that it rejects, and the rest of its
// transaction surely, so that one can only be completed.
func TestAFullQuorumQueueKeepsACommitPendingAndRefusesThoseBehindIt(t *testing.T) {
	t.Parallel()
	r := needRabbitMQ(t)
	g, full, other := r.start(t), r.newSmallQueue(t), r.NewQueue(t)
	fillers := r.fill(t, full)
	d := g.Device("till")
	remotetest.Expect(t, d, "multicast tx=X begin id=1 queues="+other+","+full+" body=waited", "ok")
	d.Expect("commit tx=X", "ok state=pending")
	g.WaitLog("QUEUE_FULL", full)

	g.Restart()
	d, neighbour := g.Device("till"), g.Device("neighbour")
	d.Expect("backout tx=X", "error state=pending")
	if reply := remotetest.Settle(t, neighbour, "put id=1 queue="+full+" body=lost"); !reply.Has("error code=QUEUE_FULL") {
		t.Errorf("a put behind the waiting one got %q", reply)
	}
	r.expectOnly(t, neighbour, other, "waited")

	r.expect(t, full, append(fillers, "waited")...)
	if verdict := remotetest.Verdict(d); !verdict.Has("ok op=commit tx=X state=committed") {
		t.Errorf("the verdict is %q", verdict)
	}
	r.expectOnly(t, d, full)
	r.expectOnly(t, d, other)
}

func TestWhatAFullActiveMQQueueBackedOutNeverArrivesOnceThereIsRoom(t *testing.T) {
	t.Parallel()
	a := needActiveMQ(t)
	d, queue := a.start(t).Device("till"), a.newSmallQueue(t)
	remotetest.Expect(t, d, "put tx=X begin id=1 queue="+queue+" body=lost", "ok")
	fillers := a.fill(t, queue)
	remotetest.Expect(t, d, "commit tx=X", "error state=backed_out code=QUEUE_FULL")
	remotetest.Expect(t, d, "put tx=Y begin id=1 queue="+queue+" body=larger than before", "error state=open code=QUEUE_FULL")
	a.expect(t, queue, fillers...)
	a.expectOnly(t, d, queue)
}

func TestActiveMQIsNeverGivenANameThatItWouldReadAsMore(t *testing.T) {
	t.Parallel()
	a := needActiveMQ(t)
	g := gatewaytest.Start(t, gatewaytest.Open+fmt.Sprintf("remotes: {far: {url: %q, queues: ['*'], topics: ['#']}}",
		a.urlAs(servertest.Admin, servertest.AdminPassword, a.Addr)))
	d := g.Device("till")
	for _, topic := range []string{"far/a,far/b", "far/a?consumer.retroactive=true", "queue:..far/a", "ID:far"} {
		d.Expect("publish topic="+topic, "error code=UNSUPPORTED")
	}
	d.Expect("put queue=txgate.tokens.admin.x body=none", "error code=SECURITY_ERROR_PUT_NOT_ALLOWED")
}

// sendFragments sends a body in parts, and returns the last one's reply.
func sendFragments(t *testing.T, d *gatewaytest.Device, names, queue, body string) (reply gatewaytest.Reply) {
	t.Helper()
	parts := slices.Collect(slices.Chunk([]byte(body), 500<<10))
	for i, part := range parts {
		command := fmt.Sprintf("fragment %s part=%d last=%t", names, i+1, i == len(parts)-1)
		if i == 0 {
			command += " queue=" + queue
		}
		reply = remotetest.Expect(t, d, command+"\n"+string(part), "ok")
	}
	return reply
}
