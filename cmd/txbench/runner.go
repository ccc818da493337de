package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/txgate/txgate/cmd/txbench/report"
	"github.com/txgate/txgate/cmd/txbench/systems"
	"github.com/txgate/txgate/cmd/txbench/workloads"
)

// runner runs workloads on each system in turn, and gathers their results.
type runner struct {
	options
	pool     systems.Pool
	results  *report.Results
	progress io.Writer
	failed   bool
}

// warmUps is how many run lengths a peer works before it is first measured. The
// JVM compiles its hot code, PostgreSQL makes the log files that it then reuses,
// and RabbitMQ loads its modules.
var warmUps = map[string]int{systems.ActiveMQ: 6, systems.Postgres: 2, systems.RabbitMQ: 1}

func (r *runner) run(ctx context.Context, w workloads.Workload) {
	chosen := slices.DeleteFunc(slices.Clone(w.Systems), func(system string) bool { return !r.systems.has(system) })
	if len(chosen) == 0 {
		return
	}
	result := r.results.Workload(w.Name)
	if result == nil {
		result = &report.Workload{Name: w.Name, Outcomes: map[string]*report.Outcome{}}
		r.results.Workloads = append(r.results.Workloads, result)
	}
	runs := r.runs
	result.Title, result.Targets, result.Method = w.Title, w.Targets, fmt.Sprintf("%d × %v", runs, r.length)
	if result.Reduced = w.Large && r.scale < 1; result.Reduced {
		runs, result.Method = 1, fmt.Sprintf("1, at %g of its size", r.scale)
	} else if w.Large {
		runs, result.Method = 1, "1"
	}
	for _, system := range chosen {
		result.Outcomes[system] = new(report.Outcome)
	}
	for run := range runs {
		for _, system := range chosen {
			// The run without a disk only marks a limit, so one is enough.
			if outcome := result.Outcomes[system]; ctx.Err() == nil && outcome.Failure == "" && (run == 0 || system != systems.NoDisk) {
				r.record(ctx, w, system, outcome)
			}
		}
	}
}

func (r *runner) record(ctx context.Context, w workloads.Workload, system string, outcome *report.Outcome) {
	began := time.Now()
	var figures []report.Figure
	var err error
	if warmUps[system] > 0 && !r.pool.Started(system) {
		_, err = r.trial(w, system, time.Duration(warmUps[system])*r.length).Run(ctx, w)
	}
	if err == nil {
		figures, err = r.trial(w, system, r.length).Run(ctx, w)
	}
	switch {
	case errors.Is(err, workloads.ErrNoPart):
	case err != nil:
		outcome.Failure, r.failed = err.Error(), true
		fmt.Fprintf(r.progress, "%-14s %-13s FAILED: %v\n", w.Name, system, err)
	default:
		outcome.Runs = append(outcome.Runs, figures)
		fmt.Fprintf(r.progress, "%-14s %-13s %5.1fs", w.Name, system, time.Since(began).Seconds())
		for _, figure := range figures {
			fmt.Fprint(r.progress, " | ", figure)
		}
		fmt.Fprintln(r.progress)
	}
}

func (r *runner) trial(w workloads.Workload, system string, length time.Duration) *workloads.Trial {
	t := &workloads.Trial{System: system, Pool: &r.pool, Length: length, Scale: r.scale, Earlier: r.results}
	if r.profiles != "" {
		t.Profile = filepath.Join(r.profiles, w.Name)
	}
	return t
}
