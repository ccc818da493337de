// Package calls_test runs calls through the real binary to real UDP, TCP and
// HTTP servers.
package calls_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

const patience = time.Minute

func config(service string) string {
	return gatewaytest.Open + "services:\n  ledger: {" + service + "}\n"
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// next takes an instance's next answer or notice.
func next(d *gatewaytest.Device, app string) gatewaytest.Reply {
	tx := fmt.Sprint("g", time.Now().UnixNano())
	reply := d.Expect("get begin id=1 wait=60s tx="+tx+" app="+app, "ok count=1 from=service:ledger")
	d.Expect("commit tx="+tx, "ok state=committed")
	return reply
}

func wantAnswer(t *testing.T, d *gatewaytest.Device, app, body, words string) {
	t.Helper()
	if reply := next(d, app); !strings.Contains(reply.Body(), body) || !reply.Has(words) || reply.Field("p.notice") != "" != strings.Contains(words, "notice") {
		t.Errorf("instance %s got %q, want %q with %q", app, reply, body, words)
	}
}

// waitStored returns once an answer is in the store, and leaves it there.
func waitStored(d *gatewaytest.Device, app string) {
	tx := fmt.Sprint("p", time.Now().UnixNano())
	d.Expect("get begin id=1 wait=60s tx="+tx+" app="+app, "ok count=1")
	d.Expect("backout tx="+tx, "ok")
}

type udpServer struct{ net.PacketConn }

func newUDPServer(t *testing.T) udpServer {
	conn := must(net.ListenPacket("udp", "127.0.0.1:0"))
	t.Cleanup(func() { conn.Close() })
	conn.SetDeadline(time.Now().Add(patience))
	return udpServer{conn}
}

func (s udpServer) service() string { return `url: "udp://` + s.LocalAddr().String() + `"` }

// await skips repeats of earlier calls, which at least once allows, and nothing else.
func (s udpServer) await(t *testing.T, want string, earlier ...string) net.Addr {
	t.Helper()
	for buffer := make([]byte, 100); ; {
		n, from, err := s.ReadFrom(buffer)
		if got := string(buffer[:n]); got == want {
			return from
		} else if err != nil || !slices.Contains(earlier, got) {
			t.Fatalf("the server got %q (%v), want %q", got, err, want)
		}
	}
}

func TestUDPAnswersReachTheirOwnInstancesAcrossARestart(t *testing.T) {
	t.Parallel()
	gatewaytest.EachStore(t, func(t *testing.T, store string) {
		t.Parallel()
		server := newUDPServer(t)
		g := gatewaytest.Start(t, store+config(server.service()))
		d := g.Device("phone")
		d.Expect("call tx=never begin id=1 service=ledger app=one body=backed out", "ok")
		d.Expect("backout tx=never", "ok")
		d.Expect("call id=1 service=ledger app=one body=first", "ok app=one state=committed")
		one := server.await(t, "first")
		two := d.Expect("call id=2 service=ledger body=second", "ok state=committed").Field("app")
		d.Expect("call id=2 service=ledger body=second", "ok duplicate=true app="+two)
		other := server.await(t, "second")

		server.WriteTo([]byte("for two"), other)
		waitStored(d, two)
		g.Restart()
		d = g.Device("phone")
		d.Expect("call id=3 service=ledger app=one body=third", "ok")
		if from := server.await(t, "third", "first", "second"); from.String() != one.String() {
			t.Fatalf("the instance came back from %s, not %s", from, one)
		}
		stranger := newUDPServer(t)
		stranger.WriteTo([]byte("forged"), one)
		server.WriteTo([]byte("for one"), one)

		g.Device("tablet").Expect("get tx=t begin id=1 app="+two, "ok empty=true")
		wantAnswer(t, d, "one", "for one", "ok")
		wantAnswer(t, d, two, "for two", "ok")
		g.Stop()
	})
}

type tcpServer struct{ *net.TCPListener }

func newTCPServer(t *testing.T) tcpServer {
	listener := must(net.Listen("tcp", "127.0.0.1:0")).(*net.TCPListener)
	t.Cleanup(func() { listener.Close() })
	listener.SetDeadline(time.Now().Add(patience))
	return tcpServer{listener}
}

func (s tcpServer) service() string { return `url: "tcp://` + s.Addr().String() + `"` }

func (s tcpServer) await(t *testing.T, want string) net.Conn {
	t.Helper()
	conn := must(s.Accept())
	t.Cleanup(func() { conn.Close() })
	conn.SetDeadline(time.Now().Add(patience))
	got := make([]byte, len(want))
	if _, err := io.ReadFull(conn, got); string(got) != want {
		t.Fatalf("the server got %q (%v), want %q", got, err, want)
	}
	return conn
}

func TestTCPAnswersReachTheirOwnInstancesAcrossARestart(t *testing.T) {
	t.Parallel()
	for framing, frame := range map[string]func(string) string{
		"framing: lines":                   func(s string) string { return s + "\n" },
		"framing: length":                  func(s string) string { return "\x00\x00\x00" + string(rune(len(s))) + s },
		"framing: length, length_bytes: 2": func(s string) string { return "\x00" + string(rune(len(s))) + s },
		"framing: close":                   func(s string) string { return s },
	} {
		t.Run(framing, func(t *testing.T) {
			t.Parallel()
			server, untilClose := newTCPServer(t), framing == "framing: close"
			g := gatewaytest.Start(t, config(server.service()+", "+framing))
			d := g.Device("phone")
			d.Expect("call id=1 service=ledger app=one body=first", "ok")
			one := server.await(t, frame("first"))
			d.Expect("call id=2 service=ledger app=two body=second", "ok")
			two := server.await(t, frame("second"))
			io.WriteString(two, frame("for two"))
			two.Close()
			waitStored(d, "two")
			if io.WriteString(one, frame("for one")); untilClose {
				one.Close()
			}
			waitStored(d, "one")

			g.Restart()
			d = g.Device("phone")
			wantAnswer(t, d, "one", "for one", "ok")
			wantAnswer(t, d, "two", "for two", "ok")
			if !untilClose {
				wantAnswer(t, d, "one", "gateway stopped", "p.notice=closed")
				wantAnswer(t, d, "two", "", "p.notice=closed")
			}
		})
	}
}

func TestHTTPAnswersReachTheirOwnInstancesAcrossARestart(t *testing.T) {
	t.Parallel()
	arrived, release := make(chan string, 10), make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := string(must(io.ReadAll(r.Body)))
		if r.URL.Path != "/ledger" {
			t.Errorf("the gateway asked for %s", r.URL)
		}
		switch body {
		case "slow":
			arrived <- r.Header.Get("Idempotency-Key")
			select {
			case <-release:
			case <-r.Context().Done():
			}
		case "moved":
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		}
		w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
		io.WriteString(w, "for "+body)
	}))
	t.Cleanup(server.Close)
	g := gatewaytest.Start(t, config(`url: "`+server.URL+`/ledger"`))
	d := g.Device("phone")
	d.Expect("call id=1 service=ledger app=one corr=c1 body=slow", "ok")
	key := <-arrived
	d.Expect("call id=2 service=ledger app=two type=text/plain body=quick", "ok")
	waitStored(d, "two")

	g.Restart()
	if again := <-arrived; again != key || key == "" {
		t.Errorf("the repeat has the key %q, want %q", again, key)
	}
	close(release)
	d = g.Device("phone")
	wantAnswer(t, d, "one", "for slow", "p.status=200 corr=c1")
	wantAnswer(t, d, "two", "for quick", "p.status=200 type=text/plain")
	d.Expect("call id=3 service=ledger app=one body=moved", "ok")
	wantAnswer(t, d, "one", "for moved", "p.status=307")
	d.Expect("call id=4 service=ledger app=one type=a%0D%0AHost:x body=b", "error code=BAD_COMMAND")
}

func TestFailedCallLeavesANoticeAndADeadLetter(t *testing.T) {
	t.Parallel()
	d := gatewaytest.Start(t, config(`url: "tcp://`+servertest.FreeAddr()+`", retry_for: 200ms`)).Device("phone")
	d.Expect("call id=1 service=ledger app=one corr=c1 body=unheard", "ok state=committed")
	wantAnswer(t, d, "one", "refused", "p.notice=failed corr=c1")
	if dead := d.Take("dead"); dead.Body() != "unheard" {
		t.Errorf("the dead letter is %q", dead)
	}
}

func TestLongAnswerEndsTheConnection(t *testing.T) {
	t.Parallel()
	server := newTCPServer(t)
	d := gatewaytest.Start(t, config(server.service()+", max_answer: 10")).Device("phone")
	d.Expect("call id=1 service=ledger app=one\nsmuggled\nline", "error code=BAD_COMMAND")
	d.Expect("call id=1 service=ledger app=one body=ask", "ok")
	io.WriteString(server.await(t, "ask\n"), "0123456789\r\n0123456789A\n")
	wantAnswer(t, d, "one", "0123456789", "size=10")
	wantAnswer(t, d, "one", "max_answer", "p.notice=closed")
	d.Expect("call id=2 service=ledger app=one body=again", "ok")
	server.await(t, "again\n")
}

func TestInstancesAreBoundedAndEnd(t *testing.T) {
	t.Parallel()
	server := newTCPServer(t)
	d := gatewaytest.Start(t, config(server.service()+", idle: 3s")+"limits: {user_instances: 1}\n").Device("phone")
	wantEnd := func(conn net.Conn) {
		t.Helper()
		if _, err := bufio.NewReader(conn).ReadByte(); err != io.EOF {
			t.Fatalf("the connection gave %v, want its end", err)
		}
	}
	d.Send("call id=1 service=ledger app=one body=last words")
	d.Send("call id=2 service=ledger app=two body=too many")
	d.Send("close app=one")
	for _, want := range []string{"ok op=call", "error code=LIMIT_EXCEEDED", "ok op=close"} {
		if reply := d.Reply(); !reply.Has(want) {
			t.Fatalf("got %q, want %q", reply, want)
		}
	}
	wantEnd(server.await(t, "last words\n"))

	d.Expect("call id=2 service=ledger app=two body=forgotten", "ok")
	conn := server.await(t, "forgotten\n")
	io.WriteString(conn, "unread\n")
	wantEnd(conn)
	if dead := d.Take("dead"); dead.Body() != "unread" || !dead.Has("reason=instance_idle") {
		t.Errorf("the dead letter is %q", dead)
	}
	d.Expect("call id=3 service=ledger app=three body=room again", "ok")
}

func TestCallNeedsItsRightAndAService(t *testing.T) {
	t.Parallel()
	d := gatewaytest.Start(t, `
users: {anonymous: {call: [ghost]}}
services: {ledger: {`+newUDPServer(t).service()+`}}
`).Device("phone")
	d.Expect("call id=1 service=ledger body=x", "error code=SECURITY_ERROR_CALL_NOT_ALLOWED")
	d.Expect("call id=1 service=other body=x", "error code=SECURITY_ERROR_CALL_NOT_ALLOWED")
	d.Expect("call id=1 service=ghost body=x", "error code=NO_SUCH_SERVICE")
}
