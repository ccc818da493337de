package client_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/mqttside/client"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/servertest"
)

func noise(size int) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), int64(size)) }

func noiseBytes(size int) []byte {
	data, _ := io.ReadAll(noise(size))
	return data
}

func takeBody(t *testing.T, r rig, queue string) (body []byte) {
	t.Helper()
	must(t, r.Take(r.ctx, client.Source{Queue: queue}, func(_ *client.Tx, d *client.Delivery) (err error) {
		body, err = d.Bytes(r.ctx)
		return err
	}))
	return body
}

func TestBodiesOfEverySizeComeBack(t *testing.T) {
	const fragment = 4096
	r := newRig(t, gatewaytest.Open, client.Options{FragmentBytes: fragment})
	for _, size := range []int{0, 1, fragment, fragment + 1, 2 * fragment, 100*fragment + 17} {
		var progress int64
		must(t, r.Put(r.ctx, "q", client.Message{Stream: iotest.HalfReader(noise(size)), Progress: func(bytes int64) { progress = bytes }}))
		if got := takeBody(t, r, "q"); !bytes.Equal(got, noiseBytes(size)) || progress != int64(size) {
			t.Errorf("%d bytes came back as %d, after progress to %d", size, len(got), progress)
		}
	}
}

func TestReadsFillUpShortReplies(t *testing.T) {
	r := newRig(t, gatewaytest.Open+"limits: {packet: 10KiB}", client.Options{})
	want := noiseBytes(200 << 10)
	must(t, connect(t, client.Options{URL: r.gateway.MQTTURL(), PacketBytes: 10 << 10}).Put(r.ctx, "q", client.Message{Body: want}))
	if !bytes.Equal(takeBody(t, r, "q"), want) {
		t.Error("the body has changed")
	}
}

func TestTransferOutlivesAKillAndACut(t *testing.T) {
	const size = 6 << 20
	r := newRig(t, gatewaytest.Open, client.Options{})
	must(t, r.Put(r.ctx, "q", client.Message{Stream: noise(size), Progress: func(bytes int64) {
		if bytes == 1<<20 {
			r.gateway.Restart()
		}
	}}))
	cut := r.proxy.CutBefore(servertest.ToClient, "op=read")
	if !bytes.Equal(takeBody(t, r, "q"), noiseBytes(size)) {
		t.Error("the body has changed")
	}
	happened(t, r, cut)
	r.expect(t, "q")
}

// A wrong checksum from elsewhere makes the gateway discard the parts, as a
// day's silence would.
func TestForgottenPartsAreSentAgain(t *testing.T) {
	names := make(chan string, 100)
	r := newRig(t, gatewaytest.Open, client.Options{Name: "d", FragmentBytes: 1000, Trace: func(d client.Direction, line string) {
		if d == client.Sent {
			names <- gatewaytest.Reply(line).Field("msg")
		}
	}})
	want, other := noiseBytes(4500), connect(t, client.Options{URL: r.gateway.MQTTURL(), Name: "d"})
	source := bytes.NewReader(append([]byte("skipped"), want...))
	source.Seek(int64(len("skipped")), io.SeekStart)
	must(t, r.Put(r.ctx, "q", client.Message{Stream: source, Type: "kept", Progress: func(bytes int64) {
		if bytes == 1000 {
			answer, err := other.Send(r.ctx, "", []byte("fragment part=2 last sha256="+strings.Repeat("0", 64)+" msg="+<-names))
			if err != nil || !gatewaytest.Reply(answer.Payload).Has("code=CHECKSUM_MISMATCH") {
				t.Fatalf("got %s, %v", answer.Payload, err)
			}
		}
	}}))
	if got := r.gateway.Device("inspector").Take("q"); got.Body() != string(want) || got.Field("type") != "kept" {
		t.Errorf("got %s", got.Line())
	}
	r.expect(t, "q")
}

func TestResumeCommitsOnce(t *testing.T) {
	r := newRig(t, gatewaytest.Open, client.Options{FragmentBytes: 1000})
	for _, size := range []int{0, 1000, 4500} {
		name, m := r.NewName(), client.Message{Body: noiseBytes(size)}
		must(t, r.Resume(r.ctx, name, client.Put("q", m)))
		must(t, r.Resume(r.ctx, name, client.Put("q", m)))
		r.expect(t, "q", string(m.Body))
		if err := r.Resume(r.ctx, name, client.Put("q", client.Text("other"))); client.Code(err) != queueside.IDReused {
			t.Errorf("another message under the name: %v", err)
		}
	}
	if err := r.Resume(r.ctx, "pipe", client.Put("q", client.Message{Stream: noise(10)})); err == nil {
		t.Error("a stream that cannot seek was taken")
	}
	r.expect(t, "q")
}

func TestAFailedUploadGivesBackItsRoom(t *testing.T) {
	r := newRig(t, gatewaytest.Open+"limits: {user_staged: 100000, message: 100000}", client.Options{FragmentBytes: 10000})
	if err := r.Put(r.ctx, "q", client.Message{Stream: noise(200000)}); client.Code(err) == "" {
		t.Fatalf("got %v, want a refusal", err)
	}
	must(t, r.Put(r.ctx, "q", client.Message{Stream: noise(50000)}))
	r.expect(t, "q", string(noiseBytes(50000)))
}

func TestBrokenSourceCommitsNothing(t *testing.T) {
	r := newRig(t, gatewaytest.Open+"limits: {message: 50000}", client.Options{FragmentBytes: 1000})
	for _, size := range []int{10, 1000, 4500} {
		source := io.MultiReader(noise(size), iotest.ErrReader(io.ErrUnexpectedEOF))
		if err := r.Put(r.ctx, "q", client.Message{Stream: source}); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("after %d bytes: %v", size, err)
		}
	}
	if err := r.Put(r.ctx, "q", client.Message{Stream: noise(1 << 30)}); client.Code(err) != queueside.TooLarge {
		t.Errorf("past the limit: %v", err)
	}
	r.expect(t, "q")
}

func TestFailedSaveKeepsTheMessage(t *testing.T) {
	r := newRig(t, gatewaytest.Open, client.Options{})
	must(t, r.Put(r.ctx, "q", client.Text("kept")))
	reader, closed := io.Pipe()
	reader.Close()
	err := r.Take(r.ctx, client.Source{Queue: "q"}, func(_ *client.Tx, d *client.Delivery) error {
		d.Save(r.ctx, closed)
		return nil // A careless handler.
	})
	if !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
	r.expect(t, "q", "kept")
}

// BenchmarkLargeMessage reports the rate of each direction for 200 MiB.
func BenchmarkLargeMessage(b *testing.B) {
	body, ctx := noiseBytes(200<<20), patient(b)
	c := connect(b, client.Options{URL: gatewayURL})
	var up, down time.Duration
	for b.Loop() {
		start := time.Now()
		must(b, c.Put(ctx, "large", client.Message{Body: body}))
		up, start = up+time.Since(start), time.Now()
		must(b, c.Take(ctx, client.Source{Queue: "large"}, func(_ *client.Tx, d *client.Delivery) error { return d.Save(ctx, io.Discard) }))
		down += time.Since(start)
	}
	megabytes := float64(b.N*len(body)) / 1e6
	b.ReportMetric(megabytes/up.Seconds(), "up-MB/s")
	b.ReportMetric(megabytes/down.Seconds(), "down-MB/s")
}
