package broker

import (
	"cmp"
	"math"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/txgate/txgate/queueside/manager"
)

const (
	// sessionWindow bounds the unacknowledged messages of a session, apart from
	// those of the queues that it consumes.
	sessionWindow = 1024
	// claimedBytes bounds the memory of a connection's claims.
	claimedBytes = 8 << 20

	// A claim of a session has its packet id in the low bits of its number, and
	// noteReleased as its note once the PUBREC has come.
	idBits       = 16
	noteReleased = 1

	// nothing is what a streamed QoS 0 message awaits.
	nothing = packets.Reserved
)

// flights are the messages that a client has yet to acknowledge. Their ids have
// nothing to do with those that the client picks.
type flights struct {
	byID   map[uint16]flight
	lastID uint16
	// lastClaim counts the session's claims.
	lastClaim uint64
	// out is those sent on this connection, and ofSession those not from a queue.
	out, ofSession int
	bytes          int
	// unsent are the ids from an earlier connection, in the order to resend them.
	unsent []uint16
}

// flight has no claim if it is never to be resent: a clean session's message.
type flight struct {
	claim    *manager.Claim
	consumer *consumer
	// awaits is the type of packet that comes next.
	awaits byte
	sent   bool
}

func (f *flight) weight() int {
	if f.claim == nil {
		return 0
	}
	return f.claim.Message.EncodedSize()
}

func awaitedAt(qos byte) byte { return [...]byte{nothing, packets.Puback, packets.Pubrec}[qos] }

// freeID returns an unused packet id. hasQuota leaves one.
func (f *flights) freeID() uint16 {
	for {
		f.lastID++
		if _, used := f.byID[f.lastID]; !used && f.lastID != 0 {
			return f.lastID
		}
	}
}

// hasQuota reports whether another message may await its acknowledgement [MQTT-3.3.4-9].
func (c *conn) hasQuota() bool {
	f := &c.flights
	return f.out < cmp.Or(c.receiveMaximum, math.MaxUint16) && len(f.byID) < math.MaxUint16 && f.bytes < claimedBytes
}

// hasWindow is hasQuota for a new message of the session itself.
func (c *conn) hasWindow() bool {
	return c.flights.ofSession < sessionWindow && len(c.flights.unsent) == 0 && c.hasQuota()
}

// fullOfQueueMessages reports whether those alone have used up the quota.
func (c *conn) fullOfQueueMessages() bool { return c.flights.ofSession == 0 && !c.hasQuota() }

// track adds a flight to the counts, or with -1 takes it out.
func (c *conn) track(f *flight, change int) {
	if f.claim != nil {
		c.claims.Add(int32(change))
	}
	if f.consumer == nil {
		c.flights.ofSession += change
	}
	if f.sent {
		c.flights.out += change
		c.flights.bytes += change * f.weight()
	}
}

func (c *conn) setFlight(id uint16, f flight) {
	if c.flights.byID == nil {
		c.flights.byID = map[uint16]flight{}
	}
	c.flights.byID[id] = f
	c.track(&f, 1)
}

// launch sends a message, and keeps its flight if anything is to follow.
func (c *conn) launch(tx *manager.Tx, p *publication, id uint16, f flight) {
	f.awaits, f.sent = awaitedAt(p.header.Qos), true
	if streamed := c.sendPublish(tx, p, id, f.claim); streamed || f.awaits != nothing {
		c.setFlight(id, f)
	} else if f.claim != nil {
		tx.Settle(f.claim)
	}
}

// land ends a flight.
func (c *conn) land(tx *manager.Tx, id uint16, f flight, refused bool) {
	delete(c.flights.byID, id)
	c.track(&f, -1)
	switch {
	case f.consumer != nil:
		f.consumer.acknowledged(tx, f.claim, refused)
	case f.claim != nil:
		tx.Settle(f.claim)
	}
}

// release sends the PUBREL of a flight, which from then on is never published again.
func (c *conn) release(tx *manager.Tx, id uint16, f flight) {
	c.track(&f, -1)
	f.awaits, f.sent = packets.Pubcomp, true
	c.setFlight(id, f)
	if f.claim != nil && f.claim.Note != noteReleased {
		f.claim.Note = noteReleased
		tx.SaveClaim(f.claim)
	}
	c.sendAck(tx, packets.Pubrel, id, packets.CodeSuccess)
}

// ack is a PUBACK, PUBREC, PUBREL or PUBCOMP from the client.
type ack struct {
	id     uint16
	kind   byte
	failed bool
}

type ackJob struct {
	ticket
	acks []ack
	// few holds them if they fit, which saves an allocation.
	few [4]ack
}

func (j *ackJob) Run(tx *manager.Tx) {
	c := j.c
	if c.session == nil {
		return
	}
	for _, a := range j.acks {
		f, known := c.flights.byID[a.id]
		switch {
		case a.kind == packets.Pubrel:
			c.released(tx, a.id)
		case a.kind == packets.Pubrec && !a.failed && (f.awaits == packets.Pubrec || f.awaits == packets.Pubcomp):
			c.release(tx, a.id, f)
		case a.kind == f.awaits:
			c.land(tx, a.id, f, a.failed)
		case a.kind == packets.Pubrec && !a.failed && !known:
			c.sendAck(tx, packets.Pubrel, a.id, packets.ErrPacketIdentifierNotFound)
		}
	}
	c.pump(tx)
}

// reloadFlights finds what the session's last connection left unacknowledged.
func (c *conn) reloadFlights(tx *manager.Tx) {
	for _, claim := range tx.Claims(c.session.queue) {
		c.flights.lastClaim = claim.Number >> idBits
		f := flight{claim: claim, awaits: awaitedAt(claim.Message.QoS)}
		if claim.Note == noteReleased {
			f.awaits = packets.Pubcomp
		}
		if f.awaits == nothing {
			tx.Settle(claim)
			continue
		}
		c.setFlight(uint16(claim.Number), f)
		c.flights.unsent = append(c.flights.unsent, uint16(claim.Number))
	}
}

// resend sends those again, in order and under the same ids [MQTT-4.4.0-1].
func (c *conn) resend(tx *manager.Tx) {
	for ; len(c.flights.unsent) > 0 && c.hasQuota() && c.hasRoom(tx); c.flights.unsent = c.flights.unsent[1:] {
		id := c.flights.unsent[0]
		switch f, known := c.flights.byID[id]; {
		case !known || f.sent:
		case f.awaits == packets.Pubcomp:
			c.release(tx, id, f)
		default:
			c.republish(tx, id, f)
		}
	}
}

func (c *conn) republish(tx *manager.Tx, id uint16, f flight) {
	p, deliverable := c.fromBacklog(tx, f.claim)
	switch {
	case deliverable:
		c.track(&f, -1)
		p.header.Dup = true
		c.launch(tx, &p, id, f)
	case f.awaits == packets.Pubrec:
		// The client may hold the id, and would take its next use for a repeat.
		c.release(tx, id, f)
	default:
		c.land(tx, id, f, false)
	}
}
