package soap

import (
	"encoding/base64"
	"encoding/xml"
	"errors"
	"io"
	"maps"
	"net/http"
	"strings"
	"testing"
)

// element is one of a document, which is a list of them.
type element struct {
	// path has the tests' own prefixes, as in /s:Envelope/s:Body.
	path, text string
	attributes map[string]string
	scope      map[string]string
}

type document struct {
	versions
	raw      string
	elements []*element
	err      error
}

func (v versions) name(space, local string) string {
	for _, n := range v.namespaces() {
		if n[1] == space {
			return n[0] + ":" + local
		}
	}
	if space == "" {
		return local
	}
	return "{" + space + "}" + local
}

func readDocument(v versions, raw string) document {
	d, open := document{versions: v, raw: raw}, []*element{{scope: map[string]string{}}}
	for decoder := xml.NewDecoder(strings.NewReader(raw)); ; {
		token, err := decoder.Token()
		switch parent := open[len(open)-1]; token := token.(type) {
		case xml.StartElement:
			e := &element{path: parent.path + "/" + v.name(token.Name.Space, token.Name.Local), attributes: map[string]string{}, scope: maps.Clone(parent.scope)}
			for _, a := range token.Attr {
				if e.attributes[v.name(a.Name.Space, a.Name.Local)] = a.Value; a.Name.Space == "xmlns" {
					e.scope[a.Name.Local] = a.Value
				}
			}
			d.elements, open = append(d.elements, e), append(open, e)
		case xml.EndElement:
			open = open[:len(open)-1]
		case xml.CharData:
			parent.text += string(token)
		}
		if err != nil {
			if !errors.Is(err, io.EOF) {
				d.err = err
			}
			return d
		}
	}
}

// all returns the elements whose paths end so.
func (d document) all(path string) (found []*element) {
	for _, e := range d.elements {
		if strings.HasSuffix(e.path, "/"+path) {
			found = append(found, e)
		}
	}
	return found
}

func (d document) has(path string) bool { return len(d.all(path)) > 0 }

func (d document) first(path string) *element { return append(d.all(path), &element{})[0] }

func (d document) text(path string) string { return d.first(path).text }

// qname resolves a prefixed name where it stands.
func (d document) qname(at *element, text string) string {
	prefix, local, _ := strings.Cut(text, ":")
	return d.name(at.scope[prefix], local)
}

func (d document) code(path string) string { return d.qname(d.first(path), d.text(path)) }

// reply is an HTTP response, read in the versions of its request.
type reply struct {
	document
	t      *testing.T
	status int
	header http.Header
}

func (r *reply) require(ok bool, want string) *reply {
	r.t.Helper()
	if !ok {
		r.t.Fatalf("want %s, got HTTP %d:\n%.2000s", want, r.status, r.raw)
	}
	return r
}

func (r *reply) addressed(status int, action string) *reply {
	r.t.Helper()
	r.require(r.err == nil && r.status == status && r.text("s:Header/wsa:Action") == r.action(action), http.StatusText(status)+" with "+action)
	r.require(strings.HasPrefix(r.header.Get("Content-Type"), r.contentType()), r.contentType())
	return r.require(r.text("s:Header/wsa:To") == r.anonymous() && r.text("s:Header/wsa:MessageID") != "", "To and MessageID")
}

func (r *reply) is(action string) *reply {
	r.t.Helper()
	return r.addressed(http.StatusOK, action)
}

func (r *reply) empty() {
	r.t.Helper()
	r.require(r.status == http.StatusAccepted && r.raw == "", "an empty 202")
}

// fault requires a fault with the status and action that go with its codes, and
// with the given words in its reason.
func (r *reply) fault(code, subcode string, words ...string) *reply {
	r.t.Helper()
	status := http.StatusInternalServerError
	if r.soap == soap12 && code == "Sender" {
		status = http.StatusBadRequest
	}
	return r.faultWith(status, code, subcode, words...)
}

func (r *reply) faultWith(status int, code, subcode string, words ...string) *reply {
	r.t.Helper()
	action := "wsa:fault"
	prefix, _, _ := strings.Cut(subcode, ":")
	if prefix == "wsen" || prefix == "wscoor" || prefix == "wsat" || prefix == "wsrm" && r.rm == rm11 {
		action = prefix + ":fault"
	}
	reason := r.text("s:Fault/s:Reason/s:Text")
	switch {
	case r.soap == soap12:
		r.require(r.code("s:Code/s:Value") == "s:"+code && r.code("s:Subcode/s:Value") == subcode, code+" "+subcode)
	case subcode == "":
		subcode = "s:" + code
		fallthrough
	default:
		reason = r.text("s:Fault/faultstring")
		r.require(r.code("s:Fault/faultcode") == subcode, subcode)
		r.require(prefix != "wsrm" || r.code("s:Header/wsrm:SequenceFault/wsrm:FaultCode") == subcode, "a SequenceFault")
	}
	for _, word := range append(words, ". ") {
		r.require(strings.Contains(reason, word), "a cause and a remedy, with "+word)
	}
	return r.addressed(status, action)
}

func (r *reply) invalid(words ...string) *reply {
	r.t.Helper()
	return r.fault("Sender", "nq:InvalidMessage", words...)
}

func (r *reply) context() string {
	r.t.Helper()
	return r.is("nq:AcceptResponse").text("nq:AcceptResponse/wsen:EnumerationContext")
}

func (r *reply) bodies() (bodies []string) {
	r.t.Helper()
	for _, item := range r.is("wsen:PullResponse").all("wsen:Items/nq:ApplicationMessage/nq:WrappedXmlBase64") {
		body, err := base64.StdEncoding.DecodeString(item.text)
		r.require(err == nil, "base64")
		bodies = append(bodies, string(body))
	}
	return bodies
}

func (r *reply) gives(bodies ...string) *reply {
	r.t.Helper()
	same(r.t, r.bodies(), bodies...)
	return r
}

func (r *reply) ends() *reply {
	r.t.Helper()
	return r.require(r.has("wsen:PullResponse/wsen:EndOfSequence") && !r.has("wsen:EnumerationContext"), "EndOfSequence and no context")
}

func (r *reply) goesOn() *reply {
	r.t.Helper()
	return r.require(!r.has("wsen:EndOfSequence") && r.has("wsen:PullResponse/wsen:EnumerationContext"), "a context and no EndOfSequence")
}

// ranges returns the acknowledgement's, such as "1-3".
func (r *reply) ranges() string {
	var list []string
	for _, e := range r.all("s:Header/wsrm:SequenceAcknowledgement/wsrm:AcknowledgementRange") {
		list = append(list, e.attributes["Lower"]+"-"+e.attributes["Upper"])
	}
	return strings.Join(list, ",")
}

func (r *reply) acknowledges(ranges string) *reply {
	r.t.Helper()
	return r.require(r.ranges() == ranges, "the acknowledgement "+ranges)
}
