// Package wire reads and writes the device protocol: commands in their three
// spellings, and replies in their two.
package wire

import (
	"time"

	"github.com/txgate/txgate/queueside"
)

// Verb is what a command asks for.
type Verb string

// The verbs. Timeout appears only in replies.
const (
	Begin     Verb = "begin"
	Put       Verb = "put"
	Publish   Verb = "publish"
	Multicast Verb = "multicast"
	Fragment  Verb = "fragment"
	Get       Verb = "get"
	Read      Verb = "read"
	Call      Verb = "call"
	Close     Verb = "close"
	Commit    Verb = "commit"
	Backout   Verb = "backout"
	Status    Verb = "status"
	Batch     Verb = "batch"
	Timeout   Verb = "timeout"
)

// Name is an id, or the name of a transaction, message or instance. It is
// absent when Text is empty.
type Name struct {
	Text string
	// Number says that JSON gave it as a number, and wants it echoed as one.
	Number bool
}

// Operation is one message and where it goes.
type Operation struct {
	Verb    Verb
	Queue   string
	Topic   string
	Queues  []string
	Group   string
	Service string
	App     Name
	// Message has the fields that a sender may set. Its Session is also the
	// session that a get asks for.
	Message queueside.Message
	// HasPriority tells a fragment that gives the default from one that gives none.
	HasPriority bool
}

// Command is a parsed command. Its Verb is empty if none was recognised.
type Command struct {
	Operation
	// Ops are the operations of a batch.
	Ops []Operation

	// JSON says that the command was JSON, and so its reply is.
	JSON bool

	ID, Tx, Msg Name
	Begin       bool
	Timeout     time.Duration
	Quiet       bool
	User, Pass  string

	Part   uint32
	Last   bool
	SHA256 []byte

	Wait      time.Duration
	Max       int
	MessageID queueside.ID
	Offset    int64

	Count    int
	HasCount bool
}

// Reply is the answer to a command.
type Reply struct {
	JSON bool

	Op               Verb
	ID, Tx, Msg, App Name

	State     queueside.State
	Count     int
	HasCount  bool
	Duplicate bool
	// Missing lists the gaps of an assembling message, lowest first.
	Missing []PartRange

	// Refusal makes the reply an error. At is the failing operation of a batch.
	Refusal *queueside.Refusal
	At      int

	// Empty says that a get found no message.
	Empty bool
	// Message is what a get or a read found. Body is its content from Offset on,
	// or as much of that as could fit. Max bounds the encoded reply.
	Message *queueside.Message
	Offset  int64
	Body    []byte
	Max     int
}

// PartRange is the fragments from First to Last, inclusive.
type PartRange struct{ First, Last uint32 }
