package soap

import (
	"context"
	"crypto/tls"
	"net/url"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
)

const (
	// postTime bounds one outgoing request.
	postTime = 30 * time.Second
	// postsPerHost keeps a host that hangs from holding up the others.
	postsPerHost = 512
	maxReply     = 1 << 20
)

// courier sends the door's own one-way messages. Each protocol repeats what
// matters, so a message that cannot be sent now is dropped.
type courier struct {
	client *soap.Client
	quiet  rate.Sometimes

	mu sync.Mutex // guards busy
	// busy counts the posts in progress, by host. Only the config names hosts.
	busy map[string]int
}

func newCourier(config *tls.Config) *courier {
	return &courier{client: soap.NewClient(config, maxReply), busy: map[string]int{}, quiet: rate.Sometimes{Interval: 10 * time.Second}}
}

func notAllowed(address string) *soap.Fault {
	return soap.Addressing10.Fault("DestinationUnreachable", "The gateway may not contact %.200q. Add it to soap.allow.", address)
}

// notify sends a message to its To, if the config still allows that, once the
// group is durable.
func (d *Door) notify(tx *manager.Tx, message *soap.Envelope) {
	if target, ok := d.settings.Allowed(message.To.Address); ok {
		d.send(tx, target, message)
	} else {
		d.undelivered(message, notAllowed(message.To.Address))
	}
}

func (d *Door) send(tx *manager.Tx, target string, message *soap.Envelope) {
	tx.After(func(failed error) {
		if u, err := url.Parse(target); failed == nil && err == nil {
			d.startPost(u.Host, target, message)
		}
	})
}

func (d *Door) startPost(host, target string, message *soap.Envelope) {
	c := d.courier
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.busy[host] >= postsPerHost {
		return
	}
	c.busy[host]++
	d.spawn(func() {
		ctx, cancel := context.WithTimeout(d.stopping, postTime)
		defer cancel()
		if _, err := c.client.Post(ctx, target, message); err != nil && d.stopping.Err() == nil {
			d.undelivered(message, err)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.busy[host]--; c.busy[host] == 0 {
			delete(c.busy, host)
		}
	})
}

func (d *Door) undelivered(message *soap.Envelope, err error) {
	d.courier.quiet.Do(func() { d.g.Log.Warn("a SOAP notification was not delivered", "action", message.Action, "error", err) })
}
