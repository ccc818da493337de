package storage_test

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/gateway"
	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/queueside/manager/managertest"
)

const (
	day     = 24 * time.Hour
	decades = 50 * 365 * day
)

// clocked is a gateway in this process, because a test cannot set the machine's clock.
type clocked struct {
	*managertest.Rig
	t       *testing.T
	gateway *gateway.Gateway
}

func startClocked(t *testing.T) *clocked {
	c := &clocked{t: t}
	c.Rig = managertest.Start(t, gatewaytest.Open, func(r *managertest.Rig) {
		authority, err := access.New(r.Config)
		check(t, err)
		c.gateway = gateway.New(r.Config, authority, r.Manager, slog.New(slog.DiscardHandler))
	})
	return c
}

func (c *clocked) expect(command, words string) {
	c.t.Helper()
	principal, err := c.gateway.Login(c.t.Context(), access.Credentials{})
	check(c.t, err)
	reply, err := c.gateway.Execute(c.t.Context(), gateway.Input{Sender: gateway.Sender{Principal: principal}, Client: "till", Payload: []byte(command)})
	check(c.t, err)
	if got := gatewaytest.Reply(reply.Append(nil)); !got.Has(words) {
		c.t.Fatalf("%s\n got: %s\nwant: %s", command, got, words)
	}
}

func (c *clocked) wantReady(queue string, want int) {
	c.t.Helper()
	if got := len(c.Drain(queue)); got != want {
		c.t.Errorf("%s had %d messages ready, want %d", queue, got, want)
	}
}

// leaveWork leaves one of each thing that time can end.
func (c *clocked) leaveWork() {
	c.expect("put id=1 queue=mortal ttl=1h body=x", "ok")
	c.expect("put id=2 queue=delayed delay=1m body=x", "ok")
	c.expect("put tx=T begin id=1 queue=staged body=x", "ok")
	c.expect("fragment msg=M part=1 queue=parts body=x", "ok")
}

func TestJumpsOfTheClockEndNothing(t *testing.T) {
	t.Parallel()
	for name, jump := range map[string]func(*clocked){
		"forward while running":  func(c *clocked) { c.Jump(decades) },
		"backward while running": func(c *clocked) { c.Jump(-decades) },
		"forward and then a crash": func(c *clocked) {
			c.Jump(decades)
			c.Crash(time.Second, 0)
		},
		"unset after a crash": func(c *clocked) { c.Crash(time.Second, -decades) },
		"unset for one start, and right at the next": func(c *clocked) {
			c.Crash(time.Second, -decades)
			c.Crash(time.Second, decades)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := startClocked(t)
			c.Pass(20 * day)
			c.leaveWork()
			jump(c)
			c.Pass(0)
			c.expect("put id=1 queue=mortal ttl=1h body=x", "ok duplicate=true")
			c.expect("commit tx=T", "ok state=committed")
			c.expect("fragment msg=M part=2 last body=y", "ok state=committed")
			c.wantReady("mortal", 1)
			c.wantReady("delayed", 0)
			c.Pass(time.Minute)
			c.wantReady("delayed", 1)
		})
	}
}

// A clock that leaps while the gateway is stopped cannot be told from a long stop.
func TestLeapWhileStoppedLosesAndDoublesNothing(t *testing.T) {
	t.Parallel()
	c := startClocked(t)
	c.leaveWork()
	resend := func(words string) {
		for i := range 150 {
			c.expect(fmt.Sprintf("put id=n%d queue=orders body=x", i), words)
		}
	}
	resend("ok")
	c.Crash(time.Second, decades)
	c.Pass(59 * time.Minute)
	resend("ok duplicate=true")
	c.wantReady("orders", 150)
	c.wantReady("delayed", 1)
	c.wantReady("dead", 1)
	c.expect("commit tx=T", "error state=backed_out")
}
