// Package cluster_test runs several real gateways on one real PostgreSQL
// database, and back ends that use its SQL functions.
package cluster_test

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func pair(t *testing.T, config string) (a, b *gatewaytest.Gateway) {
	config = gatewaytest.PostgresStore(t) + config
	return gatewaytest.Start(t, config), gatewaytest.Start(t, config)
}

func wantQueue(t *testing.T, d *gatewaytest.Device, queue string, want ...string) {
	t.Helper()
	if got := d.Drain(queue); !slices.Equal(got, want) {
		t.Errorf("%s held %q, want %q", queue, got, want)
	}
}

func wantNext(t *testing.T, d *gatewaytest.Device, payload string) mqtt.Message {
	t.Helper()
	m := d.Next()
	if string(m.Payload()) != payload {
		t.Fatalf("%s got %.100q on %s, want %q", d.Name, m.Payload(), m.Topic(), payload)
	}
	return m
}

func awaitLoss(t *testing.T, d *gatewaytest.Device) {
	t.Helper()
	select {
	case <-d.Lost():
	case <-time.After(servertest.Patience):
		t.Fatalf("%s is still connected", d.Name)
	}
}

func unacknowledging(o *mqtt.ClientOptions) { o.SetAutoAckDisabled(true) }

func TestADeviceFinishesItsTransactionOnAnotherGateway(t *testing.T) {
	t.Parallel()
	a, b := pair(t, gatewaytest.Open)
	d := a.Device("till")
	d.Expect("put id=1 queue=work body=job", "ok state=committed")
	d.Expect("get tx=X begin id=1 queue=work", "ok count=1")
	d.Expect("put tx=X id=2 queue=orders body=tea", "ok count=2")
	d.Expect("fragment tx=X msg=m part=1 queue=orders body=cof", "ok state=assembling")
	twin := b.Device("till")
	twin.Expect("status tx=X", "ok state=open")
	twin.Close()
	d.Reply() // A client's replies reach it on every gateway.
	d.Expect("put tx=X id=3 queue=orders body=milk", "ok count=3")
	a.Kill()

	d = b.Device("till")
	wantQueue(t, d, "orders")
	d.Expect("put id=1 queue=work body=job", "ok duplicate=true")
	d.Expect("put tx=X id=3 queue=orders body=milk", "ok duplicate=true")
	d.Expect("fragment tx=X msg=m part=2 last body=fee", "ok")
	d.Expect("commit tx=X count=4", "ok state=committed")
	wantQueue(t, d, "orders", "tea", "milk", "coffee")
	wantQueue(t, d, "work")
}

func TestConsumersCompeteAcrossGateways(t *testing.T) {
	t.Parallel()
	a, b := pair(t, gatewaytest.Anyone+"queues: {work: {prefetch: 5}, other: {}}")
	stuck, steady := a.Device("stuck", unacknowledging), b.Device("steady")
	stuck.Subscribe("/proxy/queues/work")
	const messages = 60
	producers := []*gatewaytest.Device{b.Device("one"), a.Device("two")}
	for i := range messages {
		producers[i%2].Expect(fmt.Sprint("put queue=work body=", i), "ok")
	}
	steady.Subscribe("/proxy/queues/work")
	for i := range messages {
		if i < 5 {
			wantNext(t, stuck, strconv.Itoa(i))
		} else {
			wantNext(t, steady, strconv.Itoa(i))
		}
	}

	waiter := b.Device("waiter")
	waiter.Send("get tx=G begin id=1 queue=other wait=60s")
	producers[1].Expect("put queue=other body=wake up", "ok")
	if got := waiter.Reply(); got.Body() != "wake up" {
		t.Errorf("the waiting get got %q", got)
	}

	a.Kill()
	for i := range 5 {
		wantNext(t, steady, strconv.Itoa(i))
	}
}

func TestPublishesReachSubscribersOnEveryGateway(t *testing.T) {
	t.Parallel()
	a, b := pair(t, gatewaytest.Open)
	near, far := a.Device("near"), b.Device("far")
	near.Subscribe("news/#")
	far.Subscribe("news/+")
	publishers := []*gatewaytest.Device{a.Device("one"), b.Device("two")}
	publishers[0].Expect("publish tx=X begin id=1 topic=news/a body=never", "ok")
	publishers[0].Expect("backout tx=X", "ok")
	const publishes = 20
	for i := range publishes {
		if i%4 < 2 {
			publishers[i%2].Publish("news/a", strconv.Itoa(i))
		} else {
			publishers[i%2].Expect(fmt.Sprint("publish topic=news/b body=", i), "ok")
		}
	}
	for i := range publishes {
		wantNext(t, near, strconv.Itoa(i))
		wantNext(t, far, strconv.Itoa(i))
	}

	publishers[0].Client.Publish("news/c", 0, false, "at most once")
	wantNext(t, far, "at most once")
	publishers[0].Expect("publish topic=state retain body=kept", "ok")
	far.Subscribe("state")
	if !wantNext(t, far, "kept").Retained() {
		t.Error("it is not marked as retained")
	}
}

func TestAnMQTTSessionMovesWithItsDevice(t *testing.T) {
	t.Parallel()
	a, b := pair(t, gatewaytest.Open)
	publisher := b.Device("publisher")
	first := a.Device("till", gatewaytest.Persistent("till"), unacknowledging)
	first.Subscribe("news")
	publisher.Publish("news", "1")
	wantNext(t, first, "1")

	second := b.Device("till", gatewaytest.Persistent("till"))
	awaitLoss(t, first)
	publisher.Publish("news", "2")
	wantNext(t, second, "1")
	wantNext(t, second, "2")
	second.Expect("status tx=none", "error") // Its acknowledgements went before this.
	second.Close()

	publisher.Publish("news", "3")
	b.Kill()
	wantNext(t, a.Device("till", gatewaytest.Persistent("till")), "3")
}

func TestAFrozenGatewayIsReplacedAndRejoins(t *testing.T) {
	t.Parallel()
	a, b := pair(t, gatewaytest.Open)
	watcher := b.Device("watcher")
	watcher.Subscribe("gone")
	d := a.Device("till", func(o *mqtt.ClientOptions) { o.SetWill("gone", "till", 1, false) })
	d.Expect("put tx=X begin id=1 queue=orders body=tea", "ok")
	must(t, a.Process.Signal(syscall.SIGSTOP))
	wantNext(t, watcher, "till")
	b.Device("till").Expect("backout tx=X", "ok state=backed_out")

	must(t, a.Process.Signal(syscall.SIGCONT))
	awaitLoss(t, d)
	a.Device("till").Expect("commit tx=X", "error state=backed_out")
	watcher.Publish("gone", "no second will")
	wantNext(t, watcher, "no second will")
}

func TestOneGatewayOwnsAnInstanceAtATime(t *testing.T) {
	t.Parallel()
	server, err := net.ListenPacket("udp", "127.0.0.1:0")
	must(t, err)
	defer server.Close()
	must(t, server.SetDeadline(time.Now().Add(servertest.Patience)))
	receive := func() (string, net.Addr) {
		buffer := make([]byte, 100)
		n, from, err := server.ReadFrom(buffer)
		must(t, err)
		return string(buffer[:n]), from
	}
	answer := func(d *gatewaytest.Device, to net.Addr, body string) {
		_, err := server.WriteTo([]byte(body), to)
		must(t, err)
		if got := d.Expect("get begin id=1 wait=60s app=one tx="+body, "ok count=1").Body(); got != body {
			t.Errorf("got %q, want %q", got, body)
		}
		d.Expect("commit tx="+body, "ok")
	}
	a, b := pair(t, gatewaytest.Open+fmt.Sprintf("services: {ledger: {url: 'udp://%s'}}", server.LocalAddr()))
	devices := []*gatewaytest.Device{a.Device("phone"), b.Device("phone")}
	var port net.Addr
	for i := range 4 {
		devices[i%2].Send(fmt.Sprintf("call id=%d service=ledger app=one body=%[1]d", i))
		got, from := receive()
		if got != strconv.Itoa(i) || i > 0 && from.String() != port.String() {
			t.Fatalf("call %d came as %q from %s, after %s", i, got, from, port)
		}
		port = from
	}
	for _, d := range devices {
		d.Close()
	}
	d := b.Device("phone")
	answer(d, port, "early")

	a.Kill()
	d.Expect("call id=4 service=ledger app=one body=4", "ok")
	got, from := receive()
	if got == "3" { // A call leaves at least once.
		got, from = receive()
	}
	if got != "4" {
		t.Fatalf("the server got %q", got)
	}
	answer(d, from, "late")
}
