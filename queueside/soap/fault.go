package soap

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"github.com/beevik/etree"

	"github.com/txgate/txgate/queueside"
)

// Code says whose fault it is, in the words of SOAP 1.2.
type Code string

// The codes.
const (
	Sender          Code = "Sender"
	Receiver        Code = "Receiver"
	MustUnderstand  Code = "MustUnderstand"
	VersionMismatch Code = "VersionMismatch"
)

// Fault is a SOAP fault.
type Fault struct {
	Code    Code
	Subcode Name
	// Reason names the cause and then the remedy.
	Reason string
	Detail []*etree.Element
	// Headers go in the envelope that carries it.
	Headers []*etree.Element
}

// receiverFaults are the subcodes whose code is Receiver, and whether the same
// request may succeed later.
var receiverFaults = map[Name]bool{
	{Queuing, "QueueFull"}:                true,
	{Addressing04, "EndpointUnavailable"}: true,
	{Addressing10, "EndpointUnavailable"}: true,
	{Queuing, "NoSessionAvailable"}:       false,
	{Queuing, "MessageExpired"}:           false,
	{Queuing, "PoisonMessage"}:            false,
	{Enumeration, "TimedOut"}:             false,
}

func newFault(code Code, subcode Name, format string, args ...any) *Fault {
	return &Fault{Code: code, Subcode: subcode, Reason: fmt.Sprintf(format, args...)}
}

// Fault makes the namespace's fault of that subcode, which decides its code.
func (n Namespace) Fault(subcode, format string, args ...any) *Fault {
	code := Sender
	if _, ours := receiverFaults[n.Name(subcode)]; ours {
		code = Receiver
	}
	return newFault(code, n.Name(subcode), format, args...)
}

// Invalid makes the fault InvalidMessage.
func Invalid(format string, args ...any) *Fault {
	return Queuing.Fault("InvalidMessage", format, args...)
}

// Unavailable makes the fault EndpointUnavailable. It is sent in the request's
// version of addressing.
func Unavailable(format string, args ...any) *Fault {
	return Addressing10.Fault("EndpointUnavailable", format, args...)
}

// Refused turns the queue manager's refusal into a fault. Nil gives nil.
func Refused(refusal *queueside.Refusal) *Fault {
	if refusal == nil {
		return nil
	}
	subcode := Queuing.Name("InvalidMessage")
	switch refusal.Code {
	case queueside.NoSuchQueue:
		subcode.Local = "NoSuchQueue"
	case queueside.QueueFull, queueside.StoreFull, queueside.LimitExceeded:
		subcode.Local = "QueueFull"
	case queueside.PutNotAllowed, queueside.GetNotAllowed, queueside.PublishNotAllowed, queueside.CallNotAllowed:
		subcode.Local = "AccessDenied"
	case queueside.Unavailable:
		return Unavailable("%s", refusal.Reason)
	case queueside.TxFinished, queueside.TxUnknown:
		subcode = Coordination.Name("InvalidState")
	default:
	}
	return subcode.Space.Fault(subcode.Local, "%s", refusal.Reason)
}

// Temporary reports that nothing was done, and that the same request may
// succeed later. Such a request does not use up its number in a sequence.
func (f *Fault) Temporary() bool { return receiverFaults[f.Subcode] }

// WithDetail adds to the fault's detail.
func (f *Fault) WithDetail(detail ...*etree.Element) *Fault {
	f.Detail = append(f.Detail, detail...)
	return f
}

// WithHeader adds a header for the envelope that carries the fault.
func (f *Fault) WithHeader(header *etree.Element) *Fault {
	f.Headers = append(f.Headers, header)
	return f
}

func (f *Fault) Error() string { return cmp.Or(f.Subcode.Local, string(f.Code)) + ": " + f.Reason }

// Status is the HTTP status of the fault in a version of SOAP.
func (f *Fault) Status(version Namespace) int {
	if version == SOAP12 && f.Code == Sender {
		return http.StatusBadRequest
	}
	return http.StatusInternalServerError
}

// FaultReply makes the reply that carries a fault.
func (e *Envelope) FaultReply(fault *Fault) *Envelope {
	f, actionSpace := *fault, e.Addressing
	switch f.Subcode.Space {
	case Addressing10:
		f.Subcode.Space = e.Addressing
	case RM11, Enumeration, Coordination, Atomic:
		actionSpace = f.Subcode.Space
	}
	reply := e.replyTo(cmp.Or(e.FaultTo, e.ReplyTo), actionSpace.Action("fault"))
	reply.Body = f.Element(e.Version)
	reply.Headers = append(reply.Headers, f.Headers...)
	if rm := f.Subcode.Space; e.Version == SOAP11 && (rm == RM10 || rm == RM11) {
		header := rm.New("SequenceFault")
		rm.AddText(header, "FaultCode", qualifiedName(header, f.Subcode))
		reply.Headers = append(reply.Headers, header)
	}
	return reply
}

var codes11 = map[Code]string{Sender: "Client", Receiver: "Server"}

// Element builds the Fault element of a version of SOAP.
func (f *Fault) Element(version Namespace) *etree.Element {
	root := version.New("Fault")
	var detail *etree.Element
	if version == SOAP11 {
		code := cmp.Or(f.Subcode, SOAP11.Name(cmp.Or(codes11[f.Code], string(f.Code))))
		root.CreateElement("faultcode").SetText(qualifiedName(root, code))
		root.CreateElement("faultstring").SetText(f.Reason)
		detail = root.CreateElement("detail")
	} else {
		code := SOAP12.Add(root, "Code")
		SOAP12.AddText(code, "Value", qualifiedName(root, SOAP12.Name(string(f.Code))))
		if f.Subcode.Local != "" {
			SOAP12.AddText(SOAP12.Add(code, "Subcode"), "Value", qualifiedName(root, f.Subcode))
		}
		SOAP12.AddText(SOAP12.Add(root, "Reason"), "Text", f.Reason).CreateAttr("xml:lang", "en")
		detail = SOAP12.Add(root, "Detail")
	}
	for _, e := range f.Detail {
		adopt(detail, e)
	}
	if len(f.Detail) == 0 {
		root.RemoveChild(detail)
	}
	return root
}

// ReadFault reads a Fault element of either version, and returns nil for any
// other element.
func ReadFault(e *etree.Element) *Fault {
	if SOAP12.Is(e, "Fault") {
		code := SOAP12.Child(e, "Code")
		return &Fault{
			Code:    Code(readQName(SOAP12.Child(code, "Value")).Local),
			Subcode: readQName(SOAP12.Child(SOAP12.Child(code, "Subcode"), "Value")),
			Reason:  SOAP12.Text(SOAP12.Child(e, "Reason"), "Text"),
			Detail:  SOAP12.Child(e, "Detail").NotNil().ChildElements(),
		}
	}
	if !SOAP11.Is(e, "Fault") {
		return nil
	}
	code := readQName(Unqualified.Child(e, "faultcode"))
	f := code.Space.Fault(code.Local, "%s", Unqualified.Text(e, "faultstring"))
	if code.Space == SOAP11 {
		f.Code, f.Subcode = Code(code.Local), Name{}
		for code12, code11 := range codes11 {
			if code.Local == code11 {
				f.Code = code12
			}
		}
	}
	return f.WithDetail(Unqualified.Child(e, "detail").NotNil().ChildElements()...)
}

func readQName(e *etree.Element) Name {
	prefix, local, found := strings.Cut(Text(e), ":")
	if !found {
		prefix, local = "", prefix
	}
	return Name{lookUp(e, prefix), local}
}
