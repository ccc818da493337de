package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside/embedded"
)

func init() { otherCommands = append(otherCommands, maintenanceCommands()...) }

// maintenanceCommands work on the embedded store's directory, and need no login.
func maintenanceCommands() []*cobra.Command {
	return []*cobra.Command{backupCommand(), restoreCommand(), verifyCommand(), compactCommand()}
}

// onData gives a command the flags that name the data directory.
func onData(cmd *cobra.Command, run func(dir string, args []string) error) *cobra.Command {
	config := cmd.Flags().StringP("config", "c", "", "the gateway's config `FILE`, which names the data directory")
	data := cmd.Flags().String("data", configs.Default().Data, "the data `DIRECTORY`")
	cmd.MarkFlagsMutuallyExclusive("config", "data")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if *config == "" {
			return run(*data, args)
		}
		cfg, err := configs.Load(*config)
		if err != nil {
			return err
		}
		if cfg.Store != "" {
			return fmt.Errorf("%s keeps its data in PostgreSQL; use that server's own tools, such as pg_dump", *config)
		}
		return run(cfg.Data, args)
	}
	return cmd
}

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the store into a file, while serving or not",
		Long: "Backup writes the store as of one commit, and checks every record on the way.\n" +
			"Run it on the gateway's machine, as the owner of the data. FILE may be - for standard output.",
		Example: "  txgate backup --config txgate.yaml monday.backup\n  txgate backup - | gzip > monday.backup.gz",
		Args:    cobra.ExactArgs(1),
	}
	force := cmd.Flags().Bool("force", false, "replace FILE if it exists, once the new backup is complete")
	return onData(cmd, func(dir string, args []string) error {
		var summary embedded.Summary
		backup := func(w io.Writer) (err error) {
			bar := newRecordBar(cmd, "backing up")
			defer bar.clear()
			summary, err = embedded.Backup(dir, w, bar.show)
			return err
		}
		if args[0] == "-" {
			return backup(cmd.OutOrStdout())
		}
		if _, err := os.Lstat(args[0]); err == nil && !*force {
			return fmt.Errorf("%s exists; choose another name, or replace it with --force", args[0])
		}
		if err := embedded.WriteFile(args[0], backup); err != nil {
			return err
		}
		return printResult(cmd, "Backed up %s to %s.", recordsOf(summary), args[0])
	})
}

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "restore FILE",
		Short:   "Make a store from a backup",
		Long:    "Restore fills a data directory that holds no store yet. FILE may be - for standard input.",
		Example: "  txgate restore --config txgate.yaml monday.backup",
		Args:    cobra.ExactArgs(1),
	}
	return onData(cmd, func(dir string, args []string) error {
		summary, err := readBackup(cmd, args[0], "restoring", func(r io.Reader, progress embedded.Progress) (embedded.Summary, error) {
			return embedded.Restore(dir, r, progress)
		})
		if err != nil {
			return err
		}
		return printResult(cmd, "Restored %s into %s.", recordsOf(summary), dir)
	})
}

func readBackup(cmd *cobra.Command, name, doing string, read func(io.Reader, embedded.Progress) (embedded.Summary, error)) (embedded.Summary, error) {
	in := cmd.InOrStdin()
	if name != "-" {
		f, err := os.Open(name)
		if err != nil {
			return embedded.Summary{}, err
		}
		defer func() { _ = f.Close() }()
		in = f
	}
	bar := newRecordBar(cmd, doing)
	defer bar.clear()
	summary, err := read(in, bar.show)
	if errors.Is(err, embedded.ErrNotBackup) {
		err = fmt.Errorf("%s: %w; unpack it first if it is compressed", name, err)
	}
	return summary, err
}

func verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "verify [BACKUP]",
		Short:   "Check the store, or a backup, for damage",
		Long:    "Verify reads every record and names the places that are damaged. It changes nothing.",
		Example: "  txgate verify --config txgate.yaml\n  txgate verify monday.backup",
		Args:    cobra.MaximumNArgs(1),
	}
	return onData(cmd, func(dir string, args []string) (err error) {
		var summary embedded.Summary
		if len(args) == 1 {
			summary, err = readBackup(cmd, args[0], "verifying", embedded.VerifyBackup)
		} else {
			bar := newRecordBar(cmd, "verifying")
			summary, err = embedded.Verify(dir, bar.show)
			bar.clear()
		}
		if err := errors.Join(err, listDamage(cmd, summary)); err != nil {
			return err
		}
		if summary.DamageCount > 0 {
			return fmt.Errorf("found damage in %s; restore a backup, or keep what is intact with `txgate compact --salvage`",
				countOf(int64(summary.DamageCount), "place"))
		}
		return printResult(cmd, "No damage in %s.", recordsOf(summary))
	})
}

func compactCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compact",
		Short: "Give the store's unused space back to the disk",
		Long: "Compact rewrites the store of a gateway that is stopped. It needs room for a copy of the records.\n" +
			"The store reuses its own space, so this is needed only after an unusual backlog, or to repair damage.",
		Args: cobra.NoArgs,
	}
	salvage := cmd.Flags().Bool("salvage", false, "leave out what is damaged, which loses it, and keep the old files aside")
	return onData(cmd, func(dir string, _ []string) error {
		rewrite := embedded.Compact
		if *salvage {
			rewrite = embedded.Salvage
		}
		before, bar := filesSize(dir), newRecordBar(cmd, "compacting")
		summary, err := rewrite(dir, bar.show)
		bar.clear()
		if err := errors.Join(err, listDamage(cmd, summary)); err != nil {
			return err
		}
		if summary.DamageCount > 0 {
			return printResult(cmd, "Salvaged %s. The damaged files are in %s; delete that when you no longer need it.",
				recordsOf(summary), summary.Originals)
		}
		return printResult(cmd, "Compacted %s: the files went from %s to %s.",
			recordsOf(summary), humanize.IBytes(before), humanize.IBytes(filesSize(dir)))
	})
}

// filesSize adds up the lengths of the files in a directory.
func filesSize(dir string) (size uint64) {
	entries, _ := os.ReadDir(dir) // The job itself reports a bad directory.
	for _, entry := range entries {
		if info, err := os.Stat(filepath.Join(dir, entry.Name())); err == nil && info.Mode().IsRegular() {
			size += uint64(info.Size())
		}
	}
	return size
}
