package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/txgate/txgate/mqttside/client"
	"github.com/txgate/txgate/queueside"
)

// filenameProperty carries the name of a file that put sent.
const filenameProperty = "filename"

type putJob struct {
	destination  string
	topic, group bool
	texts, files []string
	properties   []string
	priority     uint8
	// fields is what every message has but its body.
	fields client.Message

	stdin  io.Reader
	stderr io.Writer
	bytes  int64
}

func putCommand() *cobra.Command {
	var (
		link deviceLink
		job  putJob
	)
	cmd := &cobra.Command{
		Use:   "put QUEUE [FILE]...",
		Short: "Put files, text or standard input on a queue",
		Long: `Put each --text and each file on a queue as a message, all in one transaction.
With neither, or for the file -, the message is standard input.

Large bodies travel in fragments with a checksum, and go on after a lost connection.
QUEUE may be a comma-separated list: each queue then gets a copy.
The exit status is 3 if the gateway refused, and 5 if the outcome is unknown.`,
		Example: `  txgate put orders --text 'one coffee' --priority 9
  txgate put firmware image.bin manifest.json
  sensors | txgate put --topic plant/boiler`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			job.destination, job.files = args[0], args[1:]
			job.stdin, job.stderr = cmd.InOrStdin(), cmd.ErrOrStderr()
			if cmd.Flags().Changed("priority") {
				job.fields.Priority = &job.priority
			}
			if err := job.prepare(); err != nil {
				return err
			}
			// Runs that share a name receive each other's replies.
			const names = 256
			link.nameClient(strconv.Itoa(rand.IntN(names)))
			return link.run(cmd.Context(), cmd, job.run)
		},
	}
	flags, m := cmd.Flags(), &job.fields
	flags.StringArrayVarP(&job.texts, "text", "m", nil, "a message's body; may be repeated")
	flags.BoolVar(&job.topic, "topic", false, "QUEUE is a topic to publish to")
	flags.BoolVar(&job.group, "group", false, "QUEUE is a group of the gateway's config")
	flags.BoolVar(&m.Retain, "retain", false, "with --topic, keep the message for later subscribers")
	flags.StringArrayVarP(&job.properties, "property", "p", nil, "a property, as `name=value`; may be repeated")
	flags.StringVar(&m.Type, "type", "", "content type")
	flags.StringVar(&m.Corr, "corr", "", "correlation id")
	flags.StringVar(&m.ReplyTo, "reply-to", "", "`queue` for replies")
	flags.Uint8Var(&job.priority, "priority", queueside.DefaultPriority, "0 to 9; higher ones are delivered first")
	flags.DurationVar(&m.Delay, "delay", 0, "hold the message back this long")
	flags.DurationVar(&m.TTL, "ttl", 0, "dead-letter the message if it waits this long")
	flags.StringVar(&m.Session, "session", "", "ordered session that the messages belong to")
	flags.BoolVar(&m.End, "end", false, "the last message ends the session")
	cmd.MarkFlagsMutuallyExclusive("topic", "group")
	link.addFlags(cmd, "")
	return cmd
}

// prepare finds the mistakes that need no gateway.
func (j *putJob) prepare() error {
	for _, property := range j.properties {
		name, value, ok := strings.Cut(property, "=")
		if !ok {
			return fmt.Errorf("--property %q has no value; write name=value", property)
		}
		j.fields.Props = append(j.fields.Props, client.Property{Name: name, Value: value})
	}
	if len(j.texts)+len(j.files) == 0 {
		j.files = []string{"-"}
	}
	for _, path := range j.files {
		switch info, err := os.Stat(path); {
		case path == "-":
		case errors.Is(err, fs.ErrNotExist):
			return fmt.Errorf("there is no file %q; to send those words themselves, use --text", path)
		case err != nil:
			return err
		case info.IsDir():
			return fmt.Errorf("%q is a directory; name the files in it", path)
		}
	}
	return nil
}

func (j *putJob) run(ctx context.Context, c *client.Client) error {
	tx, count := c.Begin(0), len(j.texts)+len(j.files)
	do := tx.Do
	if count == 1 {
		do = c.Do // A lone upload outlasts a far longer outage than a transaction.
	}
	for i := range count {
		m := j.fields
		m.End = m.End && i == count-1
		var err error
		if i < len(j.texts) {
			m.Body = []byte(j.texts[i])
			j.bytes += int64(len(m.Body))
			err = do(ctx, j.operation(m))
		} else {
			err = j.putFile(ctx, do, j.files[i-len(j.texts)], m)
		}
		if err != nil {
			tx.Abandon(ctx)
			return err
		}
	}
	if err := tx.Commit(ctx); err != nil {
		return err
	}
	fmt.Fprintf(j.stderr, "Committed %s (%s) to %s.\n", english.Plural(count, "message", ""), humanize.IBytes(uint64(j.bytes)), j.destination)
	return nil
}

func (j *putJob) putFile(ctx context.Context, do func(context.Context, client.Operation) error, path string, m client.Message) error {
	label, size := "standard input", int64(-1)
	m.Stream = j.stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			size = info.Size()
		}
		label, m.Stream = strings.ToValidUTF8(filepath.Base(path), "_"), file
		if !slices.ContainsFunc(m.Props, func(p client.Property) bool { return p.Name == filenameProperty }) {
			m.Props = append(slices.Clip(m.Props), client.Property{Name: filenameProperty, Value: label})
		}
	}
	bar, before := newTransferBar(j.stderr, label, size), j.bytes
	defer bar.Clear() //nolint:errcheck // It is only a picture.
	m.Progress = func(bytes int64) {
		j.bytes = before + bytes
		_ = bar.Set64(bytes)
	}
	return do(ctx, j.operation(m))
}

func (j *putJob) operation(m client.Message) client.Operation {
	switch {
	case j.topic:
		return client.Publish(j.destination, m)
	case j.group:
		return client.MulticastGroup(j.destination, m)
	case strings.Contains(j.destination, ","):
		return client.Multicast(strings.Split(j.destination, ","), m)
	}
	return client.Put(j.destination, m)
}
