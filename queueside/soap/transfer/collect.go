package transfer

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/time/rate"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
)

// collectWait is below the minute after which proxies tend to end a request.
const collectWait = 45 * time.Second

// collector fetches the acknowledgements that the next hop holds for this gateway.
// Taking one twice is harmless, so gateways that share a store all collect.
type collector struct {
	*endpoint
	// copies is nil for a route, which always collects and passes all back.
	copies *copies
	quiet  rate.Sometimes
}

func (s *Station) addCollector(e *endpoint, copies *copies) {
	s.collectors = append(s.collectors, &collector{endpoint: e, copies: copies, quiet: rate.Sometimes{Interval: time.Minute}})
}

func (c *collector) run(ctx context.Context) {
	pace := &backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, MaxInterval: 5 * time.Second, Multiplier: 2, RandomizationFactor: 0.2}
	for ctx.Err() == nil {
		// A link that may be paid by the byte stays silent while nothing is awaited.
		if c.copies != nil && !c.copies.awaited(ctx) {
			return
		}
		err := c.serve(ctx, pace.Reset)
		if err == nil || ctx.Err() != nil {
			continue
		}
		c.quiet.Do(func() { c.station.log.Warn("cannot collect acknowledgements", "remote", c.name, "error", err) })
		select {
		case <-time.After(pace.NextBackOff()):
		case <-ctx.Done():
		}
	}
}

// serve collects until nothing is awaited, and all that came is confirmed.
func (c *collector) serve(ctx context.Context, worked func()) error {
	p, err := c.open(queueside.Login{})
	if err != nil {
		return err
	}
	defer p.Close()
	for taken, awaited := "", true; awaited || taken != ""; {
		wait := time.Duration(0)
		if awaited {
			wait = collectWait
		}
		var acks []*Acknowledgement
		if acks, taken, err = p.collect(ctx, taken, wait); err != nil {
			return err
		}
		var more bool
		if err := c.station.manager.Do(ctx, func(tx *manager.Tx) { more = c.take(tx, acks) }); err != nil {
			return err
		}
		awaited = more
		worked()
	}
	return nil
}

// take acts on acknowledgements, and reports whether more are awaited.
func (c *collector) take(tx *manager.Tx, acks []*Acknowledgement) bool {
	for _, ack := range acks {
		if c.copies == nil {
			c.station.Acknowledge(tx, Return{Path: ack.Path}, *ack)
		} else {
			c.copies.hear(tx, ack)
		}
	}
	return c.copies == nil || c.copies.count(tx)
}

func (p *peer) collect(ctx context.Context, taken string, wait time.Duration) (acks []*Acknowledgement, through string, err error) {
	request := newMessage(p.address, CollectAction)
	request.Headers = append(request.Headers, Path{p.hop()}.Element())
	request.Body = nq.New("Collect")
	if nq.AddText(request.Body, "MaxTime", soap.FormatDuration(wait)); taken != "" {
		nq.AddText(request.Body, "Taken", taken)
	}
	reply, err := p.ask(ctx, request, wait+mailBytes/slowestLink*time.Second)
	if err != nil {
		return nil, "", err
	}
	for e := range nq.Children(reply.Body, "Acknowledgement") {
		ack, fault := ReadAcknowledgement(e)
		if fault != nil {
			return nil, "", fault
		}
		acks = append(acks, ack)
	}
	return acks, soap.Unqualified.Attr(reply.Body, "Through"), nil
}
