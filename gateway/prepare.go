package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"

	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/txn"
	"github.com/txgate/txgate/txn/engine"
)

// Sender is who a door has logged in.
type Sender struct {
	// Principal is nil if each command must carry user and pass.
	Principal *access.Principal
	// Password is for remotes that act as the user. It is never stored.
	Password string
	// Address is where the sender is, for logs and for limiting failed logins.
	Address string
}

// Input is a command as it came through a door. The gateway keeps its slices.
type Input struct {
	Sender
	Door   Door
	Client string
	// Levels is what follows the client's name in the topic.
	Levels  string
	Payload []byte
	// Slash says that the topic had its leading slash.
	Slash    bool
	Retained bool

	// Props and ContentType are the MQTT 5 properties of the publish.
	Props       []queueside.Property
	ContentType string
	// MaxReply bounds a reply with a message, if the connection has a limit.
	MaxReply int
	// Extra is the bytes of a packet that its slices keep alive, besides the payload.
	Extra int
}

// Request is a prepared command.
type Request struct {
	Input
	Command *wire.Command

	g       *Gateway
	request engine.Request
	ops     []engine.Operation
	// stranger says that it has no user or no client, and so touches nothing.
	stranger  bool
	malformed *wire.Malformed
	// replyTo is where the replies to a command from a queue go.
	replyTo, corr string
}

// Prepare does all that a command needs before the writer. It may block, on a
// login or a remote, so a door prepares each client's commands in order.
func (g *Gateway) Prepare(ctx context.Context, in Input) *Request {
	r := &Request{Input: in, g: g}
	r.Command, r.malformed = wire.ParseUpTo(g.Config.Limits.Operations, in.Levels, in.Payload)
	refusal := cmp.Or(checkClientName(in.Client), r.logIn(ctx))
	if refusal != nil {
		r.stranger, r.request.Refusal = true, refusal
		return r
	}
	r.prepare()
	if g.Remotes != nil && r.malformed == nil {
		r.askRemotes(ctx)
	}
	return r
}

func checkClientName(name string) *queueside.Refusal {
	if name == "" || len(name) > queueside.MaxNameBytes || strings.ContainsAny(name, "/+#\x00") || !utf8.ValidString(name) {
		return queueside.Refuse(queueside.BadCommand, "The client name is not valid. Use 1 to %d bytes of text without / + or #.", queueside.MaxNameBytes)
	}
	return nil
}

// Private reports that the command carried its own login, so that its reply
// goes only to the connection that sent it.
func (r *Request) Private() bool { return r.Command.User != "" || r.Command.Pass != "" }

// User is who the command runs as, or empty if nobody.
func (r *Request) User() string { return r.request.Client.User }

func (r *Request) logIn(ctx context.Context) *queueside.Refusal {
	if r.Private() {
		principal, err := r.g.Login(ctx, access.Credentials{User: r.Command.User, Password: r.Command.Pass, Address: r.Address})
		if errors.Is(err, access.ErrBusy) {
			return queueside.Refuse(queueside.Unavailable, "The login cannot be checked now. Send the command again later.")
		}
		if err != nil {
			return queueside.Refuse(queueside.NotAuthenticated, "Unknown user or wrong password. Check user and pass.")
		}
		r.Principal, r.Password = principal, r.Command.Pass
	}
	switch {
	case r.Principal != nil && r.Principal.Valid():
		return nil
	case r.Principal == nil && r.malformed != nil:
		return r.malformed.Refusal
	default:
		return queueside.Refuse(queueside.NotAuthenticated, "The command has no valid login. Give user and pass.")
	}
}

// prepare does the part of Prepare that never blocks.
func (r *Request) prepare() {
	c := r.Command
	r.request = engine.Request{
		Client: engine.Client{User: r.Principal.Name(), Name: r.Client},
		Name:   engine.Name{Text: c.Tx.Text},
		Step:   txn.Step{ID: c.ID.Text, Part: c.Part},
		Begin:  c.Begin, Timeout: c.Timeout,
	}
	if c.Verb == wire.Fragment || c.Verb == wire.Status {
		r.request.Step.ID = c.Msg.Text
	}
	if r.Retained && r.malformed == nil {
		r.reject(queueside.Refuse(queueside.BadCommand, "A command cannot be retained. Send it without the retain flag."))
	}
	if r.malformed != nil {
		// The redacted form, because even a hash of a password is not to be stored.
		r.request.Step.Digest = xxhash.Sum64String(wire.Redact(r.Levels, r.Payload))
		r.request.Refusal, r.request.At = r.malformed.Refusal, r.malformed.At
		return
	}
	switch c.Verb {
	case wire.Put, wire.Publish, wire.Multicast, wire.Call, wire.Fragment, wire.Batch:
		r.prepareMessages()
	case wire.Get:
		r.request.Step.Digest, r.request.Refusal = c.Digest(), r.checkGet()
	case wire.Status:
		if c.Tx.Text == "" {
			r.request.Name = engine.Name{Text: c.Msg.Text, Lone: true}
		}
	default:
	}
}

// reject treats a command that was read in full as malformed.
func (r *Request) reject(refusal *queueside.Refusal) {
	r.malformed = &wire.Malformed{Refusal: refusal, Legible: true}
}

func (r *Request) prepareMessages() {
	c := r.Command
	each := func(visit func(*wire.Operation)) {
		if c.Verb != wire.Batch {
			visit(&c.Operation)
		}
		for i := range c.Ops {
			visit(&c.Ops[i])
		}
	}
	if len(r.Props) > 0 || r.ContentType != "" {
		each(r.addProperties)
	}
	r.request.Step.Digest = c.Digest()
	if c.Tx.Text == "" {
		r.request.Name = engine.Name{Text: r.request.Step.ID, Lone: true}
	}
	r.ops = make([]engine.Operation, 0, max(1, len(c.Ops)))
	resolver := resolver{g: r.g, principal: r.Principal, direct: true, asks: r.Door != CommandQueue, targets: make([]engine.Target, 0, cap(r.ops))}
	each(func(op *wire.Operation) {
		if r.request.Refusal != nil {
			return
		}
		if op.Verb == wire.Call {
			r.nameInstance(op)
		}
		op.Message.QoS = 2 // It commits exactly once; each subscriber chooses its own.
		resolved, refusal := resolver.operation(op)
		if r.ops = append(r.ops, resolved); refusal != nil {
			r.request.Refusal, r.request.At = refusal, len(r.ops)
		}
	})
	// A verdict needs a name to come back to.
	if r.request.Name.Text == "" && resolver.awaitsVerdict {
		r.request.Name.Text = queueside.NewID().String()
		r.request.Step.ID = r.request.Name.Text
	}
}

func (r *Request) addProperties(op *wire.Operation) {
	if op.Message.Props == nil {
		op.Message.Props = slices.Clip(r.Props)
	} else {
		op.Message.Props = slices.Concat(op.Message.Props, r.Props)
	}
	// In the other spellings the content type is that of the command.
	if r.Levels != "" && r.Command.Verb != wire.Batch {
		op.Message.Type = cmp.Or(op.Message.Type, r.ContentType)
	}
}

func (r *Request) askRemotes(ctx context.Context) {
	login := queueside.Login{User: r.User(), Password: r.Password}
	for i, op := range r.ops {
		for _, target := range op.Targets {
			if !target.Direct || r.request.Refusal != nil {
				continue
			}
			to := queueside.Destination{Queue: target.Name}
			if target.Kind == engine.RemoteTopic {
				to = queueside.Destination{Topic: target.Name}
			}
			if refusal := r.g.Remotes.Check(ctx, target.Via, login, to, op.Message); refusal != nil {
				r.request.Refusal, r.request.At = refusal, i+1
			}
		}
	}
}

// ReplyBound is about the most that the reply can take, so that a door can
// bound what it has outstanding.
func (r *Request) ReplyBound() int {
	const shortReply = 256
	if verb := r.Command.Verb; verb == wire.Get || verb == wire.Read {
		return max(shortReply, r.bodyBound())
	}
	return shortReply
}

// replyMax is the most that the device or its connection can take, or zero.
func (r *Request) replyMax() int {
	if r.Command.Max > 0 && r.MaxReply > 0 {
		return min(r.Command.Max, r.MaxReply)
	}
	return max(r.Command.Max, r.MaxReply)
}

func (r *Request) bodyBound() int {
	packet := int(r.g.Config.Limits.Packet)
	return min(packet, cmp.Or(r.replyMax(), packet))
}
