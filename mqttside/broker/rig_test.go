package broker

// Most of the broker is tested through the real binary, in cmd/txgate/e2e/broker.
// The tests here need to reach inside.

import (
	"log/slog"
	"testing"

	"github.com/txgate/txgate/gateway"
	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/mqttside/broker/mqtttest"
	"github.com/txgate/txgate/queueside/manager/managertest"
)

const openConfig = `
mqtt: {listen: ["tcp://127.0.0.1:0"]}
queues: {"*": {}, full: {max_depth: 1}}
users:
  anonymous: {put: ["*"], get: ["*"], publish: ["#"], subscribe: ["#"]}
`

// rig is a broker on a manager whose clock the test moves.
type rig struct {
	*managertest.Rig
	broker *Broker
	t      testing.TB
}

// startRig lets adjust, unless it is nil, change the broker before it serves.
func startRig(t testing.TB, adjust func(*Broker)) *rig {
	r := &rig{t: t}
	r.Rig = managertest.Start(t, openConfig, func(m *managertest.Rig) {
		authority, err := access.New(m.Config)
		must(t, err)
		r.broker = New(gateway.New(m.Config, authority, m.Manager, slog.New(slog.DiscardHandler)), nil)
	})
	if adjust != nil {
		adjust(r.broker)
	}
	_, err := r.broker.Start(t.Context())
	must(t, err)
	t.Cleanup(r.broker.Stop)
	return r
}

func (r *rig) address() string { return r.broker.listeners[0].Addr().String() }

func (r *rig) connect(options ...mqtttest.Option) *mqtttest.Client {
	r.t.Helper()
	return mqtttest.Connect(r.t, r.address(), options...)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
