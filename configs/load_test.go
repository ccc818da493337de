package configs_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/txgate/txgate/configs"
)

const someHash = "$7$101$c2FsdHNhbHRzYWx0$AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=="

const everything = `data: ./data
store: postgres://gw@db/txgate
mqtt:
  listen: [tcp://127.0.0.1:1883, "wss://[::1]:0/mqtt"]
  prefix: /proxy
  broker:
    url: tcp://127.0.0.1:1884
    client_id: txgate
    username: txgate
    password: ${PW}
    identity: topic
    capture: {"sensors/#": telemetry}
http:
  listen: 127.0.0.1:8080
tls: {cert: server.pem, key: server.key, client_ca: devices.pem}
queues:
  orders: {max_depth: 100000, max_deliveries: 5, dead_letter: dead}
  telemetry: {topics: ["sensors/#"], ttl: 1d12h, max_bytes: 1.5 GiB}
  "devices.*": {}
  commands: {commands: true}
groups:
  plant: {queues: [orders, telemetry], topics: [plant/all], udp: "239.1.2.3:5000"}
remotes:
  erp: {url: "amqp://gw:${PW}@127.0.0.1:5672/", queues: ["erp.*"], topics: ["erp/#"]}
  jms:
    url: stomp://127.0.0.1:61613
    queues: ["jms.*"]
    as_user: true
    pull: {queues: {jms.requests: commands}, user: bob}
  hub: {url: "https://edge1:${PW}@hub.example:8443/soap", queues: ["hub.*"], mode: forward}
services:
  ledger: {url: "udp://127.0.0.1:1234"}
roles:
  device: {put: [orders], get: ["devices.%u"], publish: ["sensors/%u/#"]}
password_file: {path: passwd, roles: [device]}
acl_file: acl
users:
  bob:
    password: ` + someHash + `
    roles: [device]
    put: ["destination*"]
    get: [orders]
    publish: ["/happy/#"]
    subscribe: ["/happy/#"]
    call: [ledger]
    deny: {publish: [/happy/christmas/secret]}
    admin: false
  anonymous: {}
limits: {packet: 1MiB, message: 256MiB, operations: 10000, open_transactions: 64, connections: 1_000}
`

func parse(t *testing.T, text string) *configs.Config {
	t.Helper()
	c, err := configs.Parse([]byte(text), "/etc/txgate")
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	return c
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s is %+v, want %+v", what, got, want)
	}
}

func TestEverySection(t *testing.T) {
	const password = "p@ss/w#rd: ${X}\n%"
	t.Setenv("PW", password)
	c := parse(t, everything)
	equal(t, "data", c.Data, filepath.FromSlash("/etc/txgate/data"))
	equal(t, "key", c.TLS.Key, filepath.FromSlash("/etc/txgate/server.key"))
	equal(t, "listeners", c.MQTT.Listen, []configs.Listener{
		{Scheme: "tcp", Address: "127.0.0.1:1883"}, {Scheme: "wss", Address: "[::1]:0", Path: "/mqtt"},
	})
	equal(t, "broker password", c.MQTT.Broker.Password, password)
	equal(t, "URL", c.Remotes["erp"].URL, "amqp://gw:p%40ss%2Fw%23rd%3A%20$%7BX%7D%0A%25@127.0.0.1:5672/")
	equal(t, "mode", c.Remotes["erp"].Mode, configs.Direct)
	equal(t, "pull", c.Remotes["jms"].Pull.Queues, map[string]string{"jms.requests": "commands"})
	equal(t, "ttl", c.Queues["telemetry"].TTL, 36*time.Hour)
	equal(t, "max_bytes", c.Queues["telemetry"].MaxBytes, 1536*configs.MiB)
	equal(t, "max_deliveries", c.Queues["orders"].MaxDeliveries, 5)
	equal(t, "default max_deliveries", c.Queues["devices.*"].MaxDeliveries, 10)
	equal(t, "hash", c.Users["bob"].Password, someHash)
	equal(t, "deny", c.Users["bob"].Deny.Publish, []configs.Rule{{Pattern: "/happy/christmas/secret", Line: 46}})
	equal(t, "user_connections", c.Limits.UserConnections, 900)
	equal(t, "HTTPS on loopback", c.HTTP.TLS, false)
	equal(t, "open", c.Open, false)
}

func TestOnlyWhatIsNamedExists(t *testing.T) {
	empty := parse(t, "# nothing\n")
	equal(t, "listeners", empty.MQTT.Listen, configs.Default().MQTT.Listen)
	equal(t, "http", empty.HTTP.Listen, "")
	equal(t, "data", empty.Data, filepath.FromSlash("/etc/txgate/txgate-data"))
	equal(t, "limits", empty.Limits, configs.Default().Limits)
	equal(t, "listeners beside http", len(parse(t, "http: {listen: 'localhost:0'}").MQTT.Listen), 0)
	equal(t, "listeners beside a broker", len(parse(t, "mqtt: {broker: {url: 'tcp://b:1', identity: command}}").MQTT.Listen), 0)

	exposed := "users: {bob: {}}\ntls: {cert: a, key: b}\nhttp: {listen: ':8443'"
	equal(t, "HTTPS off loopback", parse(t, exposed+"}").HTTP.TLS, true)
	equal(t, "HTTPS turned off", parse(t, exposed+", tls: false}").HTTP.TLS, false)
}

func TestShorthandsAnchorsAndEscapes(t *testing.T) {
	t.Setenv("DEPTH", "7")
	c := parse(t, `
store: postgres://gw@one:5432,two:5432/txgate?sslmode=require
data: $${HOME}/$5
password_file: passwd
mqtt: {listen: "MQTT://localhost", prefix: p/}
log: {level: WARN}
queues:
  a: &usual
    max_depth: ${DEPTH}
    prefetch: 010
    topics: a/#
  b: {<<: *usual, prefetch: 3}
  007:
`)
	equal(t, "data", c.Data, filepath.FromSlash("/etc/txgate/${HOME}/$5"))
	equal(t, "password file", c.PasswordFile.Path, filepath.FromSlash("/etc/txgate/passwd"))
	equal(t, "listener", c.MQTT.Listen[0].String(), "tcp://localhost:1883")
	equal(t, "prefix", c.MQTT.Prefix, "p")
	equal(t, "level", c.Log.SlogLevel().String(), "WARN")
	equal(t, "a leading zero", c.Queues["a"].Prefetch, 10)
	b := c.Queues["b"]
	equal(t, "merged queue", fmt.Sprint(b.MaxDepth, b.Prefetch, b.Topics), "7 3 [a/#]")
	equal(t, "queue without settings", c.Queues["007"].Prefetch, 64)
}

func TestProblems(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"queues:\n  a:\n    max_dept: 1", `config:3: queues.a: unknown key "max_dept"; did you mean "max_depth"?`},
		{"Queues: {}", `config:1: unknown key "Queues"; did you mean "queues"?`},
		{"log:\n  colour: red", `config:2: log: unknown key "colour"; check its indentation, or use format or level`},
		{"queues:\n  a: {}\n  a: {}", `config:3: queues: duplicate key "a", first on line 2`},
		{"limits:\n  packet: 1,5MiB", `config:2: limits.packet: "1,5MiB" is not a size; write it like`},
		{"limits: {packet: 1GiB}", "limits.packet: must be from 128B to 256MiB"},
		{"limits: {operations: 0}", "limits.operations: must be more than 0"},
		{"limits: {connections: -1}", `"-1" is not a count`},
		{"queues: {a: {ttl: 30}}", `queues.a.ttl: "30" is not a duration`},
		{"queues: {a: {commands: maybe}}", `"maybe" is not a flag`},
		{"queues: [a, b]", "queues: must be a section"},
		{"queues: {a/b: {}}", `"a/b" is not a name or pattern`},
		{"queues: {'a*': {topics: [x]}}", "a pattern cannot have topics"},
		{"queues: {dead: {ttl: 1h}}", "never expires"},
		{"queues: {a: {dead_letter: a}}", "its own dead-letter queue"},
		{"queues: {a: {dead_letter: b}, b: {commands: true}}", "would run dead letters"},
		{"queues:\n  failed: {}\n  a: {dead_letter: faild}", `config:3: queues.a.dead_letter: there is no queue "faild"; did you mean "failed"?`},
		{"queues:\n  a:\n    topics:\n      - ok\n      - a/#/b", `config:5: queues.a.topics: "a/#/b" is not a topic filter`},
		{"groups:\n  g: {queues: [nope]}", `config:2: groups.g.queues: there is no queue "nope"; declare it`},
		{"groups: {g: {topics: [a/+]}}", "cannot be published to"},
		{"groups: {g: {udp: 239.1.2.3}}", "is not ip:port"},
		{"\ndata: ${TXGATE_UNSET}", "config:2: data: the environment variable TXGATE_UNSET is not set"},
		{"data: ''", "data: is empty"},
		{"roles: {device: {}}\nusers: {a: {roles: [devise]}}", `config:2: users.a.roles: there is no role "devise"; did you mean "device"?`},
		{"password_file: {path: p, roles: [x]}", `there is no role "x"`},
		{"users: {a: {deny: {publish: [secret/*]}}}", "* is not a wildcard"},
		{"users: {a: {publish: [a/%c]}}", "%c works only in an acl_file"},
		{"users:\n  a:\n    deny:\n      publish: #\n", "config:4: users.a.deny.publish: a bare # starts a comment"},
		{"users: {anonymous: {password: '" + someHash + "'}}", "connections without a login"},
		{"mqtt:\n  broker:\n    url: tcp://b:1", "config:2: mqtt.broker.identity: is missing"},
		{"mqtt:\n  listen: [tcp://0.0.0.0:1883]", "config:2: mqtt.listen: 0.0.0.0:1883 is not on loopback"},
		{"http:\n  listen: :8080", "config:2: http.listen: :8080 is not on loopback"},
		{"http: {listen: 8080}", "is not host:port"},
		{"mqtt: {listen: ['tls://localhost:1']}", "needs a certificate"},
		{"mqtt: {listen: ['tcp://localhost:70000']}", "bad port"},
		{"mqtt: {listen: ['tcp://localhost:1', 'ws://localhost:1']}", "its own port"},
		{"mqtt: {listen: []}", "nothing could reach"},
		{"mqtt: {prefix: 'a/#'}", "cannot start a topic"},
		{"mqtt: {origins: ['https://a.example/app']}", "is not an origin"},
		{"tls: {cert: a}", "needs both cert and key"},
		{"tls: {cert: a, key: b, require_client_cert: true}", "needs client_ca"},
		{"store: mysql://db/x", "postgres or postgresql"},
		{"remotes: {a: {url: 'amqp://h', queues: [q]}, b: {url: 'amqp://h', queues: [q]}}", `also belongs to the remote "a"`},
		{"queues: {q: {}}\nremotes: {a: {url: 'amqp://h', queues: ['*']}}", `is also a queue of the remote "a"`},
		{"data: a\n\tstore: b", "config:2: not valid YAML"},
		{"http:\n  listen:\u00a0localhost:1", "config:2: http: a no-break space"},
		{"data: a\n---\ndata: b", "config:2: a second YAML document"},
		{"queues: &q {<<: *q}", "contain themselves"},
	} {
		_, err := configs.Parse([]byte(c.text), "/")
		if problems, _ := errors.AsType[configs.Problems](err); len(problems) != 1 || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q gives\n%v\nwant one problem with\n%s", c.text, err, c.want)
		}
	}
}

func TestSeveralProblemsComeInOrder(t *testing.T) {
	_, err := configs.Parse([]byte("groups: {g: {queues: [x]}}\nlimts: {}\nqueues: {a: {ttl: x}}\n"), "/")
	if !regexp.MustCompile(`^config:1: .*\nconfig:2: .*\nconfig:3: .*$`).MatchString(fmt.Sprint(err)) {
		t.Errorf("got %v", err)
	}
}

func TestProblemsNeverEchoPasswords(t *testing.T) {
	for _, text := range []string{
		"users: {a: {password: hunter}}",
		"users: {a: hunter}",
		"users: {a: {password:hunter}}",
		"users: {a: {pasword: hunter}}",
		"users: {a: {password: x,hunter}}",
		"users: {a: {password: [hunter]}}",
		"users: {a: {password: $7$hunter}}",
		"users: {a: {password: $2a$hunter}}",
		"users: {a: {password: 'a${hunter'}}",
		"users:\n a:\n  password: *hunter",
		"users:\n a:\n  password: !hunter",
		"store: postgres://a:hunter%zz@db/x",
		"store: host=db password=hunter",
		"store: a:hunter@db",
		"remotes: {r: {url: 'amqp://a:hunter/x@h'}}",
		"remotes: {r: {url: 'amqp://a:12/hunter@h'}}",
		"remotes: {r: {url: 'amqq://a:hunter@h'}}",
		"mqtt: {listen: ['tcp://a:hunter@localhost:1']}",
		"http: {listen: 'a:hunter@localhost'}",
	} {
		if _, err := configs.Parse([]byte(text), "/"); err == nil || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q gives %v", text, err)
		}
	}
	for _, address := range []string{"amqp://a:hunter@h/", "postgres://h/d?password=hunter", "amqp://a:1/hunter@h", "a:hunter@h", "amqp://a:hunter%@h"} {
		if got := configs.RedactURL(address); strings.Contains(got, "hunter") {
			t.Errorf("%s is shown as %s", address, got)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	t.Setenv("PW", "secret")
	path := filepath.Join(t.TempDir(), "txgate.yaml")
	load := func(text string) *configs.Config {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		c, err := configs.Load(path)
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(everything)
	clean := load(everything)
	equal(t, "path", clean.ACLFile, filepath.Join(filepath.Dir(path), "acl"))
	for name, text := range map[string]string{
		"BOM and CRLF":    "\ufeff" + strings.ReplaceAll(everything, "\n", "\r\n"),
		"UTF-16":          utf16,
		"trailing spaces": strings.ReplaceAll(everything, "\n", "  \n") + "\n\n---\n",
	} {
		equal(t, name, load(text), clean)
	}
}

func TestExamplesLoad(t *testing.T) {
	examples, _ := filepath.Glob("*.yaml")
	if len(examples) == 0 {
		t.Fatal("no examples")
	}
	for _, path := range examples {
		text, err := configs.ReadText(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range regexp.MustCompile(`\$\{(\w+)\}`).FindAllSubmatch(text, -1) {
			t.Setenv(string(name[1]), "secret")
		}
		if c, err := configs.Load(path); err != nil {
			t.Error(err)
		} else if err := c.IdleRules().Err(); err != nil {
			t.Error(err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(strings.ReplaceAll(everything, "${PW}", "pw"))
	f.Add("queues: {a: &a {ttl: 1d}, b: {<<: [*a, *a]}}")
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		c, err := configs.Parse([]byte(text), dir)
		if err != nil {
			if problems, _ := errors.AsType[configs.Problems](err); len(problems) == 0 || problems[0].Line < 1 {
				t.Fatalf("an error without a line: %v", err)
			}
			return
		}
		for name, q := range c.Queues {
			if _, _, ok := c.Queue(q.DeadLetter); !ok {
				t.Fatalf("%s has no dead-letter queue", name)
			}
		}
	})
}
