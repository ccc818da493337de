package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"time"

	"github.com/cenkalti/backoff/v5"
	mqtt "github.com/eclipse/paho.mqtt.golang"
	"github.com/eclipse/paho.mqtt.golang/packets"
)

const (
	networkTimeout = 30 * time.Second
	// A connection that lasted steadyAfter starts the delays afresh.
	steadyAfter    = 5 * time.Second
	firstRetry     = 50 * time.Millisecond
	longestRetry   = 10 * time.Second
	subscribeFault = 0x80
	// A subscriber gets a large message whole.
	maxMQTTPacket = 1<<28 - 1
)

var defaultPorts = map[string]string{"tcp": "1883", "mqtt": "1883", "tls": "8883", "mqtts": "8883", "ssl": "8883", "ws": "80", "wss": "443"}

// link is one MQTT connection with one subscription. Each has a paho client of
// its own, since paho's reconnection reports lost publishes as sent.
type link struct {
	paho mqtt.Client
	life context.Context
	end  context.CancelCauseFunc
}

type subscription struct {
	filter string
	qos    byte
	// receive runs on paho's reader, and must acknowledge the message.
	receive func(*link, mqtt.Message)
}

type dialer struct {
	options Options
	// address is the URL with its port and without its login.
	address string
}

func newDialer(options Options) (dialer, error) {
	address, err := url.Parse(options.URL)
	if err != nil || defaultPorts[address.Scheme] == "" || address.Hostname() == "" {
		// The URL is not quoted, since it may hold a password.
		return dialer{}, errors.New("the URL is not valid; write it like tcp://host:1883, or with tls://, ws:// or wss://")
	}
	password, _ := address.User.Password()
	options.User, options.Password = cmp.Or(options.User, address.User.Username()), cmp.Or(options.Password, password)
	address.User = nil
	if address.Port() == "" {
		address.Host = net.JoinHostPort(address.Hostname(), defaultPorts[address.Scheme])
	}
	return dialer{options: options, address: address.String()}, nil
}

// first connects, and tries again only while the broker says that it is busy.
func (d dialer) first(ctx context.Context, s subscription) (*link, error) {
	for delays := newDelays(); ; {
		link, err := d.dial(ctx, s)
		if !errors.Is(err, packets.ErrorRefusedServerUnavailable) {
			return link, err
		}
		if pause(ctx, delays) != nil {
			return nil, err
		}
	}
}

// keep serves one connection after another, until ctx ends or the broker
// refuses the login or the subscription.
func (d dialer) keep(ctx context.Context, link *link, s subscription, serve func(*link)) error {
	for delays := newDelays(); ; {
		began := time.Now()
		serve(link)
		link.close()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		d.notify(context.Cause(link.life))
		if time.Since(began) > steadyAfter {
			delays.Reset()
		}
		for link = nil; link == nil; {
			err := pause(ctx, delays)
			if err != nil {
				return err
			}
			if link, err = d.dial(ctx, s); errors.Is(err, ErrLogin) || errors.Is(err, ErrSubscription) {
				return err
			}
		}
		d.notify(nil)
	}
}

func (d dialer) notify(lost error) {
	if d.options.OnConnection != nil {
		d.options.OnConnection(lost)
	}
}

func newDelays() *backoff.ExponentialBackOff {
	delays := backoff.NewExponentialBackOff()
	delays.InitialInterval, delays.MaxInterval = firstRetry, longestRetry
	return delays
}

func pause(ctx context.Context, delays backoff.BackOff) error {
	select {
	case <-time.After(delays.NextBackOff()):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

func (d dialer) dial(ctx context.Context, s subscription) (*link, error) {
	l := new(link)
	l.life, l.end = context.WithCancelCause(context.WithoutCancel(ctx))
	options := mqtt.NewClientOptions().AddBroker(d.address).SetTLSConfig(d.options.TLS).
		SetClientID("txgate" + randomName()).SetUsername(d.options.User).SetPassword(d.options.Password).
		SetProtocolVersion(4).SetCleanSession(true).SetAutoReconnect(false).SetAutoAckDisabled(true).
		SetKeepAlive(networkTimeout).SetPingTimeout(networkTimeout).SetWriteTimeout(2 * networkTimeout).
		SetConnectTimeout(networkTimeout).SetMaxIncomingPacketSize(maxMQTTPacket).
		SetDefaultPublishHandler(func(_ mqtt.Client, m mqtt.Message) { s.receive(l, m) }).
		SetConnectionLostHandler(func(_ mqtt.Client, err error) { l.end(err) }).
		SetLogger(slog.New(slog.DiscardHandler)) // The default formats each line before discarding it.
	l.paho = mqtt.NewClient(options)

	err := l.await(ctx, l.paho.Connect())
	if errors.Is(err, packets.ErrorRefusedBadUsernameOrPassword) || errors.Is(err, packets.ErrorRefusedNotAuthorised) {
		err = ErrLogin
	}
	if err == nil {
		err = l.subscribe(ctx, s)
	}
	if err != nil {
		l.close()
		return nil, fmt.Errorf("connecting to %s: %w", d.address, err)
	}
	return l, nil
}

func (l *link) subscribe(ctx context.Context, s subscription) error {
	token := l.paho.Subscribe(s.filter, s.qos, nil)
	if err := l.await(ctx, token); err != nil {
		return err
	}
	for _, result := range token.(*mqtt.SubscribeToken).Result() {
		if result >= subscribeFault { // Paho reports this as a success.
			return fmt.Errorf("%s: %w", s.filter, ErrSubscription)
		}
	}
	return nil
}

func (l *link) await(ctx context.Context, token mqtt.Token) error {
	select {
	case <-token.Done():
		return token.Error()
	case <-l.life.Done():
		return context.Cause(l.life)
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(2 * networkTimeout):
		return errors.New("the broker does not answer")
	}
}

// wait returns when the connection or ctx has ended.
func (l *link) wait(ctx context.Context) {
	select {
	case <-l.life.Done():
	case <-ctx.Done():
	}
}

func (l *link) close() {
	l.end(ErrClosed)
	const flushMilliseconds = 1000
	l.paho.Disconnect(flushMilliseconds)
}
