package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/gateway/soap"
	"github.com/txgate/txgate/mqttside/broker"
	"github.com/txgate/txgate/queueside/embedded"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn/engine"
)

func compactCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compact",
		Short: "Give the store's unused space back to the disk, or salvage a damaged store",
		Long: "Compact rewrites the store of a gateway that is stopped. It needs room for a copy of the records.\n" +
			"The store reuses its own space, so this is needed only after an unusual backlog, or to repair damage.",
		Args: cobra.NoArgs,
	}
	salvaging := cmd.Flags().Bool("salvage", false, "leave out what is damaged, which loses it, and keep the old files aside")
	return onData(cmd, func(config *configs.Config, _ []string) error {
		if *salvaging {
			return salvage(cmd, config)
		}
		before, bar := filesSize(config.Data), newRecordBar(cmd, "compacting")
		summary, err := embedded.Compact(config.Data, bar.show)
		if bar.clear(); err != nil {
			return err
		}
		return printResult(cmd, "Compacted %s: the files went from %s to %s.",
			recordsOf(summary), humanize.IBytes(before), humanize.IBytes(filesSize(config.Data)))
	})
}

func salvage(cmd *cobra.Command, config *configs.Config) error {
	bar := newRecordBar(cmd, "salvaging")
	summary, err := embedded.Salvage(config.Data, bar.show)
	bar.clear()
	if err := errors.Join(err, listDamage(cmd, summary)); err != nil {
		return err
	}
	// Even with no damage now, an earlier salvage may have stopped before this.
	losses, err := mend(config)
	if err != nil {
		return fmt.Errorf("the intact records were kept, but the queues are not yet recounted; run this again: %w", err)
	}
	for _, loss := range losses {
		if err := printResult(cmd, "%s", loss); err != nil {
			return err
		}
	}
	if summary.DamageCount == 0 {
		return printResult(cmd, "Compacted %s, with no damage.", recordsOf(summary))
	}
	return printResult(cmd, "Salvaged %s. The damaged files are in %s; delete that when you no longer need it.",
		recordsOf(summary), summary.Originals)
}

// mend makes queues and transactions agree with the records that are left.
func mend(config *configs.Config) (losses []string, err error) {
	store, err := embedded.Open(config.Data, embedded.Options{MaxSize: int64(config.Limits.Store), Log: slog.Default()})
	if err != nil {
		return nil, err
	}
	queues := manager.New(store, manager.Options{Config: config})
	return queues.Mend(engine.New(queues, config.Limits).Mend, broker.Mend, soap.Mend)
}

// filesSize adds up the lengths of the files in a directory.
func filesSize(dir string) (size uint64) {
	entries, _ := os.ReadDir(dir) // The job itself reports a bad directory.
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			size += uint64(info.Size())
		}
	}
	return size
}
