package admin

import (
	"context"
	"math"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/txgate/txgate/queueside/manager"
)

const (
	sampleEvery = 2 * time.Second
	keptSamples = 150
	// keptPoints is shared by all queues, so each of very many has a shorter past.
	keptPoints = 200_000
	// rateSamples is how far back a rate looks, and trendSamples a trend.
	rateSamples, trendSamples = 5, 30
)

// Sample is the figures of one moment. All but Depth only grow.
type Sample struct {
	At       time.Time `json:"at"`
	Depth    int64     `json:"depth"`
	Put      int64     `json:"put"`
	Consumed int64     `json:"consumed"`
	Commands int64     `json:"commands,omitzero" doc:"This and refused are the whole gateway's."`
	Refused  int64     `json:"refused,omitzero"`
}

// History is recent samples, oldest first.
type History struct {
	Samples []Sample `json:"samples"`
}

// Movement is what a queue has lately done, as this gateway has seen it.
type Movement struct {
	PutRate        float64 `json:"put_rate" doc:"Messages a second, over ten seconds."`
	ConsumeRate    float64 `json:"consume_rate"`
	StalledSeconds int64   `json:"stalled_seconds" doc:"How long it has held ready or claimed messages with none consumed."`
	Trend          []int64 `json:"trend,omitempty" doc:"Its depth over the last minute, unless that was level."`
}

// history remembers a few minutes, so that a console has charts when it opens.
type history struct {
	mu sync.Mutex
	// samples are the totals. The last has the number taken.
	samples []Sample
	taken   int
	trails  map[string]*trail
}

// trail is a queue's past, with a point only for each change.
type trail struct {
	points []point
	// moved is when it was last idle or consumed from, and seen the last sample to have it.
	moved time.Time
	seen  int
}

type point struct {
	sample               int
	depth, put, consumed int64
}

// at returns the point that held at a sample, or else the earliest.
func (t *trail) at(sample int) point {
	return t.points[max(0, sort.Search(len(t.points), func(i int) bool { return t.points[i].sample > sample })-1)]
}

func (d *Door) keepHistory(ctx context.Context) {
	for {
		began := time.Now()
		if tallies, err := d.tallies(ctx); err == nil {
			commands, refused := d.observer.totals()
			d.history.add(Sample{At: time.Now(), Commands: commands, Refused: refused}, tallies, d.deadLetterQueues)
		}
		// However many queues there are, this takes a small share of the writer.
		select {
		case <-time.After(min(max(sampleEvery, 20*time.Since(began)), time.Minute)):
		case <-ctx.Done():
			return
		}
	}
}

func (h *history) add(total Sample, tallies []tally, deadLetterQueues map[string]bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.taken++
	if h.trails == nil {
		h.trails = map[string]*trail{}
	} else {
		last := h.samples[len(h.samples)-1]
		total.Put, total.Consumed = last.Put, last.Consumed
	}
	keep := min(max(keptPoints/(len(tallies)+1), rateSamples+1), keptSamples)
	for _, q := range tallies {
		now := point{sample: h.taken, depth: q.Depth(), put: q.Put, consumed: q.Consumed}
		t := h.trails[q.Name]
		if t == nil || t.at(h.taken).put > q.Put {
			// A queue that is new since the first sample started from nothing.
			t = &trail{points: []point{{sample: h.taken - 1}}, moved: total.At}
			if h.trails[q.Name] = t; h.taken == 1 {
				t.points[0] = now
			}
		}
		last := t.at(h.taken)
		if t.seen = h.taken; now.consumed != last.consumed || q.Ready+q.Claimed == 0 {
			t.moved = total.At
		}
		if last.sample = now.sample; now != last {
			t.points = append(slices.Delete(t.points, 0, max(0, len(t.points)+1-keep)), now)
		}
		if !deadLetterQueues[q.Name] {
			total.Depth += now.depth
			total.Put += now.put - last.put
			total.Consumed += now.consumed - last.consumed
		}
	}
	for name, t := range h.trails {
		if t.seen != h.taken {
			delete(h.trails, name)
		}
	}
	h.samples = append(slices.Delete(h.samples, 0, max(0, len(h.samples)+1-keptSamples)), total)
}

func (h *history) movement(q manager.Stats) (m Movement) {
	h.mu.Lock()
	defer h.mu.Unlock()
	t := h.trails[q.Name]
	if t == nil {
		return m
	}
	last, now := len(h.samples)-1, t.at(h.taken)
	if back := min(rateSamples, last); back > 0 {
		then, seconds := t.at(h.taken-back), h.samples[last].At.Sub(h.samples[last-back].At).Seconds()
		rate := func(count int64) float64 { return math.Round(float64(count)/seconds*100) / 100 }
		m.PutRate, m.ConsumeRate = rate(now.put-then.put), rate(now.consumed-then.consumed)
	}
	if q.Ready+q.Claimed > 0 && q.Consumed == now.consumed {
		m.StalledSeconds = int64(h.samples[last].At.Sub(t.moved) / time.Second)
	}
	if back := min(trendSamples, last); now.sample > h.taken-back {
		for ; back >= 0; back-- {
			m.Trend = append(m.Trend, t.at(h.taken-back).depth)
		}
		if slices.Min(m.Trend) == slices.Max(m.Trend) {
			m.Trend = nil
		}
	}
	return m
}

type historyQuery struct {
	Queue string `query:"queue" doc:"Without it, the sum of all but the dead-letter queues."`
}

func (d *Door) recentHistory(_ *call, in historyQuery) (History, error) {
	return History{Samples: d.history.of(in.Queue)}, nil
}

func (h *history) of(queue string) []Sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	samples, t := slices.Clone(h.samples), h.trails[queue]
	for i := range samples {
		s := &samples[i]
		if s.At = printable(s.At); queue != "" {
			var p point
			if t != nil {
				p = t.at(h.taken - (len(samples) - 1 - i))
			}
			*s = Sample{At: s.At, Depth: p.depth, Put: p.put, Consumed: p.consumed}
		}
	}
	return samples
}
