package configs_test

import (
	"crypto/tls"
	"io"
	"strings"
	"testing"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside/servertest"
)

// serveNames answers each connection with the name in its certificate.
func serveNames(t *testing.T, certificates *configs.Certificates) (ask func(*tls.Config) string) {
	listener, err := tls.Listen("tcp", "127.0.0.1:0", certificates.ServerConfig())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			accepted, err := listener.Accept()
			if err != nil {
				return
			}
			if conn := accepted.(*tls.Conn); conn.Handshake() == nil {
				state := conn.ConnectionState()
				_, _ = io.WriteString(conn, "name="+configs.CertName(&state))
			}
			_ = accepted.Close()
		}
	}()
	return func(client *tls.Config) string {
		conn, err := tls.Dial("tcp", listener.Addr().String(), client)
		if err != nil {
			return "refused"
		}
		defer conn.Close()
		if answer, _ := io.ReadAll(conn); len(answer) > 0 {
			return string(answer)
		}
		return "refused"
	}
}

func TestCertificatesReload(t *testing.T) {
	old, next := servertest.NewCA(t), servertest.NewCA(t)
	files := configs.TLS{Cert: old.Server.CertFile, Key: old.Server.KeyFile, ClientCA: old.CertFile}
	certificates, err := configs.LoadCertificates(&files)
	if err != nil {
		t.Fatal(err)
	}
	ask := serveNames(t, certificates)
	reload := func() { equal(t, "reload", certificates.Reload(&files), nil) }

	resuming := old.ClientConfig(old.Client(t, "till"))
	resuming.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	equal(t, "with a certificate", ask(resuming), "name=till")
	equal(t, "resumed", ask(resuming), "name=till")
	equal(t, "without one", ask(old.ClientConfig()), "name=")
	equal(t, "with a stranger's", ask(old.ClientConfig(next.Client(t, "till"))), "refused")

	files.Key = next.Server.KeyFile
	if err := certificates.Reload(&files); err == nil || !strings.Contains(err.Error(), "its own PEM key") {
		t.Errorf("a key of another certificate gives %v", err)
	}
	equal(t, "after a failed reload", ask(resuming), "name=till")

	files.Key, files.ClientCA, files.RequireClientCert = old.Server.KeyFile, next.CertFile, true
	reload()
	equal(t, "resumed after its authority was dropped", ask(resuming), "refused")
	equal(t, "without a required certificate", ask(old.ClientConfig()), "refused")

	files.Cert, files.Key = next.Server.CertFile, next.Server.KeyFile
	reload()
	device := next.Client(t, "kiosk")
	client, err := configs.ClientTLS{CA: next.CertFile, Cert: device.CertFile, Key: device.KeyFile}.Load()
	equal(t, "loading a client's files", err, nil)
	equal(t, "with all new files", ask(client), "name=kiosk")
}
