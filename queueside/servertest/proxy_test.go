package servertest_test

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/txgate/txgate/queueside/servertest"
)

// proxied returns a proxy and the two ends of a connection through it.
func proxied(t *testing.T) (proxy *servertest.Proxy, client, server net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	proxy = servertest.NewProxy(t, listener.Addr().String())
	client, err = net.Dial("tcp", proxy.Addr)
	check(t, err)
	server, err = listener.Accept()
	check(t, err)
	t.Cleanup(func() { client.Close(); server.Close() })
	return proxy, client, server
}

func pass(t *testing.T, from, to net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(from, text)
	check(t, err)
	got := make([]byte, len(text))
	if _, err = io.ReadFull(to, got); string(got) != text {
		t.Fatalf("got %q (%v), want %q", got, err, text)
	}
}

func wantEnd(t *testing.T, conn net.Conn) {
	t.Helper()
	if rest, _ := io.ReadAll(conn); len(rest) > 0 {
		t.Errorf("%q arrived", rest)
	}
}

func TestCutAfterDeliversASplitPatternAndLosesTheAnswer(t *testing.T) {
	proxy, client, server := proxied(t)
	cut := proxy.CutAfter(servertest.ToServer, "COMMIT")
	pass(t, client, server, "COM")
	pass(t, server, client, "COMMIT")
	pass(t, client, server, "MIT")
	io.WriteString(server, "done")
	<-cut
	wantEnd(t, client)
	wantEnd(t, server)
}

func TestCutBeforeLosesThePatternButIgnoresThePast(t *testing.T) {
	proxy, client, server := proxied(t)
	pass(t, server, client, "RECEIPT")
	cut := proxy.CutBefore(servertest.ToClient, "RECEIPT")
	pass(t, server, client, "other")
	io.WriteString(server, "RECEIPT")
	<-cut
	wantEnd(t, client)
	wantEnd(t, server)
}

func TestStallDelayAndDown(t *testing.T) {
	proxy, client, server := proxied(t)
	proxy.Stall(servertest.ToServer)
	io.WriteString(client, "x")
	pass(t, server, client, "the other way is open")
	server.SetReadDeadline(time.Now().Add(50 * time.Millisecond))
	if _, err := server.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a stalled read gave %v", err)
	}
	server.SetReadDeadline(time.Time{})
	proxy.Restore()
	_, err := server.Read(make([]byte, 1))
	check(t, err)

	const delay = 50 * time.Millisecond
	proxy.Delay(delay)
	start := time.Now()
	pass(t, client, server, "late")
	if took := time.Since(start); took < delay {
		t.Errorf("delayed bytes took %v", took)
	}

	proxy.Down()
	wantEnd(t, client)
	another, err := net.Dial("tcp", proxy.Addr)
	check(t, err)
	defer another.Close()
	wantEnd(t, another)
}

func TestCertificatesVerifyBothWays(t *testing.T) {
	ca := servertest.NewCA(t)
	_, rawClient, rawServer := proxied(t)
	server := tls.Server(rawServer, &tls.Config{
		Certificates: []tls.Certificate{ca.Server.TLS}, ClientCAs: ca.Pool, ClientAuth: tls.RequireAndVerifyClientCert,
	})
	client := tls.Client(rawClient, ca.ClientConfig(ca.Client(t, "bob")))
	go client.Handshake()
	check(t, server.Handshake())
	if name := server.ConnectionState().PeerCertificates[0].Subject.CommonName; name != "bob" {
		t.Errorf("the client is %q", name)
	}
}
