package wire

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/txgate/txgate/queueside"
)

// MaxDuration bounds every duration, so that sums of them cannot overflow.
const MaxDuration = 100 * 365 * 24 * time.Hour

// value is a field's value with its spelling's escapes undone.
type value struct {
	text []byte
	kind valueKind
}

type valueKind uint8

const (
	plain   valueKind = iota // text, or a JSON string
	bare                     // a key with no "="
	number                   // a JSON number
	boolean                  // JSON true or false
	other                    // a JSON object, array or null
)

// set converts a value and stores it. A value that is refused stores zero.
func (p *parser) set(key keys, v value) {
	c, op, m := p.cmd, p.op, &p.op.Message
	switch key {
	case keyOp:
		p.verb(v.text)
	case keyID:
		c.ID = p.name(key, v)
	case keyTx:
		c.Tx = p.name(key, v)
	case keyMsg:
		c.Msg = p.name(key, v)
	case keyApp:
		op.App = p.name(key, v)
	case keyUser:
		c.User = p.name(key, v).Text
	case keyGroup:
		op.Group = p.name(key, v).Text
	case keyService:
		op.Service = p.name(key, v).Text
	case keySession:
		m.Session = p.name(key, v).Text
	case keyPass:
		c.Pass = string(p.scalar(key, v))
	case keyType:
		m.Type = p.text(key, v)
	case keyCorr:
		m.Corr += string(p.scalar(key, v)) // Correlation Data is binary in MQTT 5.
	case keyCorr64:
		m.Corr += string(p.base64(key, v))
	case keyQueue:
		op.Queue = p.queue(key, v)
	case keyReplyTo:
		m.ReplyTo = p.queue(key, v)
	case keyQueues:
		for name := range bytes.SplitSeq(p.scalar(key, v), []byte(",")) {
			op.Queues = append(op.Queues, p.queue(key, value{text: bytes.TrimSpace(name)}))
		}
		op.Queues = distinct(op.Queues)
	case keyTopic:
		op.Topic = p.topic(v)
	case keyBegin:
		c.Begin = p.flag(key, v)
	case keyQuiet:
		c.Quiet = p.flag(key, v)
	case keyLast:
		c.Last = p.flag(key, v)
	case keyRetain:
		m.Retain = p.flag(key, v)
	case keyEnd:
		m.End = p.flag(key, v)
	case keyTimeout:
		if c.Timeout = p.duration(key, v); c.Timeout == 0 {
			p.fail("timeout is zero; give a duration such as 30s, or leave it out")
		}
	case keyWait:
		c.Wait = p.duration(key, v)
	case keyDelay:
		m.Delay = p.duration(key, v)
	case keyTTL:
		m.TTL = p.duration(key, v)
	case keyPart:
		c.Part = uint32(p.number(key, v, 1, math.MaxInt32))
	case keyMax:
		c.Max = int(p.number(key, v, 1, math.MaxInt32))
	case keyOffset:
		c.Offset = p.number(key, v, 0, 1<<53)
	case keyCount:
		c.Count, c.HasCount = int(p.number(key, v, 0, math.MaxInt32)), true
	case keyLen:
		p.length = int(p.number(key, v, 0, math.MaxInt32))
	case keyPriority:
		m.Priority, op.HasPriority = uint8(p.number(key, v, 0, queueside.MaxPriority)), true
	case keySHA256:
		c.SHA256 = p.hex(key, v, sha256.Size)
	case keyMessageID:
		if p.grammar == nil || p.grammar.verb == Read { // Else check has a better explanation.
			copy(c.MessageID[:], p.hex(key, v, len(c.MessageID)))
		}
	case keyBody:
		if v.kind == bare {
			p.fail("body has no value; write body=<text>, or put the body on the next line")
		}
		m.Body = v.text[:len(v.text):len(v.text)]
	case keyBody64:
		m.Body = p.base64(key, v)
	case keyOps:
		p.fail("ops is not a batch's array; give the batch one array of objects")
	case keyProps:
		p.fail(`props is not an object; write it like {"name":"value"}`)
	}
	if p.seen.has(keyCorr) && p.seen.has(keyCorr64) {
		p.fail("corr and corr64 are the same field; give only one")
	}
}

// scalar returns a value that must be a string or a number.
func (p *parser) scalar(key keys, v value) []byte {
	switch v.kind {
	case bare:
		p.fail("%s has no value; write %[1]s=<value> without spaces", key)
	case boolean, other:
		p.fail("%s is not a string or a number; give one, or leave it out", key)
	case plain, number:
		return v.text
	}
	return nil
}

// validText reports whether text can be part of a key, or an MQTT string.
func validText(text []byte) bool { return utf8.Valid(text) && bytes.IndexByte(text, 0) < 0 }

func (p *parser) text(key keys, v value) string {
	text := p.scalar(key, v)
	if !validText(text) {
		p.fail("%s is not UTF-8 text, or holds a zero byte; send it as text", key)
		return ""
	}
	return string(text)
}

func (p *parser) name(key keys, v value) Name {
	if len(v.text) > queueside.MaxNameBytes {
		p.fail("%s is longer than %d bytes; shorten it", key, queueside.MaxNameBytes)
		return Name{}
	}
	text := p.text(key, v)
	if text == "" {
		p.fail("%s is empty; give it a value, or leave it out", key)
		return Name{}
	}
	return Name{Text: text, Number: v.kind == number}
}

func (p *parser) queue(key keys, v value) string {
	text := p.scalar(key, v)
	// A batch names the same few queues again and again.
	for i := max(0, p.at-5); i < p.at-1; i++ {
		if earlier := p.cmd.Ops[i].Queue; earlier != "" && earlier == string(text) {
			return earlier
		}
	}
	name := string(text)
	if p.malformed == nil && !queueside.ValidQueueName(name) {
		p.fail("%s %s is not a queue name; use 1 to %d letters, digits, '.', '_' and '-'",
			key, shown(text), queueside.MaxNameBytes)
	}
	return name
}

func distinct(names []string) []string {
	seen := make(map[string]bool, min(len(names), 8))
	kept := names[:0]
	for _, name := range names {
		if !seen[name] {
			seen[name] = true
			kept = append(kept, name)
		}
	}
	return kept
}

func (p *parser) topic(v value) string {
	topic := p.text(keyTopic, v)
	if !queueside.ValidTopic(topic) || strings.ContainsFunc(topic, unfitForTopic) {
		p.fail("topic %s is not valid; use 1 to %d bytes with no +, # or control character",
			shown(v.text), queueside.MaxTopicBytes)
	}
	return topic
}

// unfitForTopic reports the characters for which a receiver may drop its
// connection (MQTT 5, section 1.5.4), so that one message would block the rest.
func unfitForTopic(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.Is(unicode.Noncharacter_Code_Point, r)
}

func (p *parser) property(name []byte, v value) {
	m := &p.op.Message
	switch {
	case p.malformed != nil:
	case len(name) == 0:
		p.fail("a property has no name; write p.<name>=<value>")
	case v.kind == other:
		p.fail("property %s is not a string, a number or a flag; send it as a string", shown(name))
	case !validText(name) || !validText(v.text):
		p.fail("property %s is not UTF-8 text, or holds a zero byte; send it as text", shown(name))
	case len(m.Props) > MaxHeaderBytes/3:
		p.headerTooLarge()
	case v.kind == bare:
		m.Props = append(m.Props, queueside.Property{Name: string(name), Value: "true"})
	default:
		m.Props = append(m.Props, queueside.Property{Name: string(name), Value: string(v.text)})
	}
}

func (p *parser) flag(key keys, v value) bool {
	switch text := string(v.text); {
	case v.kind == bare, text == "1", strings.EqualFold(text, "true"):
		return true
	case text != "0" && !strings.EqualFold(text, "false"):
		p.fail("%s %s is not a flag; use true or false", key, shown(v.text))
	}
	return false
}

func (p *parser) number(key keys, v value, least, most int64) int64 {
	n, err := strconv.ParseInt(string(p.scalar(key, v)), 10, 64)
	if err != nil || n < least || n > most {
		p.fail("%s %s is not valid; use a whole number from %d to %d", key, shown(v.text), least, most)
		return 0
	}
	return n
}

func (p *parser) duration(key keys, v value) time.Duration {
	d, err := time.ParseDuration(string(p.scalar(key, v)))
	if err != nil || d < 0 || d > MaxDuration {
		p.fail("%s %s is not a duration of up to 100 years; write it like 500ms, 30s or 2h", key, shown(v.text))
		return 0
	}
	return d
}

func (p *parser) hex(key keys, v value, size int) []byte {
	decoded, err := hex.AppendDecode(nil, p.scalar(key, v))
	if err != nil || len(decoded) != size {
		p.fail("%s is not valid; give its %d hex digits", key, 2*size)
	}
	return decoded
}

func (p *parser) base64(key keys, v value) []byte {
	decoded, err := base64.RawStdEncoding.AppendDecode(nil, bytes.TrimRight(p.scalar(key, v), "=\r\n"))
	if err != nil {
		p.fail("%s is not base64; use the standard alphabet, with + and /", key)
	}
	return decoded
}
