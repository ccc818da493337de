package gatewaytest

import (
	"net/url"
	"slices"
	"strings"
)

// Reply is a reply as it came. Its methods read the text spelling, without the
// gateway's own code, so that they cannot share a mistake with it.
type Reply string

// Line is the first line.
func (r Reply) Line() string {
	line, _, _ := strings.Cut(string(r), "\n")
	return line
}

// Body is what follows the first line: a message, or an error's sentence.
func (r Reply) Body() string {
	_, body, _ := strings.Cut(string(r), "\n")
	return body
}

// OK reports whether the command succeeded.
func (r Reply) OK() bool { return strings.HasPrefix(string(r), "ok") }

// Field returns the decoded value of a key, or "" if it is absent.
func (r Reply) Field(key string) string {
	for word := range strings.SplitSeq(r.Line(), " ") {
		if encoded, found := strings.CutPrefix(word, key+"="); found {
			value, _ := url.PathUnescape(encoded)
			return value
		}
	}
	return ""
}

// Has reports whether the first line has all the words, such as "ok count=2".
func (r Reply) Has(words string) bool {
	have := strings.Split(r.Line(), " ")
	for word := range strings.FieldsSeq(words) {
		if !slices.Contains(have, word) {
			return false
		}
	}
	return true
}
