package transfer_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/txgate/txgate/queueside/servertest"
)

// These tests write their XML themselves, as another queue manager would.
const (
	nq         = "urn:txgate:queuing:1"
	wsrm       = "http://docs.oasis-open.org/ws-rx/wsrm/200702"
	anonymous  = "http://www.w3.org/2005/08/addressing/anonymous"
	namespaces = ` xmlns:s="http://www.w3.org/2003/05/soap-envelope" xmlns:a="http://www.w3.org/2005/08/addressing" xmlns:nq="` + nq + `" xmlns:r="` + wsrm +
		`" xmlns:u="http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-utility-1.0.xsd"`
)

var messages atomic.Int64

func newID() string { return fmt.Sprint("urn:test:", messages.Add(1)) }

func header(to, action, id, more string) string {
	return fmt.Sprintf(`<s:Header%s><a:Action>%s</a:Action><a:To>%s</a:To><a:MessageID>%s</a:MessageID>%s</s:Header>`, namespaces, action, to, id, more)
}

func wrapped(name, text string) string {
	return fmt.Sprintf(`<nq:%s><nq:WrappedXmlBase64 nq:ContentType="text/plain">%s</nq:WrappedXmlBase64></nq:%[1]s>`, name, base64.StdEncoding.EncodeToString([]byte(text)))
}

// payload is empty for an empty body.
func payload(body string) string {
	if body == "" {
		return ""
	}
	return wrapped("ApplicationMessage", body)
}

// post requires each text in the answer, or its absence if it begins with "!".
func post(t *testing.T, url, header, body string, texts ...string) string {
	t.Helper()
	response, err := http.Post(url, "application/soap+xml", strings.NewReader("<s:Envelope"+namespaces+">"+header+"<s:Body>"+body+"</s:Body></s:Envelope>"))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	require(t, string(answer), texts...)
	return string(answer)
}

func require(t *testing.T, document string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if bare, absent := strings.CutPrefix(text, "!"); strings.Contains(document, bare) == absent {
			t.Fatalf("want %s in:\n%s", text, document)
		}
	}
}

func enqueue(t *testing.T, n *node, headers, body string) {
	t.Helper()
	post(t, n.URL("/soap"), header(n.address(), nq+"/EnqueueMessage", newID(), headers), "<nq:EnqueueMessage>"+payload(body)+"</nq:EnqueueMessage>", "EnqueueMessageResponse")
}

func queue(name string) string { return "<nq:QueueName>" + name + "</nq:QueueName>" }

func expires(in time.Duration) string {
	return "<u:Expires>" + time.Now().Add(in).UTC().Format(time.RFC3339Nano) + "</u:Expires>"
}

func service(address string) string {
	return "<nq:ErrorService><a:Address>" + address + "</a:Address><a:ReferenceParameters><k xmlns='urn:k'>key</k></a:ReferenceParameters></nq:ErrorService>"
}

func session(name string, number int, more string) string {
	return fmt.Sprintf(`<nq:Sequence Ordered="1"><nq:Identifier>%s</nq:Identifier><nq:MessageNumber>%d</nq:MessageNumber>%s</nq:Sequence>`, name, number, more)
}

// errorService refuses every other request, and passes on the rest.
func errorService(t *testing.T) (address string, next func() string) {
	var requests atomic.Int64
	accepted := make(chan string, 100)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if requests.Add(1)%2 == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		accepted <- string(body)
		w.WriteHeader(http.StatusAccepted)
	}))
	t.Cleanup(server.Close)
	return server.URL + "/acks", func() string {
		t.Helper()
		select {
		case body := <-accepted:
			return body
		case <-time.After(servertest.Patience / 2):
			t.Fatal("no acknowledgement came")
			return ""
		}
	}
}

func TestAnotherManagerTransfersDirectly(t *testing.T) {
	t.Parallel()
	acks, nextAck := errorService(t)
	hub := startHub(t, fmt.Sprintf("soap: {allow: [%q]}\n", acks))
	url, back := hub.login("edge1"), hub.Device("back")
	created := post(t, url, header(hub.address(), wsrm+"/CreateSequence", newID(), ""), "<r:CreateSequence><r:AcksTo><a:Address>"+anonymous+"</a:Address></r:AcksTo></r:CreateSequence>")
	id := regexp.MustCompile(`Identifier>([^<]+)`).FindStringSubmatch(created)[1]
	number := 0
	resend := func(headers, body string, texts ...string) {
		t.Helper()
		headers += fmt.Sprintf("<r:Sequence><r:Identifier>%s</r:Identifier><r:MessageNumber>%d</r:MessageNumber></r:Sequence>", id, number)
		post(t, url, header(hub.address(), nq+"/TransferMessage", fmt.Sprint("urn:n:", number), headers), "<nq:TransferMessage>"+payload(body)+"</nq:TransferMessage>",
			append(texts, fmt.Sprintf(`Lower="1" Upper="%d"`, number))...)
	}
	send := func(headers, body string, texts ...string) {
		t.Helper()
		number++
		resend(headers, body, texts...)
		resend(headers, body, texts...)
	}
	post(t, url, header(hub.address(), nq+"/TransferMessage", newID(), queue("hub.a")), "<nq:TransferMessage>"+payload("x")+"</nq:TransferMessage>", "WSRMRequired")

	send(queue("hub.a")+expires(time.Hour), "one", "Stage>transfer<", "urn:n:1", "!Fault")
	expect(t, back, "hub.a", "one", "from=edge1 type=text/plain")
	send(queue("hub.private"), "x", "AccessDenied", "Stage>transfer<")
	send(queue("lost.a"), "x", "NoSuchQueue", "Stage>transfer<")
	send(queue("hub.a")+expires(-time.Second), "x", "MessageExpired", "Stage>transfer<")
	send(queue("hub.a")+service("http://elsewhere.invalid/")+"<nq:Assurance>delivery</nq:Assurance>", "x", "DestinationUnreachable")
	send("<nq:Parcel/>", "no parcel", "InvalidMessage")

	for _, space := range []string{"r", "u"} {
		cancel := fmt.Sprintf(`<nq:CancelTransfer><%s:Identifier>%s</%[1]s:Identifier><r:AcknowledgementRange Lower="%[3]d" Upper="%d"/></nq:CancelTransfer>`, space, id, number+1, number+2)
		number += 2
		post(t, hub.login("bob"), header(hub.address(), nq+"/CancelTransfer", newID(), queue("hub.a")), cancel, "UnknownSequence")
		post(t, url, header(hub.address(), nq+"/CancelTransfer", newID(), queue("hub.a")), cancel, fmt.Sprintf(`Upper="%d"`, number))
		resend(queue("hub.a"), "cancelled")
	}

	// An ordered session waits behind its gaps, across a crash, until they are closed.
	send(queue("hub.a")+session("s", 4, "<nq:LastMessage/>"), "s4", "!Fault")
	send(queue("hub.a")+session("s", 3, ""), "s3", "!Fault")
	send(queue("hub.a")+session("s", 1, ""), "s1", "!Fault")
	send(queue("hub.a")+session("s", 1, ""), "s1 again", "!Fault")
	expectOnly(t, back, "hub.a", "s1")
	hub.Restart()
	back = hub.Device("back")
	http.DefaultClient.CloseIdleConnections()
	send(queue("hub.a")+session("s", 2, "")+expires(-time.Hour), "", "!Fault")
	expect(t, back, "hub.a", "s3", "session=s deliveries=1")
	expect(t, back, "hub.a", "s4", "session=s end=true")

	send(queue("hub.a")+service(acks)+"<nq:Assurance>delivery</nq:Assurance>", "read", "!Fault")
	expectOnly(t, back, "hub.a", "read")
	require(t, nextAck(), nq+"/Acknowledgement", "Stage>delivery<", fmt.Sprint(">urn:n:", number, "<"), ">key</k>", "!Fault")
	send(queue("hub.a")+service(acks)+expires(2*time.Second)+"<nq:Assurance>delivery</nq:Assurance>", "unread", "!Fault")
	require(t, nextAck(), "Stage>delivery<", "MessageExpired", ">hub.a</nq:QueueName>")
}

func TestAnotherManagerTransfersThroughAForwarder(t *testing.T) {
	t.Parallel()
	// The way back is a route too: the hub, the forwarder, and then the sender.
	forwards := make(chan string, 100)
	sender := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		action, content := regexp.MustCompile(`Action>([^<]+)`).FindSubmatch(body)[1], ""
		headers := regexp.MustCompile(`application/xml">([^<]+)`).FindAllSubmatch(body, -1)
		for _, found := range headers {
			inner, _ := base64.StdEncoding.DecodeString(string(found[1]))
			forwards <- string(inner)
		}
		switch string(action) {
		case nq + "/ForwardBundle":
			content = fmt.Sprintf("<nq:ForwardBundleResponse><nq:Taken>%d</nq:Taken></nq:ForwardBundleResponse>", len(headers))
		case nq + "/Collect":
			action = []byte("none")
		}
		w.Header().Set("Content-Type", "application/soap+xml")
		fmt.Fprintf(w, "<s:Envelope%s>%s<s:Body>%s</s:Body></s:Envelope>", namespaces, header(anonymous, string(action)+"Response", newID(), ""), content)
	}))
	t.Cleanup(sender.Close)
	home, hub, relay := sender.URL+"/soap", newNode(t), newNode(t)
	hub.start(hubConfig + fmt.Sprintf("routes:\n  home: {to: [%q], url: %q, users: [relay]}\n", home, relay.login("relay")))
	relay.start(relayConfig(hub.address(), hub) + fmt.Sprintf("  home: {to: [%q], url: %[1]q, users: [relay]}\n", home))
	forward := func(id, outer, headers, body string, texts ...string) {
		t.Helper()
		inner := header(hub.address(), nq+"/TransferMessage", id, headers+service(home))
		post(t, relay.login("edge1"), header(hub.address(), nq+"/ForwardMessage", newID(), outer),
			"<nq:ForwardMessage>"+wrapped("TransferHeader", inner)+payload(body)+"</nq:ForwardMessage>", texts...)
	}
	expectAck := func(texts ...string) {
		t.Helper()
		select {
		case ack := <-forwards:
			require(t, ack, append(texts, nq+"/Acknowledgement")...)
		case <-time.After(servertest.Patience / 2):
			t.Fatal("no acknowledgement came")
		}
	}
	for range 2 {
		forward("urn:f:1", "<nq:Volatile/>", queue("hub.a")+expires(time.Hour)+"<nq:Assurance>delivery</nq:Assurance>", "once", "ForwardMessageResponse")
		expectAck("Stage>transfer<", "urn:f:1", "!Fault")
		forward("urn:f:2", "", queue("lost.a"), "x", "ForwardMessageResponse")
		expectAck("Stage>transfer<", "urn:f:2", "NoSuchQueue")
	}
	back := hub.Device("back")
	expect(t, back, "hub.a", "once", "from=relay/edge1")
	expectAck("Stage>delivery<", "urn:f:1", "!Fault")

	// A path that the sender makes up takes rights away, and gives none.
	forward("urn:f:3", `<nq:Path><nq:Hop User="root"/><nq:Hop User="relay"/></nq:Path>`, queue("hub.private"), "x", "ForwardMessageResponse")
	expectAck("urn:f:3", "AccessDenied")
	forward("urn:f:4", "<nq:Path>"+strings.Repeat(`<nq:Hop User="a"/>`, 17)+"</nq:Path>", queue("hub.a"), "x", "DestinationUnreachable", "loop")
	post(t, relay.login("edge1"), header(hub.address(), nq+"/ForwardMessage", newID(), ""), "<nq:ForwardMessage>"+wrapped("TransferHeader", "<a")+"</nq:ForwardMessage>", "InvalidMessage")
	expectOnly(t, back, "hub.a")
}
