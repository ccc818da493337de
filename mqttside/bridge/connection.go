package bridge

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"sync"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"
	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

const (
	// patience bounds a connect, a subscribe and the answer to a ping.
	patience  = 10 * time.Second
	keepAlive = 15 * time.Second
	// writePatience lets a large publish through a slow link.
	writePatience = time.Minute
	// parting bounds the wait for unfinished work when the gateway stops.
	parting = 2 * time.Second

	// largestPacket is MQTT's own limit. Under a lower one, a message that the
	// broker accepted would end each connection in turn, for ever.
	largestPacket = 1<<28 - 1
	subscribeFail = 0x80
)

// errLost wraps the end of a connection that the gateway did not ask for.
var errLost = errors.New("the connection ended")

// refusedError is a fault of the settings, here or at the broker.
type refusedError struct{ error }

// connection is one connection to the broker. It has a paho client of its own,
// because paho's reconnection reports success for publishes that were never
// acknowledged. Once its context ends, nothing that came by it runs.
type connection struct {
	b      *Bridge
	client mqtt.Client
	ctx    context.Context
	end    context.CancelCauseFunc

	intake  intake
	sender  sender
	workers sync.WaitGroup

	// Only the writer touches these.
	subscribedAt queueside.Time
	// unmarked says that an echo may be expected that no marker follows.
	unmarked bool
	// held are captured messages that wait for the store to have room.
	held []*delivery
}

// filtersKey holds the filters that the broker's session is subscribed to.
var filtersKey = queueside.SpaceBridge.Key("filters")

// connect returns a subscribed connection.
func (b *Bridge) connect(ctx context.Context) (*connection, error) {
	c := &connection{b: b}
	c.ctx, c.end = context.WithCancelCause(context.Background())
	c.intake.prepare(c)
	c.sender.prepare(c)
	defer context.AfterFunc(ctx, func() { c.end(errStopped) })()
	if err := c.open(); err != nil {
		c.end(err)
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *connection) open() error {
	b := c.b
	// Asked afresh, or a gateway that was stalled would push its successor off the broker.
	var leads bool
	var stale []string
	err := b.g.Manager.Do(c.ctx, func(tx *manager.Tx) {
		leads = tx.Lead(role)
		if b.standing = !leads; leads {
			b.current = c
			for d := queueside.NewDecoder(tx.Get(filtersKey)); d.More(); {
				if filter := d.Text(); !slices.Contains(b.filters, filter) {
					stale = append(stale, filter)
				}
			}
		}
	})
	if err != nil {
		return err
	}
	if !leads {
		return errStandby
	}
	if err := c.dial(); err != nil {
		return err
	}
	if err := c.subscribe(stale); err != nil {
		return err
	}
	return b.g.Manager.Do(c.ctx, func(tx *manager.Tx) {
		var e queueside.Encoder
		for _, filter := range b.filters {
			e.Text(filter)
		}
		if b.current == c {
			tx.Set(filtersKey, e)
			c.subscribedAt, c.unmarked = tx.Now(), len(b.settings.Capture) > 0
			tx.Watch(OutboxQueue, &c.sender)
		}
	})
}

func (c *connection) dial() error {
	settings := c.b.settings
	address, err := url.Parse(settings.URL)
	if err != nil {
		return refusedError{errors.New("mqtt.broker.url is not a URL")}
	}
	secure, err := settings.TLS.Load()
	if err != nil {
		return refusedError{err}
	}
	options := mqtt.NewClientOptions().SetClientID(settings.ClientID).SetUsername(settings.Username).SetPassword(settings.Password).
		SetTLSConfig(secure).SetProtocolVersion(4).SetCleanSession(false).SetAutoReconnect(false).SetAutoAckDisabled(true).
		SetConnectTimeout(patience).SetKeepAlive(keepAlive).SetPingTimeout(patience).SetWriteTimeout(writePatience).
		SetMaxIncomingPacketSize(largestPacket).SetCustomOpenConnectionFn(openSocket).
		// Its own default formats every debug line before it discards it.
		SetLogger(slog.New(slog.DiscardHandler)).
		// The default handler, because a session's backlog comes before any subscription.
		SetDefaultPublishHandler(func(_ mqtt.Client, m mqtt.Message) { c.intake.receive(m) }).
		SetConnectionLostHandler(func(_ mqtt.Client, err error) { c.end(fmt.Errorf("%w: %w", errLost, err)) })
	options.Servers = []*url.URL{address} // AddBroker would garble a percent-encoded password.
	c.client = mqtt.NewClient(options)
	c.workers.Go(c.intake.acknowledge)
	c.workers.Go(c.sender.publish)
	c.workers.Go(c.sender.confirm)

	err = c.await(c.client.Connect(), time.After(2*patience))
	if _, distrusted := errors.AsType[*tls.CertificateVerificationError](err); distrusted {
		return refusedError{fmt.Errorf("the broker's certificate is not trusted: %w; check mqtt.broker.tls", err)}
	}
	if errors.Is(err, packets.ErrorRefusedNotAuthorised) || errors.Is(err, packets.ErrorRefusedBadUsernameOrPassword) ||
		errors.Is(err, packets.ErrorRefusedIDRejected) {
		return refusedError{fmt.Errorf("the broker refused the gateway's login (%w); check username, password and client_id under mqtt.broker", err)}
	}
	return err
}

// subscribe is for every connection, since a broker may have lost the session.
func (c *connection) subscribe(stale []string) error {
	wanted := map[string]byte{}
	for _, filter := range c.b.filters {
		wanted[filter] = 1
	}
	token := c.client.SubscribeMultiple(wanted, nil)
	if err := c.await(token, time.After(patience)); err != nil {
		return fmt.Errorf("subscribing: %w", err)
	}
	granted := token.(*mqtt.SubscribeToken).Result()
	for _, filter := range c.b.filters {
		switch qos := granted[filter]; {
		case qos >= subscribeFail:
			return refusedError{fmt.Errorf("the broker refused the gateway's subscription to %s; allow it in the broker's ACL", filter)}
		case qos == 0:
			return refusedError{fmt.Errorf("the broker grants only QoS 0 for %s, which loses messages; let it grant QoS 1", filter)}
		}
	}
	if len(stale) == 0 {
		return nil
	}
	return c.await(c.client.Unsubscribe(stale...), time.After(patience))
}

// await also watches the connection, since a token may never complete without it.
func (c *connection) await(token mqtt.Token, timeout <-chan time.Time) error {
	select {
	case <-token.Done():
	case <-timeout:
		return errors.New("the broker does not answer")
	case <-c.ctx.Done():
		select {
		case <-token.Done():
		default:
			return context.Cause(c.ctx)
		}
	}
	return token.Error()
}

// serve returns why the connection ended.
func (c *connection) serve(ctx context.Context) error {
	select {
	case <-c.ctx.Done():
	case <-ctx.Done():
		// What is acknowledged now is not sent again, in either direction.
		finishing, cancel := context.WithTimeout(c.ctx, parting)
		c.intake.finish(finishing)
		c.sender.finish(finishing)
		cancel()
		c.end(errStopped)
	}
	c.close()
	return context.Cause(c.ctx)
}

// close hangs up, and returns the unacknowledged messages to the outbox.
func (c *connection) close() {
	c.end(errStopped)
	if c.client != nil {
		c.client.Disconnect(uint(parting.Milliseconds()))
	}
	c.workers.Wait()
	c.b.g.Manager.Submit(manager.Func(func(tx *manager.Tx) {
		if c.b.current != c {
			return
		}
		c.sender.close(tx)
		c.b.current = nil
		if c.subscribedAt == 0 && c.b.g.Manager.Shared() {
			tx.Yield(role) // Another gateway may be able to reach the broker.
		}
	}))
}
