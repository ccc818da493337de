package broker

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// maxRemaining is the longest that MQTT can make a packet, after its fixed header.
const maxRemaining = 1<<28 - 1

// failed reports whether an MQTT 5 reason code is an error.
func failed(code byte) bool { return code >= packets.ErrUnspecifiedError.Code }

// explained gives a reason code the text of a refusal.
func explained(code packets.Code, refusal *queueside.Refusal) packets.Code {
	return packets.Code{Code: code.Code, Reason: refusal.Error()}
}

// reasonFor is the reason code of a refused publish or will.
func reasonFor(refusal *queueside.Refusal) packets.Code {
	code := packets.ErrImplementationSpecificError
	switch refusal.Code {
	case queueside.NotAuthenticated, queueside.PutNotAllowed, queueside.PublishNotAllowed, queueside.GetNotAllowed:
		code = packets.ErrNotAuthorized
	case queueside.QueueFull, queueside.StoreFull, queueside.LimitExceeded, queueside.TooLarge:
		code = packets.ErrQuotaExceeded
	case queueside.NoSuchQueue, queueside.BadCommand:
		code = packets.ErrTopicNameInvalid
	default:
	}
	return explained(code, refusal)
}

// packet starts a packet for the client, with a Reason String if that fits its
// Maximum Packet Size beside others bytes. mochi's own check leaves out the headers.
func (c *conn) packet(kind byte, reason string, others int) *packets.Packet {
	const headers = 16
	pk := &packets.Packet{FixedHeader: packets.FixedHeader{Type: kind}, ProtocolVersion: c.version}
	if reason = printable(reason); c.maxPacket == 0 || headers+others+len(reason) <= c.maxPacket {
		pk.Properties.ReasonString = reason
	}
	return pk
}

// sendAck sends a PUBACK, PUBREC, PUBREL or PUBCOMP. mochi's encoders of these
// and of the other answers cannot fail.
func (c *conn) sendAck(tx *manager.Tx, kind byte, id uint16, reason packets.Code) {
	header := packets.FixedHeader{Type: kind, Remaining: 2}
	if kind == packets.Pubrel {
		header.Qos = 1
	}
	out := c.nextPacket(tx)
	if c.version != mqtt5 || !failed(reason.Code) {
		header.Encode(out)
		writeUint16(out, id)
		return
	}
	if !c.wantsReasons {
		reason.Reason = ""
	}
	pk := c.packet(kind, reason.Reason, 0)
	pk.FixedHeader, pk.PacketID, pk.ReasonCode = header, id, reason.Code
	_ = pk.PubackEncode(out)
}

func (c *conn) sendDisconnect(tx *manager.Tx, reason packets.Code) {
	pk := c.packet(packets.Disconnect, reason.Reason, 0)
	pk.ReasonCode = reason.Code
	_ = pk.DisconnectEncode(c.nextPacket(tx))
}

func writeUint16(out *bytes.Buffer, n uint16) {
	out.Write(binary.BigEndian.AppendUint16(out.AvailableBuffer(), n))
}

// publication is a PUBLISH that is about to be sent.
type publication struct {
	header  packets.FixedHeader
	topic   string
	message *queueside.Message
	// properties are encoded, and valid until the next publication is made.
	properties []byte
}

// size is that of the whole packet.
func (p *publication) size() int64 {
	remaining := p.remaining()
	return 1 + int64(bits.Len64(uint64(remaining))+6)/7 + remaining
}

func (p *publication) remaining() int64 {
	return int64(2+len(p.topic)+2*int(min(p.header.Qos, 1))+len(p.properties)) + p.message.Size()
}

// checkFits refuses a publication that the client cannot take [MQTT-3.1.2-24].
func (c *conn) checkFits(p *publication) *queueside.Refusal {
	switch {
	case p.remaining() > maxRemaining:
		return queueside.Refuse(queueside.TooLarge, "No MQTT packet holds %d bytes. Use get and read.", p.size())
	case c.maxPacket > 0 && p.size() > int64(c.maxPacket):
		return queueside.Refuse(queueside.TooLarge,
			"A packet of %d bytes exceeds the subscriber's Maximum Packet Size of %d. Raise that, or use get and read.", p.size(), c.maxPacket)
	}
	return nil
}

// sendPublish writes the packet itself, because mochi's encoder needs the whole
// payload. It reports whether the body will be streamed, which takes a claim
// that is in flight under the id.
func (c *conn) sendPublish(tx *manager.Tx, p *publication, id uint16, claim *manager.Claim) (streamed bool) {
	streamed = claim != nil && !c.b.mayCopy(p.message)
	out := c.nextPacket(tx)
	before := out.Len()
	p.header.Type, p.header.Remaining = packets.Publish, int(p.remaining())
	p.header.Encode(out)
	writeUint16(out, uint16(len(p.topic)))
	out.WriteString(p.topic)
	if p.header.Qos > 0 {
		writeUint16(out, id)
	}
	out.Write(p.properties)
	if streamed {
		c.held.segments[len(c.held.segments)-1].body = &streamedBody{c: c, id: id, message: &claim.Message}
	} else {
		out.Write(tx.ReadBody(p.message, 0, maxRemaining))
	}
	c.held.load += p.size()
	c.b.heldBytes += int64(out.Len() - before)
	return streamed
}
