package wire

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/txgate/txgate/queueside"
)

// ParseReply reads a reply in either spelling, and skips fields that it does not
// know. Body may share the payload's bytes. Unless Body is the whole message,
// Message has a Blob that gives its size.
func ParseReply(payload []byte) (*Reply, error) {
	p := replyParser{Reply: new(Reply), ok: true}
	if p.JSON = bytes.HasPrefix(payload, []byte("{")); p.JSON {
		p.readJSON(payload)
	} else {
		p.readText(payload)
	}
	switch {
	case !p.ok || p.status != "ok" && p.status != "error":
		return nil, fmt.Errorf("%s is not a txgate reply", shown(payload))
	case p.status == "error":
		p.Refusal = &queueside.Refusal{Code: p.code, Reason: p.reason}
		if !p.JSON {
			p.Refusal.Reason = string(p.Body)
		}
		p.Body = nil
	case p.Message == nil:
	case p.size == int64(len(p.Body)):
		p.Message.Body = p.Body
	default:
		p.Message.Blob = queueside.Blob{ID: p.Message.ID, Size: p.size}
	}
	if p.Message != nil && (p.origin != "" || p.reason != "") {
		p.Message.Extra = &queueside.Extra{Origin: p.origin, Reason: p.reason}
	}
	return p.Reply, nil
}

type replyParser struct {
	*Reply
	ok                     bool
	status, origin, reason string
	code                   queueside.Code
	size                   int64
}

func (p *replyParser) readText(payload []byte) {
	line, body := cutLine(payload)
	p.Body = body
	status, fields, _ := strings.Cut(string(line), " ")
	p.status = status
	for word := range strings.SplitSeq(fields, " ") {
		key, text, _ := strings.Cut(word, "=")
		p.set(p.unescape(key), Name{Text: p.unescape(text)})
	}
}

func (p *replyParser) unescape(text string) string {
	decoded, err := url.PathUnescape(text)
	p.ok = p.ok && err == nil
	return decoded
}

func (p *replyParser) readJSON(payload []byte) {
	p.ok = jsontext.Value(payload).IsValid(jsonOptions...)
	gjson.ParseBytes(payload).ForEach(func(key, v gjson.Result) bool {
		switch {
		case key.Str == "props":
			v.ForEach(func(name, v gjson.Result) bool {
				p.set("p."+name.Str, Name{Text: v.Str})
				return true
			})
		case v.Type == gjson.String:
			p.set(key.Str, Name{Text: v.Str})
		default:
			p.set(key.Str, Name{Text: v.Raw, Number: v.Type == gjson.Number})
		}
		return true
	})
}

func (p *replyParser) set(key string, v Name) {
	switch text := v.Text; key {
	case "status":
		p.status = text
	case "op":
		p.Op = Verb(text)
	case "id":
		p.ID = v
	case "tx":
		p.Tx = v
	case "msg":
		p.Msg = v
	case "app":
		p.App = v
	case "state":
		p.State = queueside.State(text)
	case "count":
		p.Count, p.HasCount = int(p.number(text)), true
	case "duplicate":
		p.Duplicate = text == "true"
	case "empty":
		p.Empty = text == "true"
	case "missing":
		for gap := range strings.SplitSeq(text, ",") {
			first, last, _ := strings.Cut(gap, "-")
			p.Missing = append(p.Missing, PartRange{uint32(p.number(first)), uint32(p.number(cmp.Or(last, first)))})
		}
	case "at":
		p.At = int(p.number(text))
	case "code":
		p.code = queueside.Code(text)
	case "reason":
		p.reason = text
	case "origin":
		p.origin = text
	case "size":
		p.size = p.number(text)
	case "offset":
		p.Offset = p.number(text)
	case "body":
		p.Body = []byte(text)
	case "body64":
		p.Body = p.base64(text)
	case "message_id":
		id, ok := queueside.ParseID(text)
		p.Message, p.ok = &queueside.Message{ID: id, Priority: queueside.DefaultPriority}, p.ok && ok
	default:
		if p.Message != nil { // Its fields follow its id.
			p.setMessage(key, text)
		}
	}
}

func (p *replyParser) setMessage(key, text string) {
	switch m := p.Message; key {
	case "from":
		m.From = text
	case "deliveries":
		m.Deliveries = uint32(p.number(text))
	case "topic":
		m.Topic = text
	case "type":
		m.Type = text
	case "corr":
		m.Corr = text
	case "corr64":
		m.Corr = string(p.base64(text))
	case "reply_to":
		m.ReplyTo = text
	case "priority":
		m.Priority = uint8(p.number(text))
	case "session":
		m.Session = text
	case "end":
		m.End = text == "true"
	default:
		if name, ok := strings.CutPrefix(key, "p."); ok {
			m.Props = append(m.Props, queueside.Property{Name: name, Value: text})
		}
	}
}

func (p *replyParser) number(text string) int64 {
	n, err := strconv.ParseUint(text, 10, 63)
	p.ok = p.ok && err == nil
	return int64(n)
}

func (p *replyParser) base64(text string) []byte {
	decoded, err := base64.StdEncoding.DecodeString(text)
	p.ok = p.ok && err == nil
	return decoded
}
