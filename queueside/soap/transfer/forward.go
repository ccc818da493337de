package transfer

import (
	"github.com/beevik/etree"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/soap"
)

// maxWrappedHeader bounds the header inside a Forward.
const maxWrappedHeader = 64 << 10

// Payload is the content of an nq:ApplicationMessage.
type Payload struct {
	Body []byte
	Type string
}

// ReadPayload reads an element's nq:ApplicationMessage, or gives nil if it has none.
func ReadPayload(parent *etree.Element) (*Payload, *soap.Fault) {
	var p *Payload
	for e := range nq.Children(parent, "ApplicationMessage") {
		if p != nil || len(e.ChildElements()) > 1 {
			return nil, soap.Invalid("%s holds more than one payload. Send one in each request.", parent.Tag)
		}
		body, contentType, fault := soap.Unwrap(e)
		if fault != nil {
			return nil, fault
		}
		p = &Payload{body, contentType}
	}
	return p, nil
}

// addTo appends the payload, unless it is nil, and returns the parent.
func (p *Payload) addTo(parent *etree.Element) *etree.Element {
	if p != nil {
		soap.Wrap(nq.Add(parent, "ApplicationMessage"), p.Body, p.Type)
	}
	return parent
}

// Forward is a transfer or an acknowledgement, wrapped for its way through forwarders.
type Forward struct {
	// To is the address of the final gateway.
	To       string
	Path     Path
	Volatile bool
	// Header is the Header element of the wrapped message.
	Header  []byte
	Payload *Payload
}

// wrap makes the Forward of a message that has no body yet.
func wrap(message *soap.Envelope, payload *Payload) *Forward {
	header := message.Version.Child(message.Element(), "Header")
	return &Forward{To: message.To.Address, Header: soap.WriteXML(soap.Lift(header)), Payload: payload}
}

// Unwrap returns the headers of the wrapped message.
func (f *Forward) Unwrap() (*soap.Envelope, *soap.Fault) {
	root, err := soap.ReadXML(f.Header, "")
	if err != nil {
		return nil, soap.Invalid("The TransferHeader cannot be read: %.200v. Wrap a well-formed Header.", err)
	}
	if !soap.SOAP12.Is(root, "Header") && !soap.SOAP11.Is(root, "Header") {
		return nil, soap.Invalid("The TransferHeader is not a SOAP Header. Declare its inherited namespaces on it.")
	}
	inner := &soap.Envelope{Version: soap.NameOf(root).Space, Addressing: soap.Addressing10}
	if fault := inner.ReadHeader(root); fault != nil {
		return nil, fault
	}
	if inner.MessageID == "" {
		return nil, inner.MissingHeader("MessageID")
	}
	return inner, nil
}

// ReadForward reads an nq:ForwardMessage, without what its outer headers say.
func ReadForward(e *etree.Element) (*Forward, *soap.Fault) {
	wrapped := nq.Child(e, "TransferHeader")
	if wrapped == nil {
		return nil, soap.Invalid("There is no nq:TransferHeader. Wrap the Transfer's Header in one.")
	}
	header, _, fault := soap.Unwrap(wrapped)
	if fault != nil {
		return nil, fault
	}
	if len(header) > maxWrappedHeader {
		return nil, soap.Invalid("The TransferHeader has more than %d bytes. Send fewer headers.", maxWrappedHeader)
	}
	payload, fault := ReadPayload(e)
	return &Forward{Header: header, Payload: payload}, fault
}

// parts builds the outer headers besides wsa:To, and the body.
func (f *Forward) parts() (headers []*etree.Element, body *etree.Element) {
	if headers = append(headers, f.Path.Element()); f.Volatile {
		headers = append(headers, nq.New("Volatile"))
	}
	body = nq.New("ForwardMessage")
	soap.Wrap(nq.Add(body, "TransferHeader"), f.Header, "application/xml")
	return headers, f.Payload.addTo(body)
}

func (f *Forward) envelope() *soap.Envelope {
	e := newMessage(f.To, ForwardAction)
	e.Headers, e.Body = f.parts()
	return e
}

// encode returns the body of the message that keeps it on a route's queue.
func (f *Forward) encode() []byte {
	var e queueside.Encoder
	e.Text(f.To)
	f.Path.Encode(&e)
	e.Bool(f.Volatile)
	e.Bytes(f.Header)
	if f.Payload != nil {
		e.Text(f.Payload.Type)
		e.Bytes(f.Payload.Body)
	}
	return e
}

func decodeForward(body []byte) (*Forward, error) {
	d := queueside.NewDecoder(body)
	f := &Forward{To: d.Text(), Path: DecodePath(d), Volatile: d.Bool(), Header: d.Bytes()}
	if d.More() {
		f.Payload = &Payload{Type: d.Text(), Body: d.Bytes()}
	}
	return f, d.Err()
}
