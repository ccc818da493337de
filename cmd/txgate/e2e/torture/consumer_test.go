package torture_test

import (
	"fmt"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
)

// take gets some messages in one transaction, and reports whether it consumed
// any. It answers those of jobs in the same transaction.
func (l *link) take(at destination, source string) bool {
	u, tx, begin := l.newUnit(), l.newName(), "begin wait=300ms"
	walksAway := l.fickle && l.oneIn(300)
	if walksAway {
		l.ask(fmt.Sprintf("get tx=%s id=%s begin timeout=100ms %s", tx, l.newName(), source))
		if !l.ask("status id=" + l.newName() + " tx=" + tx).Has("code=TX_UNKNOWN") {
			l.awaitTimeout(u, tx)
		}
		return false
	}
	var taken []*sighting
	for range 1 + l.random.IntN(8) {
		s := &sighting{asked: l.now(), once: true}
		reply, ok := l.expect("ok", fmt.Sprintf("get tx=%s id=%s max=20000 %s %s", tx, l.newName(), begin, source))
		if !ok || reply.Has("empty=true") {
			break
		}
		s.id, begin, taken = reply.Field("message_id"), "", append(taken, s)
		l.see(at, l.wholeBody(tx, reply), s)
		if at == jobs {
			l.expect("ok state=open", fmt.Sprintf("put tx=%s id=%s queue=shared body=%s", tx, l.newName(), l.add(u, l.size(), "", shared)))
		}
	}
	switch {
	case len(taken) == 0:
	case l.fickle && l.oneIn(10):
		l.backOut(u, tx)
	case l.commit(u, "commit id="+l.newName()+" tx="+tx):
		l.remove(taken...)
		return true
	}
	return false
}

func (l *link) wholeBody(tx string, reply gatewaytest.Reply) string {
	body, id := reply.Body(), reply.Field("message_id")
	for reply.Has("more=true") {
		reply, _ = l.expect("ok", fmt.Sprintf("read id=%s tx=%s message_id=%s offset=%d max=20000", l.newName(), tx, id, len(body)))
		body += reply.Body()
	}
	return body
}

// subscriber receives a topic or a queue, as an ordinary MQTT client would.
type subscriber struct {
	*link
	at     destination
	filter string
	qos    byte
	// subscribed is called at the first SUBACK.
	subscribed func()
	// stored says that a persistent session has the subscription.
	stored bool
	// held are the QoS 2 packet ids that await their PUBREL.
	held map[uint16]bool
}

// listen serves one connection. A PUBACK has no answer, so it follows them with
// a probe: a command, whose own PUBACK proves that all before it is on disk.
func (s *subscriber) listen() {
	asked := s.now()
	if s.connect(); !s.stored {
		s.subscribe(s.filter, s.qos)
	}
	var unconfirmed, probed []*sighting
	var probedAt moment
	for !s.finished.Load() {
		p, silent := s.receiveWithin(100 * time.Millisecond)
		switch p := p.(type) {
		case nil:
			if !silent {
				return
			}
		case *packets.SubackPacket:
			s.stored = s.persistent
			s.subscribed()
		case *packets.PubackPacket:
			s.remove(probed...)
			asked, probedAt = probedAt, 0
		case *packets.PubrelPacket:
			delete(s.held, p.MessageID)
			s.acknowledge(packets.Pubcomp, p.MessageID)
		case *packets.PublishPacket:
			unconfirmed = append(unconfirmed, s.accept(p, asked)...)
		}
		if probedAt == 0 && len(unconfirmed) > 0 && len(s.incoming) == 0 {
			probed, unconfirmed, probedAt = unconfirmed, nil, s.now()
			s.post("status tx=none")
		}
	}
}

// accept returns the sighting if its removal has yet to be confirmed.
func (s *subscriber) accept(p *packets.PublishPacket, asked moment) []*sighting {
	seen := &sighting{asked: asked, once: p.Qos == 2}
	if p.Qos < 2 {
		s.see(s.at, string(p.Payload), seen)
		s.acknowledge(packets.Puback, p.MessageID)
		return []*sighting{seen}
	}
	if !s.held[p.MessageID] {
		s.see(s.at, string(p.Payload), seen)
		s.remove(seen)
	}
	s.held[p.MessageID] = true
	s.acknowledge(packets.Pubrec, p.MessageID)
	return nil
}
