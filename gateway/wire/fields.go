package wire

import (
	"encoding/base64"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/txgate/txgate/queueside"
)

// fieldWriter appends fields to a line of text or an open JSON object. Most
// methods leave out a field whose value is zero.
type fieldWriter struct {
	out  []byte
	json bool
}

func (w fieldWriter) raw(text string) fieldWriter {
	w.out = append(w.out, text...)
	return w
}

func (w fieldWriter) key(key string) fieldWriter {
	if w.json {
		return w.raw(`,"`).raw(key).raw(`":`)
	}
	return w.raw(" ").raw(key).raw("=")
}

func (w fieldWriter) value(text string) fieldWriter {
	if w.json {
		w.out, _ = jsontext.AppendQuote(w.out, text) // Invalid UTF-8 is replaced.
	} else {
		w.out = appendEscaped(w.out, text, ' ')
	}
	return w
}

func (w fieldWriter) text(key, text string) fieldWriter {
	if text == "" {
		return w
	}
	return w.key(key).value(text)
}

func (w fieldWriter) name(key string, name Name) fieldWriter {
	if name.Number && name.Text != "" {
		return w.key(key).raw(name.Text)
	}
	return w.text(key, name.Text)
}

func (w fieldWriter) flag(key string, set bool) fieldWriter {
	if !set {
		return w
	}
	return w.key(key).raw("true")
}

func (w fieldWriter) number(key string, n int64, present bool) fieldWriter {
	if present {
		w = w.key(key)
		w.out = strconv.AppendInt(w.out, n, 10)
	}
	return w
}

func (w fieldWriter) duration(key string, d time.Duration) fieldWriter {
	if d == 0 {
		return w
	}
	return w.text(key, d.String())
}

func (w fieldWriter) base64(key string, data []byte) fieldWriter {
	w = w.key(key).raw(`"`)
	w.out = base64.StdEncoding.AppendEncode(w.out, data)
	return w.raw(`"`)
}

// headers writes the fields that travel from a sender to a receiver.
func (w fieldWriter) headers(m *queueside.Message, withPriority bool) fieldWriter {
	w = w.text("type", m.Type)
	if w.json && !utf8.ValidString(m.Corr) {
		w = w.base64("corr64", []byte(m.Corr))
	} else {
		w = w.text("corr", m.Corr)
	}
	w = w.text("reply_to", m.ReplyTo).number("priority", int64(m.Priority), withPriority)
	return w.text("session", m.Session).flag("end", m.End).properties(m.Props)
}

func (w fieldWriter) properties(properties []queueside.Property) fieldWriter {
	if !w.json {
		for _, p := range properties {
			w.out = appendEscaped(w.raw(" p.").out, p.Name, '=')
			w = w.raw("=").value(p.Value)
		}
		return w
	}
	if len(properties) == 0 {
		return w
	}
	before := `,"props":{`
	for _, p := range properties {
		w = w.raw(before).value(p.Name).raw(":").value(p.Value)
		before = ","
	}
	return w.raw("}")
}

// appendEscaped percent-encodes spaces, '%', control characters, bytes that are
// not UTF-8, and one more character.
func appendEscaped(dst []byte, text string, also byte) []byte {
	const digits = "0123456789ABCDEF"
	binary := !utf8.ValidString(text)
	for i := range len(text) {
		if c := text[i]; c <= ' ' || c == '%' || c == also || c == 0x7f || c >= utf8.RuneSelf && binary {
			dst = append(dst, '%', digits[c>>4], digits[c&0xf])
		} else {
			dst = append(dst, c)
		}
	}
	return dst
}

// wholeRunes drops a character that the end of text cuts short.
func wholeRunes(text []byte) []byte {
	for i := len(text) - 1; i >= max(0, len(text)-utf8.UTFMax); i-- {
		if utf8.RuneStart(text[i]) {
			if !utf8.FullRune(text[i:]) {
				return text[:i]
			}
			break
		}
	}
	return text
}

// quotable returns as much of text as takes room bytes inside a JSON string.
func quotable(text []byte, room int) []byte {
	for i, c := range text {
		switch {
		case c == '"', c == '\\', c == '\b', c == '\f', c == '\n', c == '\r', c == '\t':
			room -= len(`\n`)
		case c < ' ':
			room -= len(`\u0000`)
		default:
			room--
		}
		if room < 0 {
			return wholeRunes(text[:i])
		}
	}
	return wholeRunes(text)
}
