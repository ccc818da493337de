package admin

import (
	"cmp"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// The parts of OpenAPI 3.1 that the document uses.
type (
	apiDocument struct {
		OpenAPI string `json:"openapi"`
		Info    struct {
			Title       string `json:"title"`
			Version     string `json:"version"`
			Description string `json:"description"`
		} `json:"info"`
		Security   jsontext.Value                     `json:"security"`
		Paths      map[string]map[string]apiOperation `json:"paths"`
		Components struct {
			SecuritySchemes jsontext.Value `json:"securitySchemes"`
			Schemas         schemas        `json:"schemas"`
		} `json:"components"`
	}
	apiOperation struct {
		ID         string                `json:"operationId"`
		Summary    string                `json:"summary"`
		Parameters []apiParameter        `json:"parameters,omitempty"`
		Request    *apiContent           `json:"requestBody,omitempty"`
		Responses  map[string]apiContent `json:"responses"`
	}
	apiParameter struct {
		Name        string  `json:"name"`
		In          string  `json:"in"`
		Description string  `json:"description,omitempty"`
		Required    bool    `json:"required,omitzero"`
		Schema      *schema `json:"schema"`
	}
	apiContent struct {
		Description string              `json:"description"`
		Content     map[string]apiMedia `json:"content"`
	}
	apiMedia struct {
		Schema *schema `json:"schema,omitempty"`
	}
	schema struct {
		Ref         string         `json:"$ref,omitempty"`
		Type        string         `json:"type,omitempty"`
		Format      string         `json:"format,omitempty"`
		Encoding    string         `json:"contentEncoding,omitempty"`
		Description string         `json:"description,omitempty"`
		Enum        []string       `json:"enum,omitempty"`
		Default     jsontext.Value `json:"default,omitzero"`
		Minimum     int            `json:"minimum,omitzero"`
		Maximum     int            `json:"maximum,omitzero"`
		Items       *schema        `json:"items,omitempty"`
		Properties  schemas        `json:"properties,omitempty"`
		Required    []string       `json:"required,omitempty"`
	}
	schemas map[string]*schema
)

func (d *Door) openAPI(c *call, _ none) error {
	doc := apiDocument{OpenAPI: "3.1.0", Paths: map[string]map[string]apiOperation{}}
	doc.Info.Title, doc.Info.Version = "txgate", d.Version
	doc.Info.Description = "Commands need the user's own rights, and everything else needs admin."
	doc.Security = jsontext.Value(`[{"basic":[]},{"certificate":[]}]`)
	doc.Components.SecuritySchemes = jsontext.Value(`{"basic":{"type":"http","scheme":"basic"},"certificate":{"type":"mutualTLS"}}`)
	named := schemas{}
	named.describe(reflect.TypeFor[TraceEvent](), "")
	for _, r := range d.routes() {
		path := strings.Replace(r.path, "...}", "}", 1)
		if doc.Paths[path] == nil {
			doc.Paths[path] = map[string]apiOperation{}
		}
		doc.Paths[path][strings.ToLower(r.method)] = named.operation(r)
	}
	doc.Components.Schemas = named
	writeJSON(c.w, http.StatusOK, doc)
	return nil
}

func (named schemas) operation(r route) apiOperation {
	answer := func(description string, body reflect.Type) apiContent {
		return apiContent{description, map[string]apiMedia{jsonType: {named.describe(body, "")}}}
	}
	problem := reflect.TypeFor[Problem]()
	op := apiOperation{ID: r.name, Summary: r.summary, Responses: map[string]apiContent{
		"401":     answer("There is no valid login.", problem),
		"403":     answer("The user is not an admin, or the request came from another site's page.", problem),
		"default": answer("The cause and the remedy.", problem),
	}}
	for _, p := range parametersOf(r.input) {
		s := named.describe(p.Type, p.Tag)
		if p.Type.Kind() == reflect.Int {
			s.Minimum = 1
			s.Maximum, _ = strconv.Atoi(p.Tag.Get("max"))
		}
		op.Parameters = append(op.Parameters, apiParameter{Name: p.name, In: p.in, Description: s.Description, Required: p.required(), Schema: s})
		s.Description = ""
	}
	switch {
	case r.output != nil:
		op.Responses["200"] = answer("Done.", r.output)
	case r.mediaType != "":
		op.Responses["200"] = apiContent{"Done.", map[string]apiMedia{r.mediaType: {}}}
	default:
		spellings := map[string]apiMedia{"text/plain": {&schema{Type: "string"}}, jsonType: {&schema{Type: "object"}}}
		op.Request = &apiContent{"The command; or its body, if the path has the command.", spellings}
		op.Responses = map[string]apiContent{
			"200":     {"The reply, which is JSON if the command was.", spellings},
			"202":     {"The reply says pending. Send the same command again for the verdict.", spellings},
			"401":     {"There is no valid login.", spellings},
			"403":     {"The user lacks the right.", spellings},
			"default": {"An error reply, or a Problem if there is no reply.", spellings},
		}
	}
	return op
}

// describe returns a type's schema, and adds the structs that it refers to.
func (named schemas) describe(t reflect.Type, tag reflect.StructTag) *schema {
	s := &schema{Description: tag.Get("doc")}
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		s.Type, s.Format = "string", "date-time"
	case t == reflect.TypeFor[[]byte]():
		s.Type, s.Encoding = "string", "base64"
	case kind == reflect.Pointer:
		return named.describe(t.Elem(), tag)
	case kind == reflect.Slice:
		s.Type, s.Items = "array", named.describe(t.Elem(), "")
	case kind == reflect.Struct:
		s.Ref, named[t.Name()] = "#/components/schemas/"+t.Name(), named.object(t)
	default:
		s.Type = cmp.Or(map[reflect.Kind]string{reflect.String: "string", reflect.Bool: "boolean", reflect.Float64: "number"}[kind], "integer")
	}
	if choices := tag.Get("enum"); choices != "" {
		s.Enum = strings.Split(choices, ",")
	}
	if text := tag.Get("default"); text != "" && s.Type == "string" {
		s.Default = jsontext.Value(strconv.Quote(text))
	} else if text != "" {
		s.Default = jsontext.Value(text)
	}
	return s
}

func (named schemas) object(t reflect.Type) *schema {
	s := &schema{Type: "object", Properties: schemas{}}
	for _, field := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" {
			continue
		}
		s.Properties[name] = named.describe(field.Type, field.Tag)
		if !slices.Contains([]string{"omitempty", "omitzero"}, options) {
			s.Required = append(s.Required, name)
		}
	}
	return s
}
