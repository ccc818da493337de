package workloads

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/txgate/txgate/cmd/txbench/load"
	"github.com/txgate/txgate/cmd/txbench/report"
	"github.com/txgate/txgate/cmd/txbench/systems"
	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside/servertest"
)

const (
	writeSpeed report.Metric = "written, MB/s"
	readSpeed  report.Metric = "read, MB/s"

	fragmentSize = 64 << 10
)

func init() {
	register(sizes, Workload{
		Name: "large-message", Title: "A 200 MiB message in 64 KiB fragments, 16 in flight, read back in 1 MB slices",
		Systems: ours, Large: true,
		Targets: []report.Target{
			{Metric: writeSpeed, AtLeast: 150}, {Metric: readSpeed, AtLeast: 150}, {Metric: peakHeap, AtMost: 100},
		},
		Run: largeMessage,
	})
}

// upload sends a message, one fragment for each operation.
type upload struct {
	*systems.Device
	queue       string
	body        []byte
	sent, acked int
	command     []byte
}

func largeMessage(ctx context.Context, t *Trial) ([]report.Figure, error) {
	if err := t.open(systems.Spec{Queues: 1}, bodySize); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, servertest.Patience)
	defer cancel()
	g, parts := t.gateway(), t.scaled(200<<20/fragmentSize)
	u := &upload{queue: g.Queues[0], body: make([]byte, parts*fragmentSize)}
	rand.Read(u.body)

	defer t.profileAside(ctx)()
	var writing, reading time.Duration
	heap, err := g.PeakHeap(ctx, func() error {
		result, err := load.Drive(ctx, load.Plan{Clients: 1, Window: 16, Each: parts}, func(ctx context.Context) (_ load.Client, err error) {
			u.Device, err = g.Device(ctx, g.Login(0))
			return u, err
		})
		if err != nil {
			return err
		}
		writing = time.Since(result.Began)
		err = readBack(ctx, g, u.body)
		reading = time.Since(result.Began) - writing
		return err
	})
	if err != nil {
		return nil, err
	}
	megabytes := float64(len(u.body)) / 1e6
	return []report.Figure{
		{Metric: writeSpeed, Value: megabytes / writing.Seconds()},
		{Metric: readSpeed, Value: megabytes / reading.Seconds()},
		{Metric: peakHeap, Value: heap / (1 << 20)},
	}, nil
}

func (u *upload) Send() error {
	part := u.body[u.sent*fragmentSize:][:fragmentSize]
	u.sent++
	u.command = fmt.Appendf(u.command[:0], "fragment msg=large part=%d last=%t", u.sent, u.sent*fragmentSize == len(u.body))
	if u.sent == 1 {
		u.command = append(u.command, " queue="+u.queue...)
	}
	u.command = append(append(u.command, '\n'), part...)
	u.Command(u.command)
	return nil
}

func (u *upload) Await() error {
	want := "assembling"
	if u.acked++; u.acked*fragmentSize == len(u.body) {
		want = "committed"
	}
	_, _, err := u.Reply(want)
	return err
}

// readBack gets the one message of the first queue, compares it and removes it.
func readBack(ctx context.Context, g *systems.Gateway, want []byte) error {
	const slice = 1_000_000
	device, err := g.Device(ctx, g.Login(0))
	if err != nil {
		return err
	}
	device.Command(fmt.Appendf(nil, "get tx=t begin id=1 max=%d queue=%s", slice, g.Queues[0]))
	for offset := 0; ; {
		line, body, err := device.Reply(fmt.Sprint("size=", len(want)))
		if err != nil {
			return err
		}
		if len(body) == 0 || !bytes.HasPrefix(want[offset:], body) {
			return fmt.Errorf("the message came back altered after byte %d", offset)
		}
		if offset += len(body); offset == len(want) {
			break
		}
		reply, err := wire.ParseReply(line)
		if err != nil {
			return err
		}
		device.Command(fmt.Appendf(nil, "read tx=t message_id=%s offset=%d max=%d", reply.Message.ID, offset, slice))
	}
	device.Command([]byte("commit tx=t"))
	_, _, err = device.Reply("committed")
	return err
}
