package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/txgate/txgate/cmd/txbench/systems"
	"github.com/txgate/txgate/cmd/txbench/workloads"
)

// options are the command's flags.
type options struct {
	workloads, systems choice
	length             time.Duration
	runs               int
	scale              float64
	disk, memory       string
	profiles           string
	from               string
	json, markdown     string
	svg                string
}

func parseOptions(args []string) (options, error) {
	o := options{systems: choice{known: systems.All}}
	for _, w := range workloads.All() {
		o.workloads.known = append(o.workloads.known, w.Name)
	}
	flags := flag.NewFlagSet("txbench", flag.ExitOnError)
	flags.Var(&o.workloads, "workloads", "run only these `names`: comma-separated, with * for any text")
	flags.Var(&o.systems, "systems", "run only on these `names`, likewise: "+strings.Join(systems.All, ", "))
	flags.DurationVar(&o.length, "time", 2*time.Second, "the measured time of a run")
	flags.IntVar(&o.runs, "runs", 3, "runs of each workload on each system")
	flags.Float64Var(&o.scale, "scale", 1, "the share of its size at which to run a large workload")
	flags.StringVar(&o.disk, "dir", cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), "a `directory` on the disk to measure")
	flags.StringVar(&o.memory, "tmpfs", "/dev/shm", "a `directory` in memory, for "+systems.NoDisk)
	flags.StringVar(&o.profiles, "profile", "", "save txgate's CPU and allocation profiles in this `directory`")
	flags.StringVar(&o.from, "from", "", "start from the results in this JSON `file`, and run only what -workloads names")
	flags.StringVar(&o.json, "json", "", "save the results in this `file`")
	flags.StringVar(&o.markdown, "markdown", "", "save the tables in this `file`")
	flags.StringVar(&o.svg, "svg", "", "save a chart in this `file`")
	flags.Usage = func() {
		fmt.Fprint(flags.Output(), "txbench measures txgate beside its peers. Run it in the checkout, on Linux.\n\nWorkloads:\n")
		for _, w := range workloads.All() {
			fmt.Fprintf(flags.Output(), "  %-14s %s\n", w.Name, w.Title)
		}
		fmt.Fprint(flags.Output(), "\nOptions:\n")
		flags.PrintDefaults()
	}
	_ = flags.Parse(args) // it exits on an error
	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("%q is not an option; -h lists them", flags.Arg(0))
	case o.length <= 0 || o.runs <= 0 || o.scale <= 0 || o.scale > 1:
		return o, errors.New("-time and -runs must be above 0, and -scale above 0 and at most 1")
	}
	return o, nil
}

// choice is a flag that picks from known names. Until it is set, it has them all.
type choice struct{ known, picked []string }

func (c *choice) String() string { return strings.Join(c.picked, ",") }

func (c *choice) Set(patterns string) error {
	for pattern := range strings.SplitSeq(patterns, ",") {
		before := len(c.picked)
		for _, name := range c.known {
			if matches, _ := path.Match(strings.TrimSpace(pattern), name); matches {
				c.picked = append(c.picked, name)
			}
		}
		if len(c.picked) == before {
			return fmt.Errorf("%q is none of %s", pattern, strings.Join(c.known, ", "))
		}
	}
	return nil
}

func (c *choice) has(name string) bool { return c.picked == nil || slices.Contains(c.picked, name) }
