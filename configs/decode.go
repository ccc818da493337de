package configs

import (
	"encoding"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// The methods that a section may have.
type (
	defaulter interface{ setDefaults() }
	checker   interface{ check(c *Config, at *spot) }
	// abbreviated is a section for which one value may stand: that of the key it names.
	abbreviated interface{ shorthand() string }
)

// decoder fills settings from YAML nodes. The library's own decoding cannot
// expand variables, suggest keys or keep lines, and its errors repeat values.
type decoder struct {
	file, dir string
	problems  Problems
	// checks run in order once the whole file is read.
	checks []func(*Config)
	// budget is the nodes left to visit, which aliases could otherwise multiply without end.
	budget int
}

// field is a setting of a section.
type field struct {
	value reflect.Value
	tag   string
}

// prepare gives a new section its defaults and its check, and likewise the sections within it.
func (d *decoder) prepare(section reflect.Value, at *spot) {
	for f, value := range section.Fields() {
		switch key := f.Tag.Get("yaml"); {
		case f.Type.Kind() != reflect.Struct || key == "" || key == "-":
		case f.Anonymous:
			d.prepare(value, at)
		default:
			d.prepare(value, at.key(key))
		}
	}
	if s, ok := section.Addr().Interface().(defaulter); ok {
		s.setDefaults()
	}
	if s, ok := section.Addr().Interface().(checker); ok {
		d.checks = append(d.checks, func(c *Config) { s.check(c, at) })
	}
}

func collectFields(section reflect.Value, fields map[string]field) {
	for f, value := range section.Fields() {
		if key := f.Tag.Get("yaml"); f.Anonymous {
			collectFields(value, fields)
		} else if key != "" && key != "-" {
			fields[key] = field{value, f.Tag.Get("config")}
		}
	}
}

const noBreakSpace = "\u00a0"

// resolve follows an alias. It returns nil when the budget is spent.
func (d *decoder) resolve(node *yaml.Node, at *spot) *yaml.Node {
	if d.budget--; d.budget == 0 {
		at.failAt(node.Line, "aliases repeat too much of the file, or contain themselves; use roles and patterns instead")
	}
	if d.budget <= 0 {
		return nil
	}
	if node.Style == 0 && !at.failed && strings.Contains(node.Value, noBreakSpace) {
		at.failAt(node.Line, "a no-break space, as pasted from a web page, is not a space to YAML; type an ordinary one, or put the value in quotes")
		at.failed = true
	}
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func (d *decoder) decode(node *yaml.Node, f field, at *spot) {
	at.given = true
	if f.value.Kind() == reflect.Pointer {
		f.value.Set(reflect.New(f.value.Type().Elem()))
		f.value = f.value.Elem()
		if f.value.Kind() == reflect.Struct {
			d.prepare(f.value, at)
		}
	}
	if node = d.resolve(node, at); node == nil {
		return
	}
	_, isText := f.value.Addr().Interface().(encoding.TextUnmarshaler)
	switch kind := f.value.Kind(); {
	case kind == reflect.Struct && !isText:
		d.decodeSection(node, f.value, at)
	case kind == reflect.Map:
		d.decodeMap(node, f, at)
	case kind == reflect.Slice:
		d.decodeList(node, f, at)
	case node.Kind != yaml.ScalarNode:
		at.fail("must be a single value; put it in quotes if it holds [, { or \": \"")
	case isNull(node):
		at.fail("has no value; give it one, in quotes if it starts with #, or remove it")
	default:
		if err := d.decodeScalar(node, f); err != nil {
			at.fail("%v", err)
		}
	}
}

func (d *decoder) decodeSection(node *yaml.Node, section reflect.Value, at *spot) {
	fields := map[string]field{}
	collectFields(section, fields)
	if s, ok := section.Addr().Interface().(abbreviated); ok && node.Kind == yaml.ScalarNode && !isNull(node) {
		d.decode(node, fields[s.shorthand()], at.key(s.shorthand()))
		return
	}
	for _, e := range d.entries(node, at) {
		f, known := fields[e.key.Value]
		if !known {
			at.failAt(e.key.Line, "%s", unknownKey(e, fields))
			continue
		}
		here := at.key(e.key.Value)
		here.line = e.key.Line
		if isNull(e.value) && strings.TrimSpace(e.key.LineComment+e.value.LineComment) == "#" {
			here.fail("a bare # starts a comment; write \"#\" in quotes")
		}
		d.decode(e.value, f, here)
	}
}

var keyForm = regexp.MustCompile(`^[\pL\pN_. -]+$`)

func unknownKey(e entry, fields map[string]field) string {
	keys := slices.Sorted(maps.Keys(fields))
	if isNull(e.value) && e.inFlow || !keyForm.MatchString(e.key.Value) {
		// Such a key may be the tail of a password, or "password:secret".
		return "unknown key; put a space after each colon, and quotes around a value that holds a comma"
	}
	if best := closest(e.key.Value, keys); best != "" {
		return fmt.Sprintf("unknown key %q; did you mean %q?", e.key.Value, best)
	}
	return fmt.Sprintf("unknown key %q; check its indentation, or use %s", e.key.Value, orList(keys))
}

func (d *decoder) decodeMap(node *yaml.Node, f field, at *spot) {
	f.value.Set(reflect.MakeMap(f.value.Type()))
	for _, e := range d.entries(node, at) {
		here := at.key(e.key.Value)
		here.line = e.key.Line
		value := reflect.New(f.value.Type().Elem()).Elem()
		d.decode(e.value, field{value, f.tag}, here)
		f.value.SetMapIndex(reflect.ValueOf(e.key.Value), value)
	}
}

// decodeList also takes a single value as a list of one.
func (d *decoder) decodeList(node *yaml.Node, f field, at *spot) {
	items := node.Content
	if node.Kind != yaml.SequenceNode && !isNull(node) {
		items = []*yaml.Node{node}
	}
	f.value.Set(reflect.MakeSlice(f.value.Type(), len(items), len(items)))
	for i, item := range items {
		here := at.item(i)
		here.line = item.Line
		if value := f.value.Index(i); value.Kind() == reflect.Struct {
			d.prepare(value, here)
		}
		d.decode(item, field{f.value.Index(i), f.tag}, here)
	}
}

type entry struct {
	key, value *yaml.Node
	inFlow     bool
}

// entries returns a mapping's own keys, then those that it merges with <<.
func (d *decoder) entries(node *yaml.Node, at *spot) (all []entry) {
	lines := map[string]int{}
	for pending := []*yaml.Node{node}; len(pending) > 0; pending = pending[1:] {
		mapping := d.resolve(pending[0], at)
		if mapping == nil || isNull(mapping) {
			continue
		}
		if mapping.Kind != yaml.MappingNode {
			at.fail("must be a section; write \"key: value\" lines, or {key: value}")
			continue
		}
		own := len(lines) == 0 && mapping == node
		for pair := range slices.Chunk(mapping.Content, 2) {
			key, value := d.resolve(pair[0], at), pair[1]
			if key == nil {
				return all
			}
			switch first, repeated := lines[key.Value]; {
			case key.Kind != yaml.ScalarNode:
				at.failAt(key.Line, "a key must be a single name; put it in quotes")
			case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
				pending = append(pending, value.Content...)
			case key.ShortTag() == "!!merge":
				pending = append(pending, value)
			case !repeated:
				lines[key.Value] = key.Line
				all = append(all, entry{key, value, mapping.Style&yaml.FlowStyle != 0})
			case own:
				at.failAt(key.Line, "duplicate key %q, first on line %d; merge the two, or remove one", key.Value, first)
			}
		}
	}
	return all
}

var flags = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

func (d *decoder) decodeScalar(node *yaml.Node, f field) error {
	if !strings.HasPrefix(node.ShortTag(), "!!") {
		return errors.New("starts with !, which YAML takes for a tag; put the value in quotes")
	}
	text, err := expand(node.Value, f.tag)
	if err != nil {
		return err
	}
	switch target := f.value.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(strings.TrimSpace(text)))
	case *time.Duration:
		*target, err = parseDuration(text)
		return err
	}
	switch f.value.Kind() {
	case reflect.Bool:
		flag, ok := flags[strings.ToLower(strings.TrimSpace(text))]
		if !ok {
			return fmt.Errorf("%q is not a flag; write true or false", text)
		}
		f.value.SetBool(flag)
	case reflect.Int, reflect.Int64:
		n, err := strconv.ParseInt(strings.ReplaceAll(strings.TrimSpace(text), "_", ""), 10, f.value.Type().Bits())
		if err != nil || n < 0 {
			return fmt.Errorf("%q is not a count; write a whole number of 0 or more, like 10000", text)
		}
		f.value.SetInt(n)
	default:
		if text == "" && (f.tag == "path" || f.tag == "url") {
			return errors.New("is empty; give it a value, or remove it")
		}
		if f.tag == "path" && !filepath.IsAbs(text) {
			text = filepath.Join(d.dir, text)
		}
		f.value.SetString(text)
	}
	return nil
}
