// Package soap is the queue manager's SOAP door.
//
// A request is read, logged in and checked on its HTTP goroutine. Its whole
// effect is then one job of the queue manager, so a sequence's number and its
// message are one commit, and the response leaves only after that. All state is
// in records that each job reads afresh, so gateways that share a store agree.
package soap

import (
	"context"
	"sync"
	"time"

	"github.com/beevik/etree"
	"golang.org/x/sync/semaphore"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/gateway"
	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
)

// Path is where the door is on the HTTP listener.
const Path = "/soap"

// Short names for the namespaces that are used most.
const (
	nq   = soap.Queuing
	wsen = soap.Enumeration
)

// Action says how requests of one wsa:Action are served.
type Action struct {
	// Headers are those that it understands, besides the ones of addressing,
	// security and reliable messaging. Each may come once.
	Headers []soap.Name
	// Lax spares a request wsa:MessageID and wsa:ReplyTo, as a sequence does.
	Lax bool
	// Sequenced refuses a request that is not in a reliable sequence.
	Sequenced bool
	// Prepare checks a request on its own goroutine, and may block. It runs for
	// duplicates too, so it leaves every effect to the Work.
	Prepare func(r *Request) (Work, *soap.Fault)

	// selfCertified says that the message itself proves its sender.
	selfCertified bool
}

// Request is a message whose sender has logged in.
type Request struct {
	*soap.Envelope
	Context   context.Context
	Principal *access.Principal
	// Sequence is nil unless it is in a reliable sequence.
	Sequence *soap.Sequence
	// URL is this door's own address, and Address the sender's.
	URL, Address string

	started time.Time
}

// Work is a request's effect. It runs on the writer: it must not block, and it
// checks before it writes. In a sequence it runs once for each number, in order.
type Work func(tx *manager.Tx) Result

// Result is the answer to a request. The zero value is HTTP 202, or in a sequence
// the acknowledgement alone. Any other is kept by the sequence and repeated to
// duplicates, except a temporary fault, which does not use up the number.
type Result struct {
	Action  string
	Headers []*etree.Element
	Body    *etree.Element
	// Fault stands in for Action and Body.
	Fault *soap.Fault

	// to has the reference parameters that a sequence's acknowledgements need.
	to soap.Endpoint
	// Work that is not finished names either a queue to wait on until some time,
	// or something to do off the writer. It then runs again. One that waits also
	// does so when its context is nudged.
	waitOn  string
	context string
	until   time.Time
	between func()
}

func (r *Result) unfinished() bool { return r.waitOn != "" || r.between != nil }

// Door serves SOAP requests.
type Door struct {
	g        *gateway.Gateway
	settings *configs.SOAP
	actions  map[string]Action
	// expiries say what the end of its time does to each kind of record.
	expiries map[kind]func(tx *manager.Tx, key string)
	// reading bounds the memory of the large requests in progress.
	reading *semaphore.Weighted
	courier *courier

	// stopping ends the background, which is what outlives a request.
	stopping   context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
	spawning   sync.Mutex

	// waiting is the jobs that watch a queue, by the context that they are for.
	// Only the writer touches it.
	waiting map[string]map[*job]struct{}
}

// New returns the door of a gateway whose manager has not been started.
func New(g *gateway.Gateway) (*Door, error) {
	const largeRequests, leastShared = 8, 128 << 20
	settings := &g.Config.SOAP
	tls, err := settings.TLS.Load()
	if err != nil {
		return nil, err
	}
	d := &Door{
		g: g, settings: settings, actions: map[string]Action{}, expiries: map[kind]func(*manager.Tx, string){},
		reading: semaphore.NewWeighted(max(largeRequests*int64(settings.MaxDocument), leastShared)),
		courier: newCourier(tls), waiting: map[string]map[*job]struct{}{},
	}
	d.stopping, d.stop = context.WithCancel(context.Background())
	g.Manager.OnTimer(queueside.SpaceSOAP, d.expire)
	g.Manager.OnReset(d.dropWaiting)
	d.serveSequences()
	d.serveEnqueue()
	d.serveTransactions()
	d.serveListeners()
	d.serveContexts()
	d.serveAnnouncements()
	return d, nil
}

// Handle adds an action, before the door serves.
func (d *Door) Handle(action string, a Action) { d.actions[action] = a }

// Close ends what the door is sending. Call it before closing the manager.
func (d *Door) Close() {
	d.spawning.Lock()
	d.stop()
	d.spawning.Unlock()
	d.background.Wait()
	d.courier.client.Close()
}

// spawn runs a function in the background, unless the door has closed.
func (d *Door) spawn(run func()) {
	d.spawning.Lock()
	defer d.spawning.Unlock()
	if d.stopping.Err() == nil {
		d.background.Go(run)
	}
}

// Payload returns the body's element, which must have that name.
func (r *Request) Payload(space soap.Namespace, local string) (*etree.Element, *soap.Fault) {
	if !space.Is(r.Body, local) {
		return nil, soap.Invalid("The Body does not match the action. Send %s.", space.Name(local))
	}
	return r.Body, nil
}

// refused logs a refusal of a right or a queue, and returns its fault.
func (d *Door) refused(r *Request, refusal *queueside.Refusal) *soap.Fault {
	if refusal != nil {
		d.g.Refused(gateway.Refused{User: r.Principal.Name(), Address: r.Address, What: r.Action, Refusal: refusal})
	}
	return soap.Refused(refusal)
}
