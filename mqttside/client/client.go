// Package client is the Go library for devices and applications that use a
// txgate gateway over MQTT.
//
// It keeps the protocol's habits for its caller. It makes names that are never
// reused, sends a command again until it is answered, reconnects, commits with
// a count, and sends large bodies in fragments.
//
// A call that stores messages ends in one of three ways. A nil error means that
// they are committed. An error that matches [ErrUnknownOutcome] means that the
// wait ended first, so they may or may not be. Any other error, such as a
// [*Refusal], means that nothing took effect.
package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"

	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
)

// Options configure a Client. The zero value suits a gateway on this machine
// that runs without a config.
type Options struct {
	// URL starts with tcp://, tls://, ws:// or wss://. The default is
	// tcp://127.0.0.1:1883.
	URL string
	// User and Password log in to the broker.
	User, Password string
	// CommandUser and CommandPassword go into every command, for a gateway
	// beside a broker that has "identity: command".
	CommandUser, CommandPassword string
	// TLS is used for tls:// and wss://. If nil, the system's roots are trusted.
	TLS *tls.Config

	// Name is the <client> in the topics. The default is random. The gateway
	// remembers each name for 30 days, so a program that starts often should
	// keep one.
	Name string
	// Prefix is the gateway's mqtt.prefix. The default is /proxy.
	Prefix string

	// Window is the most commands that wait for a reply at once. The default is
	// 64, and the most is 100, which is what a gateway is sure to remember.
	Window int
	// FragmentBytes is the size above which a body travels in pieces, and the
	// size of those. The default is 64 KiB.
	FragmentBytes int
	// PacketBytes is the gateway's limits.packet. The default is 1 MiB.
	PacketBytes int
	// ResendAfter is how long a command that the broker has taken first waits
	// for its reply. Each further wait is twice as long. The default is 5s.
	ResendAfter time.Duration
	// Timeout, if set, fails a command with ErrTimeout once the gateway has
	// answered nothing at all for that long, beyond any wait of a get. Unlike a
	// context's deadline, it does not cut short a transfer that makes progress.
	Timeout time.Duration

	// OnConnection is told why a connection was lost, and nil when it is back.
	OnConnection func(lost error)
	// Trace is told of every command and reply, as one short line without
	// passwords. It may be called from several goroutines, and must not block.
	Trace func(d Direction, line string)
}

// Direction tells a command from a reply in a trace.
type Direction string

// The directions, as a conversation is usually printed.
const (
	Sent     Direction = ">"
	Received Direction = "<"
)

const maxWindow = 100

func (o *Options) complete() error {
	o.URL = cmp.Or(o.URL, "tcp://127.0.0.1:1883")
	o.Name = cmp.Or(o.Name, randomName())
	o.Prefix = cmp.Or(o.Prefix, "/proxy")
	o.Window = cmp.Or(o.Window, 64)
	o.PacketBytes = cmp.Or(o.PacketBytes, 1<<20)
	o.FragmentBytes = cmp.Or(o.FragmentBytes, min(64<<10, o.PacketBytes/2))
	o.ResendAfter = cmp.Or(o.ResendAfter, 5*time.Second)
	switch {
	case len(o.Name) > queueside.MaxNameBytes || strings.Contains(o.Name, "/") || !queueside.ValidTopic(o.Name):
		return fmt.Errorf("the client name %q is not valid; use up to %d bytes with no /, + or #", o.Name, queueside.MaxNameBytes)
	case !queueside.ValidTopic(o.Prefix):
		return fmt.Errorf("the prefix %q is not a topic; use the gateway's mqtt.prefix", o.Prefix)
	case o.Window < 1 || o.Window > maxWindow:
		return fmt.Errorf("the window is %d; use 1 to %d", o.Window, maxWindow)
	case o.FragmentBytes < 1 || o.FragmentBytes >= o.PacketBytes:
		return fmt.Errorf("the fragment size is %d; use one below the packet size, %d", o.FragmentBytes, o.PacketBytes)
	case o.ResendAfter < time.Millisecond:
		return fmt.Errorf("the resend time is %v; use at least 1ms", o.ResendAfter)
	}
	return nil
}

// Client is a lasting link to a gateway. It is safe for concurrent use, and
// concurrent calls share the window, and so the gateway's disk syncs.
type Client struct {
	options  Options
	dialer   dialer
	commands string
	outbox   *outbox

	// A name is a random stem and a serial number.
	stem   string
	serial atomic.Uint64

	// life ends when the client is closed or can never connect again.
	life    context.Context
	stop    context.CancelCauseFunc
	running sync.WaitGroup
}

// Connect returns a client once it has logged in. It fails if this first
// connection does; later ones are retried for as long as the login is accepted.
func Connect(ctx context.Context, options Options) (*Client, error) {
	if err := options.complete(); err != nil {
		return nil, err
	}
	dialer, err := newDialer(options)
	if err != nil {
		return nil, err
	}
	prefix, slash := wire.NewPrefix(options.Prefix), strings.HasPrefix(options.Prefix, "/")
	c := &Client{
		options: options, dialer: dialer, commands: prefix.Commands(options.Name, slash),
		stem: randomName(),
	}
	c.outbox = newOutbox(options.Window, options.ResendAfter, c.NewName)

	// A lost reply is asked for again, so replies need no acknowledgement.
	replies := subscription{filter: prefix.Responses(options.Name, slash), receive: c.receive}
	first, err := dialer.first(ctx, replies)
	if err != nil {
		return nil, err
	}
	c.life, c.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	c.running.Go(func() { c.stop(dialer.keep(c.life, first, replies, c.serve)) })
	c.running.Go(c.keepTime)
	return c, nil
}

// Close disconnects. Calls that still wait end with an error.
func (c *Client) Close() {
	c.stop(ErrClosed)
	c.running.Wait()
}

// NewName returns a name that no client has used or will use.
func (c *Client) NewName() string { return c.stem + strconv.FormatUint(c.serial.Add(1), 36) }

// randomName has 70 random bits, and leaves room for a serial number within the
// 24 bytes that keep replies short.
func randomName() string { return rand.Text()[:14] }

// serve sends the outbox over one connection until that ends.
func (c *Client) serve(link *link) {
	work := c.outbox.attach(link)
	defer c.outbox.detach()
	// Paho may block a publish long after its connection is gone, so nothing
	// waits for this goroutine.
	go func() {
		for range work {
			for c.transmit(link) {
			}
		}
	}()
	link.wait(c.life)
}

// keepTime resends and expires commands, and fails those left at the end.
func (c *Client) keepTime() {
	ticker := time.NewTicker(min(c.options.ResendAfter, time.Second) / 4)
	defer ticker.Stop()
	for {
		select {
		case now := <-ticker.C:
			c.outbox.resendOverdue(now)
			if c.options.Timeout > 0 {
				c.outbox.expire(now, c.options.Timeout)
			}
		case <-c.life.Done():
			c.outbox.close(context.Cause(c.life))
			return
		}
	}
}

// transmit publishes the next command that is due, and reports whether one was.
func (c *Client) transmit(link *link) bool {
	r, levels, payload := c.outbox.next(link)
	if r == nil {
		return false
	}
	topic := c.commands
	if levels != "" {
		topic += "/" + levels
	}
	c.trace(Sent, levels, payload)
	token := link.paho.Publish(topic, 1, false, payload)
	if err := token.Error(); err != nil {
		link.end(err) // What follows must not overtake it.
		return false
	}
	c.outbox.sent(link, r, token.Done())
	return true
}

func (c *Client) receive(_ *link, m mqtt.Message) {
	c.trace(Received, "", m.Payload())
	if reply, err := wire.ParseReply(m.Payload()); err == nil {
		c.outbox.answer(Answer{Reply: reply, Payload: m.Payload()})
	}
}

func (c *Client) trace(d Direction, levels string, payload []byte) {
	if c.options.Trace != nil {
		c.options.Trace(d, wire.Redact(levels, payload))
	}
}
