package workloads

import (
	"bytes"
	"context"
	"fmt"
	"sync/atomic"

	"github.com/txgate/txgate/cmd/txbench/load"
	"github.com/txgate/txgate/cmd/txbench/mqtt"
	"github.com/txgate/txgate/cmd/txbench/report"
	"github.com/txgate/txgate/cmd/txbench/systems"
)

const (
	fanOutTopic       = "bench/news"
	fanOutSubscribers = 1000
	fanOutWindow      = 16
)

func init() {
	register(variations, Workload{
		Name: "fan-out", Title: "QoS 1 deliveries from 1 publisher with 16 in flight to 1,000 subscribers",
		Systems: ours, Run: runFanOut,
	})
}

// fanOut is a publisher whose operation ends when every subscriber has the
// message. Each must get them all in order, so that is also the check.
type fanOut struct {
	*mqtt.Conn
	ctx      context.Context
	sent     int
	received [fanOutWindow]atomic.Int64
	everyone chan struct{}
}

func runFanOut(ctx context.Context, t *Trial) ([]report.Figure, error) {
	if err := t.open(systems.Spec{}, bodySize); err != nil {
		return nil, err
	}
	f := &fanOut{everyone: make(chan struct{}, fanOutWindow)}
	err := load.Parallel(fanOutSubscribers, func(i int) error {
		conn, err := mqtt.Dial(ctx, t.gateway().Login(i))
		if err == nil {
			err = conn.Subscribe(fanOutTopic)
		}
		if err == nil {
			t.spawn(func() error { return f.listen(conn) })
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	result, err := load.Drive(ctx, t.timed(ctx, load.Plan{Clients: 1, Window: fanOutWindow}), func(ctx context.Context) (_ load.Client, err error) {
		f.ctx = ctx
		f.Conn, err = mqtt.Dial(ctx, t.gateway().Login(0))
		return f, err
	})
	result.Rate *= fanOutSubscribers
	return timings(result), err
}

var fanOutFiller = bytes.Repeat([]byte("x"), bodySize-1)

// fanOutBody starts with its number, which wraps far beyond the window.
func fanOutBody(dst []byte, number int) []byte {
	return append(append(dst, byte(number)), fanOutFiller...)
}

func (f *fanOut) listen(conn *mqtt.Conn) error {
	var want []byte
	for number := 0; ; number++ {
		message, err := conn.Message()
		if err != nil {
			return err
		}
		if want = fanOutBody(want[:0], number); !bytes.Equal(message.Payload, want) {
			return fmt.Errorf("a subscriber got %.8q in place of message %d", message.Payload, number)
		}
		if f.received[number%fanOutWindow].Add(1)%fanOutSubscribers == 0 {
			f.everyone <- struct{}{}
		}
	}
}

func (f *fanOut) Send() error {
	f.Publish(fanOutTopic, 1, fanOutBody(nil, f.sent))
	f.sent++
	return f.Flush()
}

func (f *fanOut) Await() error {
	if _, err := f.Next(); err != nil {
		return err
	}
	select {
	case <-f.everyone:
		return nil
	case <-f.ctx.Done():
		return context.Cause(f.ctx)
	}
}
