package access_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/queueside/servertest"
)

func TestFileWrittenByMosquittoPasswd(t *testing.T) {
	program, path := servertest.Need(t, "mosquitto_passwd"), filepath.Join(t.TempDir(), "passwd")
	for _, args := range [][]string{
		{"-c", "-b", path, "new", "pass: wörd"},
		{"-H", "sha512", "-b", path, "old", "pass: wörd"},
		{"-b", path, "жук 7", "pass: wörd"},
	} {
		if out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	text := string(must(os.ReadFile(path)))
	if !strings.Contains(text, "new:$7$") || !strings.Contains(text, "old:$6$") {
		t.Fatalf("the file lacks a kind of hash:\n%s", text)
	}
	for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", " \r\n\r\n# note\r\n\ufeff")} {
		a := authority(t, "roles: {r: {put: [q]}}\npassword_file: {path: p, roles: [r]}\nusers: {old: {get: [q]}}", "p", saved)
		for _, user := range []string{"new", "old", "жук 7"} {
			expect(t, login(t, a, user, "pass: wörd", "", nil), "yes put q")
			login(t, a, user, "pass: word", "", access.ErrBadLogin)
		}
		expect(t, a.Principal("old", ""), "yes get q")
	}
}

const aclFile = `# for anonymous clients
topic read public/#

user bob
topic plain
topic write out/#
topic read in/with space
topic deny out/secret
topic literal/%u

user ghost
topic #
pattern read homes/%u/#
pattern write status/%c
pattern deny homes/%u/locked

user bob
topic readwrite again
`

func TestACLFile(t *testing.T) {
	for _, saved := range []string{aclFile, "\ufeff" + strings.NewReplacer("\n", "\t\r\n", "topic ", "  Topic\t").Replace(aclFile)} {
		a := authority(t, "acl_file: acl\nusers: {anonymous: {}, al: {}, bob: {publish: [out/secret]}}", "acl", saved)
		expect(t, a.Principal("bob", "c1"),
			"yes publish plain", "yes subscribe plain", "yes publish out/x", "no subscribe out/x", "no publish out/secret",
			"yes subscribe in/with space", "no subscribe public/x", "yes publish again", "no put plain",
			"no publish literal/bob", "yes publish literal/%u",
			"yes subscribe homes/bob/x", "no subscribe homes/al/#", "no subscribe homes/bob/locked",
			"yes publish status/c1", "no publish status/c2")
		expect(t, a.Principal("al", "x/y"), "yes subscribe homes/+/x", "no publish status/x/y", "no publish plain")
		expect(t, a.Principal("al", ""), "no publish status/")
		expect(t, a.Principal(access.Anonymous, "c"), "yes subscribe public/x", "no publish public/x", "no subscribe homes/#", "yes publish status/c")
		expect(t, a.Principal("ghost", ""), "no publish x")
		if got := a.Census().Strangers; !slices.Equal(got, []string{"ghost"}) {
			t.Errorf("strangers are %v", got)
		}
		if why := a.Principal("bob", "").Explain(access.Publish, "out/secret"); filepath.Base(why.File) != "acl" || why.Line != 8 {
			t.Errorf("got %+v", why)
		}
	}
}

func TestFaultyFiles(t *testing.T) {
	good := "a:" + hash("x") + "\n"
	for _, c := range [][3]string{
		{good + "b:hunter", "", "passwd:2: the password is plain text"},
		{"hunter", "", "passwd:1: the line has no colon"},
		{good + good, "", `passwd:2: duplicate user "a", first on line 1`},
		{good[:len(good)-9], "", "passwd:1: the hash is cut short"},
		{strings.Replace(good, "$7$5000", "$7$999999999", 1), "", "rounds"},
		{"anonymous" + good[1:], "", "rename the user"},
		{"bob" + good[1:], "", `"bob" also has a password at config:3`},
		{"# mac\r" + good, "", "passwd:1: the line holds"},
		{"", "# mac\rtopic deny a\r", "acl:1: the line holds"},
		{"", "\ntopic reed a", `acl:2: unknown access "reed"`},
		{"", "topic read a/#/b", "acl:1: \"a/#/b\" is not a topic filter"},
		{"", "topic", "is not a topic filter"},
		{"", "user", "acl:1: the user's name is not valid"},
		{"", "bob:hunter", "acl:1: the line is not a rule"},
	} {
		_, err := access.New(config(t, "password_file: passwd\nacl_file: acl\nusers: {bob: {password: "+hash("x")+"}}", "passwd", c[0], "acl", c[1]))
		if err == nil || !strings.Contains(err.Error(), c[2]) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q and %q give %v, want %s", c[0], c[1], err, c[2])
		}
	}
	if _, err := access.New(config(t, "\nacl_file: absent")); err == nil || !strings.Contains(err.Error(), "config:2: acl_file: cannot read") {
		t.Errorf("a missing file gives %v", err)
	}
}

func BenchmarkLoad100000Users(b *testing.B) {
	var passwords, rules strings.Builder
	secret := hash("x")
	for i := range 100_000 {
		fmt.Fprintf(&passwords, "device-%d:%s\n", i, secret)
		fmt.Fprintf(&rules, "user device-%d\ntopic write from/%[1]d/#\ntopic read to/%[1]d/#\n\n", i)
	}
	cfg := config(b, "password_file: p\nacl_file: a", "p", passwords.String(), "a", rules.String())
	for b.Loop() {
		if !must(access.New(cfg)).Principal("device-99999", "").May(access.Publish, "from/99999/x") {
			b.Fatal("the last user is missing")
		}
	}
}

func FuzzPasswordFile(f *testing.F) {
	secret := must(configs.NewHash("x"))
	f.Add("# users\r\na:"+secret.Text()+"\nb:$2a$04$"+strings.Repeat("a", 53), "b")
	f.Fuzz(func(t *testing.T, text, user string) {
		file, err := access.ParsePasswordFile([]byte(text), "p")
		if err != nil || configs.ValidUserName(user) != nil || user == access.Anonymous {
			return
		}
		if with, err := file.With(user, secret); err == nil {
			file = must(access.ParsePasswordFile(with, "p"))
			if file.Line(user) == 0 || must(access.ParsePasswordFile(file.Without(user), "p")).Line(user) != 0 {
				t.Fatalf("%q was not added to and removed from %q", user, text)
			}
		}
	})
}

func FuzzACLFile(f *testing.F) {
	f.Add(aclFile, "homes/bob/x")
	cfg := config(f, "acl_file: acl\nusers: {bob: {}}")
	f.Fuzz(func(t *testing.T, text, topic string) {
		if err := os.WriteFile(cfg.ACLFile, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		a, err := access.New(cfg)
		if err != nil || !configs.ValidFilter(topic) || strings.ContainsAny(topic, "+#$") {
			return
		}
		if bob := a.Principal("bob", "c"); bob.May(access.Subscribe, topic) && !(bob.MaySubscribe("#") && bob.MaySubscribe(topic+"/#")) {
			t.Fatalf("%q is readable, but no filter over it is", topic)
		}
	})
}
