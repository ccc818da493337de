package broker

import (
	"errors"
	"io"

	"github.com/mochi-mqtt/server/v2/packets"
)

const (
	// maxConnectBytes has room for the longest will, and bounds what a client can
	// make the broker hold before it has logged in.
	maxConnectBytes = 128 << 10
	maxLengthBytes  = 4
	dupFlag         = 0x08
)

// readConnect reads the first packet. Anything but a CONNECT fails at its first byte.
func (r *reader) readConnect(pk *packets.Packet) error {
	first, err := r.input.Peek(1)
	if err != nil {
		return err
	}
	if first[0]>>4 != packets.Connect {
		return packets.ErrProtocolViolationRequireFirstConnect
	}
	return r.readPacket(pk, min(maxConnectBytes, int(r.c.b.limits.Packet)))
}

// readPacket reads a packet of at most limit bytes. Its strings and slices all
// share one new buffer, so whatever is kept for long must be cloned.
func (r *reader) readPacket(pk *packets.Packet, limit int) error {
	first, err := r.input.ReadByte()
	if err != nil {
		return err
	}
	if r.c.version == mqtt31 && first>>4 != packets.Publish {
		first &^= dupFlag // MQTT 3.1 sets it on a repeated PUBREL or SUBSCRIBE.
	}
	*pk = packets.Packet{ProtocolVersion: r.c.version}
	if err := pk.FixedHeader.Decode(first); err != nil {
		return err
	}
	length, lengthBytes, err := r.readLength()
	if err != nil {
		return err
	}
	if 1+lengthBytes+length > limit {
		return packets.ErrPacketTooLarge
	}
	pk.FixedHeader.Remaining = length
	body, err := r.readBody(pk.FixedHeader)
	if err != nil {
		return err
	}
	r.c.b.counters.received.Add(1)
	return decode(pk, body)
}

// readLength stands in for packets.DecodeLength, which reads any number of bytes.
func (r *reader) readLength() (length, size int, err error) {
	for size < maxLengthBytes {
		digit, err := r.input.ReadByte()
		if err != nil {
			return 0, 0, err
		}
		length |= int(digit&0x7f) << (7 * size)
		if size++; digit < 0x80 {
			return length, size, nil
		}
	}
	return 0, 0, packets.ErrMalformedVariableByteInteger
}

// readBody allocates in proportion to the bytes that have come, not to the
// length that is claimed.
func (r *reader) readBody(header packets.FixedHeader) ([]byte, error) {
	const growth = 4
	length := header.Remaining
	if header.Type == packets.Puback && length == 2 {
		body, err := r.input.Peek(length) // Nothing of it is kept.
		_, _ = r.input.Discard(len(body))
		return body, err
	}
	var body []byte
	for len(body) < length {
		grown := make([]byte, min(length, max(readBufferBytes, growth*r.proven)))
		if _, err := io.ReadFull(r.input, grown[copy(grown, body):]); err != nil {
			return nil, err
		}
		body, r.proven = grown, max(r.proven, len(grown))
	}
	return body, nil
}

// decode fills in a packet. Its error is always a packets.Code.
func decode(pk *packets.Packet, body []byte) (err error) {
	// mochi indexes past the end of some truncated packets.
	defer func() {
		if recover() != nil {
			err = packets.ErrMalformedPacket
		}
	}()
	switch pk.FixedHeader.Type {
	case packets.Connect:
		err = pk.ConnectDecode(body)
	case packets.Publish:
		err = pk.PublishDecode(body)
	case packets.Puback, packets.Pubrec, packets.Pubrel, packets.Pubcomp:
		err = pk.PubackDecode(body) // The four have one layout.
	case packets.Subscribe:
		err = pk.SubscribeDecode(body)
	case packets.Unsubscribe:
		err = pk.UnsubscribeDecode(body)
	case packets.Disconnect:
		// mochi misses a reason code that no properties follow.
		if err = pk.DisconnectDecode(body); pk.ProtocolVersion == mqtt5 && len(body) == 1 {
			pk.ReasonCode = body[0]
		}
	case packets.Pingreq:
		if len(body) > 0 {
			err = packets.ErrMalformedPacket
		}
	default:
		err = packets.ErrProtocolViolation
	}
	if err == nil {
		return nil
	}
	if code, ok := errors.AsType[packets.Code](err); ok {
		return code
	}
	return packets.ErrMalformedPacket
}
