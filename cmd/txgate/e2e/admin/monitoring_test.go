package admin_test

import (
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"go.yaml.in/yaml/v3"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

func TestMetricsCountWhatHappened(t *testing.T) {
	eachStore(t, gatewaytest.Open+"  orders: {max_depth: 4}\n", func(t *testing.T, s site) {
		s.fill("orders", 4, "")
		s.try("POST /api/commands/shop", "put queue=orders body=5")
		s.Device("cook").Take("orders")
		s.command("cook", "get tx=H begin id=1 queue=orders")
		page := s.expect("GET /metrics", "", http.StatusOK)
		for _, line := range []string{
			`txgate_queue_depth{queue="orders"} 3`, `txgate_queue_claimed{queue="orders"} 1`, `txgate_queue_fill_ratio{queue="orders"} 0.75`,
			`txgate_queue_put_total{queue="orders"} 4`, `txgate_queue_consumed_total{queue="orders"} 1`, `txgate_dead_letters{queue="dead"} 0`,
			`txgate_commands_total{op="batch"} 1`, `txgate_commands_total{op="get"} 2`, `txgate_refusals_total{code="QUEUE_FULL"} 1`,
			`txgate_transactions{state="open"} 1`, `txgate_transactions_ended_total{state="committed"} 1`,
			"txgate_mqtt_connections 1", "txgate_store_available 1",
		} {
			contains(t, page, "\n"+line+"\n")
		}
	})
}

func TestTheDashboardAlertsAndManualNameOnlyRealMetrics(t *testing.T) {
	broker := servertest.NewMosquitto(t)
	s := start(t, gatewaytest.Open+"  orders: {max_depth: 4}\nmqtt: {broker: {identity: command, url: \"tcp://"+broker.Addr+"\"}}\n"+
		"remotes:\n  hub: {url: \"http://"+servertest.FreeAddr()+"/soap\", mode: forward, queues: [sales]}\n")
	page := s.expect("GET /metrics", "", http.StatusOK)
	if problems, err := promlint.New(strings.NewReader(page)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("the metrics break conventions: %v, %v", problems, err)
	}
	dashboard, alerts, manual := readFile(t, "configs/monitoring/dashboard.json"), readFile(t, "configs/monitoring/alerts.yaml"), readFile(t, "docs/monitoring.md")
	if err := yaml.Unmarshal([]byte(alerts), new(yaml.Node)); err != nil || !json.Valid([]byte(dashboard)) {
		t.Errorf("the alerts (%v) or the dashboard cannot be read", err)
	}
	for _, name := range regexp.MustCompile(`\b(txgate|go|process)_[a-z_]+`).FindAllString(dashboard+alerts+manual, -1) {
		if !strings.Contains(page, "# TYPE "+name+" ") && (runtime.GOOS == "linux" || !strings.HasPrefix(name, "process_")) {
			t.Errorf("there is no metric %s", name)
		}
	}
	for _, found := range regexp.MustCompile(`(?:# TYPE|alert:) ([tT]xgate\w+)`).FindAllStringSubmatch(page+alerts, -1) {
		if !strings.Contains(manual, "`"+found[1]+"`") {
			t.Errorf("docs/monitoring.md lacks %s", found[1])
		}
	}

	eventually(t, "the bridge", func() bool {
		_, text := s.try("GET /metrics", "")
		return strings.Contains(text, "txgate_bridge_down 0")
	})
	broker.Kill()
	eventually(t, "the concern", func() bool {
		_, text := s.try("GET /api/status", "")
		return strings.Contains(text, "is not connected")
	})
}

func TestReadinessFollowsTheStore(t *testing.T) {
	database, err := url.Parse(servertest.Database(t))
	if err != nil {
		t.Fatal(err)
	}
	proxy := servertest.NewProxy(t, database.Host)
	database.Host = proxy.Addr
	s := start(t, "store: "+database.String()+"\n"+gatewaytest.Open)
	await := func(wanted int) {
		t.Helper()
		eventually(t, http.StatusText(wanted), func() bool { status, _ := s.try("GET /readyz", ""); return status == wanted })
	}
	s.expect("GET /readyz", "", http.StatusOK)

	proxy.Stall(servertest.ToServer)
	await(http.StatusServiceUnavailable)
	proxy.Down()
	s.WaitLog("the store is unavailable")
	s.expect("GET /readyz", "", http.StatusServiceUnavailable, "unavailable")
	s.expect("GET /healthz", "", http.StatusOK)
	s.expect("GET /metrics", "", http.StatusOK, "\ntxgate_store_available 0\n")
	s.expect("GET /api/status", "", http.StatusOK, `"store_state":"unavailable"`, `"severity":"critical"`)
	s.expect("GET /api/queues", "", http.StatusServiceUnavailable)
	s.expect("POST /api/commands/shop", "put id=1 queue=orders body=1", http.StatusServiceUnavailable)

	proxy.Restore()
	await(http.StatusOK)
	s.command("shop", "put id=1 queue=orders body=1")
	same(t, s.bodies("orders"), "1")
}

func TestAFullStoreStaysReadyAndCanBePurged(t *testing.T) {
	s := start(t, gatewaytest.Open+"limits: {store: 16MiB}\n")
	put := "put queue=files\n" + strings.Repeat("x", 50_000)
	// A checkpoint may give some room back, so it is filled again until all agree.
	eventually(t, "the store to be full", func() bool {
		for status := 0; status != http.StatusInsufficientStorage; {
			if status, _ = s.try("POST /api/commands/shop", put); status != http.StatusInsufficientStorage {
				equal(t, "status", status, http.StatusOK)
			}
		}
		return strings.Contains(s.expect("GET /readyz", "", http.StatusOK), "The store is full") &&
			strings.Contains(s.expect("GET /metrics", "", http.StatusOK), "\ntxgate_store_full 1\n")
	})
	s.expect("POST /api/queues/files/purge", "", http.StatusOK, `"left":0`)
	eventually(t, "room", func() bool { _, text := s.try("GET /readyz", ""); return text == "ok\n" })
}
