package admin

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// Message is a message on a queue, with the start of its body.
type Message struct {
	ID         string     `json:"message_id"`
	From       string     `json:"from"`
	Size       int64      `json:"size"`
	Committed  time.Time  `json:"committed"`
	Due        time.Time  `json:"due,omitzero" doc:"When its delay ends."`
	Expires    time.Time  `json:"expires,omitzero"`
	Deliveries uint32     `json:"deliveries" doc:"How often it has come back."`
	Priority   uint8      `json:"priority"`
	Topic      string     `json:"topic,omitzero"`
	Type       string     `json:"type,omitzero"`
	Corr       string     `json:"corr,omitzero"`
	ReplyTo    string     `json:"reply_to,omitzero"`
	Session    string     `json:"session,omitzero"`
	End        bool       `json:"end,omitzero"`
	Props      []Property `json:"props,omitempty"`
	Origin     string     `json:"origin,omitzero" doc:"Where a dead letter came from."`
	Reason     string     `json:"reason,omitzero"`
	To         string     `json:"to,omitzero" doc:"The remote's queue or the service that a dead letter was bound for."`

	Body   *string `json:"body,omitzero" doc:"The body, if it is UTF-8."`
	Body64 []byte  `json:"body64,omitzero"`
	More   bool    `json:"more,omitzero" doc:"The body was cut to max."`
}

// Property is one of a message's named values. Names may repeat.
type Property struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// MessagePage is some of a queue's messages.
type MessagePage struct {
	Messages []Message `json:"messages"`
	Next     string    `json:"next,omitzero" doc:"The cursor of the next page, unless this is the last."`
}

type browseInput struct {
	selection
	Cursor string `query:"cursor" doc:"The previous page's next."`
	Limit  int    `query:"limit" default:"50" max:"1000"`
	Max    int    `query:"max" default:"1024" max:"1048576" doc:"The most bytes of each body."`
}

// pageBytes ends a page early.
const pageBytes = 2 << 20

func (d *Door) browse(c *call, in browseInput) (MessagePage, error) {
	w, err := d.newWalk(c, in.selection)
	if err != nil {
		return MessagePage{}, err
	}
	cursor, err := base64.RawURLEncoding.DecodeString(in.Cursor)
	if err != nil || len(cursor) > 0 && !strings.HasPrefix(string(cursor[1:]), in.Name+"\x00") {
		return MessagePage{}, problemf(http.StatusBadRequest, "The cursor is not one of this queue's. Give the previous page's next, or none.")
	}
	var page MessagePage
	size, full := 0, false
	w.cursor = string(cursor)
	w.visit = func(tx *manager.Tx, msg *queueside.Message) manager.Choice {
		if full = len(page.Messages) == in.Limit || size >= pageBytes; full {
			return manager.Stop
		}
		page.Messages = append(page.Messages, d.describeMessage(tx, in.Name, msg, in.Max))
		size += msg.HeaderSize() + int(min(msg.Size(), int64(in.Max)))
		return manager.Keep
	}
	for !w.ended {
		if err := d.read(c.Context(), w.step); err != nil {
			return MessagePage{}, err
		}
	}
	if full {
		page.Next = base64.RawURLEncoding.EncodeToString([]byte(w.cursor))
	}
	return page, nil
}

func (d *Door) describeMessage(tx *manager.Tx, queue string, msg *queueside.Message, limit int) Message {
	extra := msg.Extras()
	m := Message{
		ID: msg.ID.String(), From: msg.From, Size: msg.Size(), Committed: wall(tx, msg.Committed), Expires: wall(tx, msg.Expires),
		Deliveries: msg.Deliveries, Priority: msg.Priority, Topic: msg.Topic, Type: msg.Type, Corr: msg.Corr, ReplyTo: msg.ReplyTo,
		Session: msg.Session, End: msg.End, Origin: extra.Origin, Reason: extra.Reason, To: extra.To, More: msg.Size() > int64(limit),
	}
	if msg.Delay > 0 {
		m.Due = wall(tx, msg.Committed.Add(msg.Delay))
	}
	for _, p := range msg.Props {
		m.Props = append(m.Props, Property(p))
	}
	body := tx.ReadBody(msg, 0, limit)
	text := body
	for cut := 1; m.More && cut < utf8.UTFMax && len(text) > 0 && !utf8.Valid(text); cut++ {
		text = text[:len(text)-1] // The cut may have fallen within a character.
	}
	switch {
	case d.g.Manager.Rules(cmp.Or(extra.Origin, queue)).Commands:
		m.Body = new(wire.Redact("", body))
	case utf8.Valid(text):
		m.Body = new(string(text))
	default:
		m.Body64 = slices.Clone(body)
	}
	return m
}

// wall gives the time of day, or zero for never.
func wall(tx *manager.Tx, t queueside.Time) time.Time {
	if t == 0 {
		return time.Time{}
	}
	return printable(tx.Wall(t))
}

// printable keeps a time to the years and the precision that readers of RFC 3339 take.
func printable(t time.Time) time.Time {
	if t.Year() > 9999 {
		return time.Time{}
	}
	return t.UTC().Truncate(time.Millisecond)
}

// Reason counts the dead letters that have one origin and reason.
type Reason struct {
	Origin string `json:"origin"`
	Reason string `json:"reason"`
	Count  int64  `json:"count"`
}

// ReasonList is why a queue's dead letters are there, the commonest first.
type ReasonList struct {
	Reasons  []Reason `json:"reasons"`
	Complete bool     `json:"complete" doc:"False if counting stopped, at 100,000 messages or 200 reasons."`
}

func (d *Door) reasons(c *call, in queueName) (ReasonList, error) {
	const mostMessages, mostReasons = 100_000, 200
	w, err := d.newWalk(c, selection{queueName: in})
	if err != nil {
		return ReasonList{}, err
	}
	list, counts, seen := ReasonList{Complete: true}, map[Reason]int64{}, 0
	w.visit = func(_ *manager.Tx, msg *queueside.Message) manager.Choice {
		extra := msg.Extras()
		key := Reason{Origin: extra.Origin, Reason: extra.Reason}
		if seen++; seen > mostMessages || len(counts) == mostReasons && counts[key] == 0 {
			list.Complete = false
			return manager.Stop
		}
		if key.Origin != "" {
			counts[key]++
		}
		return manager.Keep
	}
	for !w.ended {
		if err := d.read(c.Context(), w.step); err != nil {
			return ReasonList{}, err
		}
	}
	list.Reasons = commonestFirst(counts)
	return list, nil
}

func commonestFirst(counts map[Reason]int64) (reasons []Reason) {
	for reason, count := range counts {
		reason.Count = count
		reasons = append(reasons, reason)
	}
	slices.SortFunc(reasons, func(a, b Reason) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), strings.Compare(a.Origin, b.Origin), strings.Compare(a.Reason, b.Reason))
	})
	return reasons
}
