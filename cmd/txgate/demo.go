package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/mqttside/client"
)

const demoConfig = `
data: data
mqtt: {listen: ["tcp://127.0.0.1:0"]}
queues: {destinationqueue: {}, destinationqueue2: {}}
users:
  producer:
    password: %[1]q
    put: ["destination*"]
    publish: ["/happy/#"]
    deny: {publish: [/happy/christmas/secret]}
  consumer:
    password: %[1]q
    get: ["destination*"]
    publish: [/happy/end]
    subscribe: ["/happy/#"]
`

// demoScript is the reference conversation. Where seen is not nil, the consumer
// looks after the reply, and must find exactly that.
var demoScript = []struct {
	narration, command string
	seen               []string
}{
	{
		narration: "The device begins transaction X with message 1, for a queue.",
		command:   "put tx=X begin id=1 queue=destinationqueue body=Hello",
	},
	{
		narration: "It begins a second transaction, Y, with message 2.",
		command:   "put tx=Y begin id=2 queue=destinationqueue2 body=Hello",
	},
	{
		narration: "Message 3 joins X, for a topic. All three are on disk, but none is committed.",
		command:   "publish tx=X id=3 topic=/happy/christmas body=Hello",
		seen:      []string{},
	},
	{
		narration: "Committing X releases messages 1 and 3 together.",
		command:   "commit tx=X",
		seen:      []string{"queue destinationqueue: Hello", "topic /happy/christmas: Hello"},
	},
	{
		narration: "Message 4, in Y, is for a topic that this user may not publish to.",
		command:   "publish tx=Y id=4 topic=/happy/christmas/secret body=Hello",
	},
	{
		narration: "So the device backs Y out, and message 2 goes with it.",
		command:   "backout tx=Y",
		seen:      []string{},
	},
}

func demoCommand() *cobra.Command {
	var pause time.Duration
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Show two transactions on a throwaway gateway",
		Long: "Start a gateway on a free loopback port, with its data in a temporary directory, and show a\n" +
			"device commit one transaction and back out another, and what a consumer sees of them.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			d := demo{out: cmd.OutOrStdout(), pause: pause}
			if !cmd.Flags().Changed("pause") && !isTerminal(d.out) {
				d.pause = 0
			}
			signal.Ignore(syscall.SIGPIPE) // Either would leave the directory behind.
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return d.run(ctx, cmd.ErrOrStderr())
		},
	}
	cmd.Flags().DurationVar(&pause, "pause", time.Second, "time between the steps; none unless the output is a terminal")
	return cmd
}

type demo struct {
	out              io.Writer
	pause            time.Duration
	device, consumer *client.Client
	topics           *client.Subscription
}

func (d *demo) run(ctx context.Context, logs io.Writer) (err error) {
	dir, err := os.MkdirTemp("", "txgate-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	password := rand.Text()
	hash, err := configs.NewHash(password)
	if err != nil {
		return err
	}
	config, err := configs.Parse(fmt.Appendf(nil, demoConfig, hash.Text()), dir)
	if err != nil {
		return err
	}
	s, err := startServer(ctx, config, newLogger(logs, configs.Log{Level: "error"}))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.stop()) }()

	url := s.mqttAddresses[0]
	if d.device, err = client.Connect(ctx, client.Options{URL: url, User: "producer", Password: password, Name: "producer1"}); err != nil {
		return err
	}
	defer d.device.Close()
	if d.consumer, err = client.Connect(ctx, client.Options{URL: url, User: "consumer", Password: password}); err != nil {
		return err
	}
	defer d.consumer.Close()
	if d.topics, err = d.consumer.Subscribe(ctx, "/happy/#"); err != nil {
		return err
	}
	defer d.topics.Close()

	fmt.Fprintf(d.out, "A throwaway gateway is listening on %s.\n"+
		"A device publishes commands (>) to /proxy/commands/producer1,\n"+
		"and gets replies (<) from /proxy/responses/producer1.\n", url)
	return d.narrate(ctx)
}

func (d *demo) narrate(ctx context.Context) error {
	for _, step := range demoScript {
		select {
		case <-time.After(d.pause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		fmt.Fprintf(d.out, "\n%s\n  > %s\n", step.narration, step.command)
		answer, err := d.device.Send(ctx, "", []byte(step.command))
		if err != nil {
			return err
		}
		fmt.Fprintf(d.out, "  < %s\n", strings.ReplaceAll(string(answer.Payload), "\n", "\n    "))
		if step.seen == nil {
			continue
		}
		seen, err := d.look(ctx)
		if err != nil {
			return err
		}
		if len(seen) == 0 {
			fmt.Fprintln(d.out, "  A consumer looks at both queues and the topics, and sees nothing.")
		}
		for _, message := range seen {
			fmt.Fprintln(d.out, "  A consumer sees", message)
		}
		if !slices.Equal(seen, step.seen) {
			return fmt.Errorf("the consumer should have seen %q; please report this as a bug", step.seen)
		}
	}
	_, err := fmt.Fprintln(d.out, "\nOnly messages 1 and 3 were ever seen. To go on by hand, run \"txgate serve\",\n"+
		"and in another terminal: txgate send 'put queue=orders id=1 body=one coffee'")
	return err
}

// look takes all that the queues and the subscription have for the consumer.
func (d *demo) look(ctx context.Context) (seen []string, err error) {
	for _, queue := range []string{"destinationqueue", "destinationqueue2"} {
		for err = nil; err == nil; {
			err = d.consumer.Take(ctx, client.Source{Queue: queue}, func(_ *client.Tx, m *client.Delivery) error {
				body, err := m.Bytes(ctx)
				seen = append(seen, fmt.Sprintf("queue %s: %s", queue, body))
				return err
			})
		}
		if !errors.Is(err, client.ErrEmpty) {
			return nil, err
		}
	}
	// Publishes arrive in order, so one of its own marks the end of the rest.
	const marker = "/happy/end"
	err = d.consumer.Publish(ctx, marker, client.Message{})
	for ended := false; err == nil && !ended; {
		err = d.topics.Receive(ctx, func(p client.Publication) error {
			if ended = p.Topic == marker; !ended {
				seen = append(seen, fmt.Sprintf("topic %s: %s", p.Topic, p.Body))
			}
			return nil
		})
	}
	return seen, err
}
