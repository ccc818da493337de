package soap

import (
	"cmp"
	"maps"
	"net/http"
	"slices"

	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
)

// serve takes a request that was read through its checks and its work.
func (d *Door) serve(r *Request, request *http.Request) response {
	action, known := d.actions[r.Action]
	if fault := d.checkHeaders(r, &action, known); fault != nil {
		return faultResponse(r.Envelope, fault)
	}
	if !action.selfCertified {
		if refusal, ok := d.logIn(r, request); !ok {
			return refusal
		}
		var fault *soap.Fault
		if r.Sequence, fault = r.Envelope.Sequence(); fault != nil {
			return faultResponse(r.Envelope, fault)
		}
	}
	// From here on a fault is the request's outcome, which a sequence must record.
	work, fault := prepare(r, &action, known)
	if fault != nil {
		if r.Sequence == nil {
			return faultResponse(r.Envelope, fault)
		}
		work = func(*manager.Tx) Result { return Result{Fault: fault} }
	}
	result := d.runReliably(r, work)
	return r.respond(&result)
}

func (r *Request) respond(result *Result) response {
	var p response
	switch {
	case result.Fault != nil:
		p = faultResponse(r.Envelope, result.Fault)
	case result.Action == "", r.ReplyTo.Address == soap.None && result.Body == nil && len(result.Headers) == 0:
		return p
	default:
		p.envelope = r.Reply(result.Action)
		p.envelope.Body = result.Body
	}
	p.envelope.Headers = append(p.envelope.Headers, result.Headers...)
	p.envelope.To.Parameters = cmp.Or(p.envelope.To.Parameters, result.to.Parameters)
	return p
}

// checkHeaders comes before any effect. A header that only other actions know is
// not understood: a Detach must not seem to be part of a transaction.
func (d *Door) checkHeaders(r *Request, action *Action, known bool) *soap.Fault {
	lists := func(a Action, name soap.Name) bool { return slices.Contains(a.Headers, name) }
	single := func(name soap.Name) bool {
		return lists(*action, name) || name == soap.Security.Name("Security") || !action.selfCertified && isRM(name, "Sequence")
	}
	fault := r.CheckUnderstood(func(name soap.Name) bool {
		return single(name) || isRM(name, "AckRequested") || isRM(name, "SequenceAcknowledgement") ||
			!known && slices.ContainsFunc(slices.Collect(maps.Values(d.actions)), func(a Action) bool { return lists(a, name) })
	})
	if fault != nil {
		return fault
	}
	seen := make([]soap.Name, 0, 8)
	for _, header := range r.Headers {
		if name := soap.NameOf(header); slices.Contains(seen, name) {
			return soap.Invalid("The header %s is repeated. Send it once.", name)
		} else if single(name) {
			seen = append(seen, name)
		}
	}
	if r.Action == "" {
		return r.MissingHeader("Action")
	}
	return nil
}

func isRM(name soap.Name, local string) bool {
	return name.Local == local && (name.Space == soap.RM10 || name.Space == soap.RM11)
}

func prepare(r *Request, action *Action, known bool) (Work, *soap.Fault) {
	strict, old := !action.Lax && r.Sequence == nil, r.Addressing == soap.Addressing04
	switch {
	case !known:
		return nil, r.Addressing.Fault("ActionNotSupported", "The action %q is not served here. Use one from the WSDL.", r.Action)
	case action.Sequenced && r.Sequence == nil:
		return nil, soap.RM11.Fault("WSRMRequired", "This action needs a reliable sequence. Create one, and add wsrm:Sequence.")
	case old && r.To.Address == "":
		return nil, r.MissingHeader("To")
	case strict && r.MessageID == "":
		return nil, r.MissingHeader("MessageID")
	case strict && old && r.ReplyTo.Address == "":
		return nil, r.MissingHeader("ReplyTo")
	}
	return action.Prepare(r)
}
