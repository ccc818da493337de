package cluster_test

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

func awaitReadiness(t *testing.T, g *gatewaytest.Gateway, status int) {
	t.Helper()
	for deadline := time.Now().Add(servertest.Patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		response, err := http.Get(g.URL("/readyz"))
		must(t, err)
		if response.Body.Close(); response.StatusCode == status {
			return
		}
	}
	t.Fatalf("/readyz never answered %d", status)
}

func TestGatewaysOutliveACrashOfTheDatabase(t *testing.T) {
	t.Parallel()
	server := servertest.NewPostgres(t, "fsync=off")
	config := "store: " + server.URL("postgres") + gatewaytest.Open + "sql: {txgate: {put: [orders]}}"
	a, b := gatewaytest.Start(t, config), gatewaytest.Start(t, config)
	d, consumer := a.Device("till"), b.Device("consumer", unacknowledging)
	consumer.Subscribe("/proxy/queues/work")
	d.Expect("put id=1 queue=work body=job", "ok state=committed")
	wantNext(t, consumer, "job")
	d.Expect("put tx=X begin id=1 queue=orders body=tea", "ok state=open")

	server.Kill()
	sent := d.Client.Publish("/proxy/commands/till", 1, false, "commit tx=X count=1")
	awaitLoss(t, d)
	if sent.WaitTimeout(0) && sent.Error() == nil {
		t.Error("the commit was acknowledged with no database")
	}
	awaitLoss(t, consumer)
	awaitReadiness(t, a, http.StatusServiceUnavailable)

	must(t, server.Start())
	awaitReadiness(t, a, http.StatusOK)
	awaitReadiness(t, b, http.StatusOK)
	d = b.Device("till")
	d.Expect("put id=1 queue=work body=job", "ok duplicate=true")
	d.Expect("commit tx=X count=1", "ok state=committed")
	connect(t, server.URL("postgres")).exec(`select txgate.put('orders', 'milk')`)
	d = a.Device("kitchen")
	for _, want := range [][2]string{{"orders", "tea"}, {"orders", "milk"}, {"work", "job"}} {
		if got := d.Take(want[0]).Body(); got != want[1] {
			t.Errorf("%s gave %q, want %q", want[0], got, want[1])
		}
	}
	a.Stop()
}

func TestADeviceDoesNotNoticeALostAnswer(t *testing.T) {
	t.Parallel()
	store, err := url.Parse(servertest.Database(t))
	must(t, err)
	link := servertest.NewProxy(t, store.Host)
	store.Host = link.Addr
	d := gatewaytest.Start(t, "store: "+store.String()+gatewaytest.Open).Device("till")
	var bodies []string
	for i, arm := range []func(servertest.Direction, string) <-chan struct{}{link.CutBefore, link.CutAfter} {
		// With no id, nothing but the store keeps it from counting twice.
		bodies = append(bodies, fmt.Sprint("cut number ", i))
		cut := arm(servertest.ToServer, bodies[i])
		d.Expect("put queue=orders body="+bodies[i], "ok state=committed")
		<-cut
	}
	wantQueue(t, d, "orders", bodies...)
}
