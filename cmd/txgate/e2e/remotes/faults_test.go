package remotes

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/remotetest"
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
		r := b.Remote
		if b.scheme == "amqp" {
			r.NewQueue = needRabbitMQ(t).newLastingQueue
		}
		remotetest.Kills(t, &r, remotetest.Setup{Mode: "forward"},
			remotetest.Setup{Mode: "direct", Store: gatewaytest.PostgresStore(t)}, remotetest.Setup{Mode: "direct"})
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
