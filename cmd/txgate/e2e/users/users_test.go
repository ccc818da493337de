// Package users_test tries `txgate check` and `txgate user` on the real binary.
package users_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

// site is a directory with a txgate.yaml.
type site struct {
	t   *testing.T
	dir string
}

func newSite(t *testing.T, config string) site {
	s := site{t, t.TempDir()}
	s.write("txgate.yaml", config)
	return s
}

func (s site) write(name, text string) {
	s.t.Helper()
	s.must(os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
}

func (s site) read(name string) string {
	s.t.Helper()
	text, err := os.ReadFile(filepath.Join(s.dir, name))
	s.must(err)
	return string(text)
}

func (s site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s site) command(stdin, args string) *exec.Cmd {
	cmd := gatewaytest.Command(s.t, append(strings.Fields(args), "--config", "txgate.yaml")...)
	cmd.Dir, cmd.Stdin = s.dir, strings.NewReader(stdin)
	return cmd
}

// run requires success or failure, and the parts in the output.
func (s site) run(succeeds bool, stdin, args string, parts ...string) string {
	s.t.Helper()
	result := gatewaytest.Finish(s.t, s.command(stdin, args))
	output := result.Stdout + result.Stderr
	if (result.Status == 0) != succeeds {
		s.t.Fatalf("txgate %s ended with %d:\n%s", args, result.Status, output)
	}
	for _, part := range parts {
		if !strings.Contains(output, part) {
			s.t.Errorf("txgate %s lacks %q in:\n%s", args, part, output)
		}
	}
	if strings.Contains(output, "hunter") {
		s.t.Errorf("txgate %s shows a password:\n%s", args, output)
	}
	return result.Stdout
}

func TestCheck(t *testing.T) {
	ca := servertest.NewCA(t)
	s := newSite(t, fmt.Sprintf(`store: postgres://gw:hunter@127.0.0.1/txgate
mqtt: {listen: ["tcp://0.0.0.0:1883"]}
tls: {cert: %q, key: %q}
queues: {orders: {}}
password_file: passwd
acl_file: acl
users: {root: {admin: true, deny: {get: [ordres]}}}
`, ca.Server.CertFile, ca.Server.KeyFile))
	s.run(false, "", "check", "txgate.yaml:5: password_file: cannot read", "txgate.yaml:6: acl_file: cannot read")

	s.write("passwd", "al:"+gatewaytest.Hash("x")+"\nbob:hunter\n")
	s.write("acl", "user al\ntopic reed a\n")
	s.run(false, "", "check", "passwd:2: the password is plain text", `acl:2: unknown access "reed"`)

	s.write("passwd", "al:"+gatewaytest.Hash("x")+"\n")
	s.write("acl", "user all\ntopic read a\n")
	s.run(true, "", "check", "txgate.yaml is ok", "postgres://gw@127.0.0.1/txgate", "dead, orders", "2 (1 admin)",
		"in the clear", "not users: all", `txgate.yaml:7: there is no queue "ordres"`, "renew it")

	s.write("txgate.yaml", "mqtt: {listen: ['tcp://0.0.0.0:1883']}\nusers: {anonymous: {}}\n")
	s.run(true, "", "check", "anyone who can reach this machine")

	s.write("txgate.yaml", "queus: {}\nmqtt:\n  listen: [tcp://0.0.0.0:1883]\n")
	s.run(false, "", "check", `txgate.yaml:1: unknown key "queus"; did you mean "queues"?`, "txgate.yaml:3: mqtt.listen: 0.0.0.0:1883 is not on loopback")
}

func TestCompletion(t *testing.T) {
	s := newSite(t, "password_file: passwd\nusers: {bob: {}, al: {admin: true}}\n")
	s.write("passwd", "al:"+gatewaytest.Hash("x")+"\ncy:"+gatewaytest.Hash("x")+"\n")
	for typed, want := range map[string]string{"remove": "al\nbob\ncy\n:", "explain al": "put\n", "add": ":"} {
		cmd := gatewaytest.Command(t, append(strings.Fields("__complete user --config txgate.yaml "+typed), "")...)
		cmd.Dir = s.dir
		if got := gatewaytest.Finish(t, cmd).Stdout; !strings.HasPrefix(got, want) {
			t.Errorf("user %s: got %q, want %q", typed, got, want)
		}
	}
}

func TestUsersInTheConfig(t *testing.T) {
	const original = `# The shop
store: ${TXGATE_UNSET_SECRET}

roles:
  device: {put: [orders]}   # tills

users:
  anonymous: {}

# Queues
queues: {orders: {}}
`
	s := newSite(t, original)
	s.run(false, "hunter", "user add al --role devise", `did you mean "device"?`)
	s.run(false, "hunter", "user add al --publish a/#/b", "not a topic filter")
	s.run(false, "\n", "user add al", "the password is empty")
	s.run(false, "hunter", "user passwd al", `no user "al"`)
	s.run(true, "hunter", "user add al --role device --publish a/# --deny-publish a/secret --admin", `added "al"`)
	s.run(false, "hunter", "user add al", "exists")

	s.run(true, "", "user explain al put orders", "allowed", "role device (txgate.yaml:5)")
	s.run(true, "", "user explain al get orders", "refused", "no rule grants")
	s.run(true, "", "user explain al", "a/secret", "role device", "admin")
	s.run(false, "", "user explain al eat orders", "unknown right")
	s.run(false, "", "user explain all put orders", "no user")
	var why struct {
		Allowed bool
		Line    int
	}
	s.must(json.Unmarshal([]byte(s.run(true, "", "user explain al publish a/secret --json")), &why))
	added := s.read("txgate.yaml")
	if line := strings.Split(added, "\n")[why.Line-1]; why.Allowed || !strings.Contains(line, "a/secret") || strings.Contains(added, "hunter") {
		t.Errorf("got %+v in\n%s", why, added)
	}

	s.run(true, "", "user remove al --dry-run --json", `"files":["txgate.yaml"],"dry_run":true`)
	if s.read("txgate.yaml") != added {
		t.Error("a dry run changed the file")
	}
	s.run(true, "", "user remove al")
	if got := s.read("txgate.yaml"); got != original {
		t.Errorf("adding and removing left\n%s", got)
	}
}

func TestTheFirstAndLastUserOfAPublicListener(t *testing.T) {
	s := newSite(t, "mqtt: {listen: ['tcp://0.0.0.0:1883']}\n")
	s.run(true, "", "user add till --no-password")
	s.run(true, "", "check")
	s.run(false, "", "user remove till", "nothing was changed", "not on loopback")
}

func TestEditsKeepLinksAndModesAndEachOther(t *testing.T) {
	s := newSite(t, "password_file: passwd\n")
	s.write("real", "# fleet\r\n")
	s.must(os.Chmod(filepath.Join(s.dir, "real"), 0o640))
	s.must(os.Symlink("real", filepath.Join(s.dir, "passwd")))
	var commands []*exec.Cmd
	for i := range 8 {
		commands = append(commands, s.command("pw", fmt.Sprint("user add d", i)))
		s.must(commands[i].Start())
	}
	for _, cmd := range commands {
		s.must(cmd.Wait())
	}
	s.run(true, "", "check", "8 (0 admin)")
	s.run(false, "pw", "user add a:b", "colon")

	info, err := os.Stat(filepath.Join(s.dir, "real"))
	s.must(err)
	entries, err := os.ReadDir(s.dir)
	s.must(err)
	if text := s.read("real"); info.Mode() != 0o640 || len(entries) != 3 || strings.Count(text, "\r\n") != 9 || !strings.HasPrefix(text, "# fleet") {
		t.Errorf("mode %v, files %v, text %q", info.Mode(), entries, text)
	}
}
