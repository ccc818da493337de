package stories

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
)

var mustBeListed = []string{"duplicate", "more", "empty"}

func (p *player) matches(got gatewaytest.Reply, text string, exactly bool) bool {
	if strings.HasPrefix(text, "{") {
		return p.matchesJSON([]byte(got), []byte(text))
	}
	want := gatewaytest.Reply(text)
	for _, flag := range mustBeListed {
		if got.Field(flag) != want.Field(flag) {
			return false
		}
	}
	for word := range strings.FieldsSeq(want.Line()) {
		if key, name, _ := strings.Cut(word, "="); strings.HasPrefix(name, "$") && got.Field(key) != "" {
			p.values[name] = got.Field(key)
		} else if !got.Has(word) {
			return false
		}
	}
	if exactly && got.Line() != p.expand(want.Line()) {
		return false
	}
	if got.OK() {
		return got.Body() == want.Body()
	}
	return (len(got) <= 190 || p.spelling == inJSON) && got.Body() != "" && strings.Contains(got.Body(), want.Body())
}

func (p *player) matchesJSON(gotText, wantText []byte) bool {
	var got, want map[string]any
	if json.Unmarshal(gotText, &got) != nil || json.Unmarshal(wantText, &want) != nil {
		return false
	}
	for _, flag := range mustBeListed {
		if got[flag] != want[flag] {
			return false
		}
	}
	for key, value := range want {
		wanted, _ := value.(string)
		found, _ := got[key].(string)
		switch {
		case strings.HasPrefix(wanted, "$") && found != "":
			p.values[wanted] = found
		case key == "reason" && strings.Contains(found, wanted):
		case !reflect.DeepEqual(got[key], value):
			return false
		}
	}
	return true
}

func TestWrongRepliesDoNotMatch(t *testing.T) {
	for got, want := range map[gatewaytest.Reply]string{
		"ok count=12":               "ok count=1",
		"ok count=1 duplicate=true": "ok count=1",
		"ok op=get\nbody":           "ok op=get",
		"ok op=put":                 "ok app=$app",
		"error code=X\nwhy":         "ok code=X",
		"error code=X":              "error code=X",
		`{"id":"1"}`:                `{"id":1}`,
		`{"id":1,"more":true}`:      `{"id":1}`,
	} {
		if new(player).matches(got, want, false) {
			t.Errorf("%q was taken for %q", got, want)
		}
	}
}
