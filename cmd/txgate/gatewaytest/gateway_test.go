package gatewaytest

import (
	"slices"
	"testing"
)

func TestAGatewayKeepsItsAddressesAndDataThroughEveryKindOfRestart(t *testing.T) {
	config := func(password string) string {
		return "queues: {orders: {}}\nusers:\n  bob: {put: [orders], get: [orders], password: " + Hash(password) + "}\n"
	}
	EachStore(t, func(t *testing.T, store string) {
		g := Start(t, store+config("old"))
		g.Device("till", Login("bob", "old")).Expect("put queue=orders body=tea", "ok state=committed")
		g.Restart()
		g.Configure(store + config("new"))
		g.Reload()
		g.Device("till", Login("bob", "new")).Expect("put queue=orders body=cake", "ok state=committed")
		g.Stop()
		g.Start()
		if got := g.Device("kitchen", Login("bob", "new")).Drain("orders"); !slices.Equal(got, []string{"tea", "cake"}) {
			t.Errorf("drained %q", got)
		}
	})
}
