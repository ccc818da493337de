package transfer

import (
	"cmp"
	"slices"

	"github.com/beevik/etree"

	"github.com/txgate/txgate/gateway"
	door "github.com/txgate/txgate/gateway/soap"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
	"github.com/txgate/txgate/queueside/soap/transfer"
)

func (v *receiver) forwardOne(r *door.Request) (door.Work, *soap.Fault) {
	body, fault := r.Payload(nq, "ForwardMessage")
	if fault != nil {
		return nil, fault
	}
	if r.To.Address == "" {
		return nil, r.MissingHeader("To")
	}
	work, fault := v.forward(r, r.To.Address, r.Header(nq, "Path"), r.Header(nq, "Volatile"), body)
	return func(tx *manager.Tx) door.Result {
		return door.Result{Action: transfer.ForwardAction + "Response", Fault: work(tx).Fault}
	}, fault
}

// forwardBundle takes Forwards in order, up to the first that it cannot.
func (v *receiver) forwardBundle(r *door.Request) (door.Work, *soap.Fault) {
	body, fault := r.Payload(nq, "ForwardBundle")
	if fault != nil {
		return nil, fault
	}
	items := slices.Collect(nq.Children(body, "Forward"))
	if len(items) > transfer.MaxBundle {
		return nil, soap.Invalid("The bundle has %d Forwards. Send at most %d.", len(items), transfer.MaxBundle)
	}
	var works []door.Work
	var unprepared *soap.Fault
	for _, item := range items {
		var work door.Work
		work, unprepared = v.forward(r, nq.Text(item, "To"), nq.Child(item, "Path"), nq.Child(item, "Volatile"), nq.Child(item, "ForwardMessage"))
		if unprepared != nil {
			break
		}
		works = append(works, work)
	}
	return func(tx *manager.Tx) door.Result {
		taken, stop := 0, unprepared
		for ; taken < len(works); taken++ {
			if fault := works[taken](tx).Fault; fault != nil {
				stop = fault
				break
			}
		}
		response := nq.New("ForwardBundleResponse")
		if nq.AddText(response, "Taken", soap.FormatNumber(uint64(taken))); stop != nil {
			response.AddChild(stop.Element(soap.SOAP12))
		}
		return door.Result{Action: transfer.BundleAction + "Response", Body: response}
	}, nil
}

// forward prepares one Forward. A result without a fault is its acknowledgement.
func (v *receiver) forward(r *door.Request, to string, pathHeader, volatile, body *etree.Element) (door.Work, *soap.Fault) {
	path, badPath := readPath(r, pathHeader)
	f, badBody := transfer.ReadForward(body)
	if fault := cmp.Or(badPath, badBody); fault != nil {
		return nil, fault
	}
	f.To, f.Path, f.Volatile = to, path, volatile != nil
	inner, fault := f.Unwrap()
	switch {
	case fault != nil:
		return nil, fault
	case to != r.URL:
		return v.relay(r, f, inner)
	case inner.Action != transfer.TransferAction:
		return nil, soap.Invalid("The wrapped action %.200q is not served here. Wrap a TransferMessage.", inner.Action)
	}
	if fault := inner.CheckUnderstood(func(name soap.Name) bool { return slices.Contains(transferHeaders, name) }); fault != nil {
		return nil, soap.Invalid("%s", fault.Reason)
	}
	return v.arrive(r, inner, path, f.Payload)
}

// relay prepares a Forward that is meant for another gateway.
func (v *receiver) relay(r *door.Request, f *transfer.Forward, inner *soap.Envelope) (door.Work, *soap.Fault) {
	route, found := v.g.Config.RouteTo(f.To)
	switch user := r.Principal.Name(); {
	case !found || len(f.To) > soap.MaxURIBytes:
		return nil, transfer.Unreachable("The gateway %s has no route to %.200q. Add one there, or set its soap.url to that address.", r.URL, f.To)
	case !v.g.Config.Routes[route].Admits(user):
		refusal := queueside.Refuse(queueside.PutNotAllowed, "%s may not send by the route %s of %s. Add it to that route's users.", user, route, r.URL)
		v.g.Refused(gateway.Refused{User: user, Address: r.Address, What: "forward", Refusal: refusal})
		return nil, transfer.FaultOf(refusal)
	case v.station.Passed(f.Path):
		return nil, transfer.Unreachable("The transfer to %.200q came back to %s. Mend the routes that send it in a loop.", f.To, r.URL)
	}
	deadline, fault := expiry(inner)
	return func(tx *manager.Tx) door.Result {
		if refusal := tx.CheckSpace(); refusal != nil {
			return door.Result{Fault: transfer.FaultOf(refusal)}
		}
		var expires queueside.Time
		// One without a payload closes a session's gap, and does not expire.
		if !deadline.IsZero() && f.Payload != nil {
			expires = max(tx.At(deadline), 1)
		}
		v.station.Relay(tx, route, f, expires)
		return door.Result{}
	}, fault
}
