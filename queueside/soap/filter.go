package soap

import (
	"bytes"
	"errors"
	"fmt"
	"mime"
	"regexp"

	"github.com/antchfx/xmlquery"
	"github.com/antchfx/xpath"
	"github.com/beevik/etree"
)

const (
	// MaxFilterBytes bounds an expression, and the namespaces in its scope.
	MaxFilterBytes = 8 << 10
	// filterSteps bounds one evaluation, whose cost could otherwise be a high
	// power of the document's size.
	filterSteps = 10_000_000

	xpathDialect = "http://www.w3.org/TR/1999/REC-xpath-19991116"
)

var (
	errTooCostly = errors.New("it takes too many steps")

	// The library also has these functions of XPath 2.0, whose results can grow
	// without taking steps.
	unmetered = regexp.MustCompile(`\b(replace|string-join)[\s\pZ\v\x{85}]*\(`)
	literals  = regexp.MustCompile(`"[^"]*"|'[^']*'`)
)

// Filter is an XPath predicate on an application's message. The zero value has
// no expression.
type Filter struct {
	// XML is its element, with the namespaces that the expression may use.
	XML string
}

// ReadFilter reads and checks a Filter element. A nil one gives the zero value.
func ReadFilter(e *etree.Element) (Filter, *Fault) {
	if e == nil {
		return Filter{}, nil
	}
	f := Filter{XML: string(WriteXML(Lift(e)))}
	var err error
	switch dialect := Unqualified.Attr(e, "Dialect"); {
	case dialect != "" && dialect != xpathDialect:
		err = errors.New("its Dialect is unknown")
	case len(f.XML) > MaxFilterBytes:
		err = fmt.Errorf("it has more than %d bytes", MaxFilterBytes)
	case unmetered.MatchString(literals.ReplaceAllString(Text(e), "''")):
		err = errors.New("replace and string-join are not XPath 1.0")
	default:
		// Some faults show only when it runs.
		_, err = f.Matches([]byte("<trial/>"), "")
	}
	if err != nil {
		return f, Queuing.Fault("InvalidFilter", "The filter cannot be used: %.200v. Give an XPath 1.0 expression, and declare its prefixes.", err)
	}
	return f, nil
}

// Matches tests a message, with its root element as the context node. One that
// is not XML within the limits does not match.
func (f Filter) Matches(body []byte, contentType string) (matches bool, err error) {
	// The library reports errors of evaluation by panicking.
	defer func() {
		if cause := recover(); cause != nil {
			matches, err = false, fmt.Errorf("%v", cause)
		}
	}()
	expression, err := f.compile()
	if err != nil {
		return false, err
	}
	_, parameters, _ := mime.ParseMediaType(contentType)
	// Reading it our way first applies the limits, and settles the encoding.
	root, notXML := ReadXML(body, parameters["charset"])
	if notXML != nil {
		return false, nil
	}
	document, notXML := xmlquery.Parse(bytes.NewReader(WriteXML(root)))
	if notXML != nil {
		return false, nil
	}
	start := metered{NodeNavigator: xmlquery.CreateXPathNavigator(document), steps: new(int)}
	for start.MoveToChild(); start.NodeType() != xpath.ElementNode; {
		start.MoveToNext()
	}
	matches, _ = expression.Evaluate(start).(bool)
	return matches, nil
}

func (f Filter) compile() (*xpath.Expr, error) {
	e, err := ReadXML([]byte(f.XML), "")
	if err != nil {
		return nil, err
	}
	// The library ignores what follows an expression. No stray text fits both
	// kinds of bracket.
	if _, err := xpath.CompileWithNS("*["+Text(e)+"]", Scope(e)); err != nil {
		return nil, err
	}
	return xpath.CompileWithNS("boolean("+Text(e)+")", Scope(e))
}

// metered is a navigator that ends an evaluation after filterSteps.
type metered struct {
	*xmlquery.NodeNavigator
	steps *int
}

func (m metered) spend(steps int) bool {
	if *m.steps += steps; *m.steps > filterSteps {
		panic(errTooCostly)
	}
	return true
}

func (m metered) MoveToChild() bool    { return m.spend(1) && m.NodeNavigator.MoveToChild() }
func (m metered) MoveToParent() bool   { return m.spend(1) && m.NodeNavigator.MoveToParent() }
func (m metered) MoveToNext() bool     { return m.spend(1) && m.NodeNavigator.MoveToNext() }
func (m metered) MoveToPrevious() bool { return m.spend(1) && m.NodeNavigator.MoveToPrevious() }

func (m metered) MoveTo(other xpath.NodeNavigator) bool {
	to, ok := other.(metered)
	return ok && m.NodeNavigator.MoveTo(to.NodeNavigator)
}

func (m metered) Copy() xpath.NodeNavigator {
	m.spend(1)
	position := *m.NodeNavigator
	return metered{NodeNavigator: &position, steps: m.steps}
}

func (m metered) Value() string {
	const bytesPerStep = 16
	value := m.NodeNavigator.Value()
	m.spend(len(value) / bytesPerStep)
	if m.NodeType() == xpath.ElementNode || m.NodeType() == xpath.RootNode {
		m.spend(descendants(m.Current()))
	}
	return value
}

func descendants(node *xmlquery.Node) (count int) {
	for child := node.FirstChild; child != nil; child = child.NextSibling {
		count += 1 + descendants(child)
	}
	return count
}
