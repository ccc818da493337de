package main

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"time"

	"github.com/txgate/txgate/cmd/txbench/report"
)

func describeMachine() (report.Machine, error) {
	platform := fmt.Sprintf("%d cores", runtime.NumCPU())
	info, _ := os.ReadFile("/proc/cpuinfo")
	if model := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(info); model != nil {
		platform += " of " + string(model[1])
	}
	platform += fmt.Sprintf(", shared with the load generator; %s/%s, %s", runtime.GOOS, runtime.GOARCH, runtime.Version())
	syncs, err := syncRate()
	return report.Machine{Date: time.Now(), Platform: platform, SyncsPerSecond: syncs}, err
}

// syncRate is the most that one client can hope for: synchronous writes of one
// block, into a file whose space is already there.
func syncRate() (float64, error) {
	const blockSize, blocks = 4096, 1024
	file, err := os.CreateTemp("", "txgate-sync-")
	if err != nil {
		return 0, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	block := make([]byte, blockSize)
	for range blocks {
		if _, err := file.Write(block); err != nil {
			return 0, err
		}
	}
	if err := file.Sync(); err != nil {
		return 0, err
	}
	began, syncs := time.Now(), int64(0)
	for ; time.Since(began) < time.Second/2; syncs++ {
		if _, err := file.WriteAt(block, syncs%blocks*blockSize); err != nil {
			return 0, err
		}
		if err := syncData(file); err != nil {
			return 0, err
		}
	}
	return float64(syncs) / time.Since(began).Seconds(), nil
}
