package torture_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

var soakFor = flag.Duration("soak", 0, "how long the soak runs; 0 skips it")

const (
	soakSamples = 120
	soakPace    = 50 * time.Millisecond
	mebibyte    = 1 << 20
)

// gauge is something that must stay flat: from the middle third of the run to the
// last, its median may rise by a tenth, plus slack. The first third fills the
// journal and the clients' memory of outcomes.
type gauge struct {
	name  string
	slack float64
	read  func(*system) float64
}

var gauges = []gauge{
	{"live heap, MiB", 2, func(s *system) float64 {
		s.fetch("/debug/pprof/heap?gc=1")
		return s.number(s.fetch("/metrics"), `\ngo_memstats_heap_alloc_bytes (\S+)`) / mebibyte
	}},
	{"anonymous resident memory, MiB", 4, func(s *system) float64 {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.gateways[0].Process.PID()))
		return s.number(status, `RssAnon:\s*(\d+) kB`) / 1024
	}},
	{"goroutines", 3, func(s *system) float64 { return s.number(s.fetch("/metrics"), `\ngo_goroutines (\S+)`) }},
	{"descriptors", 3, func(s *system) float64 { return s.number(s.fetch("/metrics"), `\nprocess_open_fds (\S+)`) }},
	{"store, MiB", 8, func(s *system) float64 { return float64(s.storeSize()) / mebibyte }},
}

func TestSoak(t *testing.T) {
	if *soakFor == 0 || runtime.GOOS != "linux" {
		t.Skip("`make soak` runs it, on Linux")
	}
	eachStore(t, chosenSeed(t), "", func(s *system) {
		s.load.pace = soakPace
		s.load.start()
		samples := make([][]float64, len(gauges))
		for tick := time.Tick(*soakFor / soakSamples); len(samples[0]) < soakSamples; {
			s.cut()
			<-tick
			for i, g := range gauges {
				samples[i] = append(samples[i], g.read(s))
			}
		}
		s.load.drain()
		s.load.finish(s.queuesWithMessages)
		s.t.Logf("%v with %d cuts; medians of each third:", *soakFor, s.cuts)
		for i, g := range gauges {
			var thirds []float64
			for third := range slices.Chunk(samples[i], soakSamples/3) {
				thirds = append(thirds, slices.Sorted(slices.Values(third))[len(third)/2])
			}
			s.t.Logf("%-32s %7.1f", g.name, thirds)
			if thirds[2] > 1.1*thirds[1]+g.slack {
				s.t.Errorf("%s keeps rising: %.0f", g.name, samples[i])
			}
		}
		s.load.judge(s.t)
	})
}

func (s *system) number(text []byte, pattern string) float64 {
	match := regexp.MustCompile(pattern).FindSubmatch(text)
	if match == nil {
		s.t.Fatalf("no %q in:\n%s", pattern, text)
	}
	n, err := strconv.ParseFloat(string(match[1]), 64)
	s.check(err)
	return n
}

func (s *system) storeSize() (size int64) {
	if s.database != nil {
		conn, err := pgx.Connect(context.Background(), s.databaseURL)
		s.check(err)
		defer conn.Close(context.Background())
		s.check(conn.QueryRow(context.Background(), "SELECT pg_database_size(current_database())").Scan(&size))
		return size
	}
	files, err := os.ReadDir(s.gateways[0].Data)
	s.check(err)
	for _, file := range files {
		info, err := file.Info()
		s.check(err)
		size += info.Size()
	}
	return size
}
