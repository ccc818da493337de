package main

import (
	"fmt"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/txgate/txgate/queueside/embedded"
)

// recordBar shows a maintenance job's progress, on a terminal only.
type recordBar struct {
	bar   *progressbar.ProgressBar
	shown int64
}

// barSteps is the bar's resolution. Jobs report every record, far more often.
const barSteps = 1000

func newRecordBar(cmd *cobra.Command, doing string) *recordBar {
	out, isFile := cmd.ErrOrStderr().(*os.File)
	return &recordBar{bar: progressbar.NewOptions64(barSteps,
		progressbar.OptionSetVisibility(isFile && term.IsTerminal(int(out.Fd()))),
		progressbar.OptionSetWriter(cmd.ErrOrStderr()),
		progressbar.OptionSetDescription(doing),
		progressbar.OptionThrottle(100*time.Millisecond),
	)}
}

func (b *recordBar) show(done, total int64) {
	// The total is an estimate, so stay short of the end, where the bar stops.
	if step := done * (barSteps - 1) / total; step != b.shown {
		b.shown = step
		_ = b.bar.Set64(step)
	}
}

func (b *recordBar) clear() {
	if b.shown > 0 {
		_ = b.bar.Clear()
	}
}

func printResult(cmd *cobra.Command, format string, args ...any) error {
	_, err := fmt.Fprintf(cmd.OutOrStdout(), format+"\n", args...)
	return err
}

func listDamage(cmd *cobra.Command, summary embedded.Summary) error {
	for _, damage := range summary.Damage {
		if err := printResult(cmd, "%v", damage); err != nil {
			return err
		}
	}
	if more := summary.DamageCount - len(summary.Damage); more > 0 {
		return printResult(cmd, "and %s", countOf(int64(more), "more place"))
	}
	return nil
}

func recordsOf(summary embedded.Summary) string {
	return fmt.Sprintf("%s (%s)", countOf(summary.Records, "record"), humanize.IBytes(uint64(summary.Bytes)))
}

func countOf(n int64, noun string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(min(n, 2)), noun, "")
}
