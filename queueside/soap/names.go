// Package soap reads and writes the messages of the SOAP queuing interface:
// envelopes, addressing, faults, reliable messaging and the queuing headers. It
// also has the client that sends them. The door that serves them is gateway/soap.
package soap

import (
	"iter"

	"github.com/beevik/etree"
)

// Namespace is an XML namespace. Its methods find elements by URI, never by
// prefix, and take a nil element as one with nothing in it.
type Namespace string

// The namespaces. Those of SOAP, addressing and reliable messaging also stand
// for their versions.
const (
	Queuing      Namespace = "urn:txgate:queuing:1"
	SOAP11       Namespace = "http://schemas.xmlsoap.org/soap/envelope/"
	SOAP12       Namespace = "http://www.w3.org/2003/05/soap-envelope"
	Addressing04 Namespace = "http://schemas.xmlsoap.org/ws/2004/08/addressing"
	Addressing10 Namespace = "http://www.w3.org/2005/08/addressing"
	RM10         Namespace = "http://schemas.xmlsoap.org/ws/2005/02/rm"
	RM11         Namespace = "http://docs.oasis-open.org/ws-rx/wsrm/200702"
	Enumeration  Namespace = "http://schemas.xmlsoap.org/ws/2004/09/enumeration"
	Coordination Namespace = "http://docs.oasis-open.org/ws-tx/wscoor/2006/06"
	Atomic       Namespace = "http://docs.oasis-open.org/ws-tx/wsat/2006/06"
	Security     Namespace = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd"
	Utility      Namespace = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-utility-1.0.xsd"
)

var prefixes = map[Namespace]string{
	Queuing: "nq", SOAP11: "s11", SOAP12: "s", Addressing04: "wsa", Addressing10: "wsa", RM10: "wsrm", RM11: "wsrm",
	Enumeration: "wsen", Coordination: "wscoor", Atomic: "wsat", Security: "wsse", Utility: "wsu",
}

func (n Namespace) prefix() string {
	if prefix, known := prefixes[n]; known {
		return prefix
	}
	return "ns"
}

// Name is the name of an element, or a fault's code.
type Name struct {
	Space Namespace
	Local string
}

// NameOf returns an element's name.
func NameOf(e *etree.Element) Name { return Name{Namespace(e.NamespaceURI()), e.Tag} }

// String gives the name with its usual prefix.
func (n Name) String() string {
	if _, known := prefixes[n.Space]; known {
		return n.Space.prefix() + ":" + n.Local
	}
	return "{" + string(n.Space) + "}" + n.Local
}

// Name returns a name in the namespace.
func (n Namespace) Name(local string) Name { return Name{n, local} }

// Action returns the action of the namespace's message of that name.
func (n Namespace) Action(message string) string { return string(n) + "/" + message }

// Is reports whether the element has that name.
func (n Namespace) Is(e *etree.Element, local string) bool {
	return e != nil && e.Tag == local && e.NamespaceURI() == string(n)
}

// Children yields the children of that name.
func (n Namespace) Children(parent *etree.Element, local string) iter.Seq[*etree.Element] {
	return func(yield func(*etree.Element) bool) {
		if parent == nil {
			return
		}
		for _, token := range parent.Child {
			if child, ok := token.(*etree.Element); ok && n.Is(child, local) && !yield(child) {
				return
			}
		}
	}
}

// Child returns the first child of that name, or nil.
func (n Namespace) Child(parent *etree.Element, local string) *etree.Element {
	for child := range n.Children(parent, local) {
		return child
	}
	return nil
}

// Text returns the trimmed text of the first child of that name.
func (n Namespace) Text(parent *etree.Element, local string) string {
	return Text(n.Child(parent, local))
}

// Attr returns the trimmed value of an attribute. The empty namespace has those
// without a prefix.
func (n Namespace) Attr(e *etree.Element, local string) string {
	if e == nil {
		return ""
	}
	for i := range e.Attr {
		if a := &e.Attr[i]; a.Key == local && a.Space != "xmlns" && a.NamespaceURI() == string(n) {
			return trim(a.Value)
		}
	}
	return ""
}

// Unqualified is the namespace of attributes and elements that have none.
const Unqualified Namespace = ""

// New makes an element that declares its own namespace.
func (n Namespace) New(local string) *etree.Element { return n.qualify(etree.NewElement(local)) }

// NewText makes an element that holds text.
func (n Namespace) NewText(local, text string) *etree.Element {
	e := n.New(local)
	e.CreateText(text)
	return e
}

// Add appends a new child, and returns it.
func (n Namespace) Add(parent *etree.Element, local string) *etree.Element {
	return n.qualify(parent.CreateElement(local))
}

// AddText appends a new child that holds text, and returns it.
func (n Namespace) AddText(parent *etree.Element, local, text string) *etree.Element {
	e := n.Add(parent, local)
	e.CreateText(text)
	return e
}

// SetAttr gives an element an attribute of the namespace.
func (n Namespace) SetAttr(e *etree.Element, local, value string) {
	e.CreateAttr(n.declare(e)+":"+local, value)
}

func (n Namespace) qualify(e *etree.Element) *etree.Element {
	e.Space = n.declare(e)
	return e
}

// declare returns a prefix that stands for the namespace at an element.
func (n Namespace) declare(e *etree.Element) string {
	for prefix := n.prefix(); ; prefix += "_" {
		switch lookUp(e, prefix) {
		case n:
			return prefix
		case "":
			e.CreateAttr("xmlns:"+prefix, string(n))
			return prefix
		}
	}
}

// lookUp returns the namespace that a prefix stands for at an element.
func lookUp(e *etree.Element, prefix string) Namespace {
	for ; e != nil; e = e.Parent() {
		for i := range e.Attr {
			if declared, ok := declares(&e.Attr[i]); ok && declared == prefix {
				return Namespace(e.Attr[i].Value)
			}
		}
	}
	return ""
}

// declares returns the prefix, empty for the default, that an attribute declares.
func declares(a *etree.Attr) (prefix string, ok bool) {
	if a.Space == "xmlns" {
		return a.Key, true
	}
	return "", a.Space == "" && a.Key == "xmlns"
}

// Scope returns the namespace of each prefix that is declared at an element.
func Scope(e *etree.Element) map[string]string {
	scope := map[string]string{}
	for ; e != nil; e = e.Parent() {
		for i := range e.Attr {
			prefix, ok := declares(&e.Attr[i])
			if _, hidden := scope[prefix]; ok && !hidden {
				scope[prefix] = e.Attr[i].Value
			}
		}
	}
	return scope
}
