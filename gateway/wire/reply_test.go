package wire

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/txgate/txgate/queueside"
)

func TestReplySpellings(t *testing.T) {
	one, x := Name{Text: "1", Number: true}, Name{Text: "X y"}
	for _, test := range []struct {
		reply      Reply
		text, json string
	}{
		{
			Reply{Op: Put, ID: one, Tx: x, State: queueside.Open, Count: 1, HasCount: true, Duplicate: true},
			"ok op=put id=1 tx=X%20y state=open count=1 duplicate=true",
			`{"status":"ok","op":"put","id":1,"tx":"X y","state":"open","count":1,"duplicate":true}`,
		},
		{
			Reply{Op: Batch, At: 2, Refusal: queueside.Refuse(queueside.QueueFull, `"q" is full; wait`)},
			"error op=batch at=2 code=QUEUE_FULL\n\"q\" is full; wait",
			`{"status":"error","op":"batch","at":2,"code":"QUEUE_FULL","reason":"\"q\" is full; wait"}`,
		},
		{
			Reply{Op: Status, Msg: one, State: queueside.Assembling, Missing: []PartRange{{3, 3}, {5, 7}}},
			"ok op=status msg=1 state=assembling missing=3,5-7",
			`{"status":"ok","op":"status","msg":1,"state":"assembling","missing":"3,5-7"}`,
		},
		{
			Reply{Op: Get, Empty: true}, "ok op=get empty=true", `{"status":"ok","op":"get","empty":true}`,
		},
		{
			Reply{Op: Get, Body: []byte{0xff}, Message: &queueside.Message{
				ID: queueside.ID{1}, From: "bob", Body: []byte{0xff}, Deliveries: 2, Corr: "\xfe", Topic: "t", Session: "s", End: true,
				Props: []queueside.Property{{Name: "a=", Value: "b\n"}}, Extra: &queueside.Extra{Origin: "q", Reason: "expired"},
			}},
			"ok op=get message_id=010000000000000000000000 from=bob size=1 deliveries=2 topic=t corr=%FE priority=0 " +
				"session=s end=true p.a%3D=b%0A origin=q reason=expired\n\xff",
			`{"status":"ok","op":"get","message_id":"010000000000000000000000","from":"bob","size":1,"deliveries":2,"topic":"t",` +
				`"corr64":"/g==","priority":0,"session":"s","end":true,"props":{"a=":"b\n"},"origin":"q","reason":"expired","body64":"/w=="}`,
		},
	} {
		for _, want := range []string{test.text, test.json} {
			test.reply.JSON = want == test.json
			if got := string(test.reply.Append([]byte(">"))); got != ">"+want {
				t.Errorf("\n got %q\nwant %q", got[1:], want)
			}
			parsed, err := ParseReply([]byte(want))
			if err != nil || string(parsed.Append(nil)) != want || !reflect.DeepEqual(parsed.Message, test.reply.Message) {
				t.Errorf("%q was read as %+v, %v", want, parsed, err)
			}
		}
	}
}

func TestShortRepliesFitSmallDevices(t *testing.T) {
	name := Name{Text: strings.Repeat("n", shortNameBytes)}
	for _, gaps := range []int{0, 1, 1000} {
		for _, code := range []queueside.Code{queueside.FragmentMissing, queueside.PublishNotAllowed} {
			r := Reply{
				Op: Fragment, ID: name, Tx: name, Msg: name, State: queueside.Assembling, Count: 10000, HasCount: true,
				Refusal: &queueside.Refusal{Code: code, Reason: strings.Repeat("€", 200)},
			}
			for i := range uint32(gaps) {
				r.Missing = append(r.Missing, PartRange{99990 + 3*i, 99991 + 3*i})
			}
			text := r.Append(nil)
			got, err := ParseReply(text)
			if err != nil || len(text) > 190 || len(text) < 170 || !utf8.Valid(text) || got.Refusal.Code != code {
				t.Fatalf("%d bytes, %v: %q", len(text), err, text)
			}
			if gaps > 0 && code == queueside.FragmentMissing && !reflect.DeepEqual(got.Missing, r.Missing[:max(1, len(got.Missing))]) {
				t.Errorf("wrong gaps in %q", text)
			}
		}
	}
}

// A device that reads on from where each reply stopped gets the whole message,
// and no reply passes its max.
func TestCutRepliesAddUpToTheMessage(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "é", "€", "😀", "\"", "\n", "\x01", "\xff", "\xe2\x82"}
	for range 2000 {
		m := &queueside.Message{ID: queueside.NewID(), From: "bob"}
		alphabet := pieces[:1+random.IntN(len(pieces))]
		for range random.IntN(100) {
			m.Body = append(m.Body, alphabet[random.IntN(len(alphabet))]...)
		}
		r := Reply{JSON: random.IntN(2) == 0, Op: Get, Message: m, Max: 80 + random.IntN(200)}
		var received []byte
		for ; r.Op == Get || len(received) < len(m.Body); r.Op = Read {
			r.Offset = int64(len(received))
			r.Body = m.Body[r.Offset:min(len(m.Body), len(received)+r.Max)]
			if r.Op == Get && !r.Fits() {
				r.Max = r.MinMax()
			}
			text := r.Append(nil)
			got, err := ParseReply(text)
			if err != nil || len(text) > r.Max || r.JSON && !json.Valid(text) || len(got.Body) == 0 && len(m.Body) > 0 {
				t.Fatalf("max %d, %d bytes, %v: %q", r.Max, len(text), err, text)
			}
			received = append(received, got.Body...)
			says := bytes.Contains(text, []byte("more"))
			if says != (len(received) < len(m.Body)) || says != got.More() || utf8.Valid(m.Body) && bytes.Contains(text, []byte("body64")) {
				t.Fatalf("at %d of %d bytes: %q", len(received), len(m.Body), text)
			}
		}
		if !bytes.Equal(received, m.Body) {
			t.Fatalf("got %q, want %q", received, m.Body)
		}
	}
}

func FuzzParseReply(f *testing.F) {
	f.Add([]byte("error op=fragment msg=m missing=1,3-4 code=FRAGMENT_MISSING\nresend"))
	f.Add([]byte(`{"status":"ok","op":"get","id":1,"message_id":"010000000000000000000000","size":9,"props":{"a":"b"},"body":"a"}`))
	f.Fuzz(func(t *testing.T, payload []byte) {
		if r, err := ParseReply(payload); err == nil {
			if _, err := ParseReply(r.Append(nil)); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func BenchmarkReply(b *testing.B) {
	r := Reply{Op: Batch, ID: Name{Text: "abcdefgh"}, State: queueside.Committed, Count: 10, HasCount: true}
	buffer := make([]byte, 0, 256)
	b.ReportAllocs()
	for b.Loop() {
		r.Append(buffer)
	}
}
