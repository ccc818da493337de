package soap

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside/soap"
)

const (
	// smallRequest is the memory that any request may take without sharing Door.reading.
	smallRequest = 64 << 10
	// bytesPerMark is about what a tag or an attribute takes once it is parsed.
	bytesPerMark = 160
	// transferTime bounds the reading of a request, and the writing of a response.
	transferTime = 5 * time.Minute
	// lingerTime bounds the discarding of a request that was refused unread.
	lingerTime = 10 * time.Second
)

// response is what goes back: an envelope, or nothing with status 202.
type response struct {
	envelope *soap.Envelope
	status   int
	// early says that the client may still be sending.
	early bool
}

func faultResponse(request *soap.Envelope, fault *soap.Fault) response {
	return response{envelope: request.FaultReply(fault), status: fault.Status(request.Version)}
}

// earlyResponse refuses a request that was not read to its end.
func earlyResponse(media soap.MediaType, fault *soap.Fault) response {
	p := faultResponse(soap.Unread(media), fault)
	if p.early = true; media.Version == "" {
		p.status = http.StatusUnsupportedMediaType
	}
	return p
}

// ServeHTTP answers a POST of an envelope, and gives the WSDL to a GET.
func (d *Door) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	switch {
	case d.fromOtherSite(request):
		http.Error(w, "Web pages of other sites may not use this address.", http.StatusForbidden)
	case request.Method == http.MethodPost:
		if p := d.post(w, request); p.early {
			p.writeEarly(w, request)
		} else {
			p.write(w)
		}
	default:
		d.describe(w, request)
	}
}

// fromOtherSite keeps a browser from lending its place or its login to a page.
// A browser names the origin of every POST. A page whose own name was made to
// resolve to this machine has a matching origin, but not a loopback host.
func (d *Door) fromOtherSite(request *http.Request) bool {
	origin := request.Header.Get("Origin")
	if origin == "" && !d.g.Config.Open {
		return false
	}
	own := url.URL{Host: request.Host}
	_, originHost, _ := strings.Cut(origin, "://")
	return origin != "" && originHost != request.Host || !configs.Loopback("["+own.Hostname()+"]:0")
}

func (d *Door) ownURL(request *http.Request) string {
	switch {
	case d.settings.URL != "":
		return d.settings.URL
	case request.TLS != nil:
		return "https://" + request.Host + Path
	default:
		return "http://" + request.Host + Path
	}
}

func (d *Door) post(w http.ResponseWriter, request *http.Request) response {
	media := soap.ParseMediaType(request.Header.Get("Content-Type"))
	if media.Version == "" {
		return earlyResponse(media, soap.Invalid("The Content-Type is not one of SOAP's. Send application/soap+xml, or text/xml for SOAP 1.1."))
	}
	body := meteredReader{from: request.Body, shared: d.reading}
	defer body.release()
	data, fault := d.read(w, request, &body)
	if fault != nil {
		return earlyResponse(media, fault)
	}
	envelope, fault := soap.Parse(data, media)
	if fault != nil {
		return faultResponse(envelope, fault)
	}
	for _, action := range []string{media.Action, strings.Trim(request.Header.Get("SOAPAction"), `" `)} {
		if action != "" && envelope.Action != "" && action != envelope.Action {
			return faultResponse(envelope, envelope.BadHeader("Action", "The HTTP action %.200q is not the wsa:Action. Make them equal.", action))
		}
	}
	r := &Request{Envelope: envelope, Context: request.Context(), URL: d.ownURL(request), Address: request.RemoteAddr, started: time.Now()}
	return d.serve(r, request)
}

func (d *Door) read(w http.ResponseWriter, request *http.Request, body *meteredReader) (data []byte, fault *soap.Fault) {
	limit := int64(d.settings.MaxDocument)
	// The server clears the deadline at the body's end.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(transferTime))
	var err error
	switch size := request.ContentLength; {
	case size > limit:
	case 0 <= size && size <= smallRequest:
		data = make([]byte, size)
		_, err = io.ReadFull(body, data)
	default:
		data, err = io.ReadAll(io.LimitReader(body, limit+1))
	}
	if err == nil {
		err = body.take(int64(min(soap.CountMarks(data), soap.MaxMarks)) * bytesPerMark)
	}
	switch {
	case errors.Is(err, errCrowded):
		return nil, soap.Unavailable("Too many large requests are in progress. Send it again later.")
	case err != nil:
		return nil, soap.Invalid("The request broke off: %v. Send it again.", err)
	case max(request.ContentLength, int64(len(data))) > limit:
		return nil, soap.Invalid("The document is larger than %s. Send less, or raise soap.max_document.", d.settings.MaxDocument)
	}
	return data, nil
}

var errCrowded = errors.New("too many large requests")

// meteredReader takes a share of memory as bytes arrive, not as they are promised.
type meteredReader struct {
	from       io.Reader
	shared     *semaphore.Weighted
	used, held int64
}

func (m *meteredReader) Read(p []byte) (int, error) {
	n, err := m.from.Read(p)
	if crowded := m.take(int64(n)); crowded != nil {
		return 0, crowded
	}
	return n, err
}

func (m *meteredReader) take(bytes int64) error {
	m.used += bytes
	if more := m.used - smallRequest - m.held; more > 0 {
		if !m.shared.TryAcquire(more) {
			return errCrowded
		}
		m.held += more
	}
	return nil
}

func (m *meteredReader) release() {
	if m.held > 0 {
		m.shared.Release(m.held)
	}
}

func (p response) write(w http.ResponseWriter) {
	if p.envelope == nil {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	data := p.envelope.Bytes()
	w.Header().Set("Content-Type", p.envelope.ContentType())
	w.Header().Set("Content-Length", strconv.Itoa(len(data)))
	if p.status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Basic realm="txgate", charset="UTF-8"`)
	}
	if len(data) > smallRequest {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(transferTime))
	}
	w.WriteHeader(cmp.Or(p.status, http.StatusOK))
	_, _ = w.Write(data) // A client that gets no answer asks again.
}

// writeEarly answers at once, and then discards the rest of the request. To close
// the connection instead would show the client a reset, and not the fault.
func (p response) writeEarly(w http.ResponseWriter, request *http.Request) {
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex()
	w.Header().Set("Connection", "close")
	p.write(w)
	if control.Flush() == nil && control.SetReadDeadline(time.Now().Add(lingerTime)) == nil {
		_, _ = io.Copy(io.Discard, request.Body)
	}
}
