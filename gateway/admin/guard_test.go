package admin

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/gateway"
	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/queueside/embedded"
	"github.com/txgate/txgate/queueside/manager"
)

// It runs in this process, because the mode without a config has fixed ports.
func TestOtherSitesCannotDriveAGatewayWithoutAConfig(t *testing.T) {
	config := configs.Default()
	authority, err := access.New(config)
	if err != nil {
		t.Fatal(err)
	}
	store, err := embedded.Open(t.TempDir(), embedded.Options{})
	if err != nil {
		t.Fatal(err)
	}
	m, routes := manager.New(store, manager.Options{Config: config}), http.NewServeMux()
	New(gateway.New(config, authority, m, slog.New(slog.DiscardHandler)), Options{}).Mount(routes)
	if err := m.Start(); err != nil {
		t.Fatal(err)
	}
	defer m.Close()

	for _, c := range []struct {
		host, origin, user string
		status             int
	}{
		{"127.0.0.1:8080", "", "", http.StatusOK},
		{"[::1]:8080", "http://[::1]:8080", "", http.StatusOK},
		{"LOCALHOST:8080", "", "anyone", http.StatusOK},
		{"127.0.0.1:8080", "https://shop.example", "", http.StatusForbidden},
		{"shop.example:8080", "http://shop.example:8080", "", http.StatusForbidden},
		// Any password passes in this mode, so it proves nothing about the host.
		{"shop.example:8080", "http://shop.example:8080", "anyone", http.StatusForbidden},
	} {
		for path, body := range map[string]string{"/api/commands/shop": "put queue=orders body=tea", "/api/queues/orders/purge": ""} {
			request := httptest.NewRequest(http.MethodPost, "http://"+c.host+path, strings.NewReader(body))
			request.Header.Set("Origin", c.origin)
			if c.user != "" {
				request.SetBasicAuth(c.user, "anything")
			}
			response := httptest.NewRecorder()
			if routes.ServeHTTP(response, request); response.Code != c.status {
				t.Errorf("%s with %+v: %d %s", path, c, response.Code, response.Body)
			}
		}
	}
}
