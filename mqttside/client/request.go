package client

import (
	"time"

	"github.com/txgate/txgate/gateway/wire"
)

// Answer is a reply, both parsed and as it came.
type Answer struct {
	Reply   *wire.Reply
	Payload []byte
}

// echo is what a reply repeats of its command.
type echo struct {
	verb   wire.Verb
	id, tx string
}

// request is a command that waits for its reply.
type request struct {
	echo    echo
	levels  string
	payload []byte
	// wait is how long the gateway may hold the reply back.
	wait time.Duration
	// commits says that the state pending is not the last word.
	commits bool
	// once says that a repeat would not be recognised.
	once bool
	// fenced says that each copy is followed by a fence: a status command, whose
	// reply shows that the gateway has said all that it will about the copy.
	fenced bool

	// done is closed when answer and err are final.
	done   chan struct{}
	answer Answer
	err    error

	// The outbox's lock guards the rest.
	added            time.Time
	inWindow         bool
	unsent, fenceDue bool
	// sends counts the times that it was sent, and copies those on this connection.
	sends, copies int
	fence         string
	hangUps       int
	taken         <-chan struct{}
	patience      time.Duration
	due           time.Time
	// answered is the outbox's count when it was last sent.
	answered uint64
}
