// Package activemq is the driver for ActiveMQ Classic, over STOMP.
//
// An attempt is one transaction of the broker. A commit whose answer is lost
// cannot be queried, so each lane keeps one token message on a queue of its own,
// and each transaction replaces it with one that names the attempt.
package activemq

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/activemq/stomp"
	"github.com/txgate/txgate/queueside/forward"
)

const (
	// defaultMaxMessage leaves room for headers in ActiveMQ's frame of 100 MiB.
	defaultMaxMessage = 100<<20 - 128<<10
	dialTimeout       = 30 * time.Second
	// silence is how long either side waits for the other's heartbeat. A lane
	// whose gateway vanished is fenced off until then.
	silence = 15 * time.Second
)

// Driver reaches one ActiveMQ broker.
type Driver struct {
	name       string
	settings   *configs.Remote
	address    string
	own        queueside.Login
	maxMessage int64
	// troubled is when the broker last failed an attempt without saying whose fault it was.
	troubled atomic.Pointer[time.Time]
}

// New returns the driver of a remote with a stomp or stomps URL.
func New(name string, settings *configs.Remote) (*Driver, error) {
	u, err := url.Parse(settings.URL)
	if err != nil {
		// Its error would quote the password.
		return nil, errors.New("the url is not valid; write it like stomp://user:password@host:61613")
	}
	port := "61613"
	if u.Scheme == "stomps" {
		port = "61612"
	}
	password, _ := u.User.Password()
	return &Driver{
		name: name, settings: settings, address: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port)),
		own:        queueside.Login{User: u.User.Username(), Password: password},
		maxMessage: cmp.Or(int64(settings.MaxMessage), defaultMaxMessage),
	}, nil
}

// Traits keeps an attempt well below the memory that the broker gives a queue,
// since a transaction is held there until its commit.
func (d *Driver) Traits() forward.Traits {
	return forward.Traits{BatchMessages: 1024, BatchBytes: 1 << 20}
}

func (d *Driver) dial(ctx context.Context, login queueside.Login, clientID string) (*connection, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	login = cmp.Or(login, d.own)
	options := stomp.Options{Address: d.address, User: login.User, Password: login.Password, ClientID: clientID, Timeout: silence}
	if d.settings.Scheme() == "stomps" {
		var err error
		if options.TLS, err = d.settings.TLS.Load(); err != nil {
			return nil, err
		}
	}
	for pause := time.Millisecond; ; pause = min(2*pause, time.Second/4) {
		conn, err := stomp.Dial(ctx, options)
		var refused *stomp.Error
		switch {
		case err == nil:
			return newConnection(d, conn), nil
		case !errors.As(err, &refused):
			return nil, err
		case strings.Contains(refused.Message, "password is invalid"):
			return nil, forward.BadLogin(d.name, login.User)
		case !strings.Contains(refused.Message, "already connected"):
			return nil, err
		}
		// The broker has yet to finish with the lane's previous connection.
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, err
		}
	}
}

// errHeldBack stands for a SEND that the broker passed over, to wait for memory.
var errHeldBack = errors.New("the broker holds the message back for lack of memory")

// refusal translates the broker's answer to a SEND.
func (d *Driver) refusal(err error, to queueside.Destination) *queueside.Refusal {
	e := &stomp.Error{}
	errors.As(err, &e)
	switch {
	case errors.Is(err, errHeldBack), strings.Contains(e.Exception, "ResourceAllocationException"):
		return queueside.Refuse(queueside.QueueFull, "%s has no room for %s. Try again when it has drained.", d.name, cmp.Or(to.Queue, to.Topic))
	case strings.Contains(e.Message, "not authorized"):
		return forward.Denied(d.name, to)
	case strings.Contains(e.Message, "maximum frame size"), strings.Contains(e.Message, "maximum data length"):
		return queueside.Refuse(queueside.TooLarge, "It is too large for %s. Split it. (%s)", d.name, e.Message)
	}
	// It may be stopping, so this is no reason to give a message up.
	return queueside.Refuse(queueside.Unavailable, "%s failed. Try again later. (%s)", d.name, e.Message)
}

// OpenProbe opens a connection for the checks on arrival. A login that cannot
// keep tokens is refused now, since its commits could never be sent.
func (d *Driver) OpenProbe(ctx context.Context, login queueside.Login) (forward.Probe, error) {
	c, err := d.dial(ctx, login, "")
	if err != nil {
		return nil, err
	}
	refusal, err := c.Check(ctx, queueside.Destination{Queue: d.tokenQueues(login) + "probe"}, 0)
	if refusal != nil && refusal.Code == queueside.PutNotAllowed {
		err = d.noTokens(login)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Check sends an empty message in a transaction that it aborts.
func (c *connection) Check(ctx context.Context, to queueside.Destination, _ int64) (*queueside.Refusal, error) {
	defer c.until(ctx)()
	transaction := c.begin()
	c.ask("SEND", []byte{}, destination(to), transaction, persistent)
	c.ask("ABORT", nil, transaction)
	answers, err := c.answers()
	if err = cmp.Or(err, answers[0], answers[2]); err != nil || answers[1] == nil {
		return nil, err
	}
	if errors.Is(answers[1], errHeldBack) {
		c.Close() // It must not go into a later transaction.
	}
	return c.d.refusal(answers[1], to), nil
}
