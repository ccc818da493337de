package configs

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// source is the text of a YAML file. It is edited as text, because writing a
// parsed file back loses its blank lines, alignment and line ends.
type source string

// draft is a setting to be written: a key with a value, or with settings inside.
type draft struct {
	key, value string
	inside     []*draft
}

func (d *draft) flow() string {
	if d.value != "" {
		return d.key + ": " + d.value
	}
	parts := make([]string, len(d.inside))
	for i, inner := range d.inside {
		parts[i] = inner.flow()
	}
	return d.key + ": {" + strings.Join(parts, ", ") + "}"
}

func (d *draft) block(indent, step int, lineEnd string) string {
	margin := strings.Repeat(" ", indent)
	if len(d.inside) == 0 {
		return margin + d.flow() + lineEnd
	}
	text := margin + d.key + ":" + lineEnd
	for _, inner := range d.inside {
		text += inner.block(indent+step, step, lineEnd)
	}
	return text
}

// LineEnd returns the line end that a text uses.
func LineEnd(text string) string {
	if strings.Contains(text, "\r\n") {
		return "\r\n"
	}
	return "\n"
}

// offset returns where a node starts. Columns count characters.
func (s source) offset(node *yaml.Node) (at int) {
	for range node.Line - 1 {
		at = s.nextLine(at)
	}
	for range node.Column - 1 {
		_, size := utf8.DecodeRuneInString(string(s[at:]))
		at += size
	}
	return at
}

func (s source) nextLine(at int) int {
	line, _, _ := strings.Cut(string(s[at:]), "\n")
	return min(at+len(line)+1, len(s))
}

func (s source) splice(start, end int, text string) string {
	return string(s[:start]) + text + string(s[end:])
}

// emptyValue matches what follows a key that has nothing in it, up to any comment.
var emptyValue = regexp.MustCompile(`^[ \t]*(\{[ \t]*\}|~|null|Null|NULL)?`)

// insert adds a setting to the mapping that is the value of key, or the root if key is nil.
func (s source) insert(key, mapping *yaml.Node, d *draft) string {
	const usualStep = 2
	flow := mapping.Style&yaml.FlowStyle != 0
	switch {
	case mapping.Kind == yaml.AliasNode:
		return string(s)
	case len(mapping.Content) > 0 && flow:
		at := s.offset(mapping.Content[0])
		return s.splice(at, at, d.flow()+", ")
	case len(mapping.Content) > 0:
		last, step := mapping.Content[len(mapping.Content)-2], usualStep
		if key != nil {
			step = last.Column - key.Column
		}
		return s.insertLines(s.blockEnd(last), d, last.Column-1, step)
	case key == nil && !flow:
		return s.insertLines(len(s), d, 0, usualStep)
	}
	start := s.offset(mapping)
	end := start + len(emptyValue.FindString(string(s[start:])))
	if key == nil || !s.startsLine(key) || s.startsLine(mapping) || strings.HasPrefix(string(s[end:]), ",") {
		return s.splice(start, end, " {"+d.flow()+"}")
	}
	if start = len(strings.TrimRight(string(s[:start]), " ")); !flow && mapping.Value == "" {
		end = start
	}
	s = source(s.splice(start, end, ""))
	return s.insertLines(s.nextLine(start), d, key.Column-1+usualStep, usualStep)
}

func (s source) startsLine(node *yaml.Node) bool {
	at := s.offset(node)
	return strings.TrimSpace(string(s[strings.LastIndex(string(s[:at]), "\n")+1:at])) == ""
}

func (s source) insertLines(at int, d *draft, indent, step int) string {
	lineEnd := LineEnd(string(s))
	text := d.block(indent, step, lineEnd)
	if at > 0 && s[at-1] != '\n' {
		text = lineEnd + text
	}
	return s.splice(at, at, text)
}

// blockEnd returns the end of the last line that belongs to a key of a block mapping.
func (s source) blockEnd(key *yaml.Node) int {
	end := s.nextLine(s.offset(key))
	for at := end; at < len(s); at = s.nextLine(at) {
		line := string(s[at:s.nextLine(at)])
		content, indent := strings.TrimSpace(line), len(line)-len(strings.TrimLeft(line, " "))
		switch {
		case content == "", content[0] == '#' && indent < key.Column:
		case indent >= key.Column, indent == key.Column-1 && strings.HasPrefix(content, "- "), content[0] == '}', content[0] == ']':
			end = s.nextLine(at)
		default:
			return end
		}
	}
	return end
}

// remove takes a key and its value out of a mapping.
func (s source) remove(mapping, key *yaml.Node) string {
	start := s.offset(key)
	if mapping.Style&yaml.FlowStyle == 0 {
		return s.splice(start-(key.Column-1), s.blockEnd(key), "")
	}
	depth := 0
	for _, token := range flowToken.FindAllStringIndex(string(s[start:]), -1) {
		switch c := s[start+token[0]]; {
		case c == '{' || c == '[':
			depth++
		case c == ',' && depth == 0:
			return string(s[:start]) + strings.TrimLeft(string(s[start+token[1]:]), " ")
		case c == '}' && depth == 0:
			return s.splice(start, start+token[0], "")
		case c == '}' || c == ']':
			depth--
		}
	}
	return string(s)
}

// flowToken matches a quoted text, a comment, or a character that shapes a flow collection.
var flowToken = regexp.MustCompile(`\B"(?:[^"\\]|\\.)*"|\B'[^']*'|\s#.*|[\[\]{},]`)
