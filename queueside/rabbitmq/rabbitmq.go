// Package rabbitmq is the driver for RabbitMQ, over AMQP 0-9-1.
//
// RabbitMQ's transactions are not atomic and their answer is not truthful, so
// they serve only to rehearse: publishes that are rolled back show a refusal and
// deliver nothing. What passes is published with confirms. From then on it can
// only be completed, never backed out.
package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/forward"
)

const (
	// defaultMaxMessage is the default of RabbitMQ's max_message_size.
	defaultMaxMessage = 16 << 20
	dialTimeout       = 30 * time.Second
	closeTimeout      = time.Second
	heartbeat         = 10 * time.Second
)

// Driver reaches one RabbitMQ virtual host.
type Driver struct {
	name       string
	settings   *configs.Remote
	own        queueside.Login
	maxMessage int64
}

// New returns the driver of a remote with an amqp or amqps URL.
func New(name string, settings *configs.Remote) (*Driver, error) {
	uri, err := amqp.ParseURI(settings.URL)
	if err != nil {
		// The library's error may quote the password.
		return nil, errors.New("the url is not valid; write it like amqp://user:password@host:5672/vhost")
	}
	return &Driver{
		name: name, settings: settings, own: queueside.Login{User: uri.Username, Password: uri.Password},
		maxMessage: cmp.Or(int64(settings.MaxMessage), defaultMaxMessage),
	}, nil
}

// Traits keeps an attempt to one window, since a fault may double all of it.
func (d *Driver) Traits() forward.Traits {
	return forward.Traits{BatchMessages: window, BatchBytes: 4 << 20}
}

// connection is an AMQP connection with one login.
type connection struct {
	d      *Driver
	amqp   *amqp.Connection
	socket *corkedConn
	lost   chan struct{}
	// blocked says that the broker has stopped reading, for want of memory or disk.
	blocked atomic.Bool
}

func (d *Driver) dial(ctx context.Context, login queueside.Login) (*connection, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	tlsConfig, err := d.settings.TLS.Load()
	if err != nil {
		return nil, err
	}
	c := &connection{d: d, lost: make(chan struct{})}
	config := amqp.Config{Heartbeat: heartbeat, TLSClientConfig: tlsConfig, Properties: amqp.NewConnectionProperties()}
	config.Properties.SetClientConnectionName("txgate " + d.name)
	login = cmp.Or(login, d.own)
	if uri, _ := amqp.ParseURI(d.settings.URL); uri.AuthMechanism == nil || login != d.own {
		config.SASL = []amqp.Authentication{plainAuth{login, config.Properties}}
	}
	keep := func() bool { return true }
	config.Dial = func(network, address string) (net.Conn, error) {
		raw, err := (&net.Dialer{}).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		c.socket = &corkedConn{Conn: raw}
		keep = c.until(ctx)
		return c.socket, nil
	}
	c.amqp, err = amqp.DialConfig(d.settings.URL, config)
	keep()
	var refused *amqp.Error
	switch {
	case err == nil:
	case errors.As(err, &refused) && refused.Server && (refused.Code == amqp.AccessRefused || refused.Code == amqp.NotAllowed):
		return nil, fmt.Errorf("%w (%s)", forward.BadLogin(d.name, login.User), refused.Reason)
	case errors.Is(err, amqp.ErrCredentials), errors.Is(err, amqp.ErrVhost):
		return nil, errors.New("the connection ended during the login")
	default:
		return nil, err
	}
	blockings := c.amqp.NotifyBlocked(make(chan amqp.Blocking, 1))
	go func() {
		// The library closes the channel with the connection.
		for blocking := range blockings {
			c.blocked.Store(blocking.Active)
		}
		close(c.lost)
	}()
	return c, nil
}

// plainAuth is PLAIN, and also asks RabbitMQ to say when it refuses a login.
// Otherwise it hangs up after three seconds, which looks like an outage. The
// library replaces the capabilities just before it calls Response.
type plainAuth struct {
	login      queueside.Login
	properties amqp.Table
}

func (plainAuth) Mechanism() string { return "PLAIN" }

func (a plainAuth) Response() string {
	if capabilities, ok := a.properties["capabilities"].(amqp.Table); ok {
		capabilities["authentication_failure_close"] = true
	}
	return "\x00" + a.login.User + "\x00" + a.login.Password
}

// until cuts the connection if the context ends before stop is called. The
// library's calls have no other way to time out.
func (c *connection) until(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = c.socket.Close() })
}

func (c *connection) Lost() <-chan struct{} { return c.lost }

func (c *connection) Close() {
	defer time.AfterFunc(closeTimeout, func() { _ = c.socket.Close() }).Stop()
	_ = c.amqp.Close()
	_ = c.socket.Close()
}

// channel is an AMQP channel that remembers why it was closed.
type channel struct {
	*amqp.Channel
	closed chan *amqp.Error
}

func (c *connection) channel() (*channel, error) {
	ch, err := c.amqp.Channel()
	if err != nil {
		return nil, err
	}
	return &channel{ch, ch.NotifyClose(make(chan *amqp.Error, 1))}, nil
}

// cause returns what closed the channel, if it is closed. A call that comes
// after the close says only that it is not open.
func (ch *channel) cause(err error) error {
	if ch.IsClosed() {
		if reason := <-ch.closed; reason != nil {
			return reason
		}
		return cmp.Or(err, error(amqp.ErrClosed))
	}
	return err
}
