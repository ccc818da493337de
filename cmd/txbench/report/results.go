// Package report holds a benchmark's results, judges them against their targets,
// and renders them.
package report

import (
	"slices"
	"time"
)

// Metric names a figure, with its unit.
type Metric string

// The metrics that most workloads share.
const (
	Rate Metric = "per second"
	P50  Metric = "p50, ms"
	P99  Metric = "p99, ms"
)

// Figure is one measurement.
type Figure struct {
	Metric Metric  `json:"metric"`
	Value  float64 `json:"value"`
}

// Results is everything that a report shows.
type Results struct {
	Machine Machine `json:"machine"`
	// Systems orders the columns. Targets are about the first.
	Systems   []string    `json:"systems"`
	Workloads []*Workload `json:"workloads"`
}

// Machine describes where the figures were taken.
type Machine struct {
	Date     time.Time `json:"date"`
	Platform string    `json:"platform"`
	// SyncsPerSecond is how often one thread can write a block and sync it.
	SyncsPerSecond float64 `json:"syncs_per_second"`
}

// Workload is the results of one kind of work.
type Workload struct {
	Name  string `json:"name"`
	Title string `json:"title"`
	// Method says how long and how often it ran.
	Method string `json:"method"`
	// Reduced says that it ran below its stated size, so it meets no target.
	Reduced bool     `json:"reduced,omitempty"`
	Targets []Target `json:"targets,omitempty"`
	// Outcomes has an entry for each system that was asked, by name.
	Outcomes map[string]*Outcome `json:"outcomes"`
}

// Outcome is how one system did. It is empty if the system had no part to play.
type Outcome struct {
	Runs [][]Figure `json:"runs,omitempty"`
	// Failure is why a run failed. It voids the other runs.
	Failure string `json:"failure,omitempty"`
}

// Workload returns the workload of a name, or nil.
func (r *Results) Workload(name string) *Workload {
	for _, w := range r.Workloads {
		if w.Name == name {
			return w
		}
	}
	return nil
}

// values returns a metric of each run, in rising order.
func (w *Workload) values(system string, metric Metric) []float64 {
	if w == nil || w.Outcomes[system] == nil || w.Outcomes[system].Failure != "" {
		return nil
	}
	var values []float64
	for _, run := range w.Outcomes[system].Runs {
		for _, figure := range run {
			if figure.Metric == metric {
				values = append(values, figure.Value)
			}
		}
	}
	slices.Sort(values)
	return values
}

// Median returns a system's median over its runs, if it has one. w may be nil.
func (w *Workload) Median(system string, metric Metric) (float64, bool) {
	values := w.values(system, metric)
	if len(values) == 0 {
		return 0, false
	}
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2, true
}

// Best returns the system with the highest median, or the lowest, or "" if none has one.
func (w *Workload) Best(systems []string, metric Metric, lowest bool) (best string, value float64) {
	for _, system := range systems {
		if median, ok := w.Median(system, metric); ok && (best == "" || median < value == lowest) {
			best, value = system, median
		}
	}
	return best, value
}

// metrics lists what the workload measured, in the order in which it did.
func (w *Workload) metrics(systems []string) []Metric {
	var metrics []Metric
	for _, system := range systems {
		if outcome := w.Outcomes[system]; outcome != nil {
			for _, figure := range slices.Concat(outcome.Runs...) {
				if !slices.Contains(metrics, figure.Metric) {
					metrics = append(metrics, figure.Metric)
				}
			}
		}
	}
	return metrics
}
