// Package transfer takes messages from other gateways at the SOAP door: it
// queues those that are meant for this one, and passes the others on.
package transfer

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/beevik/etree"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/gateway"
	"github.com/txgate/txgate/gateway/access"
	door "github.com/txgate/txgate/gateway/soap"
	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
	"github.com/txgate/txgate/queueside/soap/transfer"
	"github.com/txgate/txgate/txn/engine"
)

const nq = soap.Queuing

// The kinds of record, each with the names that follow it in a key.
const (
	streams  transfer.Kind = "streams"  // user, path, stream
	sessions transfer.Kind = "sessions" // user, path, queue, identifier
	seen     transfer.Kind = "seen"     // path, MessageID
	usage    transfer.Kind = "usage"    // kind, user
)

// maxFromBytes has room for the users of the longest path, and a device's.
const maxFromBytes = (transfer.MaxHops + 1) * (configs.MaxUserName + 1)

var transferHeaders = slices.Concat(soap.PostingHeaders, []soap.Name{nq.Name("ErrorService"), nq.Name("Parcel"), nq.Name("Path")})

type receiver struct {
	g       *gateway.Gateway
	door    *door.Door
	station *transfer.Station
}

// Serve adds the actions of transfer to a door, before the manager starts.
func Serve(g *gateway.Gateway, d *door.Door, station *transfer.Station) {
	v, path := &receiver{g: g, door: d, station: station}, nq.Name("Path")
	d.Handle(transfer.TransferAction, door.Action{Headers: transferHeaders, Sequenced: true, Prepare: v.transfer})
	d.Handle(transfer.CancelAction, door.Action{Headers: []soap.Name{nq.Name("QueueName")}, Prepare: v.cancel})
	d.Handle(transfer.ForwardAction, door.Action{Headers: []soap.Name{nq.Name("Volatile"), path}, Lax: true, Prepare: v.forwardOne})
	d.Handle(transfer.BundleAction, door.Action{Prepare: v.forwardBundle})
	d.Handle(transfer.CheckAction, door.Action{Prepare: v.check})
	d.Handle(transfer.CollectAction, door.Action{Headers: []soap.Name{path}, Prepare: v.collect})
	station.OnExpiry(streams, uncount)
	station.OnExpiry(sessions, v.giveUp)
	g.Manager.OnLeave(v.left)
	g.Transferred = v.senderOf
}

// arrival is a Transfer for this gateway.
type arrival struct {
	*receiver
	request *door.Request
	// message has the Transfer's headers, which a Forward had wrapped.
	message   *soap.Envelope
	payload   *transfer.Payload
	forwarded bool
	back      transfer.Return
	// route names the path's users, who all must have the right to each target.
	route    string
	vouchers []*access.Principal
}

// readPath returns a request's path, whose last hop is the user who logged in.
func readPath(r *door.Request, header *etree.Element) (transfer.Path, *soap.Fault) {
	path, fault := transfer.ReadPath(header)
	if len(path) == 0 {
		path = transfer.Path{{}}
	}
	path[len(path)-1].User = r.Principal.Name()
	if fault == nil && slices.ContainsFunc(path, func(hop transfer.Hop) bool { return hop.User == "" }) {
		fault = soap.Invalid("An earlier Hop has no User. Pass the nq:Path on with the login that was checked.")
	}
	return path, fault
}

func (v *receiver) transfer(r *door.Request) (door.Work, *soap.Fault) {
	path, badPath := readPath(r, r.Header(nq, "Path"))
	body, badBody := r.Payload(nq, "TransferMessage")
	payload, badPayload := transfer.ReadPayload(body)
	if fault := cmp.Or(badPath, badBody, badPayload); fault != nil {
		return nil, fault
	}
	return v.arrive(r, r.Envelope, path, payload)
}

// arrive prepares a Transfer that came by itself, or in a Forward.
func (v *receiver) arrive(r *door.Request, message *soap.Envelope, path transfer.Path, payload *transfer.Payload) (door.Work, *soap.Fault) {
	back, fault := transfer.ReturnOf(message, path)
	if fault != nil {
		return nil, fault
	}
	a := &arrival{receiver: v, request: r, message: message, payload: payload, forwarded: message != r.Envelope, back: back, route: path.String()}
	for _, hop := range path[:len(path)-1] {
		a.vouchers = append(a.vouchers, v.g.Authority.Principal(hop.User, ""))
	}
	a.vouchers = append(a.vouchers, r.Principal)
	if message.Header(nq, "Parcel") != nil {
		return a.prepareParcel()
	}
	return a.prepareSingle()
}

// sender returns who a message is from, given who its gateway says that is.
func (a *arrival) sender(claimed string) (*access.Principal, *queueside.Refusal) {
	from := a.route
	if claimed != "" {
		from += "/" + claimed
	}
	sender := a.g.Authority.Vouched(from, a.vouchers)
	switch {
	case strings.Count(from, "/") > transfer.MaxHops || len(from) > maxFromBytes:
		return sender, queueside.Refuse(queueside.LimitExceeded, "It has passed more than %d gateways. Mend the remotes that send it in a loop.", transfer.MaxHops)
	case claimed != "" && !validText(claimed):
		return sender, queueside.Refuse(queueside.BadCommand, "The sender's name is not valid. Give a user's name.")
	case from != a.request.Principal.Name() && !a.g.Config.Open && a.g.Authority.Principal(from, "").Valid():
		return sender, queueside.Refuse(queueside.PutNotAllowed, "It would pass for the user %s of this gateway. Rename one of the users.", from)
	}
	return sender, nil
}

func validText(text string) bool { return utf8.ValidString(text) && !strings.Contains(text, "\x00") }

// resolve checks a message as any door does, and finds its targets.
func (v *receiver) resolve(sender *access.Principal, to queueside.Destination, msg *queueside.Message) (engine.Operation, *queueside.Refusal) {
	switch {
	case to.Queue == "" && !queueside.ValidTopic(to.Topic), to.Queue != "" && (to.Topic != "" || !queueside.ValidQueueName(to.Queue)):
		return engine.Operation{}, queueside.Refuse(queueside.BadCommand, "The destination is not valid. Name one queue or one topic.")
	case len(msg.Session) > queueside.MaxNameBytes || !validText(msg.Session),
		msg.ReplyTo != "" && !queueside.ValidQueueName(msg.ReplyTo), msg.ResponseTopic != "" && !queueside.ValidTopic(msg.ResponseTopic):
		return engine.Operation{}, queueside.Refuse(queueside.BadCommand, "The session, reply_to or response topic is not valid. Give one that a device could.")
	}
	op, refusal := v.g.Resolve(sender, &wire.Operation{Queue: to.Queue, Topic: to.Topic, Message: *msg})
	if msg.ID != (queueside.ID{}) {
		op.Message.ID = msg.ID
	}
	return op, refusal
}

func (a *arrival) logRefusal(refusal *queueside.Refusal) {
	a.g.Refused(gateway.Refused{User: a.route, Address: a.request.Address, What: "transfer", Refusal: refusal})
}

// expiry is the Transfer's wsu:Expires, or zero.
func expiry(message *soap.Envelope) (time.Time, *soap.Fault) {
	if header := message.Header(soap.Utility, "Expires"); header != nil {
		return soap.ReadTime(header)
	}
	return time.Time{}, nil
}

func usageKey(key string) string {
	names, _ := queueside.KeyNames(key, 2)
	return usage.Key(names...)
}

// count takes a new record from its user's allowance, or refuses it.
func (v *receiver) count(tx *manager.Tx, key string) *soap.Fault {
	if limit := v.g.Config.SOAP.UserRecords; tx.Count(usageKey(key), 0) >= int64(limit) {
		return nq.Fault("QueueFull", "You have %d transfer streams or sessions. Raise soap.user_records.", limit)
	}
	tx.Count(usageKey(key), 1)
	return nil
}

func uncount(tx *manager.Tx, key string) { tx.Count(usageKey(key), -1) }
