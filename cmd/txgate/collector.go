package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// quietHeap is the heap below which collecting garbage is not worth its time.
	quietHeap = 64 << 20
	// The percentage is bounded, since a burst may come before it is lowered.
	usualPercent, mostPercent = 100, 300
)

// collectLazily lets a small heap grow towards quietHeap, unless GOGC is set. The
// gateway keeps little, so Go would otherwise collect dozens of times a second.
func collectLazily() {
	if os.Getenv("GOGC") == "" {
		adjustCollector(usualPercent)
	}
}

// adjustCollector runs again after each collection.
func adjustCollector(percent int) {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(sample)
	live := max(1, sample[0].Value.Uint64()+sample[1].Value.Uint64())
	// Whole hundreds, because each change stops the world.
	if want := int(min(max(quietHeap/live, 2)-1, mostPercent/100)) * 100; want != percent {
		percent = want
		debug.SetGCPercent(percent)
	}
	runtime.AddCleanup(new([32]byte), adjustCollector, percent)
}
