package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/mqttside/client"
)

type watchJob struct {
	name         string
	topic, json  bool
	count        uint
	out, remarks io.Writer
}

func watchCommand() *cobra.Command {
	var (
		link deviceLink
		job  watchJob
	)
	cmd := &cobra.Command{
		Use:   "watch QUEUE",
		Short: "Consume a queue, or follow a topic, printing each message",
		Long: `Print messages as they come, one to a line, until interrupted.

Watching a queue CONSUMES it: each message is removed once it is printed. To look
without removing anything, use "txgate queue browse".

Watching a topic consumes nothing. It shows what is published while it is connected.`,
		Example: `  txgate watch orders
  txgate watch --topic 'sensors/#' --json`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			job.name, job.out, job.remarks = args[0], cmd.OutOrStdout(), cmd.ErrOrStderr()
			if job.topic && wire.NewPrefix(link.options.Prefix).Classify(job.name).Kind == wire.Queues {
				return errors.New("subscribing to that topic would consume the queue; to do so, watch the queue by its name")
			}
			if !cmd.Flags().Changed("timeout") {
				link.options.Timeout = 0
			}
			return link.consume(cmd, job.name, func(ctx context.Context, c *client.Client) error {
				if err := job.run(ctx, c); ctx.Err() == nil {
					return err
				}
				return nil
			})
		},
	}
	cmd.Flags().BoolVar(&job.topic, "topic", false, "QUEUE is a topic filter to subscribe to")
	cmd.Flags().BoolVar(&job.json, "json", false, "print each message as a JSON object, with its fields")
	cmd.Flags().UintVarP(&job.count, "count", "n", 0, "stop after this many messages")
	link.addFlags(cmd, "")
	cmd.Flags().Lookup("timeout").DefValue = "0s"
	return cmd
}

func (j *watchJob) run(ctx context.Context, c *client.Client) error {
	next := func() error {
		from := client.Source{Queue: j.name, Wait: longestGetWait}
		return c.Take(ctx, from, func(_ *client.Tx, d *client.Delivery) error { return j.printDelivery(ctx, d) })
	}
	if j.topic {
		subscription, err := c.Subscribe(ctx, j.name)
		if err != nil {
			return err
		}
		defer subscription.Close()
		next = func() error { return subscription.Receive(ctx, j.printPublication) }
		fmt.Fprintf(j.remarks, "Watching the topic %s. Nothing is consumed.\n", j.name)
	} else {
		fmt.Fprintf(j.remarks, "Consuming the queue %s: each message is removed once it is printed.\n", j.name)
	}
	for seen := uint(0); seen < j.count || j.count == 0; {
		if err := next(); err == nil {
			seen++
		} else if !errors.Is(err, client.ErrEmpty) {
			return err
		}
	}
	return nil
}

// watchedMessage has the names that a JSON reply has.
type watchedMessage struct {
	ID         string            `json:"message_id,omitempty"`
	From       string            `json:"from,omitempty"`
	Deliveries int               `json:"deliveries,omitempty"`
	Topic      string            `json:"topic,omitempty"`
	Retained   bool              `json:"retained,omitempty"`
	Type       string            `json:"type,omitempty"`
	Corr       string            `json:"corr,omitempty"`
	ReplyTo    string            `json:"reply_to,omitempty"`
	Priority   *uint8            `json:"priority,omitempty"`
	Session    string            `json:"session,omitempty"`
	End        bool              `json:"end,omitempty"`
	Props      map[string]string `json:"props,omitempty"`
	Origin     string            `json:"origin,omitempty"`
	Reason     string            `json:"reason,omitempty"`
	Body       *string           `json:"body,omitempty"`
	Body64     []byte            `json:"body64,omitempty"`
}

func (j *watchJob) printPublication(p client.Publication) error {
	if j.json {
		return j.printJSON(watchedMessage{Topic: p.Topic, Retained: p.Retained}, p.Body)
	}
	return printLine(j.out, append([]byte(p.Topic+" "), p.Body...))
}

func (j *watchJob) printDelivery(ctx context.Context, d *client.Delivery) error {
	if !j.json {
		return printBody(ctx, j.out, d, true)
	}
	body, err := d.Bytes(ctx)
	if err != nil {
		return err
	}
	m := watchedMessage{
		ID: d.ID, From: d.From, Deliveries: d.Deliveries, Topic: d.Topic, Type: d.Type, Corr: d.Corr, ReplyTo: d.ReplyTo,
		Priority: &d.Priority, Session: d.Session, End: d.End, Props: map[string]string{}, Origin: d.Origin, Reason: d.Reason,
	}
	for _, p := range d.Props {
		m.Props[p.Name] = p.Value
	}
	if err := j.printJSON(m, body); err != nil {
		return err
	}
	return syncOutput(j.out)
}

func (j *watchJob) printJSON(m watchedMessage, body []byte) error {
	if utf8.Valid(body) {
		m.Body = new(string(body))
	} else {
		m.Body64 = body
	}
	encoder := json.NewEncoder(j.out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(m)
}
