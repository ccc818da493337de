package transfer

import (
	"cmp"
	"strconv"

	"github.com/beevik/etree"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/soap"
)

// Expired is the code of a transaction that expired on its way.
const Expired queueside.Code = "MESSAGE_EXPIRED"

// Acknowledgement says that a transfer was queued or consumed, or why not.
type Acknowledgement struct {
	// Stage is AssureTransfer or AssureDelivery.
	Stage     soap.Assurance
	MessageID string
	// Fault makes it negative. For a parcel it refuses the rest of the attempt.
	Fault *soap.Fault
	// Outcome is set in the transfer acknowledgement of a parcel that was read.
	Outcome *Outcome
	// Path is the hops that it has yet to go back through.
	Path Path
}

// Span is an attempt's messages from From up to, but not including, To.
type Span struct{ From, To int64 }

// Has reports whether a message is in the span.
func (s Span) Has(message int64) bool { return s.From <= message && message < s.To }

// Refused refuses the transactions that begin in its span.
type Refused struct {
	Span
	Refusal queueside.Refusal
}

// Outcome is what became of some of an attempt.
type Outcome struct {
	// Span has whole transactions, which were committed unless they were refused.
	Span
	// Refused is in order.
	Refused []Refused
	// Next is where the receiver goes on, unless it has Stopped taking the attempt.
	Next    Position
	Stopped bool
}

// Refuse adds the refusal of messages that follow those refused so far.
func (o *Outcome) Refuse(span Span, refusal *queueside.Refusal) {
	if n := len(o.Refused) - 1; n >= 0 && o.Refused[n].To == span.From && o.Refused[n].Refusal == *refusal {
		o.Refused[n].To = span.To
	} else {
		o.Refused = append(o.Refused, Refused{span, *refusal})
	}
}

// refusals returns a function that gives the refusal of each message, if it is
// asked in order.
func (o *Outcome) refusals() func(message int64) *queueside.Refusal {
	rest := o.Refused
	return func(message int64) *queueside.Refusal {
		for len(rest) > 0 && rest[0].To <= message {
			rest = rest[1:]
		}
		if len(rest) > 0 && rest[0].Has(message) {
			return &rest[0].Refusal
		}
		return nil
	}
}

// Element builds the header.
func (a *Acknowledgement) Element() *etree.Element {
	e := nq.New("Acknowledgement")
	nq.AddText(e, "Stage", a.Stage.String())
	nq.AddText(e, "MessageID", a.MessageID)
	if a.Fault != nil {
		e.AddChild(a.Fault.Element(soap.SOAP12))
	}
	if o := a.Outcome; o != nil {
		outcome := o.write(nq.Add(e, "Outcome"))
		setNumber(outcome, "Message", o.Next.Message)
		setNumber(outcome, "Offset", o.Next.Offset)
		outcome.CreateAttr("Stopped", strconv.FormatBool(o.Stopped))
		for _, r := range o.Refused {
			r.write(nq.AddText(outcome, "Refused", r.Refusal.Reason)).CreateAttr("Code", string(r.Refusal.Code))
		}
	}
	if len(a.Path) > 0 {
		e.AddChild(a.Path.Element())
	}
	return e
}

func (s Span) write(e *etree.Element) *etree.Element {
	setNumber(e, "From", s.From)
	setNumber(e, "To", s.To)
	return e
}

func setNumber(e *etree.Element, name string, n int64) { e.CreateAttr(name, strconv.FormatInt(n, 10)) }

// ReadAcknowledgement reads an nq:Acknowledgement.
func ReadAcknowledgement(e *etree.Element) (*Acknowledgement, *soap.Fault) {
	a := &Acknowledgement{MessageID: nq.Text(e, "MessageID"), Fault: soap.ReadFault(soap.SOAP12.Child(e, "Fault"))}
	if a.MessageID == "" {
		return nil, soap.Invalid("The acknowledgement names no transfer. Add nq:MessageID.")
	}
	var badStage, badPath, badNumber *soap.Fault
	a.Stage, badStage = soap.ReadAssurance(nq.Child(e, "Stage"))
	a.Path, badPath = ReadPath(nq.Child(e, "Path"))
	number := func(e *etree.Element, name string) int64 {
		n, err := strconv.ParseUint(soap.Unqualified.Attr(e, name), 10, 48)
		if err != nil {
			badNumber = soap.Invalid("%s has no valid %s. Give a whole number.", e.Tag, name)
		}
		return int64(n)
	}
	span := func(e *etree.Element) Span { return Span{number(e, "From"), number(e, "To")} }
	if outcome := nq.Child(e, "Outcome"); outcome != nil {
		a.Outcome = &Outcome{
			Span: span(outcome), Next: Position{number(outcome, "Message"), number(outcome, "Offset")},
			Stopped: soap.Unqualified.Attr(outcome, "Stopped") == "true",
		}
		for r := range nq.Children(outcome, "Refused") {
			refusal := queueside.Refusal{Code: queueside.Code(soap.Unqualified.Attr(r, "Code")), Reason: soap.Text(r)}
			a.Outcome.Refused = append(a.Outcome.Refused, Refused{span(r), refusal})
		}
	}
	return a, cmp.Or(badStage, badPath, badNumber)
}

// FaultOf is the fault of a refusal, with the device protocol's code as its detail.
func FaultOf(refusal *queueside.Refusal) *soap.Fault {
	switch {
	case refusal == nil:
		return nil
	case refusal.Code == Expired:
		return nq.Fault("MessageExpired", "%s", refusal.Reason)
	}
	return soap.Refused(refusal).WithDetail(nq.NewText("Code", string(refusal.Code)))
}

// refusalIn returns the refusal that FaultOf was given, or nil for another fault.
func refusalIn(fault *soap.Fault) *queueside.Refusal {
	for _, detail := range fault.Detail {
		if nq.Is(detail, "Code") {
			return &queueside.Refusal{Code: queueside.Code(soap.Text(detail)), Reason: fault.Reason}
		}
	}
	return nil
}
