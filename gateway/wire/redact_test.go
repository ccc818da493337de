package wire

import (
	"strings"
	"testing"
)

func TestPasswordIsNeverShown(t *testing.T) {
	for _, command := range []string{
		"put queue=q user=u pass=hunter2 body=x", "put queue=q user=u PASS=hunter2%", "put queue=q user=u p%61ss=hunter2",
		"put queue=q user=u pass=my hunter2", "put queue=q pass:hunter2", "pass=hunter2", "put queue=q,pass=hunter2",
		"put queue=q password=hunter2", "put queue=q body=x user=u pass=hunter2", "put queue=q user=u pass hunter2",
		"put queue=q user=u p%61ss=hunter2 x=1", "/put/queue=q/user=u/pass=hunter2 x", "/put/pass=hunter2",
		"batch\nput queue=q pass=hunter2", "put queue=commands\nput queue=q user=u pass=hunter2",
		`{"op":"put","queue":"q","user":"u","pass":"hunter2"}`, `{"op":"put","p\u0061ss":"hunter2"}`,
		`{"op":"put","pass":"hunter2\q"}`, `{"pass" : hunter2}`, `[{"pass":"hunter2"}]`, `{"op":{"pass":"hunter2"}}`,
	} {
		text := Redact("", []byte(command))
		if levels, inTopic := strings.CutPrefix(command, "/"); inTopic {
			text = Redact(levels, nil)
		}
		if _, malformed := parse(command); malformed != nil {
			text += malformed.Refusal.Reason
		}
		if strings.Contains(text, "hunter") {
			t.Errorf("%q shows its password: %s", command, text)
		}
	}
}

func TestRedact(t *testing.T) {
	for command, want := range map[string]string{
		"put queue=bypass\n\x00é<b>":           `put queue=bypass\n\x00é<b>`,
		"put user=u pass=p queue=q body=x":     `put queue=q user=u\nx`,
		`{"op":"commit","tx":1}`:               `{"op":"commit","tx":1}`,
		"put body=" + strings.Repeat("é", 999): "put body=" + strings.Repeat("é", 195) + "…",
	} {
		if got := Redact("", []byte(command)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
