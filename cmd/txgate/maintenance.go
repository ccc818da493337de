package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside/embedded"
)

// maintenanceCommands work on the embedded store's directory, and need no login.
func maintenanceCommands() []*cobra.Command {
	return []*cobra.Command{backupCommand(), restoreCommand(), verifyCommand(), compactCommand()}
}

// onData gives a command the flags that name the data directory.
func onData(cmd *cobra.Command, run func(config *configs.Config, args []string) error) *cobra.Command {
	file := cmd.Flags().StringP("config", "c", "", "the gateway's config `FILE`, which names the data directory")
	data := cmd.Flags().String("data", configs.Default().Data, "the data `DIRECTORY`")
	cmd.MarkFlagsMutuallyExclusive("config", "data")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		config, err := loadConfig(*file)
		switch {
		case err != nil:
			return err
		case config.Store != "":
			return fmt.Errorf("%s keeps its data in PostgreSQL; use that server's own tools, such as pg_dump", *file)
		case *file == "":
			config.Data = *data
		}
		return run(config, args)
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
	return onData(cmd, func(config *configs.Config, args []string) error {
		var summary embedded.Summary
		backup := func(w io.Writer) (err error) {
			bar := newRecordBar(cmd, "backing up")
			defer bar.clear()
			summary, err = embedded.Backup(config.Data, w, bar.show)
			return err
		}
		if args[0] == "-" {
			return backup(cmd.OutOrStdout())
		}
		if _, err := os.Lstat(args[0]); err == nil && !*force {
			return fmt.Errorf("%s exists; choose another name, or replace it with --force", args[0])
		}
		// Stopping by way of an error removes the partial file.
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		context.AfterFunc(ctx, stop) // A second signal ends the process.
		if err := embedded.WriteFile(args[0], func(w io.Writer) error { return backup(interruptible{ctx, w}) }); err != nil {
			return err
		}
		return printResult(cmd, "Backed up %s to %s.", recordsOf(summary), args[0])
	})
}

type interruptible struct {
	ctx context.Context
	to  io.Writer
}

func (w interruptible) Write(b []byte) (int, error) {
	if w.ctx.Err() != nil {
		return 0, context.Cause(w.ctx)
	}
	return w.to.Write(b)
}

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "restore FILE",
		Short:   "Make a store from a backup",
		Long:    "Restore fills a data directory that holds no store yet. FILE may be - for standard input.",
		Example: "  txgate restore --config txgate.yaml monday.backup",
		Args:    cobra.ExactArgs(1),
	}
	return onData(cmd, func(config *configs.Config, args []string) error {
		summary, err := readBackup(cmd, args[0], "restoring", func(r io.Reader, progress embedded.Progress) (embedded.Summary, error) {
			return embedded.Restore(config.Data, r, progress)
		})
		if err != nil {
			return err
		}
		return printResult(cmd, "Restored %s into %s.", recordsOf(summary), config.Data)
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
	return onData(cmd, func(config *configs.Config, args []string) (err error) {
		var summary embedded.Summary
		if len(args) == 1 {
			summary, err = readBackup(cmd, args[0], "verifying", embedded.VerifyBackup)
		} else {
			bar := newRecordBar(cmd, "verifying")
			summary, err = embedded.Verify(config.Data, bar.show)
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
