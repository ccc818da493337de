package admin

import (
	"context"
	"net/http"
	"time"

	"github.com/txgate/txgate/queueside/manager"
)

// StoreState is the store's condition.
type StoreState string

// The conditions. A stalled store has not failed, but does not answer.
const (
	StoreOK          StoreState = "ok"
	StoreFull        StoreState = "full"
	StoreStalled     StoreState = "stalled"
	StoreUnavailable StoreState = "unavailable"
)

// probeTime is how long the store may take before it counts as stalled.
const probeTime = 3 * time.Second

var storeNotes = map[StoreState]string{
	StoreOK:          "ok",
	StoreFull:        "The store is full, so new messages are refused. Drain or purge queues, or give it more space.",
	StoreStalled:     "The store does not answer, so nothing is acknowledged. Check its disk or its server.",
	StoreUnavailable: "The store is unavailable, so nothing is acknowledged. Check its server; the log has the error.",
}

// answers is true of a full store, which consumers must reach to drain it.
func (s StoreState) answers() bool { return s == StoreOK || s == StoreFull }

// probe sends a job through the store. Callers share one, so that none pile up.
func (d *Door) probe() StoreState {
	m := d.g.Manager
	if !m.Health().Available {
		return StoreUnavailable
	}
	answer := d.probes.DoChan("", func() (any, error) { return nil, m.Do(context.Background(), func(*manager.Tx) {}) })
	select {
	case result := <-answer:
		if result.Err != nil {
			return StoreUnavailable
		}
	case <-time.After(probeTime):
		return StoreStalled
	}
	if m.Health().Full {
		return StoreFull
	}
	return StoreOK
}

func serveAlive(w http.ResponseWriter, _ *http.Request) {
	write(w, http.StatusOK, "text/plain", []byte("ok\n"))
}

func (d *Door) serveReady(w http.ResponseWriter, _ *http.Request) {
	state, status := d.probe(), http.StatusOK
	if !state.answers() {
		status = http.StatusServiceUnavailable
	}
	write(w, status, "text/plain", []byte(storeNotes[state]+"\n"))
}
