package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/txgate/txgate/mqttside/client"
)

// longestGetWait keeps each waiting get well within its transaction's timeout.
const longestGetWait = time.Minute

type getJob struct {
	from         client.Source
	count        uint
	file, dir    string
	out, remarks io.Writer
}

func getCommand() *cobra.Command {
	var (
		link deviceLink
		job  getJob
	)
	cmd := &cobra.Command{
		Use:   "get QUEUE",
		Short: "Take a message off a queue, and print or save it",
		Long: `Take the next message off a queue, and write its body to standard output or a file.

The message is removed only once it is written, and a file only appears whole and
synced. If anything fails before that, the message stays on its queue.
The exit status is 4 if there was no message, and 3 if the gateway refused.`,
		Example: `  txgate get orders --wait 30s
  txgate get firmware --output image.bin
  txgate get photos --count 0 --dir inbox`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			job.from.Queue, job.out, job.remarks = args[0], cmd.OutOrStdout(), cmd.ErrOrStderr()
			if err := job.prepare(); err != nil {
				return err
			}
			return link.consume(cmd, job.from.Queue, job.run)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&job.file, "output", "o", "", "save the body as this new `file`")
	flags.StringVar(&job.dir, "dir", "", "save each body in this `directory`, named by its message id and file name")
	flags.UintVarP(&job.count, "count", "n", 1, "take up to this many, printed with a line end each; 0 takes all")
	flags.DurationVarP(&job.from.Wait, "wait", "w", 0, "wait this long for each message")
	flags.StringVar(&job.from.Session, "session", "", "take only messages of this session")
	cmd.MarkFlagsMutuallyExclusive("output", "dir")
	cmd.MarkFlagsMutuallyExclusive("output", "count")
	link.addFlags(cmd, "")
	return cmd
}

// consume is run for work that holds messages. An interrupt or a closed pipe
// lets it give them back at once, where dying would leave that to a timeout.
func (l *deviceLink) consume(cmd *cobra.Command, queue string, work func(context.Context, *client.Client) error) error {
	l.nameClient("/" + queue) // A session stays with its client, so the next run must be the same one.
	return l.run(cmd.Context(), cmd, func(ctx context.Context, c *client.Client) error {
		signal.Ignore(syscall.SIGPIPE)
		ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
		defer stop()
		context.AfterFunc(ctx, stop) // A second interrupt kills.
		return work(ctx, c)
	})
}

func (j *getJob) prepare() error {
	if j.dir != "" {
		return os.MkdirAll(j.dir, 0o777)
	}
	if j.file == "" {
		return nil
	}
	if _, err := os.Lstat(j.file); !errors.Is(err, fs.ErrNotExist) {
		return cmp.Or(err, fmt.Errorf("%s exists, and may hold an earlier message; move it, or choose another name", j.file))
	}
	_, err := os.Stat(filepath.Dir(j.file))
	return err
}

func (j *getJob) run(ctx context.Context, c *client.Client) error {
	for taken := uint(0); taken < j.count || j.count == 0; taken++ {
		from, deadline := j.from, time.Now().Add(j.from.Wait)
		err := client.ErrEmpty
		for left := j.from.Wait; errors.Is(err, client.ErrEmpty) && left >= 0; left = time.Until(deadline) - 1 {
			from.Wait = min(left, longestGetWait)
			err = c.Take(ctx, from, func(_ *client.Tx, d *client.Delivery) error { return j.save(ctx, d) })
		}
		switch {
		case errors.Is(err, client.ErrEmpty) && taken > 0:
			return nil
		case err != nil:
			return fmt.Errorf("%s: %w", from.Queue, err)
		}
	}
	return nil
}

func (j *getJob) save(ctx context.Context, d *client.Delivery) error {
	if j.file == "" && j.dir == "" {
		return printBody(ctx, j.out, d, j.count != 1 || isTerminal(j.out))
	}
	path := cmp.Or(j.file, filepath.Join(j.dir, savedName(d)))
	bar := newTransferBar(j.remarks, filepath.Base(path), d.Size)
	err := saveDurably(path, path+"."+d.ID[len(d.ID)-8:]+".part", func(file io.Writer) error { return d.Save(ctx, io.MultiWriter(file, bar)) })
	_ = bar.Clear()
	if err == nil {
		fmt.Fprintf(j.remarks, "Saved %s (%s).\n", path, humanize.IBytes(uint64(d.Size)))
	}
	return err
}

// printBody writes a body to standard output, and syncs that if it is a file.
func printBody(ctx context.Context, out io.Writer, d *client.Delivery, lineEnd bool) error {
	w, flush := forDisplay(out)
	err := d.Save(ctx, w)
	if err == nil && lineEnd {
		_, err = fmt.Fprintln(w)
	}
	return cmp.Or(err, flush(), syncOutput(out))
}

func syncOutput(out io.Writer) error {
	if file, ok := out.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return file.Sync()
		}
	}
	return nil
}

var unfitForFilename = regexp.MustCompile(`[^\pL\pN._-]+`)

// savedName starts with the message's id, so that a sender can neither choose a
// path nor replace another message's file.
func savedName(d *client.Delivery) string {
	const longest = 128
	for _, p := range d.Props {
		if p.Name == filenameProperty && len(p.Value) <= longest {
			return d.ID + "-" + unfitForFilename.ReplaceAllString(p.Value, "_")
		}
	}
	return d.ID
}

// saveDurably makes path appear whole, and returns once it would outlast a crash.
func saveDurably(path, temporary string, write func(io.Writer) error) error {
	file, err := os.Create(temporary)
	if err != nil {
		return err
	}
	if err = cmp.Or(write(file), file.Sync(), file.Close()); err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		_ = os.Remove(temporary)
		return err
	}
	if runtime.GOOS == "windows" { // It cannot sync a directory.
		return nil
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return cmp.Or(dir.Sync(), dir.Close())
}
