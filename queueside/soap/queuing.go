package soap

import (
	"cmp"
	"encoding/base64"
	"strings"
	"time"

	"github.com/beevik/etree"

	"github.com/txgate/txgate/queueside"
)

// ReadQueueName reads a queue's name or URI.
func ReadQueueName(e *etree.Element) (string, *Fault) {
	name := strings.TrimPrefix(Text(e), "urn:txgate:queue:")
	if name == "" {
		return "", Invalid("The queue is not named. Add the header nq:QueueName.")
	}
	if !queueside.ValidQueueName(name) {
		return "", Queuing.Fault("NoSuchQueue", "%.80q cannot be a queue. A name has letters, digits, '.', '_' and '-'.", name)
	}
	return name, nil
}

// QueueName reads the header nq:QueueName, which must be there.
func (e *Envelope) QueueName() (string, *Fault) { return ReadQueueName(e.Header(Queuing, "QueueName")) }

// Session is the header nq:Sequence: a message's place in an application's session.
type Session struct {
	Identifier string
	// Number is zero if none is given.
	Number        uint64
	Ordered, Last bool
}

// ReadSession reads an nq:Sequence. A nil element gives the zero value.
func ReadSession(e *etree.Element) (s Session, fault *Fault) {
	if e == nil {
		return s, nil
	}
	child := func(local string) *etree.Element {
		return cmp.Or(Queuing.Child(e, local), Utility.Child(e, local), RM10.Child(e, local), RM11.Child(e, local))
	}
	ordered := Unqualified.Attr(e, "Ordered")
	s = Session{Identifier: Text(child("Identifier")), Ordered: isTrue(ordered), Last: child("LastMessage") != nil}
	if s.Identifier == "" || len(s.Identifier) > queueside.MaxNameBytes || !isBoolean(ordered) {
		return s, Invalid("nq:Sequence is not valid. Give an Identifier of up to %d bytes, and Ordered as 1 or 0.", queueside.MaxNameBytes)
	}
	if number := child("MessageNumber"); number != nil {
		s.Number, fault = ReadNumber(number, 1)
	}
	return s, fault
}

// Element builds the header.
func (s Session) Element() *etree.Element {
	e := Queuing.Identified("Sequence", s.Identifier)
	if s.Ordered {
		e.CreateAttr("Ordered", "1")
	}
	if s.Number > 0 {
		Queuing.AddText(e, "MessageNumber", FormatNumber(s.Number))
	}
	if s.Last {
		Queuing.Add(e, "LastMessage")
	}
	return e
}

// Assurance is the last acknowledgement that a sender wants. The values are stored.
type Assurance uint8

// The assurances. The first is the default.
const (
	AssureTransfer Assurance = iota
	AssureForward
	AssureDelivery
)

var assurances = [...]string{"transfer", "forward", "delivery"}

func (a Assurance) String() string { return assurances[a] }

// ReadAssurance reads an assurance or a stage. A nil element gives the default.
func ReadAssurance(e *etree.Element) (Assurance, *Fault) {
	for a, name := range assurances {
		if e == nil || Text(e) == name {
			return Assurance(a), nil
		}
	}
	return 0, Invalid("%s is %.40q. Give forward, transfer or delivery.", e.Tag, Text(e))
}

// Posting is what the headers of an Enqueue or a Transfer say of its message.
type Posting struct {
	Queue, ErrorQueue string
	// Expires is zero if none is given.
	Expires   time.Time
	Session   Session
	Volatile  bool
	Assurance Assurance
}

// PostingHeaders are those that Posting reads.
var PostingHeaders = []Name{
	{Queuing, "QueueName"}, {Queuing, "ErrorQueueName"}, {Utility, "Expires"},
	{Queuing, "Sequence"}, {Queuing, "Volatile"}, {Queuing, "Assurance"},
}

// Posting reads the envelope's queuing headers.
func (e *Envelope) Posting() (p Posting, fault *Fault) {
	var faults [5]*Fault
	p.Queue, faults[0] = e.QueueName()
	p.Session, faults[1] = ReadSession(e.Header(Queuing, "Sequence"))
	p.Assurance, faults[2] = ReadAssurance(e.Header(Queuing, "Assurance"))
	if header := e.Header(Queuing, "ErrorQueueName"); header != nil {
		p.ErrorQueue, faults[3] = ReadQueueName(header)
	}
	if header := e.Header(Utility, "Expires"); header != nil {
		p.Expires, faults[4] = ReadTime(header)
	}
	p.Volatile = e.Header(Queuing, "Volatile") != nil
	return p, cmp.Or(faults[:]...)
}

// Note is what a stored message keeps of its SOAP headers, in Extra.SOAP.
type Note struct {
	// Number is its place in its session.
	Number            uint64
	Ordered, Volatile bool
	Assurance         Assurance
	// Transfer belongs to the transfer between queue managers.
	Transfer string
}

// NoteOf returns a message's note, which is zero for one from another door.
func NoteOf(msg *queueside.Message) Note {
	d := queueside.NewDecoder(msg.Extras().SOAP)
	return Note{Number: d.Uint(), Ordered: d.Bool(), Volatile: d.Bool(), Assurance: Assurance(min(d.Uint(), uint64(AssureDelivery))), Transfer: d.Text()}
}

// Attach makes this the message's note.
func (n Note) Attach(msg *queueside.Message) {
	if n == (Note{}) && msg.Extra == nil {
		return
	}
	var e queueside.Encoder
	e.Uint(n.Number)
	e.Bool(n.Ordered)
	e.Bool(n.Volatile)
	e.Uint(uint64(n.Assurance))
	e.Text(n.Transfer)
	extra := msg.Extras()
	extra.SOAP = e
	msg.Extra = &extra
}

// Unwrap returns the bytes and the content type in an element's WrappedXmlBase64.
func Unwrap(e *etree.Element) (body []byte, contentType string, fault *Fault) {
	wrapped := Queuing.Child(e, "WrappedXmlBase64")
	if wrapped == nil || len(wrapped.ChildElements()) > 0 {
		return nil, "", Invalid("There is no payload. Send it in base64, as the text of nq:ApplicationMessage/nq:WrappedXmlBase64.")
	}
	// The decoder skips only line ends, and base64Binary allows any white space.
	text := strings.ReplaceAll(strings.ReplaceAll(rawText(wrapped), " ", ""), "\t", "")
	body, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, "", Invalid("The payload cannot be decoded: %v. Send standard base64, with padding.", err)
	}
	return body, cmp.Or(Queuing.Attr(wrapped, "ContentType"), Unqualified.Attr(wrapped, "ContentType")), nil
}

// Wrap appends a WrappedXmlBase64 to an element, and returns that element.
func Wrap(e *etree.Element, body []byte, contentType string) *etree.Element {
	wrapped := Queuing.AddText(e, "WrappedXmlBase64", base64.StdEncoding.EncodeToString(body))
	Queuing.SetAttr(wrapped, "ContentType", cmp.Or(contentType, "application/octet-stream"))
	return e
}
