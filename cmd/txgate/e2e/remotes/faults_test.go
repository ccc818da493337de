package remotes

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/remotetest"
	"github.com/txgate/txgate/queueside/servertest"
)

func TestACutAtAnyStepOfACommitLeavesTheVerdictTrue(t *testing.T) {
	t.Parallel()
	eachBroker(t, func(t *testing.T, b *broker) {
		remotetest.Cuts(t, &b.Remote, remotetest.Setup{Mode: "direct"})
	})
}

// The steps are the driver's own, so the one in doubt stands for all of them here.
func TestACommitInDoubtIsResolvedOnPostgresAndWhenForwarding(t *testing.T) {
	t.Parallel()
	eachBroker(t, func(t *testing.T, b *broker) {
		r := b.Remote
		r.Steps = r.Steps[len(r.Steps)-1:]
		t.Run("forward", func(t *testing.T) { remotetest.Cuts(t, &r, remotetest.Setup{Mode: "forward"}) })
		t.Run("postgres", func(t *testing.T) {
			remotetest.Cuts(t, &r, remotetest.Setup{Mode: "direct", Store: gatewaytest.PostgresStore(t)})
		})
	})
}

// It is not parallel, so that no other test is using the brokers.
func TestABrokerThatIsKilledMidCommitLeavesTheVerdictsTrue(t *testing.T) {
	eachBroker(t, func(t *testing.T, b *broker) {
		r, setups := b.Remote, []remotetest.Setup{{Mode: "forward"}, {Mode: "direct", Store: gatewaytest.PostgresStore(t)}, {Mode: "direct"}}
		if b.scheme == "amqp" {
			queues := needRabbitMQ(t).lastingQueues(t, 2*len(setups))
			r.NewQueue = func(*testing.T) (queue string) {
				queue, queues = queues[0], queues[1:]
				return queue
			}
		}
		remotetest.Kills(t, &r, setups...)
	})
}

func TestWhatRabbitMQNeverConfirmsIsSentAgainWithTheSameID(t *testing.T) {
	t.Parallel()
	r := needRabbitMQ(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	var dropped atomic.Bool
	addr := relay(t, listener, r.Addr, func(client, server net.Conn) {
		for {
			frame := bytes.NewBuffer(nil)
			if _, err := io.CopyN(frame, server, 7); err != nil {
				return
			}
			io.CopyN(frame, server, int64(binary.BigEndian.Uint32(frame.Bytes()[3:]))+1)
			if !bytes.Contains(frame.Bytes(), []byte(confirmFrame)) || dropped.Swap(true) {
				frame.WriteTo(client)
			}
		}
	})
	queue, d := r.NewQueue(t), gatewaytest.Start(t, gatewaytest.Open+remotetest.Config(r.URL(addr))).Device("till")
	remotetest.Expect(t, d, "put id=1 queue="+queue+" body=tea", "ok state=committed")
	if first, second := r.next(t, queue), r.next(t, queue); first.body != "tea" || second.id != first.id {
		t.Errorf("it arrived as %+v and %+v", first, second)
	}
}

// One kind of queue then fails a SEND, and the other stops the connection.
func TestAnActiveMQQueueThatFillsUpDuringACommitBacksAllOfItOut(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"failing", "small"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			a := needActiveMQ(t)
			roomy, filling := a.NewQueue(t), newName("far."+kind+".")
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			check(t, err)
			var receiptsLeft atomic.Int64
			rehearsed, filled := make(chan struct{}), make(chan struct{})
			addr := relay(t, listener, a.Addr, func(client, server net.Conn) {
				for frames := bufio.NewReader(server); ; {
					frame, err := frames.ReadBytes(0)
					if err != nil {
						return
					}
					if bytes.Contains(frame, []byte("RECEIPT\n")) && receiptsLeft.Add(-1) == 0 {
						close(rehearsed)
						<-filled
					}
					client.Write(frame)
				}
			})
			d := gatewaytest.Start(t, gatewaytest.Open+remotetest.Config(a.URL(addr))).Device("till")
			a.expectOnly(t, d, roomy)
			remotetest.Expect(t, d, "multicast tx=X begin id=1 queues="+roomy+","+filling+" body=lost", "ok")
			receiptsLeft.Store(4) // BEGIN, two blanks and ABORT
			d.Send("commit tx=X")
			<-rehearsed
			fillers := a.fill(t, filling)
			close(filled)
			if verdict := remotetest.Verdict(d); !verdict.Has("error state=backed_out code=QUEUE_FULL") {
				t.Errorf("the verdict is %q", verdict)
			}
			a.expect(t, filling, fillers...)
			a.expectOnly(t, d, filling)
			a.expectOnly(t, d, roomy)
		})
	}
}

func TestACommitWhoseTokenIsGoneStaysPendingUntilAnOperatorSettlesIt(t *testing.T) {
	t.Parallel()
	a := needActiveMQ(t)
	queue, tokens := a.NewQueue(t), newName("far.tokens")
	g := a.start(t, "token_queues: "+tokens)
	d := g.Device("till")
	remotetest.Expect(t, d, "put tx=X begin id=1 queue="+queue+" body=tea", "ok")
	a.expectOnly(t, d, queue)
	g.Proxy.Stall(servertest.ToClient)
	d.Expect("commit tx=X", "ok state=pending")
	g.Kill()
	g.Proxy.Cut()
	a.consume(t, tokens+".>", func(m native) bool { return strings.HasPrefix(m.body, "echo") })
	g.Proxy.Restore()
	g.Start()

	advice := regexp.MustCompile(`to the queue (\S+) .* or \\"(.*)\\" if not`).FindStringSubmatch(g.WaitLog("token is missing"))
	if advice == nil {
		t.Fatal("the log does not say what to send")
	}
	d = g.Device("till")
	d.Expect("status tx=X", "ok state=pending")
	a.send(t, advice[1], native{body: advice[2]})
	if verdict := d.Reply(); !verdict.Has("ok tx=X state=committed") {
		t.Errorf("the verdict is %q", verdict)
	}
	a.expectOnly(t, d, queue, "tea")
}
