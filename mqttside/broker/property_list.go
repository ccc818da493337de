package broker

import (
	"encoding/binary"

	"github.com/mochi-mqtt/server/v2/packets"
)

// propertyList encodes the properties of a PUBLISH [MQTT 5, 2.2.2], after room
// for their length. mochi's encoder took a sixth of a consumer's time, in
// looking up every kind of property for every packet.
type propertyList []byte

func (l *propertyList) reset() { *l = append((*l)[:0], make([]byte, maxLengthBytes)...) }

func (l *propertyList) markUTF8() { *l = append(*l, packets.PropPayloadFormat, 1) }

func (l *propertyList) expiry(seconds uint32) {
	*l = binary.BigEndian.AppendUint32(append(*l, packets.PropMessageExpiryInterval), seconds)
}

// subscription adds an identifier, unless it is zero.
func (l *propertyList) subscription(id int) {
	if id != 0 {
		*l = binary.AppendUvarint(append(*l, packets.PropSubscriptionIdentifier), uint64(id))
	}
}

// data adds a string or binary property, unless it is empty.
func (l *propertyList) data(kind byte, value string) {
	if value != "" {
		*l = appendSized(append(*l, kind), value)
	}
}

func (l *propertyList) user(name, value string) {
	*l = appendSized(appendSized(append(*l, packets.PropUser), printable(name)), printable(value))
}

func appendSized(dst []byte, text string) []byte {
	return append(binary.BigEndian.AppendUint16(dst, uint16(len(text))), text...)
}

// finish returns the list with its length, valid until the next reset.
func (l *propertyList) finish() []byte {
	var length [maxLengthBytes]byte
	n := binary.PutUvarint(length[:], uint64(len(*l)-maxLengthBytes))
	whole := (*l)[maxLengthBytes-n:]
	copy(whole, length[:n])
	return whole
}
