package gateway

import (
	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn/engine"
)

// commandQueue runs a queue's messages as commands. Removing a command, its
// effect and its reply are in one group, and so one commit.
type commandQueue struct {
	g    *Gateway
	name string
}

func (g *Gateway) serveCommandQueues() {
	g.Manager.OnStart(func(tx *manager.Tx) {
		for name, settings := range g.Config.Queues {
			if settings.Commands {
				tx.Watch(name, commandQueue{g, name})
			}
		}
	})
	g.OnNotice(CommandQueue, func(tx *manager.Tx, notice *Notice) {
		g.putReply(tx, g.Authority.Principal(notice.Client.User, ""), notice.replyTo, notice.corr, &notice.Reply)
	})
}

// queuedCommand is a command that is claimed until it has been answered.
type queuedCommand struct {
	request *Request
	claim   *manager.Claim
	link    Link
}

// Offer runs the queue's next command.
func (q commandQueue) Offer(tx *manager.Tx) bool {
	g := q.g
	claim := tx.Claim(q.name, manager.Taker{Owner: tx.LiveOwner("commands"), Number: g.queuedCommands})
	if claim == nil {
		return false
	}
	g.queuedCommands++
	msg := &claim.Message
	principal := g.senderOf(msg)
	if refusal := g.checkQueued(tx, principal, msg); refusal != nil {
		g.Refused(Refused{User: msg.From, Client: q.name, What: "command from a queue", Refusal: refusal})
		tx.Reject(claim, refusal.Error())
		return true
	}
	r := &Request{g: g, replyTo: msg.ReplyTo, corr: msg.Corr, Input: Input{
		Sender: Sender{Principal: principal}, Door: CommandQueue, Client: q.name,
		Payload: tx.ReadBody(msg, 0, int(msg.Size())),
	}}
	r.Command, r.malformed = wire.ParseUpTo(g.Config.Limits.Operations, "", r.Payload)
	if r.Private() && r.malformed == nil {
		r.reject(queueside.Refuse(queueside.BadCommand, "A queued command runs as its sender. Leave out user and pass."))
	}
	r.prepare()
	command := &queuedCommand{request: r, claim: claim}
	r.Run(tx, &command.link, command)
	return true
}

func (g *Gateway) senderOf(msg *queueside.Message) *access.Principal {
	if g.Transferred != nil {
		if principal := g.Transferred(msg); principal != nil {
			return principal
		}
	}
	return g.Authority.Principal(msg.From, "")
}

// checkQueued refuses a command that could not be run and answered. It is then
// dead-lettered, untouched.
func (g *Gateway) checkQueued(tx *manager.Tx, principal *access.Principal, msg *queueside.Message) *queueside.Refusal {
	switch limit := g.Config.Limits.Packet; {
	case !principal.Valid():
		return queueside.Refuse(queueside.NotAuthenticated, "Its sender %s is not a user. Add the user, and redrive it.", msg.From)
	case msg.Size() > int64(limit):
		return queueside.Refuse(queueside.TooLarge, "A command has at most %d bytes. Send fragments, or raise limits.packet.", limit)
	case msg.ReplyTo == "":
		return nil
	}
	op, refusal := g.Resolve(principal, &wire.Operation{Queue: msg.ReplyTo})
	switch {
	case refusal != nil || op.Targets[0].Kind != engine.Queue:
		return refusal
	case g.Manager.Rules(msg.ReplyTo).Commands:
		return queueside.Refuse(queueside.BadCommand, "Its reply_to, %s, is a command queue. Name another.", msg.ReplyTo)
	default:
		return tx.CheckRoom(msg.From, msg.ReplyTo, 1, 0)
	}
}

// Answer removes the command, and puts its reply.
func (c *queuedCommand) Answer(tx *manager.Tx, reply *wire.Reply) {
	r := c.request
	tx.Settle(c.claim)
	if r.replyTo == "" && reply.Refusal != nil {
		r.g.Refused(Refused{User: r.User(), Client: r.Client, What: "command from a queue, with no reply_to", Refusal: reply.Refusal})
	}
	if !r.silent(reply) {
		r.g.putReply(tx, r.Principal, r.replyTo, r.corr, reply)
	}
}

// putReply puts a reply whatever room there now is, since its command has run.
func (g *Gateway) putReply(tx *manager.Tx, principal *access.Principal, queue, corr string, reply *wire.Reply) {
	if queue == "" {
		return
	}
	op, refusal := g.Resolve(principal, &wire.Operation{Queue: queue, Message: queueside.Message{Corr: corr, Priority: queueside.DefaultPriority}})
	op.Message.Body = reply.Append(nil)
	if refusal != nil {
		tx.DeadLetter(queue, op.Message, refusal.Error())
		return
	}
	g.Engine.Force(tx, op)
}
