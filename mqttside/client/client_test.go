package client_test

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/mqttside/client"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/servertest"
)

const someQueues = gatewaytest.Anyone + `
queues: {a: {}, b: {}, bound: {topics: [news]}}
groups: {both: {queues: [a, b]}}
`

func TestOperations(t *testing.T) {
	r := newRig(t, someQueues, client.Options{})
	news, err := r.Subscribe(r.ctx, "news")
	must(t, err)
	defer news.Close()

	must(t, r.Multicast(r.ctx, []string{"a", "b"}, client.Text("1")))
	must(t, r.Do(r.ctx, client.MulticastGroup("both", client.Text("2"))))
	tx := r.Begin(time.Hour)
	must(t, tx.Multicast(r.ctx, []string{"a"}, client.Text("3")))
	must(t, tx.Publish(r.ctx, "news", client.Text("4")))
	must(t, tx.Flush(r.ctx))
	r.expect(t, "a", "1", "2")
	must(t, tx.Commit(r.ctx))
	if err := tx.Put(r.ctx, "a", client.Text("late")); !errors.Is(err, client.ErrFinished) {
		t.Errorf("a put after the commit gave %v", err)
	}
	tx = r.Begin(0)
	must(t, tx.Put(r.ctx, "a", client.Text("never")))
	must(t, tx.Backout(r.ctx))

	r.expect(t, "a", "3")
	r.expect(t, "b", "1", "2")
	r.expect(t, "bound", "4")
	must(t, news.Receive(r.ctx, func(p client.Publication) error {
		if p.Topic != "news" || string(p.Body) != "4" {
			return fmt.Errorf("received %+v", p)
		}
		return nil
	}))
}

func TestFieldsArrive(t *testing.T) {
	r := newRig(t, someQueues, client.Options{})
	props := []client.Property{{Name: "a b=", Value: strings.Repeat("% ", 16000)}}
	must(t, r.Put(r.ctx, "a", client.Message{
		Body: []byte("x"), Props: props, Type: "t", Corr: "\x00\xff", ReplyTo: "b", Priority: new(uint8(0)), Session: "s", End: true,
	}))
	d, err := r.Begin(0).Get(r.ctx, client.Source{Queue: "a", Session: "s"})
	must(t, err)
	got := fmt.Sprintln(d.From, d.Size, d.Deliveries, d.Type, []byte(d.Corr), d.ReplyTo, d.Priority, d.Session, d.End)
	if want := "anonymous 1 1 t [0 255] b 0 s true\n"; got != want || !reflect.DeepEqual(d.Props, props) {
		t.Errorf("got %s and %.40q", got, d.Props)
	}
}

func TestRefusalsAreTypedAndLeaveNothing(t *testing.T) {
	r := newRig(t, someQueues+"limits: {open_transactions: 1}", client.Options{})
	good, bad := client.Put("a", client.Text("x")), client.Put("nowhere", client.Text("x"))
	refusal, ok := errors.AsType[*client.Refusal](r.Batch(r.ctx, good, bad))
	if !ok || refusal.Code != queueside.NoSuchQueue || refusal.At != 2 || refusal.Reason == "" {
		t.Errorf("the batch gave %+v", refusal)
	}
	for range 2 { // The second could not begin if the first were left open.
		tx := r.Begin(0)
		tx.Do(r.ctx, good)
		tx.Do(r.ctx, bad)
		tx.Do(r.ctx, good)
		if err := tx.Commit(r.ctx); client.Code(err) != queueside.NoSuchQueue {
			t.Errorf("the commit gave %v", err)
		}
	}
	r.expect(t, "a")
}

func TestBatchBeyondAPacket(t *testing.T) {
	r := newRig(t, someQueues+"limits: {packet: 4KiB}", client.Options{PacketBytes: 4 << 10})
	small, large := strings.Repeat("s", 1500), strings.Repeat("L", 9000)
	must(t, r.Batch(r.ctx, client.Put("a", client.Text(small)), client.Put("b", client.Text(large)), client.Put("a", client.Text(small))))
	r.expect(t, "a", small, small)
	if got := takeBody(t, r, "b"); string(got) != large {
		t.Errorf("got %d bytes back", len(got))
	}
}

func TestConsumeReturnsWhatFails(t *testing.T) {
	r := newRig(t, someQueues, client.Options{})
	must(t, r.Batch(r.ctx, client.Put("a", client.Text("good")), client.Put("a", client.Text("bad"))))
	errBad := errors.New("bad")
	err := r.Consume(r.ctx, client.Source{Queue: "a"}, func(tx *client.Tx, d *client.Delivery) error {
		body, _ := d.Bytes(r.ctx)
		if tx.Put(r.ctx, "b", client.Message{Body: body}); string(body) == "bad" {
			return errBad
		}
		return nil
	})
	if !errors.Is(err, errBad) {
		t.Errorf("got %v", err)
	}
	r.expect(t, "a", "bad")
	r.expect(t, "b", "good")
}

func TestLoginsAndTransports(t *testing.T) {
	t.Parallel()
	ca, secure, web, secureWeb := servertest.NewCA(t), servertest.FreeAddr(), servertest.FreeAddr(), servertest.FreeAddr()
	g := gatewaytest.Start(t, fmt.Sprintf(`
mqtt: {listen: ["tcp://%s", "tls://%s", "ws://%s/mqtt", "wss://%s/mqtt"], prefix: p}
tls: {cert: %q, key: %q}
queues: {a: {}}
users: {bob: {password: %q, put: [a]}, anonymous: {}}
`, servertest.FreeAddr(), secure, web, secureWeb, ca.Server.CertFile, ca.Server.KeyFile, gatewaytest.Hash("hunter 2")))

	var mu sync.Mutex
	var trace []string
	for _, options := range []client.Options{
		{URL: "tls://" + secure, User: "bob", Password: "hunter 2"},
		{URL: "ws://bob:hunter%202@" + web + "/mqtt"},
		{URL: "wss://" + secureWeb + "/mqtt", User: "bob", Password: "hunter 2"},
		{URL: g.MQTTURL(), CommandUser: "bob", CommandPassword: "hunter 2"},
	} {
		options.Prefix, options.TLS = "p", ca.ClientConfig()
		options.Trace = func(d client.Direction, line string) {
			mu.Lock()
			defer mu.Unlock()
			trace = append(trace, string(d)+" "+line)
		}
		c := connect(t, options)
		must(t, c.Put(patient(t), "a", client.Message{Body: make([]byte, 200<<10)}))
		if _, err := c.Subscribe(patient(t), "secrets"); !errors.Is(err, client.ErrSubscription) {
			t.Errorf("a forbidden subscription gave %v", err)
		}
		c.Close()
	}
	if all := strings.Join(trace, "\n"); strings.Contains(all, "hunter") || strings.Count(all, "state=committed") < 4 {
		t.Errorf("the trace is:\n%s", all)
	}

	_, err := client.Connect(patient(t), client.Options{URL: "tcp://bob:wrong@" + g.MQTT})
	if !errors.Is(err, client.ErrLogin) || strings.Contains(err.Error(), "wrong") {
		t.Errorf("a wrong password gave %v", err)
	}
	if _, err := client.Connect(patient(t), client.Options{URL: "tls://" + secure}); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("an unknown authority gave %v", err)
	}
}
