package wire

import (
	"math/bits"
	"strings"
)

// keys is a set of a command's keys, or a single one.
type keys uint64

const (
	keyOp keys = 1 << iota
	keyID
	keyTx
	keyMsg
	keyBegin
	keyTimeout
	keyQuiet
	keyUser
	keyPass
	keyQueue
	keyTopic
	keyQueues
	keyGroup
	keyService
	keyApp
	keyRetain
	keyPart
	keyLast
	keySHA256
	keyWait
	keyMax
	keyMessageID
	keyOffset
	keyCount
	keyType
	keyCorr
	keyCorr64
	keyReplyTo
	keyPriority
	keyDelay
	keyTTL
	keySession
	keyEnd
	keyBody
	keyBody64
	keyLen
	keyOps
	keyProps
	// keyProperty stands for every p.<name>.
	keyProperty
)

var keyNames = map[string]keys{
	"op": keyOp, "id": keyID, "tx": keyTx, "msg": keyMsg, "begin": keyBegin, "timeout": keyTimeout,
	"quiet": keyQuiet, "user": keyUser, "pass": keyPass, "queue": keyQueue, "topic": keyTopic,
	"queues": keyQueues, "group": keyGroup, "service": keyService, "app": keyApp, "retain": keyRetain,
	"part": keyPart, "last": keyLast, "sha256": keySHA256, "wait": keyWait, "max": keyMax,
	"message_id": keyMessageID, "offset": keyOffset, "count": keyCount, "type": keyType, "corr": keyCorr,
	"corr64": keyCorr64, "reply_to": keyReplyTo, "priority": keyPriority, "delay": keyDelay, "ttl": keyTTL,
	"session": keySession, "end": keyEnd, "body": keyBody, "body64": keyBody64, "len": keyLen,
	"ops": keyOps, "props": keyProps, "p.<name>": keyProperty,
}

const (
	jsonKeys        = keyOp | keyBody64 | keyCorr64 | keyOps | keyProps
	bodyKeys        = keyBody | keyBody64 | keyLen
	destinationKeys = keyQueue | keyTopic | keyQueues | keyGroup
	messageKeys     = keyProperty | keyProps | keyType | keyCorr | keyCorr64 | keyReplyTo | keyPriority |
		keyDelay | keyTTL | keySession | keyEnd | bodyKeys
	stepKeys = keyTx | keyBegin | keyTimeout | keyQuiet
	// anyVerbKeys go with every command, but not with a batch's operations.
	anyVerbKeys = keyID | keyUser | keyPass
)

// grammar is the fields of one verb, in every spelling.
type grammar struct {
	verb Verb
	// needs are all required, and oneOf exactly once. may are optional.
	needs, oneOf, may keys
	// batched says that the verb may be an operation of a batch.
	batched bool
}

// The most frequent verbs come first.
var grammars = [...]grammar{
	{verb: Put, needs: keyQueue, may: stepKeys | messageKeys, batched: true},
	{verb: Batch, may: keyOps},
	{verb: Commit, needs: keyTx, may: keyCount},
	{verb: Publish, needs: keyTopic, may: keyRetain | stepKeys | messageKeys, batched: true},
	{verb: Get, needs: keyTx, oneOf: keyQueue | keyApp, may: keyWait | keyMax | keySession | stepKeys},
	{verb: Fragment, needs: keyMsg | keyPart, may: keyLast | keySHA256 | destinationKeys | keyRetain | stepKeys | messageKeys},
	{verb: Read, needs: keyTx | keyMessageID, may: keyOffset | keyMax},
	{verb: Multicast, oneOf: keyQueues | keyGroup, may: stepKeys | messageKeys, batched: true},
	{verb: Call, needs: keyService, may: keyApp | stepKeys | messageKeys, batched: true},
	{verb: Begin, needs: keyTx, may: keyTimeout},
	{verb: Backout, needs: keyTx},
	{verb: Status, may: keyTx | keyMsg},
	{verb: Close, needs: keyApp},
}

func grammarOf(verb []byte) *grammar {
	for i := range grammars {
		if g := &grammars[i]; len(verb) == len(g.verb) && strings.EqualFold(string(verb), string(g.verb)) {
			return g
		}
	}
	return nil
}

// keyOf returns the key with this name in any letter case, or zero.
func keyOf(name []byte) keys {
	if len(name) >= 2 && name[1] == '.' && name[0]|0x20 == 'p' {
		return keyProperty
	}
	if key, ok := keyNames[string(name)]; ok {
		return key
	}
	return keyNames[strings.ToLower(string(name))]
}

func (k keys) has(other keys) bool { return k&other != 0 }

func (k keys) count() int { return bits.OnesCount64(uint64(k)) }

func (k keys) first() keys { return k & -k }

// String names the keys as alternatives.
func (k keys) String() string {
	var names []string
	for ; k != 0; k &^= k.first() {
		for name, key := range keyNames {
			if key == k.first() {
				names = append(names, name)
			}
		}
	}
	return strings.Join(names, " or ")
}
