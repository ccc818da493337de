package systems

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Fetch returns a page of the HTTP listener, as its admin.
func (g *Gateway) Fetch(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+g.HTTP+path, nil)
	if err != nil {
		return nil, err
	}
	request.SetBasicAuth("admin", password)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answered %s: %.200s", path, response.Status, page)
	}
	return page, err
}

// Memory is what the Go runtime has in use, in bytes. Heap includes garbage that
// has not been collected yet.
type Memory struct{ Heap, Stacks float64 }

// Memory reads the gateway's memory from its metrics.
func (g *Gateway) Memory(ctx context.Context) (Memory, error) {
	page, err := g.Fetch(ctx, "/metrics")
	if err != nil {
		return Memory{}, err
	}
	var m Memory
	for name, value := range map[string]*float64{"go_memstats_heap_inuse_bytes": &m.Heap, "go_memstats_stack_inuse_bytes": &m.Stacks} {
		_, rest, _ := strings.Cut(string(page), "\n"+name+" ")
		text, _, _ := strings.Cut(rest, "\n")
		if *value, err = strconv.ParseFloat(text, 64); err != nil {
			return Memory{}, fmt.Errorf("/metrics has no %s", name)
		}
	}
	return m, nil
}

// LiveMemory is Memory just after a collection.
func (g *Gateway) LiveMemory(ctx context.Context) (Memory, error) {
	// It takes two to empty the runtime's pools.
	for range 2 {
		if _, err := g.Fetch(ctx, "/debug/pprof/heap?gc=1"); err != nil {
			return Memory{}, err
		}
	}
	return g.Memory(ctx)
}

// PeakHeap runs work, and returns the largest heap seen in ten looks a second.
func (g *Gateway) PeakHeap(ctx context.Context, work func() error) (float64, error) {
	done := make(chan error, 1)
	go func() { done <- work() }()
	var peak float64
	for finished := false; !finished; {
		select {
		case err := <-done:
			if err != nil {
				return 0, err
			}
			finished = true
		case <-time.After(100 * time.Millisecond):
		}
		m, err := g.Memory(ctx)
		if err != nil {
			return 0, err
		}
		peak = max(peak, m.Heap)
	}
	return peak, nil
}
