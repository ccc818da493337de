package soap

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"github.com/beevik/etree"
)

// RMVersions are the versions of WS-ReliableMessaging.
var RMVersions = [...]Namespace{RM11, RM10}

// Sequence is the header that gives a message its place in a reliable sequence.
type Sequence struct {
	// RM is RM10 or RM11.
	RM         Namespace
	Identifier string
	Number     uint64
	// Last closes the sequence, in RM10.
	Last bool
}

// Sequence returns the envelope's wsrm:Sequence, or nil if it has none.
func (e *Envelope) Sequence() (*Sequence, *Fault) {
	for _, rm := range RMVersions {
		header := e.Header(rm, "Sequence")
		if header == nil {
			continue
		}
		id, fault := ReadIdentifier(rm, header)
		if fault != nil {
			return nil, fault
		}
		number, err := parseNumber(rm.Text(header, "MessageNumber"))
		if errors.Is(err, strconv.ErrRange) {
			return nil, SequenceFault(rm, "MessageNumberRollover", id, "The MessageNumber is past 2^63-1. Create a new sequence.")
		}
		if err != nil || number == 0 {
			return nil, Invalid("wsrm:Sequence has no valid MessageNumber. Count from 1.")
		}
		return &Sequence{RM: rm, Identifier: id, Number: number, Last: rm.Child(header, "LastMessage") != nil}, nil
	}
	return nil, nil
}

// Element builds the header. Send it through Envelope.Mandatory.
func (s *Sequence) Element() *etree.Element {
	header := s.RM.Identified("Sequence", s.Identifier)
	s.RM.AddText(header, "MessageNumber", FormatNumber(s.Number))
	if s.Last {
		s.RM.Add(header, "LastMessage")
	}
	return header
}

// Identified makes an element whose first child is an Identifier.
func (n Namespace) Identified(local, identifier string) *etree.Element {
	e := n.New(local)
	n.AddText(e, "Identifier", identifier)
	return e
}

// ReadIdentifier returns the text of an element's Identifier.
func ReadIdentifier(space Namespace, e *etree.Element) (string, *Fault) {
	id := space.Text(e, "Identifier")
	if id == "" || len(id) > MaxURIBytes {
		return "", Invalid("%s is missing or too long. Give one of up to %d bytes.", space.Name("Identifier"), MaxURIBytes)
	}
	return id, nil
}

// SequenceFault makes a fault whose detail names a sequence.
func SequenceFault(rm Namespace, subcode, identifier, format string, args ...any) *Fault {
	return rm.Fault(subcode, format, args...).WithDetail(rm.NewText("Identifier", identifier))
}

// Range is the message numbers from Lower to Upper, inclusive.
type Range struct{ Lower, Upper uint64 }

// Ranges is a set of message numbers: ranges in order, with gaps between them.
type Ranges []Range

// With returns the set with more numbers in it. It may reuse the receiver.
func (r Ranges) With(more ...Range) Ranges {
	all := append(r, more...)
	slices.SortFunc(all, func(a, b Range) int { return cmp.Compare(a.Lower, b.Lower) })
	merged := all[:0]
	for _, next := range all {
		if n := len(merged); n > 0 && next.Lower <= merged[n-1].Upper+1 {
			merged[n-1].Upper = max(merged[n-1].Upper, next.Upper)
		} else {
			merged = append(merged, next)
		}
	}
	return merged
}

// Has reports whether a number is in the set.
func (r Ranges) Has(number uint64) bool {
	return slices.ContainsFunc(r, func(each Range) bool { return each.Lower <= number && number <= each.Upper })
}

// Next is the lowest number that is not in the set.
func (r Ranges) Next() uint64 {
	if len(r) == 0 || r[0].Lower > 1 {
		return 1
	}
	return r[0].Upper + 1
}

// Highest is the highest number in the set, or zero.
func (r Ranges) Highest() uint64 {
	if len(r) == 0 {
		return 0
	}
	return r[len(r)-1].Upper
}

// ReadRanges reads an element's AcknowledgementRange children.
func ReadRanges(rm Namespace, e *etree.Element) (Ranges, *Fault) {
	var list []Range
	for child := range rm.Children(e, "AcknowledgementRange") {
		lower, badLower := parseNumber(Unqualified.Attr(child, "Lower"))
		upper, badUpper := parseNumber(Unqualified.Attr(child, "Upper"))
		if badLower != nil || badUpper != nil || lower > upper {
			return nil, rm.Fault("InvalidAcknowledgement", "A range is not valid. Give numbers with Lower at most Upper.").WithDetail(child)
		}
		// WCF acknowledges nothing with the range from 0 to 0.
		if upper > 0 {
			list = append(list, Range{max(lower, 1), upper})
		}
	}
	return Ranges(nil).With(list...), nil
}

// Write appends the ranges to an element.
func (r Ranges) Write(rm Namespace, e *etree.Element) {
	for _, each := range r {
		child := rm.Add(e, "AcknowledgementRange")
		child.CreateAttr("Lower", FormatNumber(each.Lower))
		child.CreateAttr("Upper", FormatNumber(each.Upper))
	}
}

// Acknowledgement is the header that says what a sequence has received.
type Acknowledgement struct {
	RM         Namespace
	Identifier string
	Received   Ranges
	// Final says that the sequence is closed, in RM11.
	Final bool
}

// Element builds the header. RM10 cannot acknowledge nothing, and gives nil.
func (a *Acknowledgement) Element() *etree.Element {
	if a.RM == RM10 && len(a.Received) == 0 {
		return nil
	}
	header := a.RM.Identified("SequenceAcknowledgement", a.Identifier)
	if a.Received.Write(a.RM, header); len(a.Received) == 0 {
		a.RM.Add(header, "None")
	}
	if a.Final && a.RM == RM11 {
		a.RM.Add(header, "Final")
	}
	return header
}

// Acknowledgements returns the envelope's SequenceAcknowledgement headers.
func (e *Envelope) Acknowledgements() ([]Acknowledgement, *Fault) {
	var list []Acknowledgement
	for _, header := range e.Headers {
		for _, rm := range RMVersions {
			if !rm.Is(header, "SequenceAcknowledgement") {
				continue
			}
			id, badID := ReadIdentifier(rm, header)
			received, badRange := ReadRanges(rm, header)
			if fault := cmp.Or(badID, badRange); fault != nil {
				return nil, fault
			}
			list = append(list, Acknowledgement{RM: rm, Identifier: id, Received: received, Final: rm.Child(header, "Final") != nil})
		}
	}
	return list, nil
}
