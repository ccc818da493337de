package configs_test

import (
	"strings"
	"testing"

	"github.com/txgate/txgate/configs"
)

// withBothLineEnds runs each edit on LF and on CRLF text. OLD and NEW stand for hashes.
func withBothLineEnds(t *testing.T, cases [][2]string, edit func(text []byte, hash configs.Hash) ([]byte, error)) {
	t.Helper()
	hash, err := configs.NewHash("new")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		for _, end := range []string{"\n", "\r\n"} {
			if end != "\n" && !strings.Contains(c[0], "\n") {
				continue
			}
			fill := strings.NewReplacer("\n", end, "OLD", someHash, "NEW", hash.Text()).Replace
			got, err := edit([]byte(fill(c[0])), hash)
			if string(got) != fill(c[1]) || (err != nil) != (c[1] == "") {
				t.Errorf("%q became\n%q (%v), want\n%q", fill(c[0]), got, err, fill(c[1]))
			}
		}
	}
}

func TestAddUser(t *testing.T) {
	withBothLineEnds(t, [][2]string{
		{"", "users:\n  al:\n    put: [a]\n"},
		{"# top\ndata: x  # y", "# top\ndata: x  # y\nusers:\n  al:\n    put: [a]\n"},
		{"users:  # who\ndata: x\n", "users:  # who\n  al:\n    put: [a]\ndata: x\n"},
		{"users: {}  # who\n", "users:  # who\n  al:\n    put: [a]\n"},
		{"users: ~\n", "users:\n  al:\n    put: [a]\n"},
		{"users: {é: {}}\n", "users: {al: {put: [a]}, é: {}}\n"},
		{`{"data": "é", "users": {}}`, `{"data": "é", "users":  {al: {put: [a]}}}`},
		{
			"users:\n    bob:\n        get:\n        - q  # x\n\n# Storage\ndata: ${TXGATE_UNSET}\n",
			"users:\n    bob:\n        get:\n        - q  # x\n    al:\n        put: [a]\n\n# Storage\ndata: ${TXGATE_UNSET}\n",
		},
		{"queues:\n  a: {}\n...\n", "queues:\n  a: {}\nusers:\n  al:\n    put: [a]\n...\n"},
	}, func(text []byte, _ configs.Hash) ([]byte, error) {
		user := new(configs.User)
		user.Put = []configs.Rule{{Pattern: "a"}}
		return configs.AddUser(text, "c.yaml", "al", user)
	})
}

func TestSetPassword(t *testing.T) {
	t.Setenv("HASH", someHash)
	withBothLineEnds(t, [][2]string{
		{"users:\n  b: {password: OLD}\n  al: {password: 'OLD'} # x\n", "users:\n  b: {password: OLD}\n  al: {password: 'NEW'} # x\n"},
		{"users:\n  al:\n    put: [a]\n  b:\n", "users:\n  al:\n    put: [a]\n    password: \"NEW\"\n  b:\n"},
		{"users:\n  al:\n  b:\n", "users:\n  al:\n    password: \"NEW\"\n  b:\n"},
		{"users: {al: {}, b: {}}", "users: {al:  {password: \"NEW\"}, b: {}}"},
		{"users:\n  al:\n    password: ${HASH}\n", ""},
		{"users:\n  al: &same {password: OLD}\n  b: *same\n", ""},
	}, func(text []byte, hash configs.Hash) ([]byte, error) {
		return configs.SetPassword(text, "c.yaml", "al", hash)
	})
}

func TestRemoveUser(t *testing.T) {
	withBothLineEnds(t, [][2]string{
		{"users:\n  al:\n    put: [a]\n\n    # more\n    get: [a]\n\n  # Bob\n  b: {}\n", "users:\n\n  # Bob\n  b: {}\n"},
		{"users:\n  b: {}\n  al: {\n    put: [a]\n  }\ndata: x\n", "users:\n  b: {}\ndata: x\n"},
		{`users: {al: {publish: ["a,}", 'b}']}, b: {}}`, "users: {b: {}}"},
		{"users: {b: {}, al: {put: [a]}} # x", "users: {b: {}, } # x"},
		{"users:\n  al: &same {put: [a]}\n  b: *same\n", ""},
	}, func(text []byte, _ configs.Hash) ([]byte, error) { return configs.RemoveUser(text, "c.yaml", "al") })
}

// FuzzEditUser holds any name and topic to be written as the text that they are.
func FuzzEditUser(f *testing.F) {
	for _, name := range []string{"null", "007", "a: b", "<<", "*x", "${X}", `"\`, "жук", "#", "-"} {
		f.Add("users:\n  bob: {put: [a]}\n", name)
		f.Add("users: {bob: {put: [a]}}", name)
	}
	f.Fuzz(func(t *testing.T, text, name string) {
		user := new(configs.User)
		user.Publish = []configs.Rule{{Pattern: "t/" + name}}
		added, err := configs.AddUser([]byte(text), "c.yaml", name, user)
		if err != nil {
			return
		}
		c, err := configs.ParseAccess(added, "c.yaml")
		if err != nil || len(c.Users[name].Publish) != 1 || c.Users[name].Publish[0].Pattern != "t/"+name {
			t.Fatalf("%v in\n%s", err, added)
		}
		if removed, err := configs.RemoveUser(added, "c.yaml", name); err == nil && len(removed) >= len(added) {
			t.Fatalf("nothing was removed from\n%s", added)
		}
	})
}
