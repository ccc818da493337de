// Package workloads defines the work that is timed, and its targets. To add a
// workload, add a file that passes it to register.
package workloads

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/txgate/txgate/cmd/txbench/report"
	"github.com/txgate/txgate/cmd/txbench/systems"
)

// Workload is one kind of work.
type Workload struct {
	Name, Title string
	// Systems are those that can do it.
	Systems []string
	Targets []report.Target
	// Large says that it has a size of its own, which Trial.Scale multiplies,
	// and that it runs only once.
	Large bool
	// Run does the work once on one system, and checks the outcome.
	Run func(ctx context.Context, t *Trial) ([]report.Figure, error)

	section section
}

// ErrNoPart is what Run returns for a system that has no part to play this time.
var ErrNoPart = errors.New("this system has no part in the workload")

// section orders the workloads, so that each follows those that it refers to.
type section int

const (
	transactions section = iota
	publishes
	consumers
	latency
	variations
	sizes
)

// Groups of systems.
var (
	ours    = []string{systems.Txgate, systems.NoDisk}
	brokers = []string{systems.RabbitMQ, systems.ActiveMQ, systems.NATS}
	peers   = append(slices.Clone(brokers), systems.Postgres)
)

var registered []Workload

func register(s section, workloads ...Workload) {
	for _, w := range workloads {
		w.section = s
		registered = append(registered, w)
	}
	slices.SortStableFunc(registered, func(a, b Workload) int { return cmp.Compare(a.section, b.section) })
}

// All returns the workloads in the order in which to run them.
func All() []Workload { return registered }

// times is the target of a rate so many times the best of some systems.
func times(factor float64, of ...string) report.Target {
	return report.Target{Metric: report.Rate, AtLeast: factor, Of: of}
}

// timesIn is like times, for their rate in another workload.
func timesIn(workload string, factor float64, of ...string) report.Target {
	target := times(factor, of...)
	target.In = workload
	return target
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
