// Package soap tests the SOAP door of the real binary. Its client shares no code
// with the gateway, so that they cannot share a mistake.
package soap

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

const (
	soap11 = "http://schemas.xmlsoap.org/soap/envelope/"
	soap12 = "http://www.w3.org/2003/05/soap-envelope"
	wsa04  = "http://schemas.xmlsoap.org/ws/2004/08/addressing"
	wsa10  = "http://www.w3.org/2005/08/addressing"
	rm10   = "http://schemas.xmlsoap.org/ws/2005/02/rm"
	rm11   = "http://docs.oasis-open.org/ws-rx/wsrm/200702"
)

// versions are the namespaces that the prefixes s, wsa and wsrm stand for.
type versions struct{ soap, wsa, rm string }

var latest = versions{soap12, wsa10, rm11}

func (v versions) namespaces() [][2]string {
	return [][2]string{
		{"s", v.soap}, {"wsa", v.wsa}, {"wsrm", v.rm}, {"nq", "urn:txgate:queuing:1"},
		{"wsen", "http://schemas.xmlsoap.org/ws/2004/09/enumeration"},
		{"wscoor", "http://docs.oasis-open.org/ws-tx/wscoor/2006/06"},
		{"wsat", "http://docs.oasis-open.org/ws-tx/wsat/2006/06"},
		{"wsse", "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd"},
		{"wsu", "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-utility-1.0.xsd"},
	}
}

// action turns a name such as nq:Listen into its action.
func (v versions) action(name string) string {
	prefix, local, _ := strings.Cut(name, ":")
	for _, n := range v.namespaces() {
		if n[0] == prefix {
			return n[1] + "/" + local
		}
	}
	return name
}

func (v versions) anonymous() string {
	if v.wsa == wsa04 {
		return wsa04 + "/role/anonymous"
	}
	return wsa10 + "/anonymous"
}

func (v versions) contentType() string {
	if v.soap == soap11 {
		return "text/xml"
	}
	return "application/soap+xml"
}

func (v versions) envelope(headers, body string) string {
	var declarations strings.Builder
	for _, n := range v.namespaces() {
		fmt.Fprintf(&declarations, ` xmlns:%s="%s"`, n[0], n[1])
	}
	return "<s:Envelope" + declarations.String() + ">" + tag("s:Header", headers) + tag("s:Body", body) + "</s:Envelope>"
}

// tag writes an element. Its name may be followed by attributes.
func tag(start string, content ...any) string {
	name, _, _ := strings.Cut(start, " ")
	return "<" + start + ">" + fmt.Sprint(content...) + "</" + name + ">"
}

func endpoint(name, address string, more ...string) string {
	return tag(name, tag("wsa:Address", address), strings.Join(more, ""))
}

func newID() string { return "urn:example:" + rand.Text() }

// client is an application. Copy it to change its versions or its login.
type client struct {
	versions
	t      *testing.T
	url    string
	http   *http.Client
	header http.Header
}

func start(t *testing.T, config string) (*gatewaytest.Gateway, client) {
	t.Helper()
	t.Parallel()
	g := gatewaytest.Start(t, config)
	return g, newClient(t, g.URL("/soap"))
}

// eachStore is gatewaytest.EachStore for tests that call start.
func eachStore(t *testing.T, test func(t *testing.T, store string)) {
	t.Parallel()
	gatewaytest.EachStore(t, test)
}

func newClient(t *testing.T, url string) client {
	// A connection that is kept would be stale after a restart.
	transport := &http.Transport{DisableKeepAlives: true}
	return client{versions: latest, t: t, url: url, http: &http.Client{Transport: transport, Timeout: servertest.Patience}, header: http.Header{}}
}

func (c client) in(v versions) client { c.versions = v; return c }

func (c client) with(header, value string) client {
	c.header = c.header.Clone()
	c.header.Set(header, value)
	return c
}

func (c client) as(user, password string) client {
	return c.with("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user+":"+password)))
}

// eachVersion runs a subtest for each pair of SOAP and addressing versions.
func (c client) eachVersion(test func(c client, name string)) {
	for name, v := range map[string]versions{
		"soap11-wsa04": {soap11, wsa04, rm10}, "soap11-wsa10": {soap11, wsa10, rm11},
		"soap12-wsa04": {soap12, wsa04, rm11}, "soap12-wsa10": {soap12, wsa10, rm10},
	} {
		c.t.Run(name, func(t *testing.T) {
			sub := c.in(v)
			sub.t = t
			test(sub, name)
		})
	}
}

// message makes a request with a new MessageID, and a ReplyTo unless it has one.
func (c client) message(action, body string, headers ...string) string {
	all := tag(`wsa:Action s:mustUnderstand="1"`, c.action(action)) + tag("wsa:To", c.url) + tag("wsa:MessageID", newID()) + strings.Join(headers, "")
	if !strings.Contains(all, "<wsa:ReplyTo>") {
		all += endpoint("wsa:ReplyTo", c.anonymous())
	}
	return c.envelope(all, body)
}

func (c client) try(document string) (*reply, error) {
	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodPost, c.url, strings.NewReader(document))
	if err != nil {
		return nil, err
	}
	request.Header = c.header.Clone()
	request.Header.Set("Content-Type", cmp.Or(c.header.Get("Content-Type"), c.contentType()))
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	return &reply{document: readDocument(c.versions, string(data)), t: c.t, status: response.StatusCode, header: response.Header}, nil
}

func (c client) post(document string) *reply {
	c.t.Helper()
	r, err := c.try(document)
	if err != nil {
		c.t.Fatal(err)
	}
	return r
}

// later posts in the background, and returns what waits for the reply.
func (c client) later(document string) func() *reply {
	var r *reply
	failure := make(chan error, 1)
	go func() {
		var err error
		r, err = c.try(document)
		failure <- err
	}()
	return func() *reply {
		c.t.Helper()
		if err := <-failure; err != nil {
			c.t.Fatal(err)
		}
		return r
	}
}

func (c client) call(action, body string, headers ...string) *reply {
	c.t.Helper()
	return c.post(c.message(action, body, headers...))
}

func queueName(name string) string { return tag("nq:QueueName", name) }

func payload(body, contentType string) string {
	wrapped := tag(`nq:WrappedXmlBase64 nq:ContentType='`+contentType+`'`, base64.StdEncoding.EncodeToString([]byte(body)))
	return tag("nq:EnqueueMessage", tag("nq:ApplicationMessage", wrapped))
}

func session(id string, more ...string) string {
	return tag(`nq:Sequence Ordered="1"`, tag("nq:Identifier", id), strings.Join(more, ""))
}

func number(n int) string { return tag("nq:MessageNumber", n) }

const lastMessage = "<nq:LastMessage/>"

func (c client) enqueueMessage(queue, body string, headers ...string) string {
	return c.message("nq:EnqueueMessage", payload(body, "text/xml"), append(headers, queueName(queue))...)
}

func (c client) tryEnqueue(queue, body string, headers ...string) *reply {
	c.t.Helper()
	return c.post(c.enqueueMessage(queue, body, headers...))
}

func (c client) enqueue(queue, body string, headers ...string) {
	c.t.Helper()
	c.tryEnqueue(queue, body, headers...).is("nq:EnqueueMessageResponse")
}

func (c client) listen(queue, filter string, headers ...string) string {
	c.t.Helper()
	return c.call("nq:Listen", tag("nq:Listen", filter), append(headers, queueName(queue))...).is("nq:ListenResponse").text("nq:ListenResponse/nq:Identifier")
}

// The values of MaxTime. A request that may wait long must be answered sooner.
const noWait, longWait = "PT0S", "PT1H"

// patient is the part of a config that lets a longWait outlast the client.
const patient = "soap: {max_wait: 1h}\n"

func (c client) acceptMessage(queue, listener, wait string) string {
	return c.message("nq:Accept", tag("nq:Accept", tag("nq:Identifier", listener), tag("nq:MaxTime", wait)), queueName(queue))
}

func (c client) tryAccept(queue, listener, wait string) *reply {
	c.t.Helper()
	return c.post(c.acceptMessage(queue, listener, wait))
}

// accept opens a context on whatever a queue has.
func (c client) accept(queue string) string {
	c.t.Helper()
	return c.tryAccept(queue, c.listen(queue, ""), longWait).context()
}

func (c client) pullMessage(context, wait string, elements int, headers ...string) string {
	body := tag("wsen:Pull", tag("wsen:EnumerationContext", context), tag("wsen:MaxTime", wait), tag("wsen:MaxElements", elements))
	return c.message("wsen:Pull", body, headers...)
}

func (c client) pull(context string, elements int, headers ...string) *reply {
	c.t.Helper()
	return c.post(c.pullMessage(context, noWait, elements, headers...))
}

func (c client) release(context string) *reply {
	c.t.Helper()
	return c.call("wsen:Release", tag("wsen:Release", tag("wsen:EnumerationContext", context)))
}

func same(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got  %.300q\nwant %.300q", got, want)
	}
}
