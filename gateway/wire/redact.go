package wire

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

const (
	redactedBytes = 400
	shownBytes    = 40
)

var (
	// passwordKey matches what a password may follow, also in a damaged command
	// and in a body that holds a command.
	passwordKey = regexp.MustCompile(`(?i)pass(w(or)?d)?["'\\]*\s*(=|:|%3d)|\bpass\b`)
	// escapedLetter matches a letter of "pass" in disguise.
	escapedLetter = regexp.MustCompile(`(?i)(%|\\u00)([46]1|[57][03])`)
)

// Redact returns a command as one short printable line without its password,
// for traces and logs. A command that has pass is shown in the text spelling.
func Redact(topicLevels string, payload []byte) string {
	if c, malformed := ParseUpTo(redactedBytes, topicLevels, payload); malformed == nil && c.Pass != "" {
		c.Pass = ""
		topicLevels, payload = "", c.Append(nil)
	}
	var text []byte
	if topicLevels != "" {
		text = append([]byte(topicLevels), ' ')
	}
	text = append(text, payload[:min(len(payload), redactedBytes+1)]...)

	var line strings.Builder
	for _, r := range excerpt(text, redactedBytes) {
		if unicode.IsPrint(r) {
			line.WriteRune(r)
		} else {
			line.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return strings.TrimSuffix(line.String(), " ")
}

// shown quotes a piece of a command for an explanation.
func shown(text []byte) string { return strconv.Quote(excerpt(text, shownBytes)) }

// excerpt returns the start of text, and stops where a password could begin.
func excerpt(text []byte, limit int) string {
	kept := text
	if len(kept) > limit {
		kept = wholeRunes(kept[:limit])
	}
	if at := passwordKey.FindIndex(kept); at != nil {
		kept = kept[:at[1]]
	}
	if at := escapedLetter.FindIndex(kept); at != nil {
		kept = kept[:at[0]]
	}
	if len(kept) < len(text) {
		return string(kept) + "…"
	}
	return string(kept)
}
