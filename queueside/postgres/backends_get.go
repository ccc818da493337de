package postgres

import (
	"encoding/hex"
	"encoding/json"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

const (
	selectReceipts = `select queue, number, consumed from txgate.taken order by queue, number limit $1`
	selectWindows  = `select queue, room from txgate.windows`

	insertReady = `insert into txgate.ready values ($1, 9 - $12::integer, $2, $3, nullif($13, ''), coalesce($4::timestamptz, 'infinity'),
		row($5, $6, coalesce($7::bytea, ''), $8::text::json, nullif($9, ''), nullif($10, ''), nullif($11, ''), $12::integer, nullif($13, ''), $14,
			nullif($15, ''), $16, nullif($17, ''), nullif($18, ''))::txgate.message)`

	// placeBytes is how much body takes up one more place in a window.
	placeBytes = 256 << 10
)

func weight(msg *queueside.Message) int64 { return 1 + msg.Size()/placeBytes }

// receipt is a row of txgate.taken.
type receipt struct {
	Queue    string
	Number   uint64
	Consumed bool
}

// window is a row of txgate.windows.
type window struct {
	Queue string
	Room  int64
}

func sqlOwner(queue string) string { return "sql/" + queue }

func (b *BackEnds) settle(tx *manager.Tx, receipts []receipt) {
	if len(receipts) == 0 {
		return
	}
	queues, numbers := make([]string, len(receipts)), make([]uint64, len(receipts))
	for i, r := range receipts {
		queues[i], numbers[i] = r.Queue, r.Number
		switch claim := tx.FindClaim(sqlOwner(r.Queue), r.Number); {
		case claim == nil:
		case r.Consumed:
			tx.Settle(claim)
		default:
			tx.Return(claim, false)
		}
	}
	b.store.also(`delete from txgate.taken t where ctid = any (array(
		select (select ctid from txgate.taken where queue = r.queue and number = r.number)
		from unnest($1::text[], $2::bigint[]) r (queue, number)))`, queues, numbers)
}

// outlet keeps a window of a queue's messages in txgate.ready. It fills it in the
// commit that brings them, on whichever gateway that is.
type outlet struct {
	store *Store
	queue string
	groupState
}

// groupState is read at a group's first use of the outlet, and saved at its end.
type groupState struct {
	loaded         bool
	current, saved outletRecord
	bytes          int64
}

type outletRecord struct {
	claims uint64
	room   int64
	// waiting says that the queue may have a message that the window lacks.
	waiting bool
}

func (o *outlet) key() string { return queueside.SpaceSystem.Key("sql", o.queue) }

func (o *outlet) record(tx *manager.Tx) *outletRecord {
	if !o.loaded {
		d := queueside.NewDecoder(tx.Get(o.key()))
		saved := outletRecord{claims: d.Uint(), room: d.Int(), waiting: d.Bool()}
		o.groupState = groupState{loaded: true, current: saved, saved: saved}
		tx.BeforeCommit(o.save)
	}
	return &o.current
}

func (o *outlet) save(tx *manager.Tx) {
	if o.loaded = false; o.current == o.saved {
		return
	}
	var e queueside.Encoder
	e.Uint(o.current.claims)
	e.Int(o.current.room)
	e.Bool(o.current.waiting)
	tx.Set(o.key(), e)
	o.store.also(`update txgate.outlets set waiting = $2 where queue = $1 and waiting <> $2`, o.queue, o.current.waiting)
}

// open lets the outlet fill the room that back ends have made.
func (o *outlet) open(tx *manager.Tx, w window) {
	r := o.record(tx)
	r.room, r.waiting = w.Room, tx.Stats(o.queue).Ready > 0
	tx.Stir(o.queue)
}

// Offer moves the queue's next message to txgate.ready.
func (o *outlet) Offer(tx *manager.Tx) bool {
	r := o.record(tx)
	if r.waiting = r.room <= 0 || o.bytes >= exchangeBytes; r.waiting {
		return false
	}
	claim := tx.Claim(o.queue, manager.Taker{Owner: sqlOwner(o.queue), Number: r.claims})
	if claim == nil {
		return false
	}
	r.claims++
	r.waiting = tx.Stats(o.queue).Ready > 0
	msg, extra := &claim.Message, claim.Message.Extras()
	if msg.Size() > maxSQLBody {
		tx.Reject(claim, queueside.Refuse(queueside.TooLarge, "txgate.get takes bodies of up to %d bytes. Read this one over MQTT.", maxSQLBody).Error())
		return true
	}
	body := tx.ReadBody(msg, 0, maxSQLBody)
	r.room -= weight(msg)
	o.bytes += int64(len(body) + msg.HeaderSize())
	var expires *time.Time
	if msg.Expires != 0 {
		expires = new(tx.Wall(msg.Expires))
	}
	o.store.also(insertReady, o.queue, claim.Number, weight(msg), expires,
		msg.ID.String(), asText(msg.From), body, propsToJSON(msg.Props), asText(msg.Type), corrToSQL(msg.Corr), asText(msg.ReplyTo),
		msg.Priority, asText(msg.Session), msg.End, asText(msg.Topic), tx.Wall(msg.Committed), asText(extra.Origin), asText(extra.Reason))
	o.store.janitor.passed.Add(weight(msg))
	return true
}

// asText replaces what PostgreSQL's text cannot hold, which would fail the group.
func asText(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
}

// propsToJSON keeps the order of properties, and names that are repeated.
func propsToJSON(props []queueside.Property) string {
	members := make([]string, len(props))
	for i, p := range props {
		name, _ := json.Marshal(asText(p.Name)) // A string always encodes.
		value, _ := json.Marshal(asText(p.Value))
		members[i] = string(name) + ":" + string(value)
	}
	return "{" + strings.Join(members, ",") + "}"
}

// hexMark starts a binary correlation id, as it does a bytea.
const hexMark = `\x`

func corrToSQL(corr string) string {
	if utf8.ValidString(corr) && !strings.Contains(corr, "\x00") && !strings.HasPrefix(corr, hexMark) {
		return corr
	}
	return hexMark + hex.EncodeToString([]byte(corr))
}

func corrFromSQL(text string) string {
	if digits, marked := strings.CutPrefix(text, hexMark); marked {
		if corr, err := hex.DecodeString(digits); err == nil {
			return string(corr)
		}
	}
	return text
}
