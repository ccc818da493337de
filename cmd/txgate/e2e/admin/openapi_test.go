package admin_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/gateway/admin"
	"github.com/txgate/txgate/queueside/servertest"
)

type document struct {
	Paths      map[string]map[string]operation
	Components struct{ Schemas map[string]*schema }
}

type operation struct {
	Responses map[string]struct {
		Content map[string]struct{ Schema *schema }
	}
}

type schema struct {
	Ref            string `json:"$ref"`
	Type           string
	Enum, Required []string
	Items          *schema
	Properties     map[string]*schema
}

func readDocument(s site) document { return fetch[document](s, "GET /api/openapi.json") }

// operations are keyed like "GET /api/queues/{name}".
func (d document) operations() map[string]operation {
	all := map[string]operation{}
	for path, methods := range d.Paths {
		for method, op := range methods {
			all[strings.ToUpper(method)+" "+path] = op
		}
	}
	return all
}

func (d document) check(t *testing.T, at string, s *schema, value any) {
	if s.Ref != "" {
		s = d.Components.Schemas[strings.TrimPrefix(s.Ref, "#/components/schemas/")]
	}
	fits := false
	switch v := value.(type) {
	case map[string]any:
		fits = s.Type == "object" && !slices.ContainsFunc(s.Required, func(name string) bool { return v[name] == nil })
		for name, field := range v {
			if s.Properties[name] == nil {
				t.Fatalf("%s.%s is not in the document", at, name)
			}
			d.check(t, at+"."+name, s.Properties[name], field)
		}
	case []any:
		fits = s.Type == "array"
		for _, item := range v {
			d.check(t, at+"[]", s.Items, item)
		}
	case string:
		fits = s.Type == "string" && (s.Enum == nil || slices.Contains(s.Enum, v))
	case float64:
		fits = s.Type == "number" || s.Type == "integer" && v == float64(int64(v))
	case bool:
		fits = s.Type == "boolean"
	}
	if !fits {
		t.Errorf("%s is %v, but the document says %+v", at, value, s)
	}
}

func TestEveryAnswerFitsTheOpenAPIDocument(t *testing.T) {
	s := start(t, gatewaytest.Open+"remotes:\n  hub: {url: \"http://"+servertest.FreeAddr()+"/soap\", mode: forward, queues: [sales]}\n")
	s.fill("orders", 2, "ttl=1ms p.a=b")
	s.awaitDepth("dead", 2)
	s.Device("till", gatewaytest.Persistent("till")).Expect("put tx=X begin id=1 queue=orders body=1", "ok")
	s.try("POST /api/commands/till", "nonsense")
	id := fetch[admin.TransactionList](s, "GET /api/transactions").Transactions[0].ID
	fill := strings.NewReplacer(
		"DELETE /api/queues/{name}", "DELETE /api/queues/orders", "{name}", "dead", "{id}", id, "{client}", "c", "{levels}", "status/tx=1",
		"purge", "purge?dry_run=true", "redrive", "redrive?dry_run=true", "backout", "backout?dry_run=true",
		"disconnect", "disconnect?user=anonymous&client_id=till", "remove", "remove?user=anonymous&client_id=till")
	refused := map[string]int{
		"POST /api/commands/{client}": http.StatusBadRequest, "POST /api/commands/{client}/{levels}": http.StatusNotFound,
		"POST /api/transactions/{id}/commit": http.StatusConflict,
	}

	doc := readDocument(s)
	operations := doc.operations()
	lines := slices.Sorted(maps.Keys(operations))
	for _, line := range lines {
		response := s.open(fill.Replace(line), "")
		equal(t, line, response.StatusCode, max(http.StatusOK, refused[line]))
		described := operations[line].Responses["200"]
		if refused[line] != 0 {
			described = operations[line].Responses["default"]
		}
		mediaType, _, _ := strings.Cut(response.Header.Get("Content-Type"), ";")
		content, listed := described.Content[mediaType]
		equal(t, line+" lists "+mediaType, listed, true)
		if mediaType == "application/json" && content.Schema != nil {
			var value any
			if err := json.NewDecoder(response.Body).Decode(&value); err != nil {
				t.Fatal(err)
			}
			doc.check(t, line, content.Schema, value)
		}
		response.Body.Close()
	}

	var inManual []string
	for _, row := range regexp.MustCompile("(?m)^\\| `([A-Z]+ /api/[^`]+)`").FindAllStringSubmatch(readFile(t, "docs/api.md"), -1) {
		inManual = append(inManual, row[1])
	}
	same(t, slices.Sorted(slices.Values(inManual)), lines...)
}
