package transfer

import (
	"context"
	"errors"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/forward"
	"github.com/txgate/txgate/queueside/soap"
)

const (
	// A request carries between these many bytes, besides one message's fields.
	smallestParcel, firstParcel, largestParcel = 4 << 10, 64 << 10, 1 << 20
	// A full request that is answered within quick is followed by a larger one.
	quick = 3 * time.Second
	// A request may take patience, and longer if it is too large for slowestLink
	// bytes a second.
	patience    = 30 * time.Second
	slowestLink = 4 << 10
	maxReply    = 8 << 20
)

// endpoint is the next hop of a remote or a route.
type endpoint struct {
	station   *Station
	name, url string
	tls       configs.ClientTLS
	// budget is the size of the next request. It shrinks on a link that is slow or
	// keeps breaking, so that some requests get through.
	budget atomic.Int64
}

func (s *Station) newEndpoint(name, address string, tls configs.ClientTLS) *endpoint {
	e := &endpoint{station: s, name: name, url: address, tls: tls}
	e.budget.Store(firstParcel)
	return e
}

// hop is the one that this gateway adds to a path.
func (e *endpoint) hop() Hop { return Hop{Mailbox: *e.station.identity.Load() + "/" + e.name} }

// peer is a connection to an endpoint.
type peer struct {
	*endpoint
	client *soap.Client
	// target has the login, and address has none.
	target, address string
	user            string
}

// open logs in as the config says, unless it is given a user.
func (e *endpoint) open(login queueside.Login) (*peer, error) {
	tls, err := e.tls.Load()
	if err != nil {
		return nil, err
	}
	u, err := url.Parse(e.url)
	if err != nil {
		return nil, errors.New("the URL is not valid") // The parser's text would show the password.
	}
	if login.User != "" {
		// A certificate would decide who this is.
		u.User, tls.Certificates = url.UserPassword(login.User, login.Password), nil
	}
	p := &peer{endpoint: e, client: soap.NewClient(tls, maxReply), target: u.String(), user: u.User.Username()}
	u.User = nil
	p.address = u.String()
	return p, nil
}

// Lost is nil, since each request finds a connection of its own.
func (p *peer) Lost() <-chan struct{} { return nil }

func (p *peer) Close() { p.client.Close() }

func newMessage(to, action string) *soap.Envelope {
	return soap.NewMessage(soap.SOAP12, soap.Addressing10, soap.Endpoint{Address: to}, action)
}

// post is soap.Client.Post with a time limit. A refused login is a *queueside.Refusal.
func (p *peer) post(ctx context.Context, message *soap.Envelope, extra time.Duration) (*soap.Envelope, error) {
	ctx, cancel := context.WithTimeout(ctx, patience+extra)
	defer cancel()
	reply, err := p.client.Post(ctx, p.target, message)
	if isFault(err, soap.Security.Name("FailedAuthentication")) {
		return nil, forward.BadLogin(p.name, p.user)
	}
	return reply, err
}

// ask posts a message that must be answered with an action.
func (p *peer) ask(ctx context.Context, message *soap.Envelope, extra time.Duration) (*soap.Envelope, error) {
	reply, err := p.post(ctx, message, extra)
	if err == nil && (reply == nil || reply.Action != message.Action+"Response") {
		return nil, errors.New(p.address + " does not answer as a txgate does")
	}
	return reply, err
}

// carry posts so many bytes of messages by post or ask, and sets the next budget.
func (p *peer) carry(ctx context.Context, message *soap.Envelope, size int, send sender) (*soap.Envelope, error) {
	began := time.Now()
	reply, err := send(ctx, message, time.Duration(size/slowestLink)*time.Second)
	switch budget, took := p.budget.Load(), time.Since(began); {
	case size <= smallestParcel/2:
		// Its fate says nothing of its size.
	case err != nil, took > 4*quick:
		p.budget.Store(max(min(budget, int64(size))/2, smallestParcel))
	case took < quick && int64(size) > budget/2:
		p.budget.Store(min(2*budget, largestParcel))
	}
	return reply, err
}

type sender func(ctx context.Context, message *soap.Envelope, extra time.Duration) (*soap.Envelope, error)

func isFault(err error, subcode soap.Name) bool {
	fault, ok := errors.AsType[*soap.Fault](err)
	return ok && fault.Subcode == subcode
}
