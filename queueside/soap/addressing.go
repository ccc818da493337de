package soap

import (
	"slices"

	"github.com/beevik/etree"
	"github.com/google/uuid"
)

const (
	// MaxURIBytes bounds an address, an action or an identifier.
	MaxURIBytes = 2048
	// maxParameterBytes bounds an endpoint's parameters, which may be stored.
	maxParameterBytes = 16 << 10

	// None is the address of an endpoint that discards what it is sent.
	None = string(Addressing10) + "/none"

	anonymous04 = string(Addressing04) + "/role/anonymous"
	anonymous10 = string(Addressing10) + "/anonymous"
)

// Endpoint is an endpoint reference. The zero value is an absent one.
type Endpoint struct {
	Address string
	// Parameters is the XML of an element whose children become headers of each
	// message that is sent there.
	Parameters string
}

// Anonymous returns the endpoint that stands for the HTTP response.
func Anonymous(addressing Namespace) Endpoint {
	if addressing == Addressing04 {
		return Endpoint{Address: anonymous04}
	}
	return Endpoint{Address: anonymous10}
}

// IsAnonymous reports whether the endpoint is absent or the HTTP response.
func (p Endpoint) IsAnonymous() bool {
	return p.Address == "" || p.Address == anonymous10 || p.Address == anonymous04
}

// NewEndpoint makes an endpoint with one parameter.
func NewEndpoint(address string, parameter *etree.Element) Endpoint {
	all := etree.NewElement("p")
	all.AddChild(parameter)
	return Endpoint{Address: address, Parameters: string(WriteXML(all))}
}

// ReadEndpoint reads an endpoint of either version of addressing. It reports
// false if that has no address, or is too long.
func ReadEndpoint(e *etree.Element) (p Endpoint, ok bool) {
	version := Addressing10
	if version.Child(e, "Address") == nil {
		version = Addressing04
	}
	p.Address = version.Text(e, "Address")
	var parameters []byte
	for _, group := range []string{"ReferenceProperties", "ReferenceParameters"} {
		for parameter := range version.Child(e, group).NotNil().ChildElementsSeq() {
			if parameters = append(parameters, WriteXML(Lift(parameter))...); len(parameters) > maxParameterBytes {
				return Endpoint{}, false
			}
		}
	}
	if parameters != nil {
		p.Parameters = "<p>" + string(parameters) + "</p>"
	}
	return p, p.Address != "" && len(p.Address) <= MaxURIBytes
}

func (p Endpoint) parameters() []*etree.Element {
	if p.Parameters == "" {
		return nil
	}
	all, _ := ReadXML([]byte(p.Parameters), "") // We wrote it.
	return all.NotNil().ChildElements()
}

// Write fills an element with the endpoint, and returns the element.
func (p Endpoint) Write(e *etree.Element, addressing Namespace) *etree.Element {
	addressing.AddText(e, "Address", p.Address)
	if parameters := p.parameters(); len(parameters) > 0 {
		group := addressing.Add(e, "ReferenceParameters")
		for _, parameter := range parameters {
			group.AddChild(parameter)
		}
	}
	return e
}

// NewURI returns a fresh identifier that cannot be guessed.
func NewURI() string { return "urn:uuid:" + uuid.NewString() }

// NewMessage makes a message to an endpoint, in the given versions.
func NewMessage(version, addressing Namespace, to Endpoint, action string) *Envelope {
	return &Envelope{Version: version, Addressing: addressing, To: to, Action: action, MessageID: NewURI()}
}

// Reply makes a reply that travels on the HTTP response.
func (e *Envelope) Reply(action string) *Envelope { return e.replyTo(e.ReplyTo, action) }

func (e *Envelope) replyTo(asked Endpoint, action string) *Envelope {
	to := Anonymous(e.Addressing)
	if asked.IsAnonymous() {
		to.Parameters = asked.Parameters
	}
	reply := NewMessage(e.Version, e.Addressing, to, action)
	reply.RelatesTo = e.MessageID
	return reply
}

// readAddressing moves the addressing headers into their fields. It goes on
// after a fault, so that the answer can name the request.
func (e *Envelope) readAddressing() (fault *Fault) {
	if e.Header(Addressing10, "Action") == nil &&
		slices.ContainsFunc(e.Headers, func(block *etree.Element) bool { return NameOf(block).Space == Addressing04 }) {
		e.Addressing = Addressing04
	}
	e.Headers = slices.DeleteFunc(e.Headers, func(block *etree.Element) bool {
		if NameOf(block).Space != e.Addressing {
			return false
		}
		var ok bool
		switch block.Tag {
		case "Action":
			ok = setURI(&e.Action, block)
		case "To":
			ok = setURI(&e.To.Address, block)
		case "MessageID":
			ok = setURI(&e.MessageID, block)
		case "RelatesTo":
			ok = e.RelatesTo != "" || setURI(&e.RelatesTo, block) // It may be repeated.
		case "ReplyTo":
			ok = setEndpoint(&e.ReplyTo, block)
		case "FaultTo":
			ok = setEndpoint(&e.FaultTo, block)
		case "From":
			ok = setEndpoint(&e.From, block)
		default:
			return false
		}
		if !ok && fault == nil {
			fault = e.BadHeader(block.Tag, "wsa:%s is repeated, empty or too long. Give it once, with a URI of up to %d bytes.", block.Tag, MaxURIBytes)
		}
		return true
	})
	return fault
}

func setURI(field *string, block *etree.Element) bool {
	uri := Text(block)
	if *field != "" || uri == "" || len(uri) > MaxURIBytes {
		return false
	}
	*field = uri
	return true
}

func setEndpoint(field *Endpoint, block *etree.Element) bool {
	p, ok := ReadEndpoint(block)
	if !ok || field.Address != "" {
		return false
	}
	*field = p
	return true
}

func (e *Envelope) writeAddressing(header *etree.Element) {
	for _, uri := range [...][2]string{{"Action", e.Action}, {"To", e.To.Address}, {"MessageID", e.MessageID}, {"RelatesTo", e.RelatesTo}} {
		if uri[1] != "" {
			e.Addressing.AddText(header, uri[0], uri[1])
		}
	}
	write := func(name string, p Endpoint) {
		if p.Address != "" {
			p.Write(e.Addressing.Add(header, name), e.Addressing)
		}
	}
	write("ReplyTo", e.ReplyTo)
	write("FaultTo", e.FaultTo)
	write("From", e.From)
	for _, parameter := range e.To.parameters() {
		if header.AddChild(parameter); e.Addressing == Addressing10 {
			Addressing10.SetAttr(parameter, "IsReferenceParameter", "true")
		}
	}
}

// MissingHeader is the fault for an addressing header that is needed.
func (e *Envelope) MissingHeader(local string) *Fault {
	return e.headerFault("MessageAddressingHeaderRequired", "MessageInformationHeaderRequired", local, "wsa:%s is missing. Add that header.", local)
}

// BadHeader is the fault for an addressing header that cannot be used.
func (e *Envelope) BadHeader(local, format string, args ...any) *Fault {
	return e.headerFault("InvalidAddressingHeader", "InvalidMessageInformationHeader", local, format, args...)
}

func (e *Envelope) headerFault(code10, code04, local, format string, args ...any) *Fault {
	if e.Addressing == Addressing04 {
		return Addressing04.Fault(code04, format, args...)
	}
	problem := Addressing10.New("ProblemHeaderQName")
	problem.SetText(qualifiedName(problem, Addressing10.Name(local)))
	return Addressing10.Fault(code10, format, args...).WithDetail(problem)
}
