package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/txgate/txgate/mqttside/client"
)

// maxCommandBytes bounds what send reads as one command. It is MQTT's own limit.
const maxCommandBytes = 256 << 20

func sendCommand() *cobra.Command {
	var (
		link   deviceLink
		whole  bool
		levels string
	)
	cmd := &cobra.Command{
		Use:   "send [COMMAND]...",
		Short: "Send protocol commands and print the replies",
		Long: `Send commands of the device protocol exactly as written, and print each reply.

Each argument is a command. Without arguments, each line of standard input is
one, or a comment if it starts with #. A batch goes on until a blank line, and
JSON until its object ends. Use --whole for a body that has lines of its own.

A transaction may span several runs, as long as --client and --user stay the same.
The exit status is 3 if any reply was an error, and 5 if an outcome is unknown.`,
		Example: `  txgate send 'put tx=X begin id=1 queue=orders body=one coffee' 'commit tx=X'
  txgate send '{"op":"put","id":"a1","queue":"orders","body":{"cups":2}}'
  txgate send --topic put/queue=photos/id=p1 < photo.jpg`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if link.loginInCommand {
				return errors.New("send does not change its commands; write user= and pass= in them")
			}
			// A lone word is no command, so the shell has split one into words.
			if len(args) > 1 && !strings.ContainsAny(args[0], " \n{") {
				args = []string{strings.Join(args, " ")}
			}
			return link.run(cmd.Context(), cmd, func(ctx context.Context, c *client.Client) error {
				s := commandSender{client: c, levels: levels, out: cmd.OutOrStdout()}
				return s.sendAll(ctx, args, cmd.InOrStdin(), whole || levels != "")
			})
		},
	}
	cmd.Flags().BoolVar(&whole, "whole", false, "send all of standard input as one command")
	cmd.Flags().StringVar(&levels, "topic", "", "spell the command as these topic `levels`; the argument or standard input is its body")
	link.addFlags(cmd, "cli")
	_ = cmd.Flags().MarkHidden("login-in-command") // The flag exists.
	return cmd
}

type commandSender struct {
	client        *client.Client
	levels        string
	out           io.Writer
	sent, refused int
}

func (s *commandSender) sendAll(ctx context.Context, args []string, input io.Reader, whole bool) (err error) {
	switch {
	case len(args) > 0:
		for i := 0; i < len(args) && err == nil; i++ {
			err = s.send(ctx, []byte(args[i]))
		}
	case whole:
		var command []byte
		if command, err = io.ReadAll(io.LimitReader(input, maxCommandBytes+1)); err == nil {
			err = s.send(ctx, command)
		}
	default:
		err = s.sendScript(ctx, input)
	}
	if err == nil && s.refused > 0 {
		return deviceError{fmt.Errorf("the gateway refused %d of %d", s.refused, s.sent), exitRefused}
	}
	return err
}

func (s *commandSender) sendScript(ctx context.Context, input io.Reader) error {
	script := newCommandScript(input)
	for {
		command, err := script.next()
		switch {
		case err != nil:
			return err
		case command == nil && s.sent == 0:
			return errors.New("standard input holds no command; write one there, or give it as an argument")
		case command == nil:
			return nil
		}
		if err := s.send(ctx, command); err != nil {
			return err
		}
	}
}

func (s *commandSender) send(ctx context.Context, command []byte) error {
	answer, err := s.client.Send(ctx, s.levels, command)
	if s.sent++; err != nil || answer.Reply == nil {
		return err
	}
	if answer.Reply.Refusal != nil {
		s.refused++
	}
	return printLine(s.out, answer.Payload)
}
