package wire

import (
	"encoding/hex"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/txgate/txgate/queueside"
)

const (
	// A text reply without a message fits in shortReplyBytes if no name is longer
	// than shortNameBytes, so that its packet fits a 256-byte buffer.
	shortReplyBytes = 190
	shortNameBytes  = 24
	// A JSON reply without a message stays under what modems take.
	jsonReplyBytes = 900
)

// More reports whether the message goes on after Body.
func (r *Reply) More() bool {
	return r.Message != nil && r.Offset+int64(len(r.Body)) < r.Message.Size()
}

// Append encodes the reply. It cuts a message's body to keep within Max, which
// is possible only if Fits.
func (r *Reply) Append(dst []byte) []byte {
	start := len(dst)
	w := r.head(dst)
	switch {
	case r.Message == nil || r.Refusal != nil:
		return r.appendVerdict(w, start)
	case r.JSON:
		return r.appendJSONBody(r.describeMessage(w), start)
	}
	return r.appendTextBody(r.describeMessage(w), start)
}

// Fits reports whether Max leaves room for the message's fields and some of its
// body. If not, MinMax says what would.
func (r *Reply) Fits() bool {
	if r.Max == 0 || r.Message == nil || r.Max >= r.MinMax() {
		return true
	}
	uncut := *r
	uncut.Max = 0
	return !r.More() && len(uncut.Append(nil)) <= r.Max
}

// MinMax is a Max under which a reply with a message always makes progress.
func (r *Reply) MinMax() int {
	size := len(r.describeMessage(r.head(make([]byte, 0, 256))).flag("more", true).out)
	if r.JSON {
		return size + len(`,"body64":"AAAA"}`)
	}
	return size + len("\nA")
}

func (r *Reply) head(dst []byte) fieldWriter {
	w := fieldWriter{out: dst, json: r.JSON}
	status := "ok"
	if r.Refusal != nil {
		status = "error"
	}
	if r.JSON {
		w = w.raw(`{"status":`)
	}
	w = w.value(status).text("op", string(r.Op))
	w = w.name("id", r.ID).name("tx", r.Tx).name("msg", r.Msg).name("app", r.App)
	w = w.text("state", string(r.State)).number("count", int64(r.Count), r.HasCount)
	return w.flag("duplicate", r.Duplicate).flag("empty", r.Empty)
}

// room is the size for a reply without a message. Long names add to it, so that
// they do not crowd out the explanation.
func (r *Reply) room() int {
	room := shortReplyBytes
	if r.JSON {
		room = jsonReplyBytes
	}
	for _, name := range [...]string{r.ID.Text, r.Tx.Text, r.Msg.Text, r.App.Text} {
		room += max(0, len(appendEscaped(make([]byte, 0, 64), name, ' '))-shortNameBytes)
	}
	if r.Max > 0 {
		return min(room, r.Max)
	}
	return room
}

// appendVerdict ends a reply that carries no message.
func (r *Reply) appendVerdict(w fieldWriter, start int) []byte {
	if r.Refusal != nil || len(r.Missing) > 0 {
		w = r.explain(w, start+r.room())
	}
	if r.JSON {
		w = w.raw("}")
	}
	return w.out
}

// explain adds the gaps, the code and the reason, ending by the offset limit.
func (r *Reply) explain(w fieldWriter, limit int) fieldWriter {
	code, reason := fieldWriter{json: r.JSON}, []byte(nil)
	if r.Refusal != nil {
		code = code.number("at", int64(r.At), r.At > 0).text("code", string(r.Refusal.Code))
		reason = []byte(r.Refusal.Reason)
	}
	gapRoom := limit - len(w.out) - len(" missing=") - len(code.out)
	if r.JSON {
		gapRoom /= 2 // The rest is for the reason.
	}
	w = w.text("missing", formatRanges(r.Missing, gapRoom)).raw(string(code.out))

	if r.JSON {
		return w.text("reason", string(quotable(reason, limit-len(w.out)-len(`,"reason":""}`))))
	}
	if reason = wholeRunes(reason[:max(0, min(len(reason), limit-len(w.out)-1))]); len(reason) > 0 {
		w.out = append(append(w.out, '\n'), reason...)
	}
	return w
}

// formatRanges lists the first ranges that fit.
func formatRanges(ranges []PartRange, room int) string {
	var list []byte
	for i, gap := range ranges {
		fitted := len(list)
		if i > 0 {
			list = append(list, ',')
		}
		list = strconv.AppendUint(list, uint64(gap.First), 10)
		if gap.Last > gap.First {
			list = strconv.AppendUint(append(list, '-'), uint64(gap.Last), 10)
		}
		if len(list) > room {
			return string(list[:fitted])
		}
	}
	return string(list)
}

// describeMessage adds a message's fields. A read leaves out what its get has
// told, so that a max that served the get serves every read.
func (r *Reply) describeMessage(w fieldWriter) fieldWriter {
	m := r.Message
	var id [2 * len(m.ID)]byte
	hex.Encode(id[:], m.ID[:])
	quote := ""
	if r.JSON {
		quote = `"`
	}
	w = w.key("message_id").raw(quote).raw(string(id[:])).raw(quote)
	if r.Op == Read {
		return w.number("size", m.Size(), true).number("offset", r.Offset, true)
	}
	w = w.text("from", m.From).number("size", m.Size(), true).number("deliveries", int64(m.Deliveries), true)
	w = w.text("topic", m.Topic).headers(m, m.Priority != queueside.DefaultPriority)
	if m.Extra != nil {
		w = w.text("origin", m.Extra.Origin).text("reason", m.Extra.Reason)
	}
	return w
}

func (r *Reply) appendTextBody(w fieldWriter, start int) []byte {
	body := r.Body
	if r.More() || r.Max > 0 && len(body) > 0 && len(w.out)-start+1+len(body) > r.Max {
		w = w.flag("more", true)
		if r.Max > 0 {
			body = body[:max(0, min(len(body), start+r.Max-len(w.out)-1))]
		}
	}
	if len(body) == 0 {
		return w.out
	}
	return append(append(w.out, '\n'), body...)
}

func (r *Reply) appendJSONBody(w fieldWriter, start int) []byte {
	if !r.More() {
		if whole := closeWithBody(w, r.Body, utf8.Valid(r.Body)); r.Max == 0 || len(r.Body) == 0 || len(whole)-start <= r.Max {
			return whole
		}
	}
	w = w.flag("more", true)
	room := 6*len(r.Body) + len(`,"body64":""}`)
	if r.Max > 0 {
		room = start + r.Max - len(w.out)
	}
	if text := quotable(r.Body, room-len(`,"body":""}`)); len(text) > 0 && utf8.Valid(text) {
		return closeWithBody(w, text, true)
	}
	size := max(0, room-len(`,"body64":""}`)) / 4 * 3
	if !r.More() {
		size = min(size, len(r.Body)-1) // Something must be left for more.
	}
	return closeWithBody(w, r.Body[:min(size, len(r.Body))], false)
}

func closeWithBody(w fieldWriter, body []byte, asText bool) []byte {
	if asText {
		w.out, _ = jsontext.AppendQuote(w.key("body").out, body) // It is valid UTF-8.
	} else {
		w = w.base64("body64", body)
	}
	return w.raw("}").out
}
