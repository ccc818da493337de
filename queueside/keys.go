package queueside

import (
	"encoding/binary"
	"fmt"
	"strings"
)

// Space is the first byte of a key. It says what kind of record the key names.
// The values are part of the stored format.
type Space byte

// The spaces, by owner. A key goes on with names, each ended by a zero byte,
// and big-endian numbers.
const (
	// queueside/manager
	SpaceSystem      Space = 'z'
	SpaceGateway     Space = 'g'
	SpaceLeader      Space = 'l'
	SpaceTimer       Space = 'w'
	SpaceQueue       Space = 'q'
	SpaceRun         Space = 'm'
	SpaceDelayed     Space = 'd'
	SpaceTicket      Space = 'r'
	SpaceClaim       Space = 'c'
	SpaceSession     Space = 's'
	SpaceSessionItem Space = 'i'
	SpaceHold        Space = 'h'
	SpaceBlob        Space = 'b'
	SpaceChunk       Space = 'x'

	// txn/engine
	SpaceUsage       Space = 'u'
	SpaceClient      Space = 'k'
	SpaceTransaction Space = 't'
	SpaceStep        Space = 'p'
	SpaceOutcome     Space = 'o'

	// The doors and the remotes divide these as they need.
	SpaceMQTTSession  Space = 'M'
	SpaceSubscription Space = 'U'
	SpaceReceived     Space = 'Q'
	SpaceRetained     Space = 'R'
	SpaceBridge       Space = 'B'
	SpaceRemote       Space = 'F'
	SpaceSOAP         Space = 'S'
	SpaceTransfer     Space = 'T'
	SpaceCall         Space = 'C'
)

var spaceNames = map[Space]string{
	SpaceSystem: "system record", SpaceGateway: "gateway lease", SpaceLeader: "leader", SpaceTimer: "timer",
	SpaceQueue: "queue", SpaceRun: "messages of queue", SpaceDelayed: "delayed message of queue",
	SpaceTicket: "waiting message of queue", SpaceClaim: "claimed message", SpaceSession: "session of queue",
	SpaceSessionItem: "session message of queue", SpaceHold: "session hold", SpaceBlob: "large body",
	SpaceChunk: "part of a large body", SpaceUsage: "usage of user", SpaceClient: "client",
	SpaceTransaction: "transaction", SpaceStep: "operation of transaction", SpaceOutcome: "outcome",
	SpaceMQTTSession: "MQTT session", SpaceSubscription: "MQTT subscription", SpaceReceived: "MQTT QoS 2 receipt",
	SpaceRetained: "retained message", SpaceBridge: "bridge record", SpaceRemote: "remote record",
	SpaceSOAP: "SOAP record", SpaceTransfer: "transfer record", SpaceCall: "call instance",
}

// Key makes a key, or a prefix of keys, from names that hold no zero byte.
func (s Space) Key(names ...string) string {
	size := 1 + len(names)
	for _, name := range names {
		size += len(name)
	}
	var key strings.Builder
	key.Grow(size)
	key.WriteByte(byte(s))
	for _, name := range names {
		key.WriteString(name)
		key.WriteByte(0)
	}
	return key.String()
}

// KeyNames returns the first n names of a key made by Space.Key, and the rest.
func KeyNames(key string, n int) (names []string, rest string) {
	names, rest = make([]string, n), key[1:]
	for i := range names {
		names[i], rest, _ = strings.Cut(rest, "\x00")
	}
	return names, rest
}

// Numbered appends a number to a key so that keys sort by it.
func Numbered(prefix string, n uint64) string {
	var number [8]byte
	binary.BigEndian.PutUint64(number[:], n)
	return prefix + string(number[:])
}

// KeyNumber returns the number that Numbered put at the end of a key.
func KeyNumber(key string) uint64 {
	return binary.BigEndian.Uint64([]byte(key[len(key)-8:]))
}

// DescribeKey names a record's place for an operator.
func DescribeKey(key string) string {
	if key == "" || spaceNames[Space(key[0])] == "" {
		return fmt.Sprintf("record %q", key)
	}
	switch space := Space(key[0]); space {
	case SpaceBlob, SpaceChunk, SpaceStep, SpaceTimer: // Their keys begin with no name.
		return fmt.Sprintf("%s (key %x)", spaceNames[space], key)
	}
	name, _, _ := strings.Cut(key[1:], "\x00")
	return fmt.Sprintf("%s %q (key %x)", spaceNames[Space(key[0])], name, key)
}
