package forward

import "github.com/txgate/txgate/queueside/manager"

// delayedKind names the queues where forwarded messages wait out their delay,
// for remotes that cannot do that themselves.
const delayedKind = "$remote-delayed"

func (r *remote) delayedQueue() string { return delayedKind + "/" + r.name }

// setAsideDelayed takes the messages that are not yet due out of a forwarded
// transaction, and reports whether any are left.
func (r *remote) setAsideDelayed(tx *manager.Tx, t *Transaction) bool {
	return r.traits.Delays || t.Direct() || t.drop(tx, func(msg *Message) bool {
		if msg.Delay <= 0 || msg.Committed.Add(msg.Delay) <= tx.Now() {
			return false
		}
		alone, extra := *msg.Message, msg.Extras()
		extra.More = false
		alone.Extra, alone.Deliveries = &extra, 0
		tx.Put(r.delayedQueue(), &alone)
		return true
	})
}

// dueSender sends each delayed message on when it is due.
type dueSender struct{ r *remote }

func (s dueSender) Offer(tx *manager.Tx) bool {
	var number uint64
	t := claimTransaction(tx, s.r.delayedQueue(), passingOwner, &number)
	if t != nil {
		t.move(tx, s.r.queue)
	}
	return t != nil
}
