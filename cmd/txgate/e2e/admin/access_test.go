package admin_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

func TestEverythingButCommandsNeedsAdmin(t *testing.T) {
	s := start(t, users()+anyQueue)
	lines := []string{"GET /", "GET /console/main.js", "GET /metrics", "GET /debug/pprof/", "GET /debug/pprof/profile", "GET /api/nothing"}
	for line := range readDocument(s.as("boss")).operations() {
		if !strings.Contains(line, "/commands/") {
			lines = append(lines, strings.NewReplacer("{", "", "}", "").Replace(line))
		}
	}
	for _, line := range lines {
		s.expect(line, "", http.StatusUnauthorized, "needs a login")
		s.as("nobody").expect(line, "", http.StatusUnauthorized, "wrong password")
		s.as("till").expect(line, "", http.StatusForbidden, "not an admin")
	}
	response := s.open("GET /", "")
	defer response.Body.Close()
	contains(t, response.Header.Get("WWW-Authenticate"), "Basic")
	s.as("boss").expect("GET /debug/pprof/heap?debug=1", "", http.StatusOK, "heap profile")
	s.expect("GET /healthz", "", http.StatusOK)
	s.expect("GET /readyz", "", http.StatusOK)

	s.Configure(strings.Replace(users(), "admin: true", "admin: false", 1))
	s.Reload()
	s.as("boss").expect("GET /api/queues", "", http.StatusForbidden)
}

func TestCommandsNeedTheUsersOwnRights(t *testing.T) {
	s := start(t, users()+anyQueue)
	const line = "POST /api/commands/shop"
	s.expect(line, "put queue=orders body=1", http.StatusUnauthorized)
	s.expect(line, "nonsense", http.StatusUnauthorized)
	s.as("nobody").expect(line, "put queue=orders body=1", http.StatusUnauthorized)
	s.expect(line, "put queue=orders user=till pass=wrong body=1", http.StatusUnauthorized, "SECURITY_ERROR_NOT_AUTHENTICATED")
	s.as("boss").expect(line, "put queue=orders body=1", http.StatusForbidden, "SECURITY_ERROR_PUT_NOT_ALLOWED")
	s.as("till").expect(line, "put queue=payroll body=1", http.StatusForbidden, "SECURITY_ERROR_PUT_NOT_ALLOWED")
	s.as("till").command("shop", "put queue=orders body=by Basic")
	s.command("shop", "put queue=orders user=till pass=till-secret body=by its own login")
	same(t, s.as("boss").bodies("orders"), "by Basic", "by its own login")

	s.Configure(users() + "  anonymous: {put: [tips]}\n" + anyQueue)
	s.Reload()
	s.command("shop", "put queue=tips body=1")
	s.expect(line, "put queue=orders body=1", http.StatusUnauthorized, "SECURITY_ERROR_PUT_NOT_ALLOWED")
	s.expect("GET /api/queues", "", http.StatusUnauthorized)
}

func TestOtherSitesCannotDriveIt(t *testing.T) {
	s := start(t, gatewaytest.Open)
	s.command("shop", "put queue=orders body=1")
	rebound := "shop.example:" + servertest.Port(s.HTTP)
	for _, foreign := range []site{
		s.with("Origin", "https://shop.example"),
		s.with("Origin", "null"),
		s.with("Origin", "http://127.0.0.1:1"),
		s.with("Sec-Fetch-Site", "cross-site"),
		s.with("Sec-Fetch-Site", "same-site"),
		s.with("Host", rebound),
		s.with("Host", rebound).with("Origin", "http://"+rebound).with("Sec-Fetch-Site", "same-origin"),
		s.with("Host", "localhost.shop.example"),
	} {
		foreign.expect("POST /api/commands/shop", "put queue=orders body=2", http.StatusForbidden)
		for _, line := range []string{"POST /api/queues/orders/purge", "GET /api/queues/orders/messages", "GET /metrics", "GET /debug/pprof/profile"} {
			foreign.expect(line, "", http.StatusForbidden)
		}
	}
	same(t, s.with("Origin", s.URL("")).bodies("orders"), "1")
	same(t, s.with("Host", "localhost:8080").bodies("orders"), "1")
	s.with("Host", rebound).expect("GET /", "", http.StatusForbidden)

	// A link from another site opens the console, which cannot be framed.
	response := s.with("Sec-Fetch-Site", "cross-site").open("GET /", "")
	defer response.Body.Close()
	equal(t, "status", response.StatusCode, http.StatusOK)
	contains(t, response.Header.Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
}

func TestALoginAllowsAnyHostName(t *testing.T) {
	s := start(t, users()).as("boss").with("Host", "gateway.example")
	s.with("Origin", "https://gateway.example").expect("POST /api/queues/dead/purge", "", http.StatusOK)
	s.with("Origin", "https://shop.example").expect("POST /api/queues/dead/purge", "", http.StatusForbidden)
}

func TestTheCommandLineLogsInByCertificate(t *testing.T) {
	t.Parallel()
	ca := servertest.NewCA(t)
	server, client := ca.Server, ca.Client(t, "boss")
	g := gatewaytest.Start(t, users()+"http: {tls: true}\ntls: {cert: "+server.CertFile+", key: "+server.KeyFile+", client_ca: "+ca.CertFile+"}\n")
	result := gatewaytest.Run(t, "queue", "list", "--api", g.HTTP, "--ca", ca.CertFile, "--cert", client.CertFile, "--key", client.KeyFile)
	contains(t, result.Stdout+result.Stderr, "dead")
	contains(t, gatewaytest.Run(t, "queue", "list", "--api", g.HTTP, "--ca", ca.CertFile).Stderr, "needs a login")
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(gatewaytest.Root(t), name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
