package embedded

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/txgate/txgate/queueside"
)

func BenchmarkCommit(b *testing.B) {
	s, value := mustOpen(b, b.TempDir(), Options{}), make([]byte, 1400)
	for i := uint64(0); b.Loop(); i++ {
		must(b, group(s, func() {
			s.Create(queueside.Numbered("Ka", i), value)
			s.Create(queueside.Numbered("Kb", i), value)
			s.Set("Khot", value[:30])
		}))
	}
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "commits/s")
}

// BenchmarkBacklog writes 64 KiB values that all reach the tree.
func BenchmarkBacklog(b *testing.B) {
	s, value := mustOpen(b, b.TempDir(), Options{}), make([]byte, 64<<10)
	b.SetBytes(8 * int64(len(value)))
	var peak uint64
	for i := uint64(0); b.Loop(); i++ {
		must(b, group(s, func() {
			for j := range uint64(8) {
				s.Create(queueside.Numbered("K", i*8+j), bytes.Clone(value))
			}
		}))
		if i%8 == 0 {
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			peak = max(peak, memory.HeapAlloc)
		}
	}
	b.ReportMetric(float64(peak>>20), "heap-MiB")
}

// BenchmarkDrain takes records from the front of a backlog, one scan each.
func BenchmarkDrain(b *testing.B) {
	for _, size := range []int{30, 32 << 10} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			s, value := mustOpen(b, b.TempDir(), Options{}), make([]byte, size)
			inGroups := func(step func(i uint64)) {
				for i := 0; i < b.N; {
					must(b, group(s, func() {
						for end := min(i+64, b.N); i < end; i++ {
							step(uint64(i))
						}
					}))
				}
			}
			inGroups(func(i uint64) { s.Create(queueside.Numbered("K", i), value) })
			must(b, checkpointNow(s))
			b.SetBytes(int64(size))
			b.ResetTimer()
			inGroups(func(uint64) {
				first, err := s.Scan(queueside.Prefix("K").First(1))
				must(b, err)
				s.Delete(first[0].Key)
			})
		})
	}
}

// BenchmarkRanges appends small records under 5,000 ranges of keys.
func BenchmarkRanges(b *testing.B) {
	s, value := mustOpen(b, b.TempDir(), Options{}), make([]byte, 100)
	for i := uint64(0); b.Loop(); i++ {
		must(b, group(s, func() {
			for j := range uint64(64) {
				s.Create(queueside.Numbered(numberedKey(rand.IntN(5000)), i*64+j), value)
			}
		}))
	}
	b.ReportMetric(64*float64(b.N)/b.Elapsed().Seconds(), "records/s")
}

// BenchmarkRecovery opens a store of 3 GB as a kill leaves it, with a generation
// in the journal. Run it with -benchtime=1x.
func BenchmarkRecovery(b *testing.B) {
	dir, value := b.TempDir(), make([]byte, 32<<10)
	s := mustOpen(b, dir, Options{})
	for i := uint64(0); i < 3e9/uint64(len(value)) || s.active.Bytes() < s.space.overlay*9/10; {
		must(b, group(s, func() {
			for range 16 {
				s.Create(queueside.Numbered("K", i), value)
				i++
			}
		}))
	}
	var opening time.Duration
	for b.Loop() {
		s.Begin()
		s.fail(os.ErrProcessDone) // So that Close makes no checkpoint.
		must(b, s.Close())
		started := time.Now()
		s = mustOpen(b, dir, Options{})
		opening += time.Since(started)
	}
	b.ReportMetric(float64(opening.Milliseconds())/float64(b.N), "ms/open")
}
