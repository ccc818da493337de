package broker

import (
	"bytes"
	"strings"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/txgate/txgate/gateway"
	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

const (
	// willQueue holds the wills that are commands. Preparing one may wait for a
	// remote, which the writer must not.
	willQueue    = "$wills"
	runningWills = 64
)

// will is published for a client that leaves without a DISCONNECT.
type will struct {
	message queueside.Message
	// delay is in seconds.
	delay uint32
}

// checkWill refuses a will that could not be published now.
func (c *conn) checkWill(p *packets.ConnectParams) (*will, *rejection) {
	w := &will{
		message: messageOf(strings.Clone(p.WillTopic), bytes.Clone(p.WillPayload), p.WillQos, p.WillRetain, &p.WillProperties),
		delay:   p.WillProperties.WillDelayInterval,
	}
	var refusal *queueside.Refusal
	if topic := c.b.gateway.Prefix.Classify(p.WillTopic); topic.Kind == wire.Commands {
		refusal = checkWillCommand(topic, &w.message)
	} else {
		var send gateway.Send
		c.b.prepareSend(&send, c.sender.Principal, topic, &w.message)
		if refusal = send.Check(); refusal == nil {
			refusal = checkTopic(p.WillTopic)
		}
	}
	switch {
	case refusal == nil:
		return w, nil
	case c.isBridgeState(p.WillTopic):
		return nil, nil
	}
	// The topic of a command is not logged, since it may hold a password.
	return nil, &rejection{code: reasonFor(refusal), what: "will", refusal: refusal}
}

func checkWillCommand(topic wire.Topic, msg *queueside.Message) *queueside.Refusal {
	command, malformed := wire.Parse(topic.Levels, msg.Body)
	switch {
	case !queueside.ValidTopic(msg.Topic) || msg.Retain:
		return queueside.Refuse(queueside.BadCommand, "A command cannot be retained, or have + or # in its topic. Change the will.")
	case malformed != nil:
		return malformed.Refusal
	case command.User != "" || command.Pass != "":
		return queueside.Refuse(queueside.BadCommand, "A will is stored, so it cannot hold user and pass. Log the connection in as that user.")
	}
	return nil
}

// publishWill checks the user's rights again. A will that there is no room for
// is dead-lettered, since nobody is left to send it again.
func (b *Broker) publishWill(tx *manager.Tx, s *session) {
	msg := s.will.message
	s.will, msg.From = nil, s.name.user
	stored := msg
	stored.Extra = &queueside.Extra{MQTT: []byte(s.name.client)}
	topic := b.gateway.Prefix.Classify(msg.Topic)
	if topic.Kind == wire.Commands {
		stored.TTL = 0
		tx.Put(willQueue, &stored)
		return
	}
	var send gateway.Send
	b.prepareSend(&send, s.principal, topic, &msg)
	if refusal := send.Run(tx); refusal != nil {
		b.refusedFor(s, "will to "+msg.Topic, refusal)
		if reasonFor(refusal).Code != packets.ErrNotAuthorized.Code {
			tx.DeadLetter(willQueue, &stored, refusal.Error())
		}
	}
}

// willOwner stands in for the session of a stored will. It has the client id,
// since an ACL file's rules may name that.
func (b *Broker) willOwner(stored *queueside.Message) *session {
	name := sessionName{user: stored.From, client: string(stored.Extras().MQTT)}
	return &session{name: name, principal: b.gateway.Authority.Principal(name.user, name.client)}
}

// willRunner runs the commands on willQueue.
type willRunner struct {
	b       *Broker
	number  uint64
	running int
}

func (w *willRunner) Offer(tx *manager.Tx) bool {
	if w.running >= runningWills || w.b.ctx.Err() != nil {
		return false
	}
	w.number++
	claim := tx.Claim(willQueue, manager.Taker{Owner: tx.LiveOwner(willQueue), Number: w.number})
	if claim == nil {
		return false
	}
	w.running++
	msg := claim.Message
	msg.Body = tx.ReadBody(&msg, 0, maxRemaining)
	go w.run(claim, &msg)
	return true
}

// run leaves the claim to a later gateway if this one stops or resets meanwhile.
func (w *willRunner) run(claim *manager.Claim, msg *queueside.Message) {
	b, g := w.b, w.b.gateway
	topic := g.Prefix.Classify(msg.Topic)
	if topic.Kind != wire.Commands {
		// It is a dead letter that Redrive has put here.
		g.Manager.Submit(manager.Func(func(tx *manager.Tx) { w.finish(tx, claim, func() { w.republish(tx, msg) }) }))
		return
	}
	command := &command{b: b}
	command.prepare(gateway.Sender{Principal: b.willOwner(msg).principal}, b.replyAddress(topic), topic.Levels, msg, msg.HeaderSize()+len(msg.Body), 0)
	if b.ctx.Err() != nil {
		return
	}
	g.Manager.Submit(manager.Func(func(tx *manager.Tx) {
		w.finish(tx, claim, func() {
			var link gateway.Link
			command.request.Run(tx, &link, command)
			link.Close(tx)
		})
	}))
}

func (w *willRunner) republish(tx *manager.Tx, msg *queueside.Message) {
	s := w.b.willOwner(msg)
	msg.Blob, msg.Extra, msg.Deliveries = queueside.Blob{}, nil, 0
	s.will = &will{message: *msg}
	w.b.publishWill(tx, s)
}

// finish runs a will and removes it from the queue in one commit.
func (w *willRunner) finish(tx *manager.Tx, claim *manager.Claim, run func()) {
	if w == w.b.wills {
		run()
		tx.Settle(claim)
		w.running--
		tx.Stir(willQueue)
	}
}
