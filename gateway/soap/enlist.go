package soap

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"strings"
	"time"

	"github.com/beevik/etree"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
	"github.com/txgate/txgate/txn/engine"
)

const (
	wscoor = soap.Coordination
	wsat   = soap.Atomic
	// oldCoordination is refused by name: to ignore it would commit at once.
	oldCoordination soap.Namespace = "http://schemas.xmlsoap.org/ws/2004/10/wscoor"

	// registrationPoll paces a request that waits for another's registration.
	registrationPoll = 20 * time.Millisecond
)

var contextHeaders = []soap.Name{wscoor.Name("CoordinationContext")}

// enlisting brings a request into its atomic transaction.
type enlisting struct {
	d *Door
	r *Request
	// id is the transaction's identifier; lifetime is zero if it has none.
	id           string
	lifetime     time.Duration
	registration soap.Endpoint
	// target is the URL to post the registration to.
	target string

	// registered says that this request has tried; it got one of the other two.
	registered  bool
	coordinator soap.Endpoint
	failure     *soap.Fault
}

// enlist returns the identifier of the request's transaction, or "" if it has
// none. The first request of a transaction registers with its coordinator.
func (d *Door) enlist(r *Request) (string, *soap.Fault) {
	header := r.Header(wscoor, "CoordinationContext")
	if header == nil && r.Header(oldCoordination, "CoordinationContext") == nil {
		return "", nil
	}
	if wscoor.Text(header, "CoordinationType") != string(wsat) {
		return "", wscoor.Fault("InvalidProtocol", "That kind of transaction is not supported. Use the CoordinationType %s.", wsat)
	}
	e := &enlisting{d: d, r: r, id: wscoor.Text(header, "Identifier")}
	var ok bool
	if e.registration, ok = soap.ReadEndpoint(wscoor.Child(header, "RegistrationService")); !ok || e.id == "" || len(e.id) > queueside.MaxNameBytes {
		return "", wscoor.Fault("InvalidParameters", "The context is not whole. Give a RegistrationService, and an Identifier of up to %d bytes.", queueside.MaxNameBytes)
	}
	if expires := wscoor.Child(header, "Expires"); expires != nil {
		milliseconds, fault := soap.ReadNumber(expires, 0)
		if fault != nil {
			return "", wscoor.Fault("InvalidParameters", "%s", fault.Reason)
		}
		e.lifetime = time.Duration(min(milliseconds, 1<<32)) * time.Millisecond
	}
	if e.target, ok = d.settings.Allowed(e.registration.Address); !ok {
		return "", cannotRegister(notAllowed(e.registration.Address).Reason)
	}
	return e.id, d.run(r.Context, e.run).Fault
}

func cannotRegister(reason string) *soap.Fault {
	return wscoor.Fault("CannotRegisterParticipant", "The transaction cannot be joined. %s", reason)
}

func (e *enlisting) run(tx *manager.Tx) Result {
	user := e.r.Principal.Name()
	p, request := loadParticipant(tx, user, e.id), transactionRequest(user, e.id)
	switch state := e.d.twoPhase(tx, p).state; {
	case state == queueside.Open:
		return Result{}
	case state != "":
		return Result{Fault: wscoor.Fault("InvalidState", "The transaction is %s, and takes no more work. Begin another.", state)}
	case e.registered && p.stored:
		return e.begin(tx, p, &request)
	case p.stored:
		return Result{between: func() { pause(e.r.Context, registrationPoll) }}
	}
	if fault := e.d.checkCount(tx, user, transactions); fault != nil {
		return Result{Fault: fault}
	}
	p.count(tx, user)
	p.version, p.url, p.expires = e.r.Version, e.r.URL, tx.Now().Add(postTime)
	p.store(tx)
	self := p.endpoint(tx)
	return Result{between: func() {
		if e.coordinator, e.failure = e.register(self); e.r.Context.Err() != nil {
			// The client has gone, and others wait for this registration.
			e.d.g.Manager.Submit(manager.Func(func(tx *manager.Tx) { e.run(tx) }))
		}
	}}
}

func (e *enlisting) register(self soap.Endpoint) (soap.Endpoint, *soap.Fault) {
	e.registered = true
	message := soap.NewMessage(e.r.Version, soap.Addressing10, e.registration, wscoor.Action("Register"))
	message.ReplyTo, message.Body = soap.Anonymous(soap.Addressing10), wscoor.New("Register")
	wscoor.AddText(message.Body, "ProtocolIdentifier", wsat.Action("Durable2PC"))
	self.Write(wscoor.Add(message.Body, "ParticipantProtocolService"), soap.Addressing10)
	ctx, cancel := context.WithTimeout(e.d.stopping, postTime/2)
	defer cancel()
	reply, err := e.d.courier.client.Post(ctx, e.target, message)
	if err != nil {
		return soap.Endpoint{}, cannotRegister("Registering failed: " + err.Error())
	}
	coordinator, ok := soap.ReadEndpoint(wscoor.Child(cmp.Or(reply, &soap.Envelope{}).Body, "CoordinatorProtocolService"))
	if !ok {
		return coordinator, cannotRegister("The coordinator must answer Register on the HTTP response, with a CoordinatorProtocolService.")
	}
	if _, ok := e.d.settings.Allowed(coordinator.Address); !ok {
		return coordinator, cannotRegister(notAllowed(coordinator.Address).Reason)
	}
	return coordinator, nil
}

// begin opens the transaction that this request has registered.
func (e *enlisting) begin(tx *manager.Tx, p *participant, request *engine.Request) Result {
	request.Timeout = e.lifetime
	if e.failure == nil {
		if refusal := e.d.g.Engine.Begin(tx, request).Refusal; refusal != nil {
			e.failure = wscoor.Fault("CannotCreateContext", "%s", refusal.Reason)
		}
	}
	if e.failure != nil {
		p.remove(tx)
		return Result{Fault: e.failure}
	}
	// Without a lifetime only the engine's idle time ends it.
	p.coordinator, p.expires = e.coordinator, tx.Now().Add(cmp.Or(e.lifetime, e.d.settings.IdleTimeout))
	p.store(tx)
	return Result{}
}

// endpoint is where the coordinator reaches the participant. Its parameter names
// the transaction and is signed, so it serves the coordinator as a login, also
// after the transaction is forgotten.
func (p *participant) endpoint(tx *manager.Tx) soap.Endpoint {
	name := base64.RawURLEncoding.EncodeToString([]byte(p.user + "\x00" + p.id))
	return soap.NewEndpoint(p.url, nq.NewText("Participant", name+"."+sign(tx, name)))
}

// namedParticipant returns the participant of a parameter that we made, or nil.
func namedParticipant(tx *manager.Tx, parameter *etree.Element) *participant {
	name, signature, _ := strings.Cut(soap.Text(parameter), ".")
	if !hmac.Equal([]byte(signature), []byte(sign(tx, name))) {
		return nil
	}
	decoded, _ := base64.RawURLEncoding.DecodeString(name) // We encoded it.
	user, id, _ := strings.Cut(string(decoded), "\x00")
	return loadParticipant(tx, user, id)
}

func sign(tx *manager.Tx, text string) string {
	key := tx.Get(secret.key())
	if key == nil {
		key = []byte(rand.Text())
		tx.Set(secret.key(), key)
	}
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(text))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}
