package admin

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/txgate/txgate/queueside/manager"
)

// sample adds the next sample, on time.
func (h *history) sample(queues ...manager.Stats) {
	var tallies []tally
	for _, q := range queues {
		tallies = append(tallies, tally{Stats: q})
	}
	h.add(Sample{At: time.Unix(0, 0).Add(time.Duration(h.taken) * sampleEvery)}, tallies, map[string]bool{"dead": true})
}

func TestRatesTrendsAndStalls(t *testing.T) {
	var h history
	q := manager.Stats{Name: "orders", Put: 1000, Consumed: 1000}
	for range 200 {
		h.sample(q, manager.Stats{Name: "dead", Ready: 7, Put: 7})
		q.Put, q.Consumed, q.Ready = q.Put+20, q.Consumed+10, q.Ready+10
	}
	h.sample(q)
	if m := h.movement(q); m.PutRate != 10 || m.ConsumeRate != 5 || m.StalledSeconds != 0 || len(m.Trend) != 31 || m.Trend[0] != 1700 || m.Trend[30] != 2000 {
		t.Errorf("a busy queue: %+v", m)
	}
	totals := h.of("")
	if last := totals[len(totals)-1]; len(totals) != keptSamples || last.Put != 4000 || last.Depth != 2000 {
		t.Errorf("%d samples end with %+v", len(totals), last)
	}

	for range 150 {
		h.sample(q)
	}
	m := h.movement(q)
	if m.PutRate != 0 || m.StalledSeconds != 300 || m.Trend != nil {
		t.Errorf("a stuck queue: %+v", m)
	}
	s := survey{queues: []Queue{{Name: "orders", Depth: 2000, Configured: true, Movement: m}, {Name: "small", Depth: 1, MaxDepth: 1}}}
	want := []Concern{
		{critical, "queue", "small", "Queue small is full, so puts are refused."},
		{warning, "queue", "orders", "Queue orders holds 2,000 messages, and none was consumed for 5 minutes."},
	}
	if got := s.concerns(0); !slices.Equal(got, want) {
		t.Errorf("concerns: %+v", got)
	}

	// It was removed and made again between two samples.
	h.sample(manager.Stats{Name: "orders", Put: 3, Ready: 3})
	if last := h.of("")[keptSamples-1]; last.Put != 4003 {
		t.Errorf("the total went to %d", last.Put)
	}
}

func TestHistoryIsBounded(t *testing.T) {
	var h history
	queues := make([]manager.Stats, 10_000)
	for round := range int64(25) {
		for i := range queues {
			queues[i] = manager.Stats{Name: fmt.Sprint(i), Put: round}
		}
		h.sample(queues...)
	}
	if points := len(queues) * len(h.trails["0"].points); points > keptPoints {
		t.Errorf("it keeps %d points", points)
	}
	if h.sample(); len(h.trails) != 0 {
		t.Errorf("it remembers %d queues that are gone", len(h.trails))
	}
}
