// Command txbench runs the same work on txgate and on its peers, checks that every
// acknowledged message is there, and reports each target as met or missed. It
// exits with an error if a run fails, but not if a target is missed.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/txgate/txgate/cmd/txbench/report"
	"github.com/txgate/txgate/cmd/txbench/systems"
	"github.com/txgate/txgate/cmd/txbench/workloads"
)

func main() {
	// Our collector would take time from the server, most of all from the peers
	// whose client libraries allocate.
	debug.SetGCPercent(800)
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "txbench:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	o, err := parseOptions(args)
	if err != nil {
		return err
	}
	r := &runner{options: o, pool: systems.Pool{Memory: o.memory}, results: new(report.Results), progress: os.Stderr}
	if o.from != "" {
		saved, err := os.ReadFile(o.from)
		if err != nil {
			return err
		}
		if err := json.Unmarshal(saved, r.results); err != nil {
			return fmt.Errorf("%s is not what -json writes: %w", o.from, err)
		}
	}
	r.results.Systems = systems.All
	if o.from == "" || o.workloads.picked != nil {
		if err := r.measure(); err != nil {
			return err
		}
	}
	fmt.Print("\n", r.results.Markdown())
	if err := r.save(); err != nil {
		return err
	}
	if r.failed {
		return errors.New("a run failed; see above")
	}
	return nil
}

// measure runs the chosen workloads. An interrupt ends it, keeping what it has.
func (r *runner) measure() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	defer r.pool.Close()
	if r.profiles != "" {
		if err := os.MkdirAll(r.profiles, 0o750); err != nil {
			return err
		}
	}
	if err := os.Setenv("TMPDIR", r.disk); err != nil {
		return err
	}
	if r.results.Machine, err = describeMachine(); err != nil {
		return err
	}
	for _, w := range workloads.All() {
		if r.workloads.has(w.Name) && ctx.Err() == nil {
			r.run(ctx, w)
		}
	}
	return nil
}

func (r *runner) save() error {
	encoded, err := json.MarshalIndent(r.results, "", " ")
	if err != nil {
		return err
	}
	onDisk := slices.DeleteFunc(slices.Clone(systems.All), func(system string) bool { return system == systems.NoDisk })
	for path, content := range map[string]string{
		r.json: string(encoded) + "\n", r.markdown: r.results.Markdown(), r.svg: r.results.Chart(onDisk),
	} {
		if path != "" {
			err = errors.Join(err, os.WriteFile(path, []byte(content), 0o644))
		}
	}
	return err
}
