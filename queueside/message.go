package queueside

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"sync/atomic"
	"time"
)

// Priorities run from 0 to MaxPriority; higher ones are delivered first.
const (
	DefaultPriority = 4
	MaxPriority     = 9
)

// Message is what a queue holds.
type Message struct {
	ID ID
	// From is the authenticated sender.
	From string

	// Body is the content, unless Blob is set.
	Body []byte
	// Blob refers to a large body that the store keeps in chunks.
	Blob Blob

	Props    []Property
	Type     string
	Corr     string
	ReplyTo  string
	Session  string
	End      bool
	Priority uint8
	// Delay and TTL count from the commit.
	Delay, TTL time.Duration

	// Topic is the topic that the message was published to, if any.
	Topic  string
	Retain bool
	// QoS is the most that a subscriber of Topic receives it at.
	QoS uint8
	// ResponseTopic and UTF8 are the MQTT 5 properties of a publish.
	ResponseTopic string
	UTF8          bool

	// Committed is set when the message is first put on a queue. Expires is set
	// then too if it is zero and a time to live applies.
	Committed, Expires Time
	// Deliveries counts the times that it came back; a claim adds its own.
	Deliveries uint32

	// Extra is nil for most messages. It is shared between copies: replace it,
	// never modify it.
	Extra *Extra
}

// Extra holds the fields that few messages have.
type Extra struct {
	// Origin and Reason say where a dead letter came from, and why.
	Origin, Reason string
	// DeadLetter overrides the queue's dead-letter queue.
	DeadLetter string

	// To is where a message on an internal queue is bound: a remote's queue, or
	// an application instance. A publish that waits has its publisher here.
	To string
	// More says that the next message on the queue is of the same transaction.
	More bool
	// Verdict names the pending transaction that waits for a remote's answer.
	Verdict string

	// MQTT and SOAP are those doors' own notes, which other code only carries.
	MQTT, SOAP []byte
}

// Property is a named value that travels with a message.
type Property struct{ Name, Value string }

// Blob refers to a body in the store.
type Blob struct {
	ID   ID
	Size int64
}

// Large reports whether the body is in a blob.
func (m *Message) Large() bool { return m.Blob.ID != ID{} }

// Size is the length of the body.
func (m *Message) Size() int64 {
	if m.Large() {
		return m.Blob.Size
	}
	return int64(len(m.Body))
}

// Extras returns a copy of the rare fields, which are zero if it has none.
func (m *Message) Extras() Extra {
	if m.Extra == nil {
		return Extra{}
	}
	return *m.Extra
}

// Time is an instant on the store's clock, in milliseconds. That clock starts
// at Unix time, but does not follow the machine's when that jumps.
type Time int64

// Add returns the instant d later, rounded up.
func (t Time) Add(d time.Duration) Time {
	whole := Time(d / time.Millisecond)
	if d%time.Millisecond > 0 {
		whole++
	}
	return t + whole
}

// Sub returns the time since an earlier instant.
func (t Time) Sub(earlier Time) time.Duration { return time.Duration(t-earlier) * time.Millisecond }

// ID names a message or a blob, uniquely across gateways and restarts.
type ID [12]byte

// Ids count up from a random start, so that they need no stored state and
// blobs are written in key order.
var (
	idStart = randomID()
	idCount atomic.Uint64
)

func randomID() (id ID) {
	_, _ = rand.Read(id[:]) // It never fails.
	return id
}

// NewID returns a fresh id.
func NewID() ID {
	id := idStart
	binary.BigEndian.PutUint64(id[4:], binary.BigEndian.Uint64(id[4:])+idCount.Add(1))
	return id
}

// ParseID reads the form that String writes.
func ParseID(text string) (id ID, ok bool) {
	if len(text) != 2*len(id) {
		return id, false
	}
	_, err := hex.Decode(id[:], []byte(text))
	return id, err == nil
}

func (id ID) String() string { return hex.EncodeToString(id[:]) }
