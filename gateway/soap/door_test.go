package soap

import (
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/gateway"
	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/manager/managertest"
	"github.com/txgate/txgate/queueside/soap"
)

// These tests call the handler, for what the binary's tests cannot arrange: a
// client on another machine, the default ports, and the passing of weeks.

type rig struct {
	*managertest.Rig
	t    testing.TB
	door *Door
}

// newRig takes the empty config as none at all.
func newRig(t testing.TB, yaml string) *rig {
	r := &rig{t: t}
	r.Rig = managertest.Start(t, yaml+"\ndata: data", func(m *managertest.Rig) {
		if yaml == "" {
			*m.Config = *configs.Default()
		}
		authority, err := access.New(m.Config)
		if err == nil {
			r.door, err = New(gateway.New(m.Config, authority, m.Manager, slog.New(slog.DiscardHandler)))
		}
		if err != nil {
			t.Fatal(err)
		}
	})
	t.Cleanup(r.door.Close)
	return r
}

func envelope(action, headers, body string) string {
	return fmt.Sprintf(`<s:Envelope xmlns:s=%q xmlns:a=%q xmlns:nq=%q xmlns:rm=%q xmlns:en=%q xmlns:se=%q xmlns:co=%q><s:Header>`+
		`<a:Action>%s</a:Action><a:MessageID>%s</a:MessageID><nq:QueueName>q</nq:QueueName>%s</s:Header><s:Body>%s</s:Body></s:Envelope>`,
		soap.SOAP12, soap.Addressing10, nq, soap.RM11, wsen, soap.Security, wscoor, action, soap.NewURI(), headers, body)
}

func enqueue(headers string) string {
	return envelope(nq.Action("EnqueueMessage"), headers,
		`<nq:EnqueueMessage><nq:ApplicationMessage><nq:WrappedXmlBase64 nq:ContentType="text/xml">PGEvPg==</nq:WrappedXmlBase64></nq:ApplicationMessage></nq:EnqueueMessage>`)
}

func pull(context, headers string) string {
	return envelope(wsen.Action("Pull"), headers, "<en:Pull><en:EnumerationContext>"+context+"</en:EnumerationContext><en:MaxTime>PT0S</en:MaxTime></en:Pull>")
}

func numbered(sequence string, number int) string {
	return fmt.Sprintf("<rm:Sequence><rm:Identifier>%s</rm:Identifier><rm:MessageNumber>%d</rm:MessageNumber></rm:Sequence>", sequence, number)
}

var createSequence = envelope(soap.RM11.Action("CreateSequence"), "",
	"<rm:CreateSequence><rm:AcksTo><a:Address>"+soap.Anonymous(soap.Addressing10).Address+"</a:Address></rm:AcksTo></rm:CreateSequence>")

func newRequest(body io.Reader) *http.Request {
	request := httptest.NewRequest(http.MethodPost, "http://localhost:8080/soap", body)
	request.RemoteAddr = "127.0.0.1:50000"
	request.Header.Set("Content-Type", "application/soap+xml")
	return request
}

func (r *rig) serve(request *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	r.door.ServeHTTP(w, request)
	return w
}

func (r *rig) expect(request *http.Request, status int, words string) *httptest.ResponseRecorder {
	r.t.Helper()
	w := r.serve(request)
	if w.Code != status || !strings.Contains(w.Body.String(), words) {
		r.t.Fatalf("want %d with %q, got %d: %s", status, words, w.Code, w.Body)
	}
	return w
}

// ask requires success, and returns the text of the first child of the reply's body.
func (r *rig) ask(document string) string {
	r.t.Helper()
	reply, _ := soap.Parse(r.expect(newRequest(strings.NewReader(document)), http.StatusOK, "").Body.Bytes(), soap.MediaType{})
	for child := range reply.Body.NotNil().ChildElementsSeq() {
		return soap.Text(child)
	}
	return ""
}

func (r *rig) accept() string {
	r.t.Helper()
	listener := r.ask(envelope(nq.Action("Listen"), "", "<nq:Listen/>"))
	return r.ask(envelope(nq.Action("Accept"), "", "<nq:Accept><nq:Identifier>"+listener+"</nq:Identifier></nq:Accept>"))
}

func TestOtherSitesCannotDriveItFromABrowser(t *testing.T) {
	for _, config := range []string{"", gatewaytest.Open} {
		r, taken := newRig(t, config), 0
		for _, try := range []struct {
			host, origin, contentType string
			status                    int
		}{
			{"localhost:8080", "", "text/xml", http.StatusOK},
			{"[::1]:8080", "http://[::1]:8080", "text/xml", http.StatusOK},
			{"localhost:8080", "https://other.example", "text/xml", http.StatusForbidden},
			{"localhost:8080", "http://localhost:3000", "text/xml", http.StatusForbidden},
			{"localhost:8080", "null", "text/plain", http.StatusForbidden},
			// A name that was made to resolve to this machine.
			{"other.example:8080", "http://other.example:8080", "text/xml", http.StatusForbidden},
			// All that a form can send.
			{"localhost:8080", "", "text/plain", http.StatusUnsupportedMediaType},
			{"localhost:8080", "", "application/x-www-form-urlencoded", http.StatusUnsupportedMediaType},
			{"localhost:8080", "", "multipart/form-data; boundary=x", http.StatusUnsupportedMediaType},
		} {
			request := newRequest(strings.NewReader(enqueue("")))
			request.Host, request.Header = try.host, http.Header{"Origin": {try.origin}, "Content-Type": {try.contentType}}
			if r.expect(request, try.status, "").Code == http.StatusOK {
				taken++
			}
		}
		if got := len(r.Drain("q")); got != taken {
			t.Errorf("%d messages were queued, not %d", got, taken)
		}
	}
	request := newRequest(strings.NewReader(enqueue("")))
	request.Host = "other.example:8080"
	newRig(t, "").expect(request, http.StatusForbidden, "")
}

func TestAPasswordFromAnotherMachineNeedsTLS(t *testing.T) {
	config := fmt.Sprintf("queues: {q: {}}\nusers: {bob: {password: %q, put: [q]}}\n", gatewaytest.Hash("secret"))
	strict, proxied := newRig(t, config), newRig(t, config+"soap: {plain_logins: true}")
	const token = "<se:Security><se:UsernameToken><se:Username>bob</se:Username><se:Password>secret</se:Password></se:UsernameToken></se:Security>"
	for _, header := range []string{"", token} {
		remote := func(state *tls.ConnectionState) *http.Request {
			request := newRequest(strings.NewReader(enqueue(header)))
			if request.RemoteAddr, request.TLS = "192.0.2.1:50000", state; header == "" {
				request.SetBasicAuth("bob", "secret")
			}
			return request
		}
		strict.expect(remote(nil), http.StatusBadRequest, "without TLS")
		strict.expect(remote(&tls.ConnectionState{}), http.StatusOK, "")
		proxied.expect(remote(nil), http.StatusOK, "")
	}
}

func TestTheWSDLGivesTheDoorsAddress(t *testing.T) {
	for config, want := range map[string]string{"": "http://localhost:8080/soap", `soap: {url: "https://qm.example/a&b"}`: "https://qm.example/a&amp;b"} {
		w := newRig(t, gatewaytest.Open+config).expect(httptest.NewRequest(http.MethodGet, "http://localhost:8080/soap?wsdl", nil), http.StatusOK, `location="`+want+`"`)
		if _, err := soap.ReadXML(w.Body.Bytes(), ""); err != nil {
			t.Error(err)
		}
	}
}

func TestWhatIsAbandonedLeavesNoRecord(t *testing.T) {
	r := newRig(t, gatewaytest.Open)
	for range 2 {
		r.ask(enqueue("<nq:Sequence><nq:Identifier>urn:s</nq:Identifier></nq:Sequence>"))
	}
	sequence, context := r.ask(createSequence), r.accept()
	r.ask(pull(context, numbered(sequence, 1)))
	r.ask(pull(context, ""))
	// Using a sequence puts off its end.
	for range 2 {
		r.Pass(20 * 24 * time.Hour)
		r.ask(pull(context, numbered(sequence, 1)))
	}
	r.Pass(31 * 24 * time.Hour)
	if left := r.Leftovers(queueside.SpaceSOAP, queueside.SpaceSession, queueside.SpaceHold, queueside.SpaceClaim); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
}

func TestASequenceKeepsOnlyItsLatestReplies(t *testing.T) {
	r := newRig(t, gatewaytest.Open+"soap: {max_document: 2KiB}")
	sequence := r.ask(createSequence)
	send := func(number, status int, words string) {
		t.Helper()
		r.expect(newRequest(strings.NewReader(pull("urn:none", numbered(sequence, number)))), status, words)
	}
	for number := 1; number <= 20; number++ {
		send(number, http.StatusBadRequest, "InvalidEnumerationContext")
	}
	send(19, http.StatusBadRequest, "InvalidEnumerationContext")
	send(1, http.StatusOK, `Upper="20"`)
}

func TestLargeRequestsShareABoundedMemory(t *testing.T) {
	r := newRig(t, gatewaytest.Open)
	const shared = 128 << 20
	long, bushy := enqueue(strings.Repeat(" ", 2*smallRequest)), enqueue("<x>"+strings.Repeat("<a/>", 10_000)+"</x>")
	for _, document := range []string{long, bushy} {
		if !r.door.reading.TryAcquire(shared) {
			t.Fatal("a finished request still holds memory")
		}
		r.expect(newRequest(strings.NewReader(document)), http.StatusInternalServerError, "EndpointUnavailable")
		r.ask(enqueue(""))
		r.door.reading.Release(shared)
		r.ask(document)
	}
}

func TestRemindersBackOff(t *testing.T) {
	r, a := newRig(t, gatewaytest.Open), &announcer{reminders: map[string]*reminder{}}
	var told []int
	for second := range 200 {
		r.Run(func(tx *manager.Tx) {
			if a.due(tx, "queue", fmt.Sprint("news ", second/190), 0) {
				told = append(told, second)
			}
		})
		r.Pass(time.Second)
	}
	if want := []int{0, 2, 6, 14, 30, 62, 122, 182, 190, 192, 196}; !slices.Equal(told, want) {
		t.Errorf("told at %v, not %v", told, want)
	}
}

// FuzzDoor requires a well-formed answer to any bytes. SEQUENCE and CONTEXT in
// them stand for live ones. The config allows no address, so nothing is sent.
func FuzzDoor(f *testing.F) {
	for _, seed := range []string{
		createSequence, pull("CONTEXT", "<nq:AbortCount>0</nq:AbortCount>"), pull("CONTEXT", numbered("SEQUENCE", 1)),
		enqueue(numbered("SEQUENCE", 1) + "<rm:AckRequested><rm:Identifier>SEQUENCE</rm:Identifier></rm:AckRequested>"),
		enqueue(`<nq:Sequence Ordered="1"><nq:Identifier>s</nq:Identifier><nq:MessageNumber>1</nq:MessageNumber><nq:LastMessage/></nq:Sequence>`),
		enqueue(`<a:ReplyTo><a:Address>` + soap.Anonymous(soap.Addressing10).Address + `</a:Address><a:ReferenceParameters><nq:P b="c">d</nq:P></a:ReferenceParameters></a:ReplyTo>`),
		enqueue("<se:Security><se:UsernameToken><se:Username>u</se:Username><se:Password/><se:Nonce>AA==</se:Nonce></se:UsernameToken></se:Security>"),
		enqueue("<co:CoordinationContext><co:Identifier>t</co:Identifier><co:CoordinationType>" + string(wsat) +
			"</co:CoordinationType><co:RegistrationService><a:Address>urn:c</a:Address></co:RegistrationService></co:CoordinationContext>"),
		envelope(nq.Action("Listen"), "", "<nq:Listen><nq:Filter>//a[@b > 1 and contains(., 'c')]</nq:Filter></nq:Listen>"),
		envelope(nq.Action("Detach"), "", "<nq:Detach><nq:Identifier>s</nq:Identifier></nq:Detach>"),
		envelope(soap.RM11.Action("CloseSequence"), "", "<rm:CloseSequence><rm:Identifier>SEQUENCE</rm:Identifier><rm:LastMsgNumber>1</rm:LastMsgNumber></rm:CloseSequence>"),
		envelope(wsat.Action("Commit"), "<nq:Participant>a.b</nq:Participant>", `<Commit xmlns="`+string(wsat)+`"/>`),
		strings.NewReplacer(string(soap.SOAP12), string(soap.SOAP11), string(soap.Addressing10), string(soap.Addressing04)).Replace(enqueue("")),
		"\xff\xfe<\x00a\x00/\x00>\x00", `<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>`,
	} {
		f.Add([]byte(seed))
	}
	r := newRig(f, gatewaytest.Open+"soap: {max_wait: 1ms}")
	r.ask(enqueue(""))
	live := strings.NewReplacer("SEQUENCE", r.ask(createSequence), "CONTEXT", r.accept())
	f.Fuzz(func(t *testing.T, data []byte) {
		w := r.serve(newRequest(strings.NewReader(live.Replace(string(data)))))
		if w.Code == http.StatusAccepted && w.Body.Len() == 0 {
			return
		}
		root, err := soap.ReadXML(w.Body.Bytes(), "")
		if err != nil || root.Tag != "Envelope" {
			t.Fatalf("the answer is not an envelope: %v\n%s", err, w.Body)
		}
		if failed := root.FindElement("Body/Fault") != nil; failed == (w.Code == http.StatusOK) {
			t.Fatalf("status %d with %s", w.Code, w.Body)
		}
	})
}
