package remotes

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/remotetest"
	"github.com/txgate/txgate/queueside/servertest"
)

// startAsUser runs a gateway that grants everything, and has no login of its own.
func startAsUser(t *testing.T, b *broker) *remotetest.Gateway {
	t.Helper()
	config := gatewaytest.Anyone
	for _, user := range []string{"alice", "bob", "tokenless", "stranger"} {
		config += fmt.Sprintf("  %s: {put: ['*'], publish: ['#'], password: %q}\n", user, gatewaytest.Hash(password))
	}
	r := b.Remote
	r.URL = func(addr string) string { return b.scheme + "://" + addr }
	return remotetest.Start(t, &r, config, "as_user: true", `topics: ["far/#"]`)
}

func TestAsUserLetsTheRemotesOwnRightsDecide(t *testing.T) {
	t.Parallel()
	eachBroker(t, func(t *testing.T, b *broker) {
		g, queue := startAsUser(t, b), b.NewQueue(t)
		put, publish := "put queue="+queue+" body=tea", "publish topic=far/news body=tea"
		as := func(user string) *gatewaytest.Device { return g.Device(user, gatewaytest.Login(user, password)) }
		alice, bob, anonymous := as("alice"), as("bob"), g.Device("anonymous")
		// At RabbitMQ each of them is forbidden one of the two exchanges.
		remotetest.Expect(t, alice, put, "ok state=committed")
		remotetest.Expect(t, bob, put, "error code=SECURITY_ERROR_PUT_NOT_ALLOWED")
		remotetest.Expect(t, bob, publish, "ok state=committed")
		remotetest.Expect(t, alice, publish, "error code=SECURITY_ERROR_PUBLISH_NOT_ALLOWED")
		remotetest.Expect(t, as("stranger"), put, "error code=SECURITY_ERROR_NOT_AUTHENTICATED")
		remotetest.Expect(t, anonymous, put, "error code=SECURITY_ERROR_NOT_AUTHENTICATED")
		remotetest.Expect(t, anonymous, "put user=alice pass="+password+" queue="+queue+" body=cake", "ok state=committed")
		if b.scheme == "stomp" {
			reply := remotetest.Expect(t, as("tokenless"), put, "error code=SECURITY_ERROR_PUT_NOT_ALLOWED")
			if !strings.Contains(reply.Body(), "txgate.tokens.tokenless.>") {
				t.Errorf("the refusal does not name the missing right: %q", reply)
			}
		}

		// An ordinary publish is not acknowledged if it could never be sent.
		anonymous.Client.Publish("/proxy/queues/"+queue, 1, false, "lost")
		g.WaitLog("far needs your password")
		<-anonymous.Lost()
		alice.Publish("/proxy/queues/"+queue, "plain")
		b.expectOnly(t, alice, queue, "tea", "cake", "plain")
	})
}

func TestAsUserStoresNoPasswordAndResumesAtTheNextLogin(t *testing.T) {
	t.Parallel()
	eachBroker(t, func(t *testing.T, b *broker) {
		g, queue := startAsUser(t, b), b.NewQueue(t)
		d, login := g.Device("till"), " user=alice pass="+password
		remotetest.Expect(t, d, "put"+login+" queue="+queue+" body=first", "ok state=committed")
		remotetest.Expect(t, d, "put tx=X begin id=1"+login+" queue="+queue+" body=second", "ok")
		g.Proxy.Down()
		d.Expect("commit tx=X"+login, "ok state=pending")
		g.Kill()

		written := []byte(g.Log())
		check(t, filepath.WalkDir(g.Data, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			content, err := os.ReadFile(path)
			written = append(written, content...)
			return err
		}))
		if !bytes.Contains(written, []byte("second")) || bytes.Contains(written, []byte("s3cret")) {
			t.Error("the log and the store should hold the message, and not the password")
		}

		g.Proxy.Restore()
		g.Start()
		d = g.Device("till", gatewaytest.Login("alice", password))
		remotetest.Expect(t, d, "commit tx=X", "ok state=committed")
		b.expect(t, queue, "first", "second")
	})
}

func TestAWrongLoginOfTheGatewayIsLoggedWithoutItsPassword(t *testing.T) {
	t.Parallel()
	eachBroker(t, func(t *testing.T, b *broker) {
		g := gatewaytest.Start(t, gatewaytest.Open+remotetest.Config(b.urlAs(gatewayUser, "mistyped", b.Addr)))
		g.WaitLog("far refused the login of gateway")
		g.Device("till").Expect("put queue=far.any body=tea", "error code=UNAVAILABLE")
		if strings.Contains(g.Log(), "mistyped") {
			t.Errorf("the log has the password:\n%s", g.Log())
		}
	})
}

func TestARemoteIsReachedOverTLSOnlyIfItsCertificateIsTrusted(t *testing.T) {
	t.Parallel()
	eachBroker(t, func(t *testing.T, b *broker) {
		ca, err := servertest.CreateCA(t.TempDir())
		check(t, err)
		address := url.URL{Scheme: b.scheme + "s", User: url.UserPassword(gatewayUser, password), Host: terminateTLS(t, ca, b.Addr)}
		g, queue := gatewaytest.Start(t, gatewaytest.Open+remotetest.Config(address.String())), b.NewQueue(t)
		g.WaitLog("certificate signed by unknown authority")
		g.Configure(gatewaytest.Open + remotetest.Config(address.String(), fmt.Sprintf("tls: {ca: %q}", ca.CertFile)))
		g.Restart()
		b.expectOnly(t, g.Device("till"), queue)
	})
}

// terminateTLS returns a TLS address that leads to a plain one.
func terminateTLS(t *testing.T, ca *servertest.CA, target string) string {
	t.Helper()
	certificate, err := tls.LoadX509KeyPair(ca.Server.CertFile, ca.Server.KeyFile)
	check(t, err)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{certificate}})
	check(t, err)
	return relay(t, listener, target, func(client, server net.Conn) { io.Copy(client, server) })
}
