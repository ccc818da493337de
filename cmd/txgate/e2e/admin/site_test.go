package admin_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/gateway/admin"
	"github.com/txgate/txgate/queueside/servertest"
)

// users has an admin with no other right, and a device that is no admin.
func users() string {
	return fmt.Sprintf(`
users:
  boss: {password: %q, admin: true}
  till:
    password: %q
    put: ["*"]
    get: ["*"]
    publish: ["shop/#"]
    deny: {put: [payroll]}
`, gatewaytest.Hash("boss-secret"), gatewaytest.Hash("till-secret"))
}

const anyQueue = "queues:\n  \"*\": {}\n"

// site calls a gateway's HTTP listener.
type site struct {
	*gatewaytest.Gateway
	t       *testing.T
	headers []string
	user    string
}

func start(t *testing.T, config string) site {
	t.Helper()
	t.Parallel()
	return site{Gateway: gatewaytest.Start(t, config), t: t}
}

func eachStore(t *testing.T, config string, test func(t *testing.T, s site)) {
	t.Parallel()
	gatewaytest.EachStore(t, func(t *testing.T, store string) { test(t, start(t, store+config)) })
}

// as logs in with the password that users gives.
func (s site) as(user string) site { s.user = user; return s }

func (s site) with(header, value string) site {
	s.headers = append(slices.Clone(s.headers), header, value)
	return s
}

// open sends a request such as "GET /api/queues".
func (s site) open(line, body string) *http.Response {
	s.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.URL(path), strings.NewReader(body))
	if err != nil {
		s.t.Fatal(err)
	}
	if s.user != "" {
		request.SetBasicAuth(s.user, s.user+"-secret")
	}
	for pair := range slices.Chunk(s.headers, 2) {
		if request.Header.Set(pair[0], pair[1]); pair[0] == "Host" {
			request.Host = pair[1]
		}
	}
	response, err := (&http.Client{Timeout: servertest.Patience}).Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	return response
}

func (s site) try(line, body string) (status int, text string) {
	s.t.Helper()
	response := s.open(line, body)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		s.t.Fatal(err)
	}
	return response.StatusCode, string(data)
}

// expect requires a status, and a body with all of the parts.
func (s site) expect(line, body string, wanted int, parts ...string) string {
	s.t.Helper()
	status, text := s.try(line, body)
	if status != wanted {
		s.t.Fatalf("%s %.80q answered %d, want %d: %.600s", line, body, status, wanted, text)
	}
	contains(s.t, text, parts...)
	return text
}

// command runs one that must succeed.
func (s site) command(client, command string, parts ...string) string {
	s.t.Helper()
	return s.expect("POST /api/commands/"+client, command, http.StatusOK, parts...)
}

// fill puts messages whose bodies count up from 0.
func (s site) fill(queue string, count int, fields string) {
	s.t.Helper()
	const perBatch = 5000
	for first := 0; first < count; first += perBatch {
		batch := []byte("batch")
		for i := first; i < min(count, first+perBatch); i++ {
			batch = fmt.Appendf(batch, "\nput queue=%s %s body=%d", queue, fields, i)
		}
		s.command("filler", string(batch))
	}
}

func fetch[T any](s site, line string) (answer T) {
	s.t.Helper()
	if err := json.Unmarshal([]byte(s.expect(line, "", http.StatusOK)), &answer); err != nil {
		s.t.Fatal(err)
	}
	return answer
}

func (s site) queue(name string) admin.Queue {
	s.t.Helper()
	return fetch[admin.Queue](s, "GET /api/queues/"+name)
}

func (s site) awaitDepth(name string, depth int64) {
	s.t.Helper()
	eventually(s.t, fmt.Sprintf("%d messages on %s", depth, name), func() bool { return s.queue(name).Depth == depth })
}

func (s site) bodies(queue string) (bodies []string) {
	s.t.Helper()
	for _, m := range fetch[admin.MessagePage](s, "GET /api/queues/"+queue+"/messages?limit=1000").Messages {
		bodies = append(bodies, *m.Body)
	}
	return bodies
}

// eventually polls, for what the gateway announces in no other way.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(servertest.Patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in %.3000s", part, text)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func same(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %.100q, want %.100q", got, want)
	}
}
