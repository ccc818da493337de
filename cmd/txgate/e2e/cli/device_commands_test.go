// Package cli runs the device commands of the real binary, as a user would.
package cli

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

// shell runs commands in a directory of its own, against one gateway.
type shell struct {
	t       *testing.T
	dir     string
	gateway *gatewaytest.Gateway
	env     []string
}

func newShell(t *testing.T, config string) *shell {
	t.Parallel()
	g := gatewaytest.Start(t, config)
	return &shell{t: t, dir: t.TempDir(), gateway: g, env: []string{"TXGATE_URL=" + g.MQTTURL(), "TXGATE_USER=", "TXGATE_PASSWORD="}}
}

func (s *shell) command(args ...string) *exec.Cmd {
	cmd := gatewaytest.Command(s.t, args...)
	cmd.Dir, cmd.Env = s.dir, append(cmd.Env, s.env...)
	return cmd
}

func (s *shell) run(status int, input string, args ...string) gatewaytest.Result {
	s.t.Helper()
	cmd := s.command(args...)
	cmd.Stdin = strings.NewReader(input)
	result := gatewaytest.Finish(s.t, cmd)
	if result.Status != status {
		s.t.Fatalf("%q should end with status %d: %+v", args, status, result)
	}
	return result
}

// start runs a command until its first remark on standard error.
func (s *shell) start(args ...string) (cmd *exec.Cmd, remark string, stdout *bufio.Reader) {
	s.t.Helper()
	cmd = s.command(args...)
	out, _ := cmd.StdoutPipe()
	remarks, _ := cmd.StderrPipe()
	must(s.t, cmd.Start())
	return cmd, readLine(s.t, bufio.NewReader(remarks)), bufio.NewReader(out)
}

func (s *shell) holds(queue string, want ...string) {
	s.t.Helper()
	if got := s.gateway.Device("inspector").Drain(queue); !slices.Equal(got, want) {
		s.t.Errorf("%s holds %q, want %q", queue, got, want)
	}
}

func readLine(t *testing.T, r *bufio.Reader) string {
	t.Helper()
	line, err := r.ReadString('\n')
	must(t, err)
	return line
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// contains requires the parts, in order.
func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

func TestDemo(t *testing.T) {
	t.Parallel()
	cmd, dir := gatewaytest.Command(t, "demo"), t.TempDir()
	cmd.Dir, cmd.Env = dir, append(cmd.Env, "TMPDIR="+dir)
	result := gatewaytest.Finish(t, cmd)
	contains(t, result.Stdout,
		"> put tx=X begin id=1", "< ok op=put id=1 tx=X state=open count=1", "sees nothing",
		"< ok op=commit tx=X state=committed count=2", "queue destinationqueue: Hello", "topic /happy/christmas: Hello",
		"code=SECURITY_ERROR_PUBLISH_NOT_ALLOWED", "< ok op=backout tx=Y state=backed_out", "sees nothing", "Only messages 1 and 3")
	if left, _ := os.ReadDir(dir); result.Status != 0 || result.Stderr != "" || len(left) > 0 {
		t.Errorf("status %d, left %v behind, and said %q", result.Status, left, result.Stderr)
	}
}

func TestSend(t *testing.T) {
	s := newShell(t, gatewaytest.Open)
	if got := s.run(0, "", "send", "put", "tx=X", "begin", "id=1", "queue=q", "body=two", "words").Stdout; got != "ok op=put id=1 tx=X state=open count=1\n" {
		t.Errorf("got %q", got)
	}
	s.run(0, "\x00\n\xff", "send", "--topic", "put/tx=X/id=2/queue=q")
	s.run(0, "{\n\"op\":\"put\",\"tx\":\"X\",\"id\":3,\n\n\"queue\":\"q\",\"body\":\"json\"}", "send", "--whole")
	script := "\ufeff# a comment\r\nput tx=X id=4 quiet queue=q body=quiet\r\n\r\nbatch id=b\r\nput queue=q body=batched\r\n\r\ncommit tx=X count=4"
	if got := s.run(0, script, "send").Stdout; got != "ok op=batch id=b state=committed count=1\nok op=commit tx=X state=committed count=4\n" {
		t.Errorf("got %q", got)
	}
	s.holds("q", "batched", "two words", "\x00\n\xff", "json", "quiet")

	contains(t, s.run(3, "", "send", "put tx=Y id=1 quiet queue=q", `{"op":"nonsense"}`, "status tx=X").Stdout,
		"code=TX_UNKNOWN", `"code":"BAD_COMMAND"`, "state=committed")
}

func TestSendReadsAScriptAsPeopleSaveIt(t *testing.T) {
	s := newShell(t, gatewaytest.Open)
	const script = "put queue=q body=café\n# a comment\n{\n  \"op\": \"put\",\n\n  \"queue\": \"q\", \"body\": \"}\"\n}\n" +
		"  BATCH\nput queue=q len=3\na\nb\n\nput queue=q body=last\n"
	windows := strings.ReplaceAll(script, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	must(t, err)
	for _, saved := range []string{script, windows, utf16, strings.ReplaceAll(script, "\n", "\r")} {
		s.run(0, saved, "send")
		s.holds("q", "café", "}", "a\nb", "last")
	}
	contains(t, s.run(1, "# nothing\n", "send").Stderr, "no command")
	contains(t, s.run(3, "{\"op\":\"put\",\n", "send").Stdout, "ends too soon")
}

func TestPutAndGetFiles(t *testing.T) {
	s := newShell(t, gatewaytest.Open)
	image, _ := io.ReadAll(io.LimitReader(rand.NewChaCha8([32]byte{}), 3<<20))
	must(t, os.WriteFile(filepath.Join(s.dir, "image.bin"), image, 0o600))
	contains(t, s.run(0, "note", "put", "a,b", "image.bin", "-").Stderr, "2 messages (3.0 MiB)")

	s.run(0, "", "get", "a", "--output", "copy.bin")
	contains(t, s.run(1, "", "get", "a", "--output", "copy.bin").Stderr, "exists")
	s.run(1, "", "get", "a", "--output", "missing/copy.bin")
	if got := s.run(0, "", "get", "a").Stdout; got != "note" {
		t.Errorf("got %q", got)
	}
	contains(t, s.run(4, "", "get", "a", "--wait", "50ms").Stderr, "no message")

	s.run(0, "", "put", "b", "--text", "sly", "--property", "filename=../escape")
	s.run(0, "", "get", "b", "--dir", "inbox", "--count", "0")
	for pattern, want := range map[string][]byte{"copy.bin": image, "inbox/*-image.bin": image, "inbox/*escape": []byte("sly")} {
		paths, _ := filepath.Glob(filepath.Join(s.dir, pattern))
		if got, err := os.ReadFile(strings.Join(paths, " ")); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s has %d bytes, %v", pattern, len(got), err)
		}
	}
	if saved, _ := os.ReadDir(filepath.Join(s.dir, "inbox")); len(saved) != 3 {
		t.Errorf("saved %v", saved)
	}
	s.holds("b")
}

func TestPutIsAllOrNothing(t *testing.T) {
	s := newShell(t, gatewaytest.Open+"limits: {message: 1KiB}")
	contains(t, s.run(1, "", "put", "q", "--text", "x", "hello").Stderr, `no file "hello"`, "--text")
	contains(t, s.run(3, strings.Repeat("x", 2000), "put", "q", "--text", "small", "-").Stderr, "TOO_LARGE")
	s.holds("q")
}

func TestGetGoesOnWithItsSession(t *testing.T) {
	s := newShell(t, gatewaytest.Open)
	s.run(0, "", "put", "q", "--session", "s", "--end", "-m", "one", "-m", "two", "-m", "three")
	if got := s.run(0, "", "get", "q").Stdout + " " + s.run(0, "", "get", "q", "-n", "5").Stdout; got != "one two\nthree\n" {
		t.Errorf("got %q", got)
	}
}

func TestGetKeepsWhatItCouldNotPrint(t *testing.T) {
	s := newShell(t, gatewaytest.Open)
	s.run(0, "", "put", "q", "--text", "kept")
	reader, writer, err := os.Pipe()
	must(t, err)
	defer writer.Close()
	reader.Close()
	cmd := s.command("get", "q")
	if cmd.Stdout = writer; cmd.Run() == nil {
		t.Error("writing to a closed pipe succeeded")
	}
	s.holds("q", "kept")
}

func TestWatch(t *testing.T) {
	s := newShell(t, gatewaytest.Anyone+"queues: {bound: {topics: [news/#]}}")
	topic, remark, lines := s.start("watch", "--topic", "news/#", "--count", "1")
	contains(t, remark, "Nothing is consumed")
	s.run(0, "", "put", "--topic", "news/today", "--text", "<first>", "--priority", "7", "-p", "a=b")
	contains(t, readLine(t, lines), "news/today <first>")
	must(t, topic.Wait())
	s.run(1, "", "watch", "--topic", "/proxy/queues/bound")

	queue, remark, lines := s.start("watch", "bound", "--json")
	contains(t, remark, "Consuming", "removed")
	contains(t, readLine(t, lines), `"topic":"news/today"`, `"priority":7`, `"props":{"a":"b"}`, `"body":"<first>"`)
	s.gateway.Restart()
	s.run(0, "\xff", "put", "bound")
	contains(t, readLine(t, lines), `"body64":"/w=="`)
	if runtime.GOOS != "windows" {
		must(t, queue.Process.Signal(os.Interrupt))
		must(t, queue.Wait())
		s.holds("bound")
	}
}

func TestLogins(t *testing.T) {
	ca, secure := servertest.NewCA(t), servertest.FreeAddr()
	s := newShell(t, fmt.Sprintf(`
mqtt: {listen: ["tcp://%s", "tls://%s"]}
tls: {cert: %q, key: %q, client_ca: %q}
queues: {q: {}}
users: {bob: {password: %q, put: [q]}, anonymous: {get: [q]}}
`, servertest.FreeAddr(), secure, ca.Server.CertFile, ca.Server.KeyFile, ca.CertFile, gatewaytest.Hash("hunter2")))
	bob := ca.Client(t, "bob")

	contains(t, s.run(3, "no", "put", "q").Stderr, "SECURITY_ERROR_PUT_NOT_ALLOWED")
	contains(t, s.run(1, "no", "put", "q", "-u", "bob", "--password", "wrong").Stderr, "login was refused")
	contains(t, s.run(1, "no", "put", "q", "--ca", ca.CertFile).Stderr, "tls://")
	contains(t, s.run(1, "no", "put", "q", "--url", "tcp://"+servertest.FreeAddr()).Stderr, "--url")
	s.run(0, "certificate", "put", "q", "--url", "tls://"+secure, "--ca", ca.CertFile, "--cert", bob.CertFile, "--key", bob.KeyFile)
	s.env = append(s.env, "TXGATE_PASSWORD=hunter2")
	s.run(0, "environment", "put", "q", "--user", "bob")
	trace := s.run(0, "command", "put", "q", "--user", "bob", "--login-in-command", "--verbose").Stderr
	if contains(t, trace, "> put", "user=bob", "< ok"); strings.Contains(trace, "hunter2") {
		t.Errorf("the password is shown: %s", trace)
	}
	s.holds("q", "certificate", "environment", "command")
}
