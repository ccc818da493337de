package bridge_test

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

const standingBy = `msg="standing by`

func TestAStandbyTakesOver(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*gatewaytest.Gateway){
		"stopped": (*gatewaytest.Gateway).Stop,
		"killed":  (*gatewaytest.Gateway).Kill,
		"frozen":  func(g *gatewaytest.Gateway) { _ = g.Process.Signal(syscall.SIGSTOP) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, store := newSite(t), onStore(gatewaytest.PostgresStore(t))
			active, standby := s.gateway(store...), s.gateway(store...)
			standby.WaitLog(standingBy)
			till := s.device("till-7")
			till.Subscribe("announcements/#")
			standby.Device("backend", login("backend")).Expect("publish id=1 topic=announcements/a body=from the standby", "ok")
			wantNext(t, till, "from the standby")
			till.Expect("put tx=X begin id=1 queue=orders body=tea", "ok count=1")
			if strings.Contains(standby.Log(), connected) {
				t.Fatal("both gateways connected")
			}

			failed := time.Now()
			fail(active)
			till.Send("commit tx=X count=1")
			skipTo(till, "ok op=commit state=committed")
			standby.WaitLog(connected)
			t.Logf("the standby answered after %v", time.Since(failed))

			if name == "frozen" {
				after(t, func() { must(t, active.Process.Signal(syscall.SIGCONT)) }, active.Process, standingBy)
			}
			wantQueue(t, s.device("backend"), "orders", "tea")
			if n := strings.Count(standby.Log(), connected); n != 1 {
				t.Errorf("the standby connected %d times", n)
			}
		})
	}
}

func TestAGatewayThatCannotReachTheBrokerLetsAnotherTry(t *testing.T) {
	t.Parallel()
	s, store := newSite(t), onStore(gatewaytest.PostgresStore(t))
	link := servertest.NewProxy(t, s.mosquitto.Addr)
	s.gateway(append(store, s.link.Addr, link.Addr)...)
	standby := s.gateway(store...)
	standby.WaitLog(standingBy)
	after(t, link.Down, standby.Process, connected)
	s.device("till-7").Expect("put id=1 queue=orders body=tea", "ok state=committed")
}
