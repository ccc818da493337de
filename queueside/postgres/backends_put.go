package postgres

import (
	"slices"
	"time"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

const (
	selectArrivals = `select number, queue, message_id, sender, body, props, type, corr, reply_to, priority,
			(extract(epoch from delay) * 1e9)::bigint, (extract(epoch from ttl) * 1e9)::bigint, session, session_end
		from (select *, sum(octet_length(body)) over (order by number) - octet_length(body) as bytes_before
			from (select * from txgate.inbox order by number limit $1) first) sized
		where bytes_before < $2 order by number`
	selectRefusals = `select queue, reason from txgate.refusals`
)

// arrival is a row of txgate.inbox.
type arrival struct {
	Number              int64
	Queue               string
	ID                  []byte
	Sender              string
	Body                []byte
	Props               []string
	Type, Corr, ReplyTo string
	Priority            uint8
	DelayNS, TTLNS      int64
	Session             string
	End                 bool
}

func (a *arrival) message() *queueside.Message {
	msg := &queueside.Message{
		From: a.Sender, Body: a.Body, Type: a.Type, Corr: corrFromSQL(a.Corr), ReplyTo: a.ReplyTo, Priority: a.Priority,
		Delay: time.Duration(a.DelayNS), TTL: time.Duration(a.TTLNS), Session: a.Session, End: a.End,
	}
	copy(msg.ID[:], a.ID)
	for pair := range slices.Chunk(a.Props, 2) {
		msg.Props = append(msg.Props, queueside.Property{Name: pair[0], Value: pair[1]})
	}
	return msg
}

// admit moves messages from the inbox to their queues. They are committed, so a
// queue takes them even past its limit; renewRefusals then stops further ones.
func (b *BackEnds) admit(tx *manager.Tx, arrivals []arrival) {
	if len(arrivals) == 0 {
		return
	}
	numbers := make([]int64, len(arrivals))
	for i, a := range arrivals {
		numbers[i] = a.Number
		msg := a.message()
		refusal := tx.CheckRoom(a.Sender, a.Queue, 0, 0)
		_, _, exists := b.config.Queue(a.Queue)
		if _, remote := b.config.QueueRemote(a.Queue); remote || !exists {
			refusal = queueside.Refuse(queueside.NoSuchQueue, "Queue %s left the config after the put. Add it again, and redrive.", a.Queue)
		}
		if refusal == nil || refusal.Code == queueside.QueueFull {
			tx.Put(a.Queue, msg)
		} else {
			tx.DeadLetter(a.Queue, msg, refusal.Error())
		}
		b.store.janitor.passed.Add(weight(msg))
	}
	b.store.also(`delete from txgate.inbox where number = any ($1)`, numbers)
}

// refusal is a row of txgate.refusals.
type refusal struct{ Queue, Reason string }

// renewRefusals tells txgate.put which queues are full, and whether the store is.
func (b *BackEnds) renewRefusals(tx *manager.Tx, stored []refusal, arrivals []arrival) {
	const wholeStore = ""
	reasons := map[string]string{wholeStore: ""}
	for _, queue := range b.limited {
		reasons[queue] = ""
	}
	for _, a := range arrivals {
		reasons[a.Queue] = ""
	}
	for _, r := range stored {
		reasons[r.Queue] = r.Reason
	}
	for queue, was := range reasons {
		now := tx.CheckSpace()
		if queue != wholeStore {
			now = tx.CheckRoom("", queue, 1, 1)
		}
		switch {
		case now == nil && was != "":
			b.store.also(`delete from txgate.refusals where queue = $1`, queue)
		case now != nil && was == "":
			b.store.also(`insert into txgate.refusals values ($1, $2)`, queue, now.Error())
		}
	}
}
