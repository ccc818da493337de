package soap

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/txgate/txgate/queueside/servertest"
)

// peer is a server that the gateway contacts: a host, a listener or a coordinator.
type peer struct {
	*httptest.Server
	t *testing.T

	mu      sync.Mutex
	unread  []heard
	arrival chan struct{}
}

type heard struct {
	document
	path, user string
	at         time.Time
}

func newPeer(t *testing.T) *peer {
	p := &peer{t: t, arrival: make(chan struct{})}
	p.Server = httptest.NewServer(p)
	t.Cleanup(p.Close)
	return p
}

func (p *peer) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	data, _ := io.ReadAll(request.Body)
	v := latest
	if request.Header.Get("SOAPAction") != "" {
		v.soap = soap11
	}
	if strings.Contains(string(data), wsa04) {
		v.wsa = wsa04
	}
	h := heard{document: readDocument(v, string(data)), path: request.URL.Path, at: time.Now()}
	h.user, _, _ = request.BasicAuth()
	p.mu.Lock()
	p.unread = append(p.unread, h)
	close(p.arrival)
	p.arrival = make(chan struct{})
	p.mu.Unlock()

	switch {
	case strings.HasSuffix(h.path, "/moved"):
		http.Redirect(w, request, "/forbidden", http.StatusTemporaryRedirect)
	case h.has("wscoor:Register"):
		protocol := p.URL + "/allowed/protocol"
		if strings.HasSuffix(h.path, "/astray") {
			protocol = p.URL + "/forbidden"
		}
		w.Header().Set("Content-Type", v.contentType())
		fmt.Fprint(w, v.envelope(tag("wsa:Action", v.action("wscoor:RegisterResponse")), tag("wscoor:RegisterResponse",
			endpoint("wscoor:CoordinatorProtocolService", protocol, transactionParameter(h.text(transactionHeader))))))
	default:
		w.WriteHeader(http.StatusAccepted)
	}
}

// take removes the earliest message that matches, if one has come.
func (p *peer) take(matches func(heard) bool) (h heard, found bool, next <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	at := slices.IndexFunc(p.unread, matches)
	if at >= 0 {
		h = p.unread[at]
		p.unread = slices.Delete(p.unread, at, at+1)
	}
	return h, at >= 0, p.arrival
}

// about matches the messages of an action, or of all of a prefix, that mention some text.
func about(action, text string) func(heard) bool {
	return func(h heard) bool {
		return strings.HasPrefix(h.text("wsa:Action"), h.action(action)) && strings.Contains(h.raw, text)
	}
}

func (p *peer) await(action, text string) heard {
	p.t.Helper()
	for timeout := time.After(servertest.Patience / 2); ; {
		h, found, next := p.take(about(action, text))
		if found {
			return h
		}
		select {
		case <-next:
		case <-timeout:
			p.t.Fatalf("no %s about %s came", action, text)
		}
	}
}

func (p *peer) never(matches func(heard) bool) {
	p.t.Helper()
	if h, found, _ := p.take(matches); found {
		p.t.Fatalf("%s should not have got %s", h.path, h.raw)
	}
}

// allow is the setting that lets the gateway contact a part of the peer.
func (p *peer) allow() string {
	return fmt.Sprintf("soap: {max_wait: 1h, allow: [%q]}\n", strings.Replace(p.URL, "//", "//gateway:secret@", 1)+"/allowed")
}
