package client

import (
	"context"
	"fmt"

	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
)

// packetOverhead is room for MQTT's own header.
const packetOverhead = 16

// Send publishes one command exactly as given, in any spelling, and returns the
// final reply, whether that is ok or an error. topicLevels is what follows the
// client's name in the topic. A quiet command that succeeds has a zero Answer.
//
// The command is sent again until it is answered, unless it is a lone command
// without an id, which would then count twice.
func (c *Client) Send(ctx context.Context, topicLevels string, payload []byte) (Answer, error) {
	if topicLevels != "" && !queueside.ValidTopic(topicLevels) {
		return Answer{}, fmt.Errorf("the command does not fit a topic; keep it under %d bytes, and write + as %%2B and # as %%23",
			queueside.MaxTopicBytes)
	}
	command, _ := wire.Parse(topicLevels, payload) // The gateway explains any fault.
	r := newRequest(command, payload)
	r.levels, r.fenced = topicLevels, command.Quiet
	r.once = r.commits && command.Verb != wire.Commit && command.Verb != wire.Fragment && command.ID.Text == ""
	if err := c.queue(ctx, r); err != nil {
		return Answer{}, err
	}
	return c.outbox.await(ctx, r)
}

func newRequest(command *wire.Command, payload []byte) *request {
	r := &request{
		echo:    echo{verb: command.Verb, id: command.ID.Text, tx: command.Tx.Text},
		payload: payload, wait: command.Wait, commits: command.Verb == wire.Commit,
	}
	switch command.Verb {
	case wire.Put, wire.Publish, wire.Multicast, wire.Call, wire.Batch, wire.Fragment:
		r.commits = command.Tx.Text == ""
	default:
	}
	return r
}

// encode gives the command a new id, by which its reply is known.
func (c *Client) encode(command *wire.Command) *request {
	command.ID.Text = c.NewName()
	command.User, command.Pass = c.options.CommandUser, c.options.CommandPassword
	const fieldBytes = 192
	size := fieldBytes + len(command.Message.Body)
	for i := range command.Ops {
		size += fieldBytes/4 + len(command.Ops[i].Message.Body)
	}
	return newRequest(command, command.Append(make([]byte, 0, size)))
}

// payloadRoom is the most that a command or a reply can hold.
func (c *Client) payloadRoom() int { return c.options.PacketBytes - len(c.commands) - packetOverhead }

func (c *Client) queue(ctx context.Context, r *request) error {
	if size := len(r.payload) + len(r.levels); size > c.payloadRoom() {
		return &Refusal{Code: queueside.TooLarge, Reason: fmt.Sprintf(
			"the command has %d bytes, and a packet holds %d; send a large body in fragments", size, c.payloadRoom())}
	}
	return c.outbox.add(ctx, r)
}

// start queues a command without waiting for its reply.
func (c *Client) start(ctx context.Context, command *wire.Command) (*request, error) {
	r := c.encode(command)
	return r, c.queue(ctx, r)
}

// result waits for a reply, which is also returned when it is a refusal.
func (c *Client) result(ctx context.Context, r *request) (*wire.Reply, error) {
	answer, err := c.outbox.await(ctx, r)
	if err != nil {
		return nil, err
	}
	return answer.Reply, refusalOf(answer.Reply)
}

func (c *Client) exchange(ctx context.Context, command *wire.Command) (*wire.Reply, error) {
	r, err := c.start(ctx, command)
	if err != nil {
		return nil, err
	}
	return c.result(ctx, r)
}

func verb(v wire.Verb) wire.Operation { return wire.Operation{Verb: v} }
