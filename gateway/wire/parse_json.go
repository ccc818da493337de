package wire

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// jsonReader walks a JSON text in place. After a fault it finds nothing more.
type jsonReader struct {
	text    []byte
	buffer  bytes.Buffer
	decoder jsontext.Decoder
	err     error
}

var (
	jsonReaders = sync.Pool{New: func() any { return new(jsonReader) }}
	// The parser finds repeated keys itself, and a body may hold some. It also
	// checks UTF-8 itself, so as to read on.
	jsonOptions = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

	errTooDeep = errors.New("nested too deeply")
)

func (r *jsonReader) reset(text []byte) {
	r.text, r.buffer, r.err = text, *bytes.NewBuffer(text), nil
	r.decoder.Reset(&r.buffer, jsonOptions...)
}

func (r *jsonReader) token() {
	if r.err == nil {
		_, r.err = r.decoder.ReadToken()
	}
}

// enter steps into the next value if it is of this kind.
func (r *jsonReader) enter(kind jsontext.Kind) bool {
	if r.err != nil || r.decoder.PeekKind() != kind {
		return false
	}
	r.token()
	return true
}

// more reports whether the object or array goes on, and else steps out of it.
func (r *jsonReader) more(end jsontext.Kind) bool { return !r.enter(end) && r.err == nil }

// raw returns the next value's text as it was sent.
func (r *jsonReader) raw() []byte {
	if r.err != nil {
		return nil
	}
	var start int
	if kind := r.decoder.PeekKind(); kind == '{' || kind == '[' {
		depth := r.decoder.StackDepth()
		r.token()
		start = int(r.decoder.InputOffset()) - 1
		for r.err == nil && r.decoder.StackDepth() > depth {
			if r.token(); r.decoder.StackDepth() > MaxJSONDepth {
				r.err = errTooDeep
			}
		}
	} else {
		var scalar jsontext.Value
		scalar, r.err = r.decoder.ReadValue()
		start = int(r.decoder.InputOffset()) - len(scalar)
	}
	end := int(r.decoder.InputOffset())
	if r.err == nil && end == len(r.text) {
		r.err = io.ErrUnexpectedEOF // A number here may have lost digits.
	}
	if r.err != nil {
		return nil
	}
	return r.text[start:end]
}

func (p *parser) jsonCommand(text []byte) {
	p.cmd.JSON = true
	if !utf8.Valid(text) {
		p.fail("the JSON is not valid UTF-8; send binary data as body64")
	}
	r := jsonReaders.Get().(*jsonReader)
	r.reset(text)
	r.enter('{')
	p.jsonFields(r)
	if r.err != nil {
		p.garbled = true
		p.jsonFault(r)
		p.salvageJSON(text)
	} else if len(skipBlank(text[r.decoder.InputOffset():])) > 0 {
		p.garbled = true
		p.fail("text follows the JSON object; send one command in each publish, with its body in body")
	}
	r.reset(nil)
	jsonReaders.Put(r)
	p.check()
}

func (p *parser) jsonFault(r *jsonReader) {
	var syntax *jsontext.SyntacticError
	switch {
	case errors.Is(r.err, errTooDeep):
		p.fail("the JSON is nested more than %d deep; send the body as a string", MaxJSONDepth)
	case !errors.Is(r.err, io.ErrUnexpectedEOF) && errors.As(r.err, &syntax):
		// The library's own sentence quotes the input, which may be a password.
		p.fail("the JSON is not valid at byte %d; check its quotes, commas and escapes", syntax.ByteOffset+1)
	default:
		p.fail("the JSON ends too soon; send it whole, and check the client's packet size")
	}
}

// salvageJSON looks past a syntax error for the names that the reply needs.
func (p *parser) salvageJSON(text []byte) {
	gjson.ParseBytes(text).ForEach(func(name, v gjson.Result) bool {
		key := keyOf([]byte(name.Str))
		if key.has(keyOp|anyVerbKeys|keyTx|keyMsg|keyBegin) && !p.seen.has(key) && v.Index+len(v.Raw) < len(text) {
			if raw := jsontext.Value(v.Raw); raw.IsValid() {
				p.field(key, nil, p.jsonValue(raw))
			}
		}
		return true
	})
}

// jsonFields reads the members of an object that has been entered.
func (p *parser) jsonFields(r *jsonReader) {
	for r.more('}') {
		name := p.jsonValue(r.raw()).text
		switch key := keyOf(name); {
		case key == keyOps && p.at == 0 && !p.seen.has(key) && r.enter('['):
			p.seen |= key
			p.jsonOperations(r)
		case key == keyProps && !p.seen.has(key) && r.enter('{'):
			p.seen |= key
			for r.more('}') {
				if name, v := p.jsonValue(r.raw()), p.jsonValue(r.raw()); r.err == nil {
					p.property(name.text, v)
				}
			}
		case key == keyQueues && !p.seen.has(key) && r.enter('['):
			p.seen |= key
			p.jsonQueues(r)
		default:
			if v := p.jsonValue(r.raw()); r.err == nil {
				p.field(key, name, v)
			}
		}
	}
}

func (p *parser) jsonOperations(r *jsonReader) {
	command := p.scope
	p.cmd.Ops = make([]Operation, 0, min(bytes.Count(r.text, []byte("{"))-1, maxOpsReserved))
	for r.more(']') {
		if p.malformed != nil {
			r.raw()
			continue
		}
		p.startBatched()
		if r.enter('{') {
			p.jsonFields(r)
		} else if r.raw() != nil {
			p.fail("an operation is not an object; make ops an array of objects")
		}
		if r.err != nil {
			p.jsonFault(r)
		}
		p.check()
	}
	p.scope = command
}

func (p *parser) jsonQueues(r *jsonReader) {
	for r.more(']') {
		if v := p.jsonValue(r.raw()); r.err == nil {
			p.op.Queues = append(p.op.Queues, p.queue(keyQueues, v))
		}
	}
	if p.op.Queues = distinct(p.op.Queues); len(p.op.Queues) == 0 && r.err == nil {
		p.fail("queues is empty; name at least one")
	}
}

// jsonValue converts the text of one well-formed value, or of none.
func (p *parser) jsonValue(raw []byte) value {
	if len(raw) == 0 {
		return value{}
	}
	switch raw[0] {
	case '"':
		if bytes.IndexByte(raw, '\\') < 0 {
			return value{text: raw[1 : len(raw)-1]}
		}
		text, err := jsontext.AppendUnquote(nil, raw)
		if err != nil {
			p.fail(`a JSON string holds half of a \u surrogate pair; send binary data as body64`)
			return value{}
		}
		return value{text: text}
	case 't', 'f':
		return value{text: raw, kind: boolean}
	case '{', '[', 'n':
		return value{text: raw, kind: other}
	}
	return value{text: raw, kind: number}
}
