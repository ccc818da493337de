package access_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/queueside"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// config parses the YAML beside files given as name, text, name, text.
func config(t testing.TB, text string, files ...string) *configs.Config {
	t.Helper()
	dir := t.TempDir()
	for file := range slices.Chunk(files, 2) {
		if err := os.WriteFile(filepath.Join(dir, file[0]), []byte(file[1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return must(configs.Parse([]byte(text), dir))
}

func authority(t testing.TB, text string, files ...string) *access.Authority {
	t.Helper()
	return must(access.New(config(t, text, files...)))
}

// expect checks lines of "yes|no right name".
func expect(t *testing.T, p *access.Principal, lines ...string) {
	t.Helper()
	for _, line := range lines {
		words := strings.SplitN(line, " ", 3)
		right, _ := access.ParseRight(words[1])
		got := p.May(right, words[2])
		if right == access.Subscribe {
			got = p.MaySubscribe(words[2])
		}
		if why := p.Explain(right, words[2]); got != (words[0] == "yes") || why.Allowed != got {
			t.Errorf("%s: want %q, got %v: %v", p.Name(), line, got, why)
		}
	}
}

const shop = `
roles:
  device: {put: [orders], get: ["devices.%u", "*.%u.*"], publish: ["sensors/%u/#"], subscribe: ["to/%u"]}
  audited: {deny: {put: [destination.audit]}, admin: true}
users:
  bob:
    roles: [device, audited]
    put: ["destination*"]
    publish: ["/happy/#", "/proxy/news/#", "+/proxy/plus"]
    subscribe: ["#"]
    call: [ledger]
    deny: {publish: [/happy/christmas/secret, proxy/news/secret], subscribe: ["private/#"]}
  "*": {roles: [device]}
  "+": {roles: [device]}
  "#": {roles: [device]}
  "a/b": {roles: [device]}
  "%u": {roles: [device]}
`

func TestGrantsAndDenies(t *testing.T) {
	a := authority(t, shop)
	bob := a.Principal("bob", "")
	expect(t, bob,
		"yes put orders", "no get orders", "no put orders2", "no put Orders", "yes put destinationqueue", "no put destination.audit",
		"yes get devices.bob", "no get devices.bobby", "yes get x.bo.bob.y", "no get x.bobby.y", "yes call ledger", "no call orders",
		"yes publish /happy/christmas", "yes publish /happy", "no publish /happy/christmas/secret", "no publish happy/christmas",
		"yes publish proxy/news/a", "no publish /proxy/news/secret", "no publish proxy/news/secret", "yes publish proxy/plus",
		"yes subscribe #", "yes subscribe +/x", "no subscribe private/+", "no subscribe private", "no subscribe $SYS/#")
	if !bob.Admin() || a.Principal("*", "").Admin() {
		t.Error("only bob is an admin")
	}
	nobody := a.Principal("nobody", "")
	expect(t, nobody, "no put orders", "no subscribe #")
	if nobody.Valid() || nobody.Admin() {
		t.Error("an unknown user counts")
	}
}

func TestUserNamesAreLiteral(t *testing.T) {
	a := authority(t, shop)
	for _, user := range []string{"*", "+", "#", "a/b", "%u"} {
		expect(t, a.Principal(user, ""), "no get devices.bob", "no get x.bob.y", "no publish sensors/bob/x", "no publish sensors/a/x", "no subscribe to/bob")
	}
	expect(t, a.Principal("+", ""), "no subscribe to/+", "no subscribe #")
	expect(t, a.Principal("a/b", ""), "yes publish sensors/a/b/x", "yes subscribe to/+/+", "no subscribe to/+")
	expect(t, a.Principal("%u", ""), "yes publish sensors/%u/x")
}

func TestExplainNamesTheRule(t *testing.T) {
	bob := authority(t, shop).Principal("bob", "")
	for _, c := range []struct {
		right      access.Right
		name, want string
	}{
		{access.Put, "orders", `granted to "bob" by "orders" of role device (config:3)`},
		{access.Put, "destination.audit", `denied to "bob" by "destination.audit" of role audited (config:4)`},
		{access.Subscribe, "private/+", `denied to "bob" by "private/#" of user bob (config:12)`},
		{access.Get, "orders", `no rule grants get "orders" to "bob"; add it under get`},
	} {
		if got := bob.Explain(c.right, c.name).Reason; !strings.Contains(got, c.want) {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestChecksDoNotAllocate(t *testing.T) {
	bob := authority(t, shop).Principal("bob", "")
	if n := testing.AllocsPerRun(10, func() {
		bob.May(access.Get, "x.bob.y")
		bob.May(access.Publish, "proxy/news/a")
		bob.MaySubscribe("a/b")
		bob.Valid()
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

// The model tries every rule on every topic of a small world. Some sets are large enough to be indexed.
func TestTopicRulesAgainstAModel(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	filter := func(words ...string) string {
		levels := make([]string, 1+random.IntN(3))
		for i := range levels {
			levels[i] = words[random.IntN(len(words))]
		}
		if last := len(levels) - 1; random.IntN(3) == 0 || last == 0 && levels[0] == "" {
			levels[last] = "#"
		}
		return strings.Join(levels, "/")
	}
	world := []string{"a.b", "p", "", "z"}
	for i := 0; strings.Count(world[i], "/") < 4; i++ {
		world = append(world, world[i]+"/a.b", world[i]+"/p", world[i]+"/", world[i]+"/z")
	}
	world = slices.Delete(world, 2, 3)
	covers := func(filters []string, topic string) bool {
		bare, spellings := strings.TrimPrefix(topic, "/"), []string{topic}
		if bare == "p" || strings.HasPrefix(bare, "p/") {
			spellings = []string{bare, "/" + bare}
		}
		return slices.ContainsFunc(filters, func(f string) bool {
			return slices.ContainsFunc(spellings, func(s string) bool { return queueside.TopicMatches(strings.ReplaceAll(f, "%u", "a.b"), s) })
		})
	}
	for range 150 {
		var rules [2][]string
		for i := range rules {
			for range random.IntN(4) {
				rules[i] = append(rules[i], filter("a.b", "%u", "p", "", "+"))
			}
		}
		list := func(filters []string) string { return strings.ReplaceAll(fmt.Sprintf("%q", filters), " ", ",") }
		text := fmt.Sprintf("mqtt: {prefix: /p}\nusers: {a.b: {subscribe: %s, deny: {subscribe: %s}, put: [%s]}}",
			list(rules[0]), list(rules[1]), strings.Repeat("q,", random.IntN(2)*20))
		p := authority(t, text).Principal("a.b", "")
		var allowed []string
		for _, topic := range world {
			want := covers(rules[0], topic) && !covers(rules[1], topic)
			if p.May(access.Subscribe, topic) != want {
				t.Fatalf("%s\n%q: want %v", text, topic, want)
			}
			if want {
				allowed = append(allowed, topic)
			}
		}
		for range 30 {
			f := filter("a.b", "p", "", "+")
			want := slices.ContainsFunc(allowed, func(topic string) bool { return queueside.TopicMatches(f, topic) })
			if p.MaySubscribe(f) != want {
				t.Fatalf("%s\nfilter %q: want %v", text, f, want)
			}
		}
	}
}

func BenchmarkMay(b *testing.B) {
	bob := authority(b, shop).Principal("bob", "")
	for b.Loop() {
		bob.May(access.Put, "orders")
	}
}
