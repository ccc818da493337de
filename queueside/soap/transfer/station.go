package transfer

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/forward"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
)

// The forwarder's remotes that no config names, since a name has no colon.
const (
	routePrefix = "route:"
	// serviceRemote posts acknowledgements to the addresses that soap.allow has.
	serviceRemote = "soap:acknowledgements"
)

// Station is what a gateway's transfers share, whichever way they go.
type Station struct {
	manager *manager.Manager
	config  *configs.Config
	log     *slog.Logger

	// identity lasts as long as the store. It is set once the manager has started.
	identity atomic.Pointer[string]
	// clockLead is the store's time of day less this machine's.
	clockLead  atomic.Int64
	expiries   map[Kind]func(tx *manager.Tx, key string)
	collectors []*collector
	watchers   watchers

	stop    context.CancelFunc
	running sync.WaitGroup
}

// NewStation returns the station of a manager that has not been started, and
// adds the config's routes to the forwarder.
func NewStation(m *manager.Manager, config *configs.Config, log *slog.Logger, forwarder *forward.Forwarder) *Station {
	s := &Station{manager: m, config: config, log: log, expiries: map[Kind]func(*manager.Tx, string){}}
	m.OnStart(s.loadIdentity)
	m.OnTick(func(tx *manager.Tx) { s.clockLead.Store(int64(time.Until(tx.Wall(tx.Now())))) })
	m.OnTimer(queueside.SpaceTransfer, s.expire)
	m.OnChange(queueside.SpaceTransfer, s.changed)
	s.OnExpiry(sent, timeOut)
	for name, route := range config.Routes {
		r := &relay{endpoint: s.newEndpoint(routePrefix+name, route.URL, route.TLS)}
		forwarder.Add(r.name, &configs.Remote{URL: route.URL, Mode: configs.Forward}, r)
		s.addCollector(r.endpoint, nil)
	}
	if len(config.SOAP.Allow) > 0 {
		forwarder.Add(serviceRemote, &configs.Remote{Mode: configs.Forward}, services{s.newEndpoint(serviceRemote, "", config.SOAP.TLS)})
	}
	return s
}

// Start starts to collect acknowledgements, once the manager has started.
func (s *Station) Start() {
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	for _, c := range s.collectors {
		s.running.Go(func() { c.run(ctx) })
	}
}

// Stop undoes Start.
func (s *Station) Stop() {
	s.stop()
	s.running.Wait()
}

// OnExpiry names what runs before a record of the kind is deleted for its age.
func (s *Station) OnExpiry(kind Kind, hook func(tx *manager.Tx, key string)) { s.expiries[kind] = hook }

func (s *Station) expire(tx *manager.Tx, key string) {
	names, _ := queueside.KeyNames(key, 1)
	if hook := s.expiries[Kind(names[0])]; hook != nil {
		hook(tx, key)
	}
	tx.Delete(key)
}

func (s *Station) loadIdentity(tx *manager.Tx) {
	id := string(tx.Get(identity.Key()))
	if id == "" {
		id = queueside.NewID().String()
		tx.Set(identity.Key(), []byte(id))
	}
	s.identity.Store(&id)
}

// now is the time of day by the clock that gave messages their times.
func (s *Station) now() time.Time { return time.Now().Add(time.Duration(s.clockLead.Load())) }

// Passed reports whether a transfer has left this gateway before.
func (s *Station) Passed(path Path) bool {
	mine := *s.identity.Load() + "/"
	return slices.ContainsFunc(path, func(hop Hop) bool { return strings.HasPrefix(hop.Mailbox, mine) })
}

// Relay queues a Forward for the next hop of a route. Unless it is zero, expires
// is when the Forward is given up.
func (s *Station) Relay(tx *manager.Tx, route string, f *Forward, expires queueside.Time) {
	queueForward(tx, routePrefix+route, f, expires)
}

func queueForward(tx *manager.Tx, remote string, f *Forward, expires queueside.Time) {
	// The forwarder keeps the order of each destination, and lets others pass one
	// that must wait. So each sender is a destination of its own.
	origin := f.Path.String()
	tx.Put(queueside.RemoteQueue(remote), &queueside.Message{
		From: origin, Body: f.encode(), Priority: queueside.DefaultPriority, Expires: expires,
		Extra: &queueside.Extra{To: f.To + " " + origin},
	})
}

// Return is where a transfer's acknowledgements go: to its ErrorService or, if
// that is anonymous, back along its path.
type Return struct {
	Service soap.Endpoint
	Path    Path
}

// ReturnOf reads a transfer's ErrorService.
func ReturnOf(message *soap.Envelope, path Path) (Return, *soap.Fault) {
	to := Return{Path: path}
	if header := message.Header(nq, "ErrorService"); header != nil {
		var ok bool
		if to.Service, ok = soap.ReadEndpoint(header); !ok {
			return to, soap.Invalid("nq:ErrorService is not an endpoint reference. Give it a wsa:Address.")
		}
	}
	return to, nil
}

// CheckReturn refuses an ErrorService that the config gives no way to.
func (s *Station) CheckReturn(to Return) *soap.Fault {
	address := to.Service.Address
	_, routed := s.config.RouteTo(address)
	if _, allowed := s.config.SOAP.Allowed(address); routed || allowed || to.Service.IsAnonymous() || address == soap.None {
		return nil
	}
	return Unreachable("The gateway may not contact %.200q. Add it to soap.allow, or to a route.", address)
}

// Acknowledge has an acknowledgement kept until it is taken, or is too old.
func (s *Station) Acknowledge(tx *manager.Tx, to Return, ack Acknowledgement) {
	until := tx.Now().Add(s.config.SOAP.IdleTimeout)
	if to.Service.Address == soap.None {
		return
	}
	if to.Service.IsAnonymous() {
		if last := len(to.Path) - 1; last >= 0 {
			ack.Path = to.Path[:last]
			s.post(tx, to.Path[last], &ack, until)
		}
		return
	}
	remote := serviceRemote
	if route, ok := s.config.RouteTo(to.Service.Address); ok {
		remote = routePrefix + route
	} else if _, ok := s.config.SOAP.Allowed(to.Service.Address); !ok {
		return
	}
	message := soap.NewMessage(soap.SOAP12, soap.Addressing10, to.Service, AcknowledgementAction)
	message.Headers = append(message.Headers, ack.Element())
	queueForward(tx, remote, wrap(message, nil), until)
}
