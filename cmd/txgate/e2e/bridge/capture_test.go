package bridge_test

import (
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

func TestCaptureQueuesTheBrokersMessagesOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	g := s.gateway(
		`{"sensors/#": telemetry}`, `{"sensors/#": telemetry, "sensors/+/t": telemetry, "sensors/till-7/+": small}`,
		"  orders: {", "  small: {max_depth: 1}\n  orders: {", "get: [orders,", "get: [small, orders,")
	till, backend := s.device("till-7"), s.device("backend")
	till.Publish("sensors/till-7/t", "21")
	if got := backend.Take("telemetry"); got.Body() != "21" || got.Field("topic") != "sensors/till-7/t" || got.Field("from") != "$broker" {
		t.Errorf("got %q", got)
	}
	g.Stop()
	till.Publish("sensors/till-7/t", "while away")
	g.Start()
	till.Publish("sensors/till-7/a/b", "end")
	wantUpTo(t, backend, "telemetry", "while away")
	wantQueue(t, backend, "small", "21")
	wantQueue(t, backend, "dead", "while away")

	// A filter that leaves the config leaves the broker's session too.
	g.Stop()
	g.Configure(s.config(`capture: {"sensors/#": telemetry}`, ""))
	after(t, g.Start, s.mosquitto, "Received UNSUBSCRIBE from txgate", "sensors/#")
}

func TestAPublishIsNotQueuedAgainByItsEcho(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	g := s.gateway()
	till, backend := s.device("till-7"), g.Device("backend", login("backend"))
	till.Expect("batch id=1\npublish topic=sensors/till-7/t body=same\npublish topic=sensors/till-7/t body=same", "ok state=committed")
	till.Publish("sensors/till-7/t", "same")
	till.Publish("sensors/till-7/t", "end")
	wantUpTo(t, backend, "telemetry", "same", "same", "same")

	local := g.Device("till-7", login("till-7"))
	cuts := map[string]func(body string) <-chan struct{}{
		"the publish is lost":         func(body string) <-chan struct{} { return s.link.CutBefore(servertest.ToServer, body) },
		"its acknowledgement is lost": func(body string) <-chan struct{} { return s.link.CutAfter(servertest.ToServer, body) },
		"the echo is lost":            func(body string) <-chan struct{} { return s.link.CutBefore(servertest.ToClient, body) },
		"the echo is unacknowledged":  func(body string) <-chan struct{} { return s.link.CutAfter(servertest.ToClient, body) },
	}
	for body, cut := range cuts {
		after(t, func() {
			done := cut(body)
			local.Expect("publish topic=sensors/till-7/t body="+body, "ok state=committed")
			<-done
		}, g.Process, cutOff, connected)
		// Once the marker is back, an equal message is somebody else's.
		awaitMarker(t, s)
		till.Publish("sensors/till-7/t", body)
		till.Publish("sensors/till-7/t", "end")
		wantUpTo(t, backend, "telemetry", body, body)
	}
}

// awaitMarker waits for a marker that follows the gateway's last publish to a sensor.
func awaitMarker(t *testing.T, s *site) {
	t.Helper()
	const marker = "'/proxy/responses/$gateway'"
	log := &s.mosquitto.Log
	offset := strings.LastIndex(log.String(), "New client connected")
	for {
		line, err := s.mosquitto.WaitLog(offset, "Sending PUBLISH to txgate (d0", marker)
		must(t, err)
		offset += strings.Index(log.String()[offset:], line) + len(line) + 1
		if !strings.Contains(log.String()[offset:], "'sensors/") {
			return
		}
	}
}

func TestAnEchoIsKnownAfterAKill(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	g := s.gateway()
	s.link.Stall(servertest.ToClient)
	after(t, func() {
		g.Device("till-7", login("till-7")).Expect("publish id=1 topic=sensors/till-7/t body=once", "ok state=committed")
	}, s.mosquitto, "'sensors/till-7/t'")
	g.Kill()
	s.link.Cut()
	s.link.Restore()
	g.Start()
	till := s.device("till-7")
	// Its reply leaves after the publish, which is sent again.
	till.Expect("status tx=X", "error")
	till.Publish("sensors/till-7/t", "end")
	wantUpTo(t, s.device("backend"), "telemetry", "once")
}

func TestCaptureWaitsWhileTheStoreIsFull(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	g := s.gateway(onStore(gatewaytest.PostgresStore(t) + "limits: {store: 1MiB}")...)
	till, backend := s.device("till-7"), s.device("backend")
	after(t, func() {
		till.Expect("put queue=orders\n"+strings.Repeat("x", 1<<20-100), "ok state=committed")
	}, g.Process, "the store is full")
	till.Publish("sensors/till-7/t", "held")
	till.Expect("put queue=orders body=more", "error code=STORE_FULL")
	wantQueue(t, backend, "telemetry")

	backend.Expect("get tx=G begin id=1 queue=orders max=500", "ok count=1")
	backend.Expect("commit tx=G", "ok state=committed")
	till.Publish("sensors/till-7/t", "end")
	wantUpTo(t, backend, "telemetry", "held")
}
