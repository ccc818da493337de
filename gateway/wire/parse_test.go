package wire

import (
	"bytes"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/txgate/txgate/queueside"
)

// parse takes a command, which is in the topic if it starts with a slash. Then
// its payload follows a space.
func parse(command string) (*Command, *Malformed) {
	if levels, inTopic := strings.CutPrefix(command, "/"); inTopic {
		levels, payload, _ := strings.Cut(levels, " ")
		return Parse(levels, []byte(payload))
	}
	return Parse("", []byte(command))
}

func mustParse(t *testing.T, command string) *Command {
	t.Helper()
	c, malformed := parse(command)
	if malformed != nil {
		t.Fatalf("%q: %v", command, malformed.Refusal)
	}
	return c
}

// content clears what depends on the spelling.
func content(c *Command) Command {
	plain := *c
	plain.JSON, plain.ID.Number, plain.Tx.Number, plain.Msg.Number = false, false, false, false
	plain.Ops = append([]Operation{plain.Operation}, c.Ops...)
	plain.Operation = Operation{}
	for i := range plain.Ops {
		op := &plain.Ops[i]
		op.App.Number, op.Message.Body = false, append([]byte(nil), op.Message.Body...)
	}
	return plain
}

func message(body string) queueside.Message {
	return queueside.Message{Body: []byte(body), Priority: queueside.DefaultPriority}
}

func TestSpellings(t *testing.T) {
	for _, test := range []struct {
		want      Command
		spellings []string
	}{
		{
			Command{
				Operation: Operation{Verb: Put, Queue: "q", Message: message("Hello world")},
				Tx:        Name{Text: "X"}, ID: Name{Text: "1"}, Begin: true,
			},
			[]string{
				"put tx=X begin id=1 queue=q body=Hello world",
				"put tx=X begin=1 id=1 queue=q quiet=0\nHello world",
				"\ufeff\r\n  PUT  Tx=X BEGIN=True id=%31 queue=q  Body=Hello world\r\n\r\n",
				"put tx=X begin id=1 queue=q \r\nHello world",
				`{"op":"put","tx":"X","begin":true,"id":1,"queue":"q","body":"Hello world"}`,
				"\ufeff {\r\n\"body64\": \"SGVsbG8gd29ybGQ=\", \"ID\":\"1\",\"queue\":\"q\",\"begin\":1,\"tx\":\"\\u0058\",\"op\":\"Put\"}\r\n",
				"/put/tx=X/begin/id=1/queue=q Hello world",
				"/put/tx=X/begin/id=1/queue=q/body=Hello%20world/",
			},
		},
		{
			Command{Operation: Operation{Verb: Publish, Topic: "/a b/c", HasPriority: true, Message: queueside.Message{
				Body: []byte(`{"a": [1, 2], "a": null}`), Type: "a+b", Corr: "\x00\xff", ReplyTo: "r", Session: "7", End: true,
				Priority: 9, Delay: 500 * time.Millisecond, TTL: 2 * time.Hour, Retain: true,
				Props: []queueside.Property{{Name: "Größe", Value: "1\n%"}, {Name: "hot", Value: "true"}},
			}}},
			[]string{
				`publish topic=/a%20b/c retain type=a+b corr=%00%ff reply_to=r session=7 end priority=9 delay=500ms ttl=2h ` +
					`P.Größe=1%0A%25 p.hot body={"a": [1, 2], "a": null}`,
				`{"op":"publish","topic":"/a b/c","retain":true,"type":"a+b","corr64":"AP8","reply_to":"r","session":7,"end":true,` +
					`"priority":9,"delay":"500ms","ttl":"2h","props":{"Größe":"1\n%"},"p.hot":true,"body": {"a": [1, 2], "a": null} }`,
			},
		},
		{
			Command{Operation: Operation{Verb: Multicast, Queues: []string{"b", "a"}, Message: message("")}},
			[]string{"multicast queues=b,a,b\r", `{"op":"multicast","queues":["b","a"]}`, `{"op":"multicast","queues":"b, a"}`},
		},
		{
			Command{Operation: Operation{Verb: Batch, Message: message("")}, ID: Name{Text: "b17"}, Ops: []Operation{
				{Verb: Put, Queue: "orders", Message: message("100% coffee ")},
				{Verb: Put, Queue: "stock", Message: message("a\r\nb\n")},
				{Verb: Call, Service: "s", App: Name{Text: "1"}, Message: message("")},
			}},
			[]string{
				"batch id=b17\nput queue=orders body=100% coffee \nput queue=stock len=5\na\r\nb\ncall service=s app=1",
				"batch id=b17\r\n\r\nput queue=orders body=100% coffee \r\nput len=5 queue=stock\r\na\r\nb\n\r\ncall service=s app=1 len=0",
				"/batch/id=b17 put queue=orders body=100% coffee \nput queue=stock len=5\na\r\nb\n\ncall service=s app=1\n",
				`{"ops":[{"op":"put","queue":"orders","body":"100% coffee "},{"op":"put","queue":"stock","body":"a\r\nb\n"},` +
					`{"op":"call","service":"s","app":1}],"op":"batch","id":"b17"}`,
			},
		},
		{
			Command{Operation: Operation{Verb: Commit, Message: message("")}, Tx: Name{Text: "a/b"}, HasCount: true, User: "u", Pass: "p w"},
			[]string{"commit tx=a/b count=0 user=u pass=p%20w\n", "/commit/tx=a%2Fb/count=0/user=u/pass=p%20w  "},
		},
	} {
		for _, spelling := range test.spellings {
			c := mustParse(t, spelling)
			if got, want := content(c), content(&test.want); !reflect.DeepEqual(got, want) {
				t.Errorf("%q\n got %+v\nwant %+v", spelling, got, want)
			}
			if c.Digest() != test.want.Digest() {
				t.Errorf("%q has another digest", spelling)
			}
		}
	}
}

func TestMalformed(t *testing.T) {
	long := strings.Repeat("x", queueside.MaxNameBytes+1)
	for command, want := range map[string]string{
		"":                                     "no verb",
		"queue=q":                              "no verb",
		"{}":                                   "no verb",
		"\xff\xfe{\x00}\x00":                   "UTF-16",
		"putt queue=q":                         `unknown verb "putt"`,
		"timeout tx=X":                         `unknown verb "timeout"`,
		"put qeue=q":                           `unknown key "qeue"`,
		"put queue=q len=1\nx":                 `unknown key "len"`,
		"put queue=q body64=AA":                `unknown key "body64"`,
		"put queue=q queue=q":                  "repeated key queue",
		"put queue=q p.a=1 p.b=1 p.a=2":        `repeated key "p.a"`,
		"put queue=q body=a\nb":                "two bodies",
		"/put/queue=q/body=a b":                "two bodies",
		"put queue=q topic=t":                  "put takes no topic",
		"put queue=q from=me":                  "the gateway sets from",
		"put queue=q message_id=1":             "the gateway sets message_id",
		"put":                                  "put needs queue",
		"put queue":                            "queue has no value",
		"put queue=$x":                         "not a queue name",
		"put queue=q reply_to=a/b":             "not a queue name",
		"put queue=q tx=":                      "tx is empty",
		"put queue=q tx=X":                     "needs an id",
		"put queue=q id=" + long:               "id is longer",
		"put queue=q id=%00":                   "zero byte",
		"put queue=q id=%ff":                   "not UTF-8",
		"put queue=q p.a=%ff":                  "not UTF-8",
		"put queue=q p.=1":                     "no name",
		"put queue=q type=100%":                `"type" has a %`,
		"put queue=q begin":                    "begin needs tx",
		"put queue=q quiet":                    "quiet needs tx",
		"put queue=q timeout=1s":               "timeout needs tx",
		"put queue=q end":                      "end needs session",
		"put queue=q end=yes":                  "not a flag",
		"put queue=q priority=10":              "from 0 to 9",
		"put queue=q delay=5":                  "not a duration",
		"put queue=q delay=-1s":                "not a duration",
		"put queue=q ttl=2562047h":             "not a duration",
		"put queue=q pass=x":                   "pass needs user",
		"publish topic=a/+":                    "topic \"a/+\" is not valid",
		"publish topic=a%0Ab":                  "is not valid",
		"multicast queues=a group=g":           "exactly one",
		"multicast queues=a,":                  "not a queue name",
		"fragment msg=m part=1":                "part 1 needs",
		"fragment msg=m part=0":                "from 1 to",
		"fragment msg=m part=2 queue=q":        "only part 1",
		"fragment msg=m part=2 sha256=ab":      "64 hex digits",
		"fragment msg=m part=1 queue=q retain": "retain needs topic",
		"get queue=q id=1":                     "get needs tx",
		"get tx=X queue=q":                     "needs an id",
		"get tx=X id=1":                        "queue or app",
		"get tx=X id=1 queue=q quiet":          "may not be quiet",
		"read tx=X message_id=12":              "24 hex digits",
		"status":                               "tx or msg",
		"commit tx=X\ncommit tx=Y":             "takes no body",
		"batch id=1\n":                         "batch is empty",
		"batch\ncommit tx=X":                   "cannot be in a batch",
		"batch\nput queue=q id=1":              "takes no id",
		"batch\nput queue=q len=9\nabc":        "only 3 bytes",
		"batch\nput queue=q len=1 body=a":      "two bodies",

		`{"op":"put","queue":"q","body":"a","body64":"AA=="}`: "two bodies",
		`{"op":"put","queue":"q","Queue":"q"}`:                "repeated key queue",
		`{"op":"put","queue":"q","tx":null}`:                  "tx is not a string",
		`{"op":"put","queue":"q","body64":"a b"}`:             "not base64",
		`{"op":"put","queue":"q","body":"\ud800"}`:            "surrogate",
		`{"op":"put","queue":"q","props":{"a":[]}}`:           `property "a"`,
		`{"op":"put","queue":"q","props":1}`:                  "props is not an object",
		`{"op":"put","queue":"q"} x`:                          "text follows",
		`{"op":"put","queue":"q",}`:                           "not valid at byte",
		`{"op":"put","queue":"q"`:                             "ends too soon",
		`{"op":"multicast","queues":[]}`:                      "queues is empty",
		`{"op":"batch","ops":[1]}`:                            "not an object",
		"{\"op\":\"put\",\"body\":\"\xff\"}":                  "not valid UTF-8",
		`{"op":"put","body":` + strings.Repeat("[", 1e5):      "nested more than",
	} {
		_, malformed := parse(command)
		if malformed == nil {
			t.Errorf("%.80q was accepted", command)
		} else if r := malformed.Refusal; r.Code != queueside.BadCommand || !strings.Contains(r.Reason, want) || !strings.Contains(r.Reason, "; ") {
			t.Errorf("%.80q: got %v, want %q and a remedy", command, r, want)
		}
	}
}

func TestHeaderLimit(t *testing.T) {
	mustParse(t, "put queue=q p.a="+strings.Repeat("x", MaxHeaderBytes-3))
	for _, fields := range []string{"p.a=" + strings.Repeat("x", MaxHeaderBytes), strings.Repeat("p.a ", 1e5)} {
		if _, malformed := parse("put queue=q " + fields); malformed == nil || malformed.Refusal.Code != queueside.TooLarge {
			t.Errorf("%.20s: got %+v, want TOO_LARGE", fields, malformed)
		}
	}
}

func TestSalvage(t *testing.T) {
	for command, want := range map[string]string{
		"put bogus=1 tx=X begin id=1 user=u pass=p":       "put tx=X begin=true id=1 user=u pass=p",
		"putt tx=X id=1 queue=q":                          " tx=X id=1",
		"tx=X id=1":                                       " tx=X id=1",
		"put tx=%zz id=%00 queue=q":                       "put",
		"put tx=X tx=Y id=1 queue=q":                      "put id=1",
		"/fragment/part=x/msg=m/tx=X":                     "fragment tx=X msg=m",
		`{"op":"put","tx":"X","id":1,"body":"cut sho`:     "put tx=X id=1",
		`{"op":"put","id":1,"tx":12`:                      "put id=1",
		`{"op":"put","id":1,"tx":"X`:                      "put id=1",
		"{\"body\":\"a\nb\",\"tx\":\"X\",\"op\":\"put\"}": "put tx=X",
		`{"x":{"tx":"Y"},"props":{"tx":[]},"tx":"X"}`:     " tx=X",
		`{"ops":[{"op":"put","tx":"Y"},{}],"id":2,"op":"batch","user":"u","pass":1}`: "batch id=2 user=u pass=1",
	} {
		if c, malformed := parse(command); malformed == nil || string(c.Append(nil)) != want {
			t.Errorf("%q: salvaged %q (%+v), want %q", command, c.Append(nil), malformed, want)
		}
	}
}

func TestLegible(t *testing.T) {
	for command, want := range map[string]bool{
		"put id=1 queue=a/b body=tx=X": true, "put priority=11": true, `{"op":"put","queue":""}`: true, "put queue=%": true,
		"put queue=q tx=": false, "put queue=qtx=X": false, "put queue=q t=X": false, "put queue=q begin": false, "pu": false,
		`{"op":"put","queue":"q"`: false, `{"op":"put"},"tx":1}`: false, "put queue=q t%=X": false, "put queue=%tx=X": false,
	} {
		if _, malformed := parse(command); malformed == nil || malformed.Legible != want {
			t.Errorf("%q: got %+v", command, malformed)
		}
	}
}

func TestFaultyOperationIsNumbered(t *testing.T) {
	for command, want := range map[string]int{
		"batch\nput queue=q len=1\n\n\n\nput":                        2,
		"batch x=1\nput":                                             0,
		`{"op":"batch","ops":[{"op":"put","queue":"q"},{},{}]}`:      2,
		`{"op":"batch","ops":[{"op":"put","queue":"q"}],"bogus":1}`:  0,
		`{"op":"batch","ops":[{"op":"put","queue":"q"},{"op":"put",`: 2,
	} {
		if _, malformed := parse(command); malformed == nil || malformed.At != want {
			t.Errorf("%q: got %+v, want at %d", command, malformed, want)
		}
	}
}

func TestDigest(t *testing.T) {
	const base = "put tx=X id=1 queue=q p.a=1 p.b=2 body=x"
	// Stored outcomes hold digests, so this value may never change.
	if got := mustParse(t, base).Digest(); got != 0xc5fe3a34cfeea4ef {
		t.Errorf("the digest is now %#x", got)
	}
	if same := "put begin timeout=1s quiet user=u pass=p priority=4 tx=X id=1 queue=q p.b=2 p.a=1\nx"; mustParse(t, same).Digest() != mustParse(t, base).Digest() {
		t.Errorf("%q is not a repeat", same)
	}
	seen := map[uint64]string{}
	for _, command := range []string{
		base, "put queue=q", "put queue=r", "put queue=q id=1", "put queue=q body=x", "put queue=q type=x", "put queue=q corr=x",
		"put queue=q reply_to=x", "put queue=q session=x", "put queue=q session=x end", "put queue=q priority=5",
		"put queue=q delay=1s", "put queue=q ttl=1s", "put queue=q p.a=1 p.b=2", "put queue=q p.a=2 p.b=1", "put queue=q p.a1=",
		"put queue=q p.a=1", "publish topic=q", "publish topic=q retain", "multicast queues=q", "multicast queues=q,r",
		"multicast group=q", "call service=q", "call service=q app=a", "get tx=X id=1 queue=q", "get tx=X id=1 app=q",
		"fragment msg=m part=2", "fragment msg=n part=2", "fragment msg=m part=3", "fragment msg=m part=2 last",
		"fragment msg=m part=2 priority=4", "fragment msg=m part=2 sha256=" + strings.Repeat("0", 64),
		"batch\nput queue=q body=a\nput queue=q", "batch\nput queue=q\nput queue=q body=a",
	} {
		digest := mustParse(t, command).Digest()
		if other, ok := seen[digest]; ok {
			t.Errorf("%q would be taken for a repeat of %q", command, other)
		}
		seen[digest] = command
	}
}

// FuzzParse checks that whatever is accepted survives a trip through the text
// spelling, and that whatever is refused gets a well-formed reply.
func FuzzParse(f *testing.F) {
	f.Add("", []byte("put tx=X begin timeout=1s id=1 queue=q p.a=%20 priority=1 session=s end body=Hello"))
	f.Add("", []byte("batch id=1\nput queue=q len=2\na\n\npublish topic=t retain body=b"))
	f.Add("", []byte(`{"op":"batch","id":1,"ops":[{"op":"multicast","queues":["a"],"props":{"a":1},"body":[{"b":"\n"}]}]}`))
	f.Add("", []byte(`{"op":"get","tx":1.5,"id":"a","app":2,"wait":"1s","max":99,"user":"u","pass":"p"}`))
	f.Add("fragment/msg=m/part=1/last/topic=a%2Fb", []byte{0, 255})
	f.Fuzz(func(t *testing.T, levels string, payload []byte) {
		original := bytes.Clone(payload)
		c, malformed := Parse(levels, payload)
		if strings.ContainsAny(Redact(levels, payload), "\n\x00\x1b") || !bytes.Equal(payload, original) {
			t.Fatal("the redacted form is not printable, or the payload was changed")
		}
		if malformed != nil {
			sent := Reply{JSON: c.JSON, Op: c.Verb, ID: c.ID, Tx: c.Tx, Msg: c.Msg, Refusal: malformed.Refusal}
			if got, err := ParseReply(sent.Append(nil)); err != nil || got.Tx != c.Tx || got.ID != c.ID {
				t.Fatalf("reply %q: %+v, %v", sent.Append(nil), got, err)
			}
			return
		}
		again := mustParse(t, string(c.Append(nil)))
		if !reflect.DeepEqual(content(again), content(c)) || again.Digest() != c.Digest() {
			t.Fatalf("%q\n got %+v\nwant %+v", c.Append(nil), again, c)
		}
	})
}

func BenchmarkParse(b *testing.B) {
	body := strings.Repeat("x", 256)
	for name, command := range map[string]string{
		"put":        "put tx=abcdefgh id=1 quiet queue=orders\n" + body,
		"text batch": "batch id=abcdefgh" + strings.Repeat("\nput queue=orders len=256\n"+body+"\nput queue=stock len=256\n"+body, 5),
		"JSON batch": `{"op":"batch","id":"abcdefgh","ops":[` +
			strings.Repeat(`,{"op":"put","queue":"orders","body":"`+body+`"},{"op":"put","queue":"stock","body":"`+body+`"}`, 5)[1:] + "]}",
	} {
		payload := []byte(command)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				c, malformed := Parse("", payload)
				if malformed != nil {
					b.Fatal(malformed.Refusal)
				}
				c.Digest()
			}
		})
	}
}
