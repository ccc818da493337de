package soap

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/beevik/etree"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The bounds of a document, besides its size. Payloads travel as base64, so
// none of them counts an application's own XML.
const (
	// MaxDepth bounds the nesting of elements.
	MaxDepth = 64
	// MaxMarks bounds the characters < and =, and so the tags and attributes,
	// each of which takes far more memory than it took bytes.
	MaxMarks = 200_000
	// MaxAttributes bounds those of one element.
	MaxAttributes = 128
)

// ReadXML returns the root of a document. Its encoding is that of its byte
// order mark, else the given charset, else its declaration (RFC 7303, 3.2).
func ReadXML(data []byte, charset string) (*etree.Element, error) {
	doc := etree.NewDocument()
	doc.ReadSettings = etree.ReadSettings{MaxDepth: MaxDepth, PreserveDuplicateAttrs: true}
	if marked := len(data) > 0 && data[0] >= 0xef; marked || charset != "" {
		var err error
		if data, err = toUTF8(data, charset, marked); err != nil {
			return nil, err
		}
	} else {
		doc.ReadSettings.CharsetReader = readCharset
	}
	if CountMarks(data) > MaxMarks {
		return nil, fmt.Errorf("it has more than %d tags and attributes", MaxMarks)
	}
	err := doc.ReadFromBytes(data)
	// What was read before an error is checked first: a DTD is the cause of the
	// unknown entity that follows it.
	if fault := checkTree(&doc.Element); fault != nil {
		return nil, fault
	}
	switch {
	case errors.Is(err, etree.ErrMaxDepth):
		return nil, fmt.Errorf("its elements nest more than %d deep", MaxDepth)
	case errors.Is(err, etree.ErrXML):
		return nil, errors.New("an end tag is missing or does not match")
	case err != nil:
		return nil, err
	}
	return onlyRoot(doc)
}

// CountMarks counts what MaxMarks bounds.
func CountMarks(data []byte) int {
	return bytes.Count(data, []byte("<")) + bytes.Count(data, []byte("="))
}

func findCharset(name string) (encoding.Encoding, error) {
	found, err := ianaindex.IANA.Encoding(name)
	if err != nil || found == nil {
		return nil, fmt.Errorf("its encoding %.40q is unknown", name)
	}
	return found, nil
}

func readCharset(name string, input io.Reader) (io.Reader, error) {
	found, err := findCharset(name)
	if err != nil {
		return nil, err
	}
	return found.NewDecoder().Reader(input), nil
}

func toUTF8(data []byte, charset string, marked bool) ([]byte, error) {
	unmarked := encoding.Nop
	if charset != "" && !strings.EqualFold(charset, "utf-8") {
		var err error
		if unmarked, err = findCharset(charset); err != nil {
			return nil, err
		}
	} else if !marked {
		return data, nil
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(unmarked.NewDecoder()), data)
	return data, err
}

// checkTree finds what etree lets through.
func checkTree(e *etree.Element) error {
	if len(e.Attr) > MaxAttributes {
		return fmt.Errorf("an element has more than %d attributes", MaxAttributes)
	}
	for i, a := range e.Attr {
		if slices.ContainsFunc(e.Attr[:i], func(b etree.Attr) bool { return a.Key == b.Key && a.Space == b.Space }) {
			return fmt.Errorf("the attribute %.40q is repeated", a.FullKey())
		}
	}
	for _, token := range e.Child {
		switch token := token.(type) {
		case *etree.Directive:
			return errors.New("it has a DTD, which SOAP forbids")
		case *etree.Element:
			if err := checkTree(token); err != nil {
				return err
			}
		}
	}
	return nil
}

func onlyRoot(doc *etree.Document) (*etree.Element, error) {
	roots := doc.ChildElements()
	if len(roots) != 1 || Text(&doc.Element) != "" {
		return nil, errors.New("it is not exactly one element")
	}
	return roots[0], nil
}

// The canonical escapes keep tabs and line ends from being normalised away.
var writeSettings = etree.WriteSettings{CanonicalText: true, CanonicalAttrVal: true}

// WriteXML serialises an element. One from a document needs Lift first.
func WriteXML(e *etree.Element) []byte {
	const usualReply = 768
	out := bytes.NewBuffer(make([]byte, 0, usualReply))
	e.WriteTo(out, &writeSettings)
	return out.Bytes()
}

// Lift copies an element, with the namespaces that it inherits.
func Lift(e *etree.Element) *etree.Element {
	lifted, scope := e.Copy(), Scope(e)
	for _, prefix := range slices.Sorted(maps.Keys(scope)) {
		lifted.CreateAttr(strings.TrimSuffix("xmlns:"+prefix, ":"), scope[prefix])
	}
	return lifted
}

// Text returns an element's own text, trimmed. A nil element has none.
func Text(e *etree.Element) string { return trim(rawText(e)) }

func rawText(e *etree.Element) string {
	if e == nil {
		return ""
	}
	pieces := make([]string, 0, 1)
	for _, token := range e.Child {
		if data, ok := token.(*etree.CharData); ok {
			pieces = append(pieces, data.Data)
		}
	}
	return strings.Join(pieces, "")
}

func trim(text string) string { return strings.Trim(text, " \t\r\n") }
