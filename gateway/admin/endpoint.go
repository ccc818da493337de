package admin

import (
	"bytes"
	"cmp"
	"io"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// route is one operation of the API. The OpenAPI document is made from these.
type route struct {
	method, path  string
	name, summary string
	need          need
	// input is a struct of parameters, and output the JSON answer if it has one.
	input, output reflect.Type
	// mediaType is that of an answer which is not made from output.
	mediaType string
	serve     func(*call) error
}

// newRoute makes a route whose parameters are the fields of In that are tagged
// path or query. Such a field may also have the tags doc, default, max, enum and
// required.
func newRoute[In any](pattern, name, summary string, serve func(*call, In) error) route {
	method, path, _ := strings.Cut(pattern, " ")
	r := route{method: method, path: path, name: name, summary: summary, input: reflect.TypeFor[In]()}
	accepted := parametersOf(r.input)
	r.serve = func(c *call) error {
		var in In
		if err := bind(c, accepted, reflect.ValueOf(&in).Elem()); err != nil {
			return err
		}
		return serve(c, in)
	}
	return r
}

// jsonRoute makes an admin's route that takes no body and answers with JSON.
func jsonRoute[In, Out any](pattern, name, summary string, answer func(*call, In) (Out, error)) route {
	r := newRoute(pattern, name, summary, func(c *call, in In) error {
		// To ignore {"dry_run": true} would destroy what was meant to be counted.
		body, err := io.ReadAll(io.LimitReader(c.Body, 16))
		if text := string(bytes.TrimSpace(body)); err != nil || text != "" && text != "{}" {
			return problemf(http.StatusBadRequest, "This takes no body. Give the parameters in the URL, as in ?dry_run=true.")
		}
		out, err := answer(c, in)
		if err == nil {
			writeJSON(c.w, http.StatusOK, out)
		}
		return err
	})
	r.output = reflect.TypeFor[Out]()
	return r
}

type parameter struct {
	reflect.StructField
	name, in string
}

func parametersOf(input reflect.Type) (all []parameter) {
	for _, field := range reflect.VisibleFields(input) {
		for _, in := range []string{"path", "query"} {
			if name := field.Tag.Get(in); name != "" {
				all = append(all, parameter{StructField: field, name: name, in: in})
			}
		}
	}
	return all
}

func (p parameter) required() bool { return p.in == "path" || p.Tag.Get("required") != "" }

// bind is strict, since a filter that is misspelt or empty would select everything.
func bind(c *call, accepted []parameter, into reflect.Value) error {
	query, err := url.ParseQuery(c.URL.RawQuery)
	if err != nil {
		return problemf(http.StatusBadRequest, "The query cannot be read: %v. Percent-encode its values.", err)
	}
	var names []string
	for _, p := range accepted {
		text := c.PathValue(p.name)
		if p.in == "query" {
			values := query[p.name]
			if len(values) > 1 || len(values) == 1 && values[0] == "" || len(values) == 0 && p.required() {
				return problemf(http.StatusBadRequest, "The parameter %s needs one value. Give it once, as %[1]s=VALUE.", p.name)
			}
			text, names = cmp.Or(query.Get(p.name), p.Tag.Get("default")), append(names, p.name)
			delete(query, p.name)
		}
		if text != "" {
			if err := p.set(into.FieldByIndex(p.Index), text); err != nil {
				return err
			}
		}
	}
	if len(query) > 0 {
		return problemf(http.StatusBadRequest, "There is no parameter %.40q. This takes %s.",
			slices.Min(slices.Collect(maps.Keys(query))), cmp.Or(strings.Join(names, ", "), "none"))
	}
	return nil
}

func (p parameter) set(field reflect.Value, text string) error {
	wrong := func(wanted string) error {
		return problemf(http.StatusBadRequest, "%.40q is no value for %s. Give %s.", text, p.name, wanted)
	}
	switch field.Kind() {
	case reflect.Bool:
		flag, err := strconv.ParseBool(text)
		if err != nil {
			return wrong("true or false")
		}
		field.SetBool(flag)
	case reflect.Int:
		most, _ := strconv.Atoi(p.Tag.Get("max"))
		number, err := strconv.Atoi(text)
		if most > 0 && (err != nil || number < 1 || number > most) {
			return wrong("a number from 1 to " + strconv.Itoa(most))
		} else if err != nil || number < 1 {
			return wrong("a number from 1 up")
		}
		field.SetInt(int64(number))
	default:
		if choices := p.Tag.Get("enum"); choices != "" && !slices.Contains(strings.Split(choices, ","), text) {
			return wrong("one of " + strings.ReplaceAll(choices, ",", ", "))
		}
		field.SetString(text)
	}
	return nil
}

// noRoute tells a wrong method from a wrong path.
func noRoute(c *call, routes []route) error {
	var allowed []string
	for _, r := range routes {
		alone := http.NewServeMux()
		alone.Handle(r.path, http.NotFoundHandler())
		if _, pattern := alone.Handler(c.Request); pattern != "" && !slices.Contains(allowed, r.method) {
			allowed = append(allowed, r.method)
		}
	}
	if allowed == nil {
		return problemf(http.StatusNotFound, "The API has no such path. See /api/openapi.json.")
	}
	c.w.Header().Set("Allow", strings.Join(allowed, ", "))
	return problemf(http.StatusMethodNotAllowed, "This path does not take %s. Use %s.", c.Method, strings.Join(allowed, " or "))
}
