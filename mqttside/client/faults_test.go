package client_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/mqttside/client"
	"github.com/txgate/txgate/queueside/servertest"
)

// happened requires that a planned cut was really made.
func happened(t *testing.T, r rig, cut <-chan struct{}) {
	t.Helper()
	select {
	case <-cut:
	case <-r.ctx.Done():
		t.Fatal("the connection was never cut")
	}
}

func TestEachCommandAndReplyMayBeLost(t *testing.T) {
	r := newRig(t, gatewaytest.Open, client.Options{FragmentBytes: 1000})
	body := strings.Repeat("x", 2500)
	for _, loss := range []struct {
		way     servertest.Direction
		pattern string
	}{
		{servertest.ToServer, "begin tx"}, {servertest.ToClient, "op=get"}, {servertest.ToServer, "part=2"},
		{servertest.ToClient, "op=put"}, {servertest.ToServer, "commit tx"}, {servertest.ToClient, "op=commit"},
	} {
		must(t, r.Put(r.ctx, "in", client.Text("job")))
		cut := r.proxy.CutBefore(loss.way, loss.pattern)
		must(t, r.Take(r.ctx, client.Source{Queue: "in"}, func(tx *client.Tx, _ *client.Delivery) error {
			return errors.Join(tx.Put(r.ctx, "out", client.Text(body)), tx.Put(r.ctx, "out", client.Text("done")))
		}))
		happened(t, r, cut)
		r.expect(t, "in")
		r.expect(t, "out", body, "done")
	}
}

// Commands are resent far too soon here, so copies meet their originals.
func TestExactlyOnceWhileTheGatewayIsKilled(t *testing.T) {
	const producers, each = 4, 50
	r := newRig(t, gatewaytest.Open, client.Options{ResendAfter: time.Millisecond})
	var work errgroup.Group
	halfway := make(chan struct{}, producers)
	for p := range producers {
		work.Go(func() error {
			for n := range each {
				if n == (p+1)*each/(producers+1) {
					halfway <- struct{}{}
				}
				if err := r.Put(r.ctx, "in", client.Text(fmt.Sprintf("%d/%02d", p, n))); err != nil {
					return err
				}
			}
			return nil
		})
	}
	work.Go(func() (err error) {
		for n := 0; n < producers*each && err == nil; n++ {
			err = r.Take(r.ctx, client.Source{Queue: "in", Wait: time.Minute}, func(tx *client.Tx, d *client.Delivery) error {
				body, err := d.Bytes(r.ctx)
				return errors.Join(err, tx.Put(r.ctx, "out", client.Message{Body: body}))
			})
		}
		return err
	})
	for range producers {
		happened(t, r, halfway)
		r.gateway.Restart()
	}
	must(t, work.Wait())

	got := r.gateway.Device("inspector").Drain("out")
	slices.SortStableFunc(got, func(a, b string) int { return int(a[0]) - int(b[0]) })
	if !slices.IsSorted(got) || len(got) != producers*each || len(slices.Compact(got)) != producers*each {
		t.Errorf("messages are lost, doubled or out of order: %q", got)
	}
	r.expect(t, "in")
}

func TestUnansweredCommitIsUnknownUntilAskedAgain(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r := newRig(t, gatewaytest.Open, client.Options{Trace: func(_ client.Direction, line string) {
		if strings.HasPrefix(line, "commit") {
			cancel()
		}
	}})
	tx := r.Begin(0)
	must(t, tx.Put(r.ctx, "q", client.Text("once")))
	must(t, tx.Flush(r.ctx))
	r.proxy.Stall(servertest.ToClient)
	for range 2 {
		if err := tx.Commit(ctx); !errors.Is(err, client.ErrUnknownOutcome) {
			t.Fatalf("got %v", err)
		}
	}
	r.proxy.Restore()
	must(t, tx.Commit(r.ctx))
	r.expect(t, "q", "once")
}

func TestTimeoutTellsUnsentFromUnknown(t *testing.T) {
	lost := make(chan struct{}, 1)
	r := newRig(t, gatewaytest.Open, client.Options{Timeout: time.Second, OnConnection: func(error) { lost <- struct{}{} }})
	r.proxy.Stall(servertest.ToClient)
	if err := r.Put(r.ctx, "q", client.Text("sent")); !errors.Is(err, client.ErrTimeout) || !errors.Is(err, client.ErrUnknownOutcome) {
		t.Errorf("without a reply: %v", err)
	}
	r.proxy.Down()
	happened(t, r, lost)
	if err := r.Put(r.ctx, "q", client.Text("unsent")); !errors.Is(err, client.ErrTimeout) || errors.Is(err, client.ErrUnknownOutcome) {
		t.Errorf("without a connection: %v", err)
	}
}

func TestCommandWithoutIDIsNotResent(t *testing.T) {
	r := newRig(t, gatewaytest.Open, client.Options{})
	r.proxy.CutBefore(servertest.ToClient, "op=put")
	if _, err := r.Send(r.ctx, "", []byte("put queue=q body=once")); !errors.Is(err, client.ErrUnknownOutcome) {
		t.Errorf("got %v", err)
	}
	must(t, r.Put(r.ctx, "q", client.Text("next")))
	r.expect(t, "q", "once", "next")
}

func TestPacketOverTheBrokersLimitFails(t *testing.T) {
	r := newRig(t, gatewaytest.Open+"limits: {packet: 2KiB}", client.Options{})
	if err := r.Put(r.ctx, "q", client.Message{Body: make([]byte, 4<<10)}); err == nil || !strings.Contains(err.Error(), "packet size") {
		t.Errorf("got %v", err)
	}
	must(t, r.Put(r.ctx, "q", client.Text("small")))
}

// Mosquitto drops commands while no gateway is subscribed, and says nothing.
func TestDroppedCommandsAreResent(t *testing.T) {
	t.Parallel()
	broker := servertest.NewMosquitto(t)
	var sent atomic.Int32
	resent := make(chan struct{})
	c := connect(t, client.Options{
		URL: broker.URL(), Name: "anonymous", ResendAfter: 20 * time.Millisecond,
		Trace: func(client.Direction, string) {
			if sent.Add(1) == 2 {
				close(resent)
			}
		},
	})
	ctx, done := patient(t), make(chan error)
	go func() { done <- c.Put(ctx, "q", client.Text("once")) }()
	r := rig{ctx: ctx}
	happened(t, r, resent)
	r.gateway = gatewaytest.Start(t, gatewaytest.Open+"mqtt: {broker: {identity: topic, url: "+strconv.Quote(broker.URL())+"}}")
	must(t, <-done)
	r.expect(t, "q", "once")
}
