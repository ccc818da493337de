package soap

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"PT0S": 0, "PT00H10M00S": 10 * time.Minute, " PT1.5S\n": 1500 * time.Millisecond, "P1DT1H": 25 * time.Hour,
		"P1M": 30 * day, "P99999999999999999999Y": longest,
	} {
		if got, fault := ReadDuration(Queuing.NewText("MaxTime", text)); got != want || fault != nil {
			t.Errorf("%q gave %v, %v", text, got, fault)
		}
	}
	for _, text := range []string{"", "P", "PT", "P1DT", "30", "-PT1S", "PT1S1M"} {
		if got, fault := ReadDuration(Queuing.NewText("MaxTime", text)); fault == nil {
			t.Errorf("%q gave %v", text, got)
		}
	}
}

func TestRangesAreASet(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var ranges Ranges
		var model [40]bool
		for range dice.IntN(12) {
			added := Range{Lower: 1 + dice.Uint64N(30)}
			added.Upper = added.Lower + dice.Uint64N(4)
			ranges = ranges.With(added)
			for n := added.Lower; n <= added.Upper; n++ {
				model[n] = true
			}
		}
		next, runs := uint64(0), 0
		for n := uint64(1); n < uint64(len(model)); n++ {
			if ranges.Has(n) != model[n] {
				t.Fatalf("%v is wrong about %d", ranges, n)
			}
			if next == 0 && !model[n] {
				next = n
			}
			if model[n] && !model[n-1] {
				runs++
			}
		}
		if ranges.Next() != next || len(ranges) != runs {
			t.Fatalf("%v should have %d ranges, and %d next", ranges, runs, next)
		}
	}
}
