package bridge

import (
	"context"
	"sync"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"
	"golang.org/x/sync/semaphore"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/gateway"
	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

const (
	// Past these, reading from the broker waits for the store.
	intakeMessages = 1 << 16
	intakeBytes    = 64 << 20

	// preparePatience bounds a login or a remote's check. Other clients' commands
	// overtake a slow one, but their acknowledgements cannot, and the broker sends
	// only so many that are unacknowledged.
	preparePatience = 5 * time.Second
)

// intake takes the broker's messages to the writer, and acknowledges them in the
// order that they came.
type intake struct {
	c *connection
	// arrivals are the unacknowledged messages, and room the bytes that they leave.
	arrivals chan *delivery
	room     *semaphore.Weighted

	mu sync.Mutex // guards the rest
	// lanes has, for each client that is being served, its commands that are next.
	lanes map[string][]*delivery
	// finishing leaves further messages to the broker, which keeps them.
	finishing bool
}

// delivery is one message from the broker, and the job that stores it.
type delivery struct {
	c       *connection
	message mqtt.Message
	topic   wire.Topic
	request *gateway.Request
	// ran says that the job has run, and stored is closed once that is durable.
	ran    bool
	stored chan struct{}
}

func (in *intake) prepare(c *connection) {
	in.c, in.lanes = c, map[string][]*delivery{}
	in.arrivals, in.room = make(chan *delivery, intakeMessages), semaphore.NewWeighted(intakeBytes)
}

func (d *delivery) weight() int64 {
	return min(int64(len(d.message.Topic())+len(d.message.Payload())), intakeBytes)
}

// receive runs on paho's one goroutine for messages, so it only enqueues.
func (in *intake) receive(m mqtt.Message) {
	c, g := in.c, in.c.b.g
	in.mu.Lock()
	finishing := in.finishing
	in.mu.Unlock()
	d := &delivery{c: c, message: m, topic: g.Prefix.Classify(m.Topic()), stored: make(chan struct{})}
	if finishing || in.room.Acquire(c.ctx, d.weight()) != nil {
		return
	}
	select {
	case in.arrivals <- d:
	case <-c.ctx.Done():
		return
	}
	switch {
	case m.Retained():
		// The flag marks a stored copy, which comes again at each subscription.
		if d.topic.Kind == wire.Commands {
			g.Refused(gateway.Refused{Client: d.topic.Name, What: "retained command at the broker", Refusal: queueside.Refuse(
				queueside.BadCommand, "A retained command is never replayed. Clear it, and send commands without the retain flag.")})
		}
		close(d.stored)
	case d.topic.Kind == wire.Commands:
		in.enterLane(d)
	case d.topic.Kind == wire.Ordinary, m.Topic() == markerTopic(g.Prefix):
		g.Manager.Submit(d)
	default:
		close(d.stored)
	}
}

// enterLane keeps a client's commands in order, without others waiting for them.
func (in *intake) enterLane(d *delivery) {
	in.mu.Lock()
	defer in.mu.Unlock()
	lane, served := in.lanes[d.topic.Name]
	in.lanes[d.topic.Name] = append(lane, d)
	if !served {
		go in.serveLane(d.topic.Name)
	}
}

func (in *intake) serveLane(client string) {
	for in.c.ctx.Err() == nil {
		in.mu.Lock()
		lane := in.lanes[client]
		if in.lanes[client] = nil; len(lane) == 0 {
			delete(in.lanes, client)
		}
		in.mu.Unlock()
		if len(lane) == 0 {
			return
		}
		for _, d := range lane {
			d.prepare()
			in.c.b.g.Manager.Submit(d)
		}
	}
}

func (d *delivery) prepare() {
	b := d.c.b
	ctx, cancel := context.WithTimeout(d.c.ctx, preparePatience)
	defer cancel()
	in := gateway.Input{
		Door: gateway.Bridge, Client: d.topic.Name, Levels: d.topic.Levels, Slash: d.topic.Slash,
		Payload: d.message.Payload(), MaxReply: b.outbox.maxReply(d.replyTopic()),
	}
	if b.settings.Identity == configs.IdentityTopic {
		in.Principal = b.g.Authority.Principal(d.topic.Name, "")
	}
	d.request = b.g.Prepare(ctx, in)
}

func (d *delivery) replyTopic() string { return d.c.b.g.Prefix.Responses(d.topic.Name, d.topic.Slash) }

// Run runs a command, or captures a message.
func (d *delivery) Run(tx *manager.Tx) {
	switch c := d.c; {
	case c.ctx.Err() != nil:
		// The broker sends it again, after any earlier one that was not stored.
	case d.request != nil:
		d.request.Run(tx, &c.b.link, d)
		d.ran = true
	case len(c.held) > 0 || tx.CheckSpace() != nil:
		c.held = append(c.held, d)
	default:
		c.b.capture(tx, d.message)
		d.ran = true
	}
}

// Answer queues a reply, at the command's QoS.
func (d *delivery) Answer(tx *manager.Tx, reply *wire.Reply) {
	d.c.b.outbox.reply(tx, d.replyTopic(), d.message.Qos(), reply)
}

// Done lets the message be acknowledged.
func (d *delivery) Done(err error) {
	if err != nil {
		d.c.end(err)
	} else if d.ran {
		close(d.stored)
	}
}

// releaseHeld captures the messages that waited for room, if there is some now.
func (c *connection) releaseHeld(tx *manager.Tx) {
	for len(c.held) > 0 && tx.CheckSpace() == nil && c.ctx.Err() == nil {
		if tx.Busy() {
			c.b.g.Manager.Submit(manager.Func(c.releaseHeld))
			return
		}
		d := c.held[0]
		c.held = c.held[1:]
		c.b.capture(tx, d.message)
		d.ran = true
		tx.After(d.Done)
	}
}

func (in *intake) acknowledge() {
	for ended := in.c.ctx.Done(); ; {
		var d *delivery
		select {
		case d = <-in.arrivals:
		case <-ended:
			return
		}
		select {
		case <-d.stored:
		case <-ended:
			return
		}
		d.message.Ack()
		in.room.Release(d.weight())
	}
}

// finish takes no more messages, and waits until the others are acknowledged.
func (in *intake) finish(ctx context.Context) {
	in.mu.Lock()
	in.finishing = true
	in.mu.Unlock()
	_ = in.room.Acquire(ctx, intakeBytes) // The broker sends again what is left.
}
