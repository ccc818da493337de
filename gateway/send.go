package gateway

import (
	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn/engine"
)

// Send is a message with no command around it and no reply: an ordinary publish,
// a will, a publish to a queue's topic, or a message that was pulled or captured.
// Set Queue or Topic, and Message with its Priority; call Prepare, then Run.
type Send struct {
	wire.Operation

	g       *Gateway
	ops     [1]engine.Operation
	targets [2]engine.Target
	refusal *queueside.Refusal
}

// Prepare checks the user's rights and finds the targets. It does not block, so
// the writer may call it too.
func (s *Send) Prepare(g *Gateway, principal *access.Principal) {
	s.g = g
	if s.Queue == "" && !queueside.ValidTopic(s.Topic) {
		s.refusal = queueside.Refuse(queueside.BadCommand, "The topic or queue name is not valid. Use 1 to %d bytes without + or #.", queueside.MaxTopicBytes)
		return
	}
	r := resolver{g: g, principal: principal, targets: s.targets[:0]}
	s.ops[0], s.refusal = r.operation(&s.Operation)
}

// Check returns the refusal that Prepare found, if any.
func (s *Send) Check() *queueside.Refusal { return s.refusal }

// Run commits the message, or refuses it. The door reports a refusal to Refused.
func (s *Send) Run(tx *manager.Tx) *queueside.Refusal {
	if s.refusal != nil {
		return s.refusal
	}
	return s.g.Engine.Lone(tx, &engine.Request{Client: engine.Client{User: s.Message.From}}, s.ops[:]).Refusal
}
