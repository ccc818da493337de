package soap

import (
	"cmp"
	"mime"
	"slices"

	"github.com/beevik/etree"
)

// maxHeaders bounds the header blocks of an envelope.
const maxHeaders = 256

// Envelope is a SOAP message.
type Envelope struct {
	// Version is SOAP11 or SOAP12, and Addressing is Addressing04 or Addressing10.
	Version, Addressing Namespace

	Action, MessageID, RelatesTo string
	// To has Parameters only in a message to be sent. Those of one that was read
	// are among its Headers.
	To, ReplyTo, FaultTo, From Endpoint

	// Headers are the other header blocks; in a message that was read, those
	// that are meant for us.
	Headers []*etree.Element
	// Body is the body's element, or nil if it is empty.
	Body *etree.Element
}

// MediaType is what an HTTP Content-Type says of a message.
type MediaType struct {
	// Version is empty if the type is not one of SOAP's.
	Version         Namespace
	Charset, Action string
}

// ParseMediaType reads a Content-Type.
func ParseMediaType(header string) MediaType {
	name, parameters, _ := mime.ParseMediaType(header)
	media := MediaType{Charset: parameters["charset"], Action: parameters["action"]}
	switch name {
	case "text/xml":
		media.Version = SOAP11
	case "application/soap+xml":
		media.Version = SOAP12
	}
	return media
}

// ContentType is the Content-Type of what Bytes returns.
func (e *Envelope) ContentType() string {
	if e.Version == SOAP11 {
		return "text/xml; charset=utf-8"
	}
	return "application/soap+xml; charset=utf-8"
}

// Unread stands for a message that could not be read, so that it can be answered.
func Unread(media MediaType) *Envelope {
	if media.Version == SOAP11 {
		return &Envelope{Version: SOAP11, Addressing: Addressing10}
	}
	return &Envelope{Version: SOAP12, Addressing: Addressing10}
}

// Parse reads a message. With a fault it still returns an envelope, which has
// as much as is needed to answer.
func Parse(data []byte, media MediaType) (*Envelope, *Fault) {
	e := Unread(media)
	root, err := ReadXML(data, media.Charset)
	if err != nil {
		return e, Invalid("The document cannot be read: %.200v. Send well-formed XML within the limits.", err)
	}
	name := NameOf(root)
	if name != SOAP11.Name("Envelope") && name != SOAP12.Name("Envelope") {
		upgrade := SOAP12.New("Upgrade")
		for _, version := range []Namespace{SOAP12, SOAP11} {
			setQName(SOAP12.Add(upgrade, "SupportedEnvelope"), version.Name("Envelope"))
		}
		return e, newFault(VersionMismatch, Name{}, "The root is %.200s. Send a SOAP 1.1 or 1.2 Envelope.", name).WithHeader(upgrade)
	}
	e.Version = name.Space
	parts := root.ChildElements()
	if len(parts) > 0 && e.Version.Is(parts[0], "Header") {
		if fault := e.ReadHeader(parts[0]); fault != nil {
			return e, fault
		}
		parts = parts[1:]
	}
	if len(parts) != 1 || !e.Version.Is(parts[0], "Body") {
		return e, Invalid("The Envelope has the wrong children. Send an optional Header and then one Body.")
	}
	for child := range parts[0].ChildElementsSeq() {
		if e.Body != nil {
			return e, Invalid("The Body has several elements. Send one in each request.")
		}
		e.Body = child
	}
	return e, nil
}

// ReadHeader takes the addressing and the other blocks from a Header element of
// the envelope's version.
func (e *Envelope) ReadHeader(header *etree.Element) *Fault {
	blocks := header.ChildElements()
	if len(blocks) > maxHeaders {
		return Invalid("The Header has %d blocks. Send at most %d.", len(blocks), maxHeaders)
	}
	var unclear *Fault
	for _, block := range blocks {
		if !isBoolean(e.Version.Attr(block, "mustUnderstand")) {
			unclear = Invalid("The mustUnderstand of %.80s is not a boolean. Give 1 or 0.", block.Tag)
		}
	}
	e.Headers = slices.DeleteFunc(blocks, func(block *etree.Element) bool { return !e.targetsUs(block) })
	return cmp.Or(unclear, e.readAddressing())
}

func (e *Envelope) targetsUs(block *etree.Element) bool {
	if e.Version == SOAP11 {
		actor := SOAP11.Attr(block, "actor")
		return actor == "" || actor == "http://schemas.xmlsoap.org/soap/actor/next"
	}
	role := Namespace(SOAP12.Attr(block, "role"))
	return role == "" || role == SOAP12+"/role/next" || role == SOAP12+"/role/ultimateReceiver"
}

// Header returns the first header block of that name, or nil.
func (e *Envelope) Header(space Namespace, local string) *etree.Element {
	for _, block := range e.Headers {
		if space.Is(block, local) {
			return block
		}
	}
	return nil
}

// CheckUnderstood faults if a mandatory header is not among those understood.
func (e *Envelope) CheckUnderstood(understood func(Name) bool) *Fault {
	var fault *Fault
	for _, block := range e.Headers {
		name := NameOf(block)
		if !isTrue(e.Version.Attr(block, "mustUnderstand")) || understood(name) {
			continue
		}
		if fault == nil {
			fault = newFault(MustUnderstand, Name{}, "The header %.200s is not understood here. Leave it out, or clear its mustUnderstand.", name)
		}
		if e.Version == SOAP12 {
			fault = fault.WithHeader(setQName(SOAP12.New("NotUnderstood"), name))
		}
	}
	return fault
}

// Mandatory marks a header block as one that the receiver must understand.
func (e *Envelope) Mandatory(block *etree.Element) *etree.Element {
	e.Version.SetAttr(block, "mustUnderstand", "1")
	return block
}

// Element builds the envelope. Its headers and body move into the result.
func (e *Envelope) Element() *etree.Element {
	root := e.Version.New("Envelope")
	e.Addressing.declare(root)
	header := e.Version.Add(root, "Header")
	e.writeAddressing(header)
	for _, block := range e.Headers {
		adopt(header, block)
	}
	if body := e.Version.Add(root, "Body"); e.Body != nil {
		adopt(body, e.Body)
	} else {
		body.CreateText("") // gSOAP's generated code fails on <Body/>.
	}
	return root
}

// Bytes serialises the envelope, in UTF-8.
func (e *Envelope) Bytes() []byte { return WriteXML(e.Element()) }

// adopt appends a child. One that is part of another document is copied.
func adopt(parent, child *etree.Element) {
	if child.Parent() != nil {
		child = Lift(child)
	}
	parent.AddChild(child)
}

func qualifiedName(at *etree.Element, name Name) string {
	if name.Space == Unqualified {
		return name.Local
	}
	return name.Space.declare(at) + ":" + name.Local
}

func setQName(e *etree.Element, name Name) *etree.Element {
	e.CreateAttr("qname", qualifiedName(e, name))
	return e
}
