package wire

import (
	"encoding/json"
	"maps"
	"os"
	"regexp"
	"slices"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/txgate/txgate/queueside"
)

type apiSchema struct {
	Properties    map[string]apiSchema
	PropertyNames *apiSchema  `yaml:"propertyNames"`
	OneOf         []apiSchema `yaml:"oneOf"`
	Items         *apiSchema
	Required      []string
	Enum          []string
	Ref           string `yaml:"$ref"`
}

type apiComponents struct {
	Schemas  map[string]apiSchema
	Messages map[string]struct {
		Payload  apiSchema
		Examples []struct{ Payload any }
	}
}

func readAsyncAPI(t *testing.T) apiComponents {
	var document struct{ Components apiComponents }
	text, err := os.ReadFile("../../docs/asyncapi.yaml")
	if err == nil {
		err = yaml.Unmarshal(text, &document)
	}
	if err != nil {
		t.Fatal(err)
	}
	return document.Components
}

func requireSameSet(t *testing.T, what string, documented, coded []string) {
	t.Helper()
	set := func(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }
	if !slices.Equal(set(documented), set(coded)) {
		t.Errorf("%s\nasyncapi.yaml: %v\n     the code: %v", what, set(documented), set(coded))
	}
}

func jsonKeyNames(k keys) (names []string) {
	for name, key := range keyNames {
		if k.has(key &^ (keyLen | keyProperty)) {
			names = append(names, name)
		}
	}
	return names
}

func TestAsyncAPIHasEveryVerbWithItsKeys(t *testing.T) {
	api := readAsyncAPI(t)
	var listed, verbs, batched []string
	for _, schema := range api.Messages["command"].Payload.OneOf {
		listed = append(listed, schema.Ref[len("#/components/schemas/"):])
	}
	for _, g := range grammars {
		verb, schema := string(g.verb), api.Schemas[string(g.verb)]
		if verbs = append(verbs, verb); g.batched {
			batched = append(batched, verb)
		}
		if schema.PropertyNames == nil {
			t.Fatalf("%s has no schema", verb)
		}
		var alternatives []string
		for _, alternative := range schema.OneOf {
			alternatives = append(alternatives, alternative.Required...)
		}
		needs := g.needs | keyOp | map[Verb]keys{Get: keyID, Batch: keyOps}[g.verb] // These are checked apart from the grammar.
		requireSameSet(t, verb+" needs", schema.Required, jsonKeyNames(needs))
		requireSameSet(t, verb+" needs one of", alternatives, jsonKeyNames(g.oneOf))
		requireSameSet(t, verb+" takes", schema.PropertyNames.Enum, jsonKeyNames(needs|g.oneOf|g.may|anyVerbKeys))
	}
	fields := api.Schemas["fields"].Properties
	requireSameSet(t, "verbs", listed, verbs)
	requireSameSet(t, "verbs in a reply", api.Schemas["reply"].Properties["op"].Enum, append(verbs, string(Timeout)))
	requireSameSet(t, "verbs in a batch", fields["ops"].Items.Properties["op"].Enum, batched)
	requireSameSet(t, "keys", slices.Collect(maps.Keys(fields)), jsonKeyNames(^keys(0)))

	for _, example := range api.Messages["command"].Examples {
		command, _ := json.Marshal(example.Payload)
		if _, malformed := Parse("", command); malformed != nil {
			t.Errorf("%s: %v", command, malformed.Refusal)
		}
	}
}

func TestAsyncAPIHasEveryCodeStateAndReplyField(t *testing.T) {
	reply := readAsyncAPI(t).Schemas["reply"].Properties
	source, err := os.ReadFile("../../queueside/refusal.go")
	if err != nil {
		t.Fatal(err)
	}
	for field, goType := range map[string]string{"code": "Code", "state": "State"} {
		var constants []string
		for _, match := range regexp.MustCompile(goType+` = "(\w+)"`).FindAllSubmatch(source, -1) {
			constants = append(constants, string(match[1]))
		}
		requireSameSet(t, field, reply[field].Enum, constants)
	}

	name := Name{Text: "n"}
	full := func(corr, body string) *queueside.Message {
		return &queueside.Message{
			From: "u", Topic: "t", Type: "t", Corr: corr, ReplyTo: "q", Session: "s", End: true, Body: []byte(body),
			Props: []queueside.Property{{Name: "a", Value: "b"}}, Extra: &queueside.Extra{Origin: "q", Reason: "expired"},
		}
	}
	written := map[string]json.RawMessage{}
	for _, r := range []Reply{
		{Op: Get, ID: name, Tx: name, Msg: name, App: name, State: queueside.Open, HasCount: true, Duplicate: true, Empty: true},
		{Refusal: queueside.Refuse(queueside.BadCommand, "why"), At: 1, Missing: []PartRange{{1, 2}}},
		{Op: Get, Message: full("c", "text"), Body: []byte("te")},
		{Op: Get, Message: full("\xff", "\xff"), Body: []byte("\xff")},
		{Op: Read, Message: full("", "")},
	} {
		r.JSON = true
		if err := json.Unmarshal(r.Append(nil), &written); err != nil {
			t.Fatal(err)
		}
	}
	requireSameSet(t, "fields of a reply", slices.Collect(maps.Keys(reply)), slices.Collect(maps.Keys(written)))
}
