package transfer

import (
	"cmp"
	"encoding/hex"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
	"github.com/txgate/txgate/queueside/soap/transfer"
	"github.com/txgate/txgate/txn/engine"
)

// withheldQueue has the messages of ordered sessions that wait behind a gap, as
// claims under their numbers. A gap filler among them has no destination.
const withheldQueue = "$transfer-withheld"

func withholder(sessionKey string) string {
	return withheldQueue + "/" + hex.EncodeToString([]byte(sessionKey))
}

// takeInOrder takes the message of an ordered session, or only its number.
func (t *single) takeInOrder(tx *manager.Tx, empty bool) *soap.Fault {
	record, d := transfer.LoadRecord(tx, sessions.Key(t.request.Principal.Name(), t.route, t.Queue, t.Session.Identifier))
	done, last := d.Uint(), d.Uint()
	record.Decoded(tx, d)
	number, owner, limit := t.Session.Number, withholder(record.Key), t.g.Config.Limits.Operations
	switch {
	case number <= done, tx.FindClaim(owner, number) != nil:
		return nil
	case last != 0 && number > last:
		return nq.Fault("InvalidSession", "The session ended with message %d. Use a new identifier.", last)
	case number-done > uint64(limit):
		return nq.Fault("InvalidSession", "Message %d is more than %d past a gap. Send message %d first.", number, limit, done+1)
	}
	if !record.Stored() {
		if fault := t.count(tx, record.Key); fault != nil {
			return fault
		}
	}
	var fault *soap.Fault
	switch {
	case number > done+1:
		fault = t.withhold(tx, owner, empty)
	case !empty:
		fault = t.commit(tx)
	}
	if fault == nil && t.Session.Last {
		last = number
	}
	if fault == nil && number == done+1 {
		done = t.release(tx, owner, number)
	}
	if fault != nil && !record.Stored() || last != 0 && done >= last {
		t.giveUp(tx, record.Key)
		record.Remove(tx)
		return fault
	}
	var e queueside.Encoder
	e.Uint(done)
	e.Uint(last)
	record.Save(tx, e, tx.Now().Add(t.g.Config.SOAP.IdleTimeout))
	return fault
}

func (t *single) withhold(tx *manager.Tx, owner string, empty bool) *soap.Fault {
	var msg queueside.Message
	if !empty {
		wanted := demands{}
		wanted.add(t.op.Targets, t.op.Message.Size())
		if refusal := cmp.Or(tx.CheckSpace(), wanted.check(tx, t.request.Principal.Name())); refusal != nil {
			return transfer.FaultOf(refusal)
		}
		extra := t.op.Message.Extras()
		extra.To = t.Queue
		msg = *t.op.Message
		msg.Extra = &extra
	}
	tx.Put(withheldQueue, &msg)
	tx.Claim(withheldQueue, manager.Taker{Owner: owner, Number: t.Session.Number})
	return nil
}

// unhold returns a withheld message as it came, and its queue.
func unhold(c *manager.Claim) (msg *queueside.Message, queue string) {
	msg, extra := new(c.Message), c.Message.Extras()
	queue, extra.To = extra.To, ""
	msg.Extra, msg.Deliveries = &extra, 0
	return msg, queue
}

// release queues the withheld messages that follow a number, and returns the last.
// They were acknowledged, so they go whatever room there now is.
func (t *single) release(tx *manager.Tx, owner string, done uint64) uint64 {
	for ; ; done++ {
		c := tx.FindClaim(owner, done+1)
		if c == nil {
			return done
		}
		if msg, queue := unhold(c); queue != "" {
			t.g.Engine.Force(tx, engine.Operation{Targets: t.op.Targets, Message: msg})
		}
		tx.Settle(c)
	}
}

// giveUp ends a session. What it still withholds becomes dead letters.
func (v *receiver) giveUp(tx *manager.Tx, key string) {
	const reason = "an earlier message of its session never came"
	for _, c := range tx.Claims(withholder(key)) {
		if msg, queue := unhold(c); queue != "" {
			tx.DeadLetter(queue, msg, reason)
			v.acknowledgeDelivery(tx, queue, msg, reason)
		}
		tx.Settle(c)
	}
	uncount(tx, key)
}
