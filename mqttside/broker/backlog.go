package broker

import (
	"bytes"
	"net/url"
	"strings"

	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// backlogQueues is the kind of internal queue that holds a session's messages.
const backlogQueues = "$mqtt"

// reasonSessionEnded is given for the dead letters of a session that expired, or
// that an operator removed.
const reasonSessionEnded = "session_ended"

func backlogName(name sessionName) string {
	return backlogQueues + "/" + url.PathEscape(name.user) + "/" + url.PathEscape(name.client) + "/" + queueside.NewID().String()
}

// backlogOwner reads what backlogName wrote. Any other queue's is the zero name.
func backlogOwner(queue string) (name sessionName) {
	if levels := strings.Split(queue, "/"); len(levels) == 4 && levels[0] == backlogQueues {
		name.user, _ = url.PathUnescape(levels[1])
		name.client, _ = url.PathUnescape(levels[2])
	}
	return name
}

// delivery is how a message goes to one session.
type delivery struct {
	qos    byte
	retain bool
	// ids are the subscription identifiers.
	ids   []int
	reply bool
	// share is the shared subscription that chose the session, if one did.
	share string
	// connection is the only one that may have it, unless it is zero.
	connection queueside.ID
}

func (d *delivery) private() bool { return d.connection != queueside.ID{} }

// transferable reports whether another session gets it if this one ends first.
func (d *delivery) transferable() bool { return d.share != "" && d.qos > 0 && !d.reply }

// stamp returns the copy of a message that goes on a backlog.
func (d *delivery) stamp(original *queueside.Message) queueside.Message {
	msg := *original
	msg.QoS, msg.Retain, msg.Deliveries, msg.Extra = d.qos, d.retain, 0, nil
	if d.reply || len(d.ids) > 0 || d.transferable() {
		e := make(queueside.Encoder, 0, 24+len(d.share))
		e.Bool(d.reply)
		e.Bytes(d.connection[:])
		e.Text(d.share)
		for _, id := range d.ids {
			e.Uint(uint64(id))
		}
		msg.Extra = &queueside.Extra{MQTT: e}
	}
	return msg
}

// deliveryOf reads what stamp wrote.
func deliveryOf(msg *queueside.Message) delivery {
	d := delivery{qos: msg.QoS, retain: msg.Retain}
	if msg.Extra != nil {
		note := queueside.NewDecoder(msg.Extra.MQTT)
		d.reply = note.Bool()
		copy(d.connection[:], note.Bytes())
		d.share = note.Text()
		for note.More() {
			d.ids = append(d.ids, int(note.Uint()))
		}
	}
	return d
}

// deliver sends a message straight to the connection if it need never be resent
// and nothing is ahead of it. Otherwise it goes through the session's queue.
func (b *Broker) deliver(tx *manager.Tx, s *session, msg *queueside.Message, d *delivery) {
	c := s.conn
	if d.reply && c != nil && c.fullOfQueueMessages() && !c.isBehind(tx) {
		// A worker may wait for this reply before it acknowledges any of them.
		d.qos = 0
	}
	resendable := d.qos > 0 && s.persistent() && !d.private() || d.transferable()
	if c == nil || resendable || c.isBehind(tx) || d.qos > 0 && !c.hasWindow() || !b.mayCopy(msg) || !c.hasRoom(tx) {
		b.enqueue(tx, s, msg, d)
		return
	}
	p := c.topicPublication(tx, msg, d)
	if refusal := c.checkFits(&p); refusal != nil {
		b.undeliverable(tx, s, msg, d, refusal)
		return
	}
	var id uint16
	if d.qos > 0 {
		id = c.flights.freeID()
	}
	c.launch(tx, &p, id, flight{})
}

func (b *Broker) enqueue(tx *manager.Tx, s *session, msg *queueside.Message, d *delivery) {
	if d.reply && !msg.Large() {
		msg.Body = bytes.Clone(msg.Body) // It is in scratch space.
	}
	// All copies of a long body are to share one blob.
	tx.Retain(msg)
	defer tx.Release(msg)

	if refusal := b.checkBacklog(tx, s, msg); refusal != nil {
		b.undeliverable(tx, s, msg, d, refusal)
		return
	}
	stamped := d.stamp(msg)
	tx.Put(s.queue, &stamped)
	if c := s.conn; c != nil && !c.behind {
		c.behind = true
		tx.Watch(s.queue, c)
	}
}

func (b *Broker) checkBacklog(tx *manager.Tx, s *session, msg *queueside.Message) *queueside.Refusal {
	if stats := tx.Stats(s.queue); stats.Depth() < int64(b.limits.SessionMessages) && stats.Bytes+msg.Size() <= int64(b.limits.SessionBytes) {
		return nil
	}
	return queueside.Refuse(queueside.QueueFull, "The MQTT session's backlog is full. Let its client catch up, or raise limits.session_messages or session_bytes.")
}

func lostRight() *queueside.Refusal {
	return queueside.Refuse(queueside.GetNotAllowed, "The subscriber has lost the subscribe right to the topic. Grant it again.")
}

// undeliverable reports a message that a session cannot have, and gives it up.
func (b *Broker) undeliverable(tx *manager.Tx, s *session, msg *queueside.Message, d *delivery, refusal *queueside.Refusal) {
	b.refusedFor(s, "delivery of "+msg.Topic, refusal)
	b.giveUp(tx, s.queue, msg, d, refusal.Error())
}

// giveUp dead-letters a message. It drops one at QoS 0, and a reply, which is
// private and which the command's resend brings again.
func (b *Broker) giveUp(tx *manager.Tx, queue string, msg *queueside.Message, d *delivery, reason string) {
	if d.qos == 0 || d.reply {
		b.counters.dropped.Add(1)
		return
	}
	b.counters.deadLettered.Add(1)
	stamped := d.stamp(msg)
	tx.DeadLetter(queue, &stamped, reason)
}

func (c *conn) isBehind(tx *manager.Tx) bool {
	return c.behind || c.b.shared && tx.Stats(c.session.queue).Ready > 0
}

// keepsUp reports whether a new message would be sent in this group.
func (c *conn) keepsUp(tx *manager.Tx) bool {
	waiting := 0
	if c.behind {
		waiting = int(min(tx.Stats(c.session.queue).Ready, sessionWindow))
	}
	window := sessionWindow - c.flights.ofSession
	if c.receiveMaximum > 0 {
		window = min(window, c.receiveMaximum-c.flights.out)
	}
	return waiting < window && c.hasRoom(tx)
}

// catchUp has the session's queue offered, or notes that it is empty.
func (c *conn) catchUp(tx *manager.Tx) {
	if c.behind = tx.Stats(c.session.queue).Ready > 0; c.behind {
		tx.Stir(c.session.queue)
	}
}

// Offer sends the next message of the session's queue.
func (c *conn) Offer(tx *manager.Tx) bool {
	if c.behind = true; !c.hasWindow() || !c.hasRoom(tx) {
		return false
	}
	queue, id := c.session.queue, c.flights.freeID()
	c.flights.lastClaim++
	claim := tx.Claim(queue, manager.Taker{Owner: queue, Number: c.flights.lastClaim<<idBits | uint64(id)})
	if c.behind = tx.Stats(queue).Ready > 0; !c.behind && len(c.replays) > 0 {
		c.wake()
	}
	if claim == nil {
		return false
	}
	if p, deliverable := c.fromBacklog(tx, claim); deliverable {
		c.launch(tx, &p, id, flight{claim: claim})
	} else {
		tx.Settle(claim)
	}
	return true
}

// fromBacklog makes the packet for a stored message, unless the client may no
// longer have it. It has then been given up, and the caller ends the claim.
func (c *conn) fromBacklog(tx *manager.Tx, claim *manager.Claim) (p publication, deliverable bool) {
	s, msg := c.session, &claim.Message
	d := deliveryOf(msg)
	if d.private() && d.connection != s.connection {
		c.b.counters.dropped.Add(1)
		return p, false
	}
	p = c.topicPublication(tx, msg, &d)
	refusal := c.checkFits(&p)
	if own := d.reply && c.b.gateway.Prefix.Classify(msg.Topic).Kind == wire.Responses; !own && !s.principal.May(access.Subscribe, msg.Topic) {
		refusal = lostRight()
	}
	if refusal != nil {
		c.b.undeliverable(tx, s, msg, &d, refusal)
	}
	return p, refusal == nil
}

// clearBacklog empties the queue of a session that has ended.
func (b *Broker) clearBacklog(tx *manager.Tx, queue string, deadLetter bool) {
	tx.Each(queueside.Prefix(receipts(queue)).Keys(), func(r queueside.Record) { tx.Delete(r.Key) })
	if tx.Stats(queue).Claimed > 0 {
		for _, claim := range tx.Claims(queue) {
			if claim.Note != noteReleased {
				b.clearMessage(tx, queue, &claim.Message, deadLetter)
			}
			tx.Settle(claim)
		}
	}
	b.clearPage(tx, queue, deadLetter)
}

// clearPage leaves the rest of a long backlog to a timer, which outlasts a crash.
// Its subject is the key of a session with no user.
func (b *Broker) clearPage(tx *manager.Tx, queue string, deadLetter bool) {
	if tx.Stats(queue).Ready > 0 && !tx.Busy() {
		tx.Sift(queue, "", func(msg *queueside.Message) manager.Choice {
			b.clearMessage(tx, queue, msg, deadLetter)
			return manager.Remove
		})
	}
	if tx.Stats(queue).Ready > 0 {
		reason := ""
		if deadLetter {
			reason = reasonSessionEnded
		}
		tx.SetTimer(tx.Now()+1, queueside.SpaceMQTTSession.Key("", queue, reason))
	}
}

func (b *Broker) clearMore(tx *manager.Tx, subject string) {
	names, _ := queueside.KeyNames(subject, 3)
	b.clearPage(tx, names[1], names[2] != "")
}

func (b *Broker) clearMessage(tx *manager.Tx, queue string, msg *queueside.Message, deadLetter bool) {
	switch d := deliveryOf(msg); {
	case d.transferable() && b.passOn(tx, queue, msg, &d):
	case deadLetter:
		b.giveUp(tx, queue, msg, &d, reasonSessionEnded)
	default:
		b.counters.dropped.Add(1)
	}
}
