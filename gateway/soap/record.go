package soap

import (
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
)

// kind is the first name of a key in queueside.SpaceSOAP. The values are stored.
type kind string

// The kinds, each with the names that follow it in a key. All but the last group
// have the head of a record.
const (
	sequences    kind = "sequences"    // user, identifier
	sessions     kind = "sessions"     // queue, identifier
	listeners    kind = "listeners"    // identifier
	contexts     kind = "contexts"     // identifier
	transactions kind = "transactions" // user, identifier
	nonces       kind = "nonces"       // user, hash

	replies   kind = "replies"   // sequence and number, or context
	callbacks kind = "callbacks" // listener: one that has an address
	consuming kind = "consuming" // queue, session, context: one that is open
	enlisted  kind = "enlisted"  // user, transaction, queue, session
	usage     kind = "usage"     // user, kind
	secret    kind = "secret"
)

func (k kind) key(names ...string) string {
	return queueside.SpaceSOAP.Key(append([]string{string(k)}, names...)...)
}

func kindOf(key string) kind {
	names, _ := queueside.KeyNames(key, 1)
	return kind(names[0])
}

// record is the head of a value that belongs to a user and ends at some time.
type record struct {
	key, user string
	// counted says that it counts against the user's limit for its kind.
	counted bool
	expires queueside.Time
	// timerAt may be before expires: it moves later only when it fires.
	timerAt queueside.Time
	stored  bool
}

// loadRecord returns a record, which may not be stored, and the rest of its value.
func loadRecord(tx *manager.Tx, key string) (record, *queueside.Decoder) {
	value := tx.Get(key)
	d := queueside.NewDecoder(value)
	return record{
		key: key, stored: value != nil,
		user: d.Text(), counted: d.Bool(), expires: queueside.Time(d.Int()), timerAt: queueside.Time(d.Int()),
	}, d
}

// decoded checks the decoder of a record that is stored.
func (r *record) decoded(tx *manager.Tx, d *queueside.Decoder) {
	if r.stored {
		tx.Decoded(r.key, d)
	}
}

func (r *record) save(tx *manager.Tx, rest []byte) {
	if r.timerAt == 0 || r.timerAt > r.expires {
		tx.MoveTimer(&r.timerAt, r.expires, r.key)
	}
	e := make(queueside.Encoder, 0, 24+len(r.user)+len(rest))
	e.Text(r.user)
	e.Bool(r.counted)
	e.Int(int64(r.expires))
	e.Int(int64(r.timerAt))
	tx.Set(r.key, append(e, rest...))
	r.stored = true
}

func (r *record) remove(tx *manager.Tx) {
	r.uncount(tx)
	tx.MoveTimer(&r.timerAt, 0, r.key)
	tx.Delete(r.key)
	r.stored = false
}

// checkCount refuses a user one more record of a kind.
func (d *Door) checkCount(tx *manager.Tx, user string, k kind) *soap.Fault {
	if limit := d.settings.UserRecords; use(tx, user, k, 0) >= int64(limit) {
		return nq.Fault("QueueFull", "You have %d %s. End some, or raise soap.user_records.", limit, k)
	}
	return nil
}

// count gives a new record to a user.
func (r *record) count(tx *manager.Tx, user string) {
	r.user, r.counted = user, true
	use(tx, user, kindOf(r.key), 1)
}

func (r *record) uncount(tx *manager.Tx) {
	if r.counted {
		r.counted = false
		use(tx, r.user, kindOf(r.key), -1)
	}
}

// use changes and returns how much of a kind a user has.
func use(tx *manager.Tx, user string, k kind, change int64) int64 {
	return tx.Count(usage.key(user, string(k)), change)
}

// expire handles a record's timer.
func (d *Door) expire(tx *manager.Tx, key string) {
	r, rest := loadRecord(tx, key)
	if !r.stored {
		return
	}
	r.timerAt = 0
	switch end := d.expiries[kindOf(key)]; {
	case r.expires > tx.Now():
		r.save(tx, rest.Rest())
	case end == nil:
		r.remove(tx)
	default:
		// It is saved without its timer, so that the handler's save sets a new one.
		r.expires = 0
		r.save(tx, rest.Rest())
		end(tx, key)
	}
}

func encodeEndpoint(e *queueside.Encoder, p soap.Endpoint) {
	e.Text(p.Address)
	e.Text(p.Parameters)
}

func decodeEndpoint(d *queueside.Decoder) soap.Endpoint {
	return soap.Endpoint{Address: d.Text(), Parameters: d.Text()}
}
