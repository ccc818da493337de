package wire

import (
	"bytes"
	"net/url"
)

// textCommand reads a line of fields and what follows it.
func (p *parser) textCommand(text []byte) {
	line, rest := cutLine(text)
	p.words(line, ' ')
	p.content(rest)
}

// topicCommand reads the fields from topic levels.
func (p *parser) topicCommand(levels, payload []byte) {
	p.words(levels, '/')
	p.content(payload)
}

// content takes what follows the fields: a body, or a batch's operations.
func (p *parser) content(rest []byte) {
	p.check()
	switch {
	case p.malformed != nil:
	case p.op.Verb == Batch:
		p.batchLines(bytes.TrimPrefix(rest, byteOrderMark))
	case p.grammar.may.has(keyBody) && !p.seen.has(keyBody):
		p.set(keyBody, value{text: rest})
	case len(skipBlank(rest)) == 0:
	case p.seen.has(keyBody):
		p.fail("two bodies, body= and what follows it; give only one")
	default:
		p.fail("%s takes no body; send one command in each publish", p.op.Verb)
	}
}

func (p *parser) batchLines(rest []byte) {
	command := p.scope
	p.cmd.Ops = make([]Operation, 0, min(guessOperations(rest), maxOpsReserved))
	for p.malformed == nil {
		if rest = skipBlank(rest); len(rest) == 0 {
			break
		}
		var line []byte
		line, rest = cutLine(rest)
		p.startBatched()
		p.words(line, ' ')
		p.check()
		if p.length > len(rest) {
			p.fail("len is %d, but only %d bytes follow; count the body's bytes", p.length, len(rest))
		} else if p.seen.has(keyLen) {
			p.op.Message.Body, rest = rest[:p.length:p.length], rest[p.length:]
		}
	}
	p.scope = command
}

// guessOperations supposes that all of a batch's lines are like its first.
func guessOperations(lines []byte) int {
	count := bytes.Count(lines, []byte("\n")) + 1
	if first, _ := cutLine(lines); bytes.Contains(first, []byte(" len=")) {
		return (count + 1) / 2
	}
	return count
}

// skipBlank is several times faster than bytes.TrimLeft with a set.
func skipBlank(text []byte) []byte {
	for len(text) > 0 && (text[0] == ' ' || text[0] == '\t' || text[0] == '\r' || text[0] == '\n') {
		text = text[1:]
	}
	return text
}

// cutLine returns the first line without its line end, and what follows.
func cutLine(text []byte) (line, rest []byte) {
	end := bytes.IndexByte(text, '\n')
	if end < 0 {
		return text, nil
	}
	return bytes.TrimSuffix(text[:end], []byte("\r")), text[end+1:]
}

// words reads a verb and its fields, from a line or from topic levels.
func (p *parser) words(line []byte, separator byte) {
	for first := true; len(line) > 0; {
		if line[0] == separator {
			line = line[1:]
			continue
		}
		const body = "body="
		if separator == ' ' && len(line) >= len(body) && line[len(body)-1] == '=' &&
			bytes.EqualFold(line[:len(body)], []byte(body)) {
			p.field(keyBody, nil, value{text: line[len(body):]})
			return
		}
		word := line
		if end := bytes.IndexByte(line, separator); end >= 0 {
			word = line[:end]
		}
		line = line[len(word):]
		if len(line) == 0 { // Tools that split a CRLF file at the LF leave the CR.
			word = bytes.TrimSuffix(word, []byte("\r"))
		}
		if len(word) > 0 {
			p.word(word, first)
			first = false
		}
	}
}

func (p *parser) word(word []byte, first bool) {
	name, v := word, value{kind: bare}
	if equals := bytes.IndexByte(word, '='); equals >= 0 {
		name, v = word[:equals], value{text: word[equals+1:]}
	}
	name, nameOK := unescape(name)
	if first && v.kind == bare && nameOK {
		p.verb(name)
		return
	}
	if first {
		p.check() // It reports the missing verb.
	}
	text, textOK := unescape(v.text)
	p.garbled = p.garbled || !textOK && bytes.Contains(v.text, []byte("tx="))
	if p.malformed == nil && (!nameOK || !textOK) {
		where := "a key"
		if nameOK {
			where = shown(name)
		}
		p.fail("%s has a %% without two hex digits; write %% itself as %%25", where)
	}
	p.field(keyOf(name), name, value{text: text, kind: v.kind})
}

// unescape undoes percent-encoding. It returns nothing if that is faulty.
func unescape(text []byte) (decoded []byte, ok bool) {
	if bytes.IndexByte(text, '%') < 0 {
		return text, true
	}
	unescaped, err := url.PathUnescape(string(text))
	return []byte(unescaped), err == nil
}
