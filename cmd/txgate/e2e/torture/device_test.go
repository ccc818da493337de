package torture_test

import (
	"fmt"
	"strings"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"
)

// device is a client that makes transactions of every shape.
type device struct {
	*link
	// session is the one that it is filling.
	session string
}

func (d *device) work() {
	shapes := []func(){
		d.lone, d.lone, d.batch, d.batch, d.pipelined, d.pipelined, d.stepwise, d.stepwise, d.loneFragments, d.unanswered,
	}
	if d.oneIn(200) {
		d.walkAway()
	} else {
		shapes[d.random.IntN(len(shapes))]()
	}
}

// size is sometimes that of a body which the store keeps in chunks.
func (l *link) size() int {
	if l.oneIn(40) {
		return 8<<10 + l.random.IntN(80<<10)
	}
	return 1 + l.random.IntN(300)
}

// operation adds a message to a unit. It returns the verb, and the fields with the body.
func (d *device) operation(u *unit) (verb, rest string) {
	verb, fields, session, to := "put", "", "", []destination(nil)
	switch d.random.IntN(12) {
	case 0, 1:
		fields, to = "queue=first", []destination{first}
	case 2:
		fields, to = "queue=second", []destination{second}
	case 3:
		fields, to = fmt.Sprintf("queue=shared priority=%d", 1+d.random.IntN(9)), []destination{shared}
	case 4:
		fields, to = fmt.Sprintf("queue=shared delay=%dms", 1+d.random.IntN(300)), []destination{shared}
	case 5:
		fields, to = "queue=pushed", []destination{pushed}
	case 6:
		fields, to = "queue=jobs", []destination{jobs}
	case 7:
		fields, to = "queue=unread ttl=20ms", []destination{expired}
	case 8:
		if d.session == "" {
			d.session = d.name + d.newName()
		}
		fields, session, to = "queue=sessions session="+d.session, d.session, []destination{sessions}
		if d.oneIn(4) {
			fields, d.session = fields+" end", ""
		}
	case 9:
		verb, fields, to = "publish", "topic=news/"+d.name, newsReaders
	case 10:
		verb, fields, to = "multicast", "group=all", append([]destination{first, second, pushed}, newsReaders...)
	case 11:
		return "put", "queue=commands body=put queue=shared body=" + d.add(u, d.size(), "", shared)
	}
	return verb, fields + " body=" + d.add(u, d.size(), session, to...)
}

// commit sends the commands that end a unit.
func (l *link) commit(u *unit, commands ...string) bool {
	l.committing(u)
	_, ok := l.expect("ok state=committed", commands...)
	if ok {
		l.decide(u, committed)
	}
	return ok
}

func (l *link) backOut(u *unit, tx string) {
	l.expect("ok state=backed_out", "backout id="+l.newName()+" tx="+tx)
	l.decide(u, backedOut)
}

func (l *link) awaitTimeout(u *unit, tx string) {
	for l.ask("status id=" + l.newName() + " tx=" + tx).Has("state=open") {
		l.pause(50 * time.Millisecond)
	}
	l.expect("state=backed_out", "status id="+l.newName()+" tx="+tx)
	l.decide(u, backedOut)
}

func (d *device) lone() {
	u := d.newUnit()
	verb, rest := d.operation(u)
	command := verb + " id=" + d.newName() + " " + rest
	if d.commit(u, command) && d.oneIn(4) {
		d.expect("ok state=committed duplicate=true", command)
	}
}

func (d *device) newBatch(u *unit) string {
	lines := []string{"batch id=" + d.newName()}
	for range 2 + d.random.IntN(6) {
		verb, rest := d.operation(u)
		lines = append(lines, verb+" "+rest)
	}
	return strings.Join(lines, "\n")
}

func (d *device) batch() {
	u := d.newUnit()
	d.commit(u, d.newBatch(u))
}

// unanswered never learns its verdict, as a device that loses power.
func (d *device) unanswered() {
	u := d.newUnit()
	batch := d.newBatch(u)
	d.committing(u)
	if d.post(batch); d.oneIn(4) {
		d.hangUp()
	}
}

func (d *device) pipelined() {
	u, tx, count := d.newUnit(), d.newName(), 1+d.random.IntN(6)
	var commands []string
	for begin := " begin"; len(commands) < count; begin = "" {
		verb, rest := d.operation(u)
		commands = append(commands, fmt.Sprintf("%s tx=%s%s id=%s quiet %s", verb, tx, begin, d.newName(), rest))
	}
	d.commit(u, append(commands, fmt.Sprintf("commit id=%s tx=%s count=%d", d.newName(), tx, count))...)
}

// stepwise never resends what was answered, so it relies on staging.
func (d *device) stepwise() {
	u, tx := d.newUnit(), d.newName()
	d.expect("ok state=open", "begin id="+d.newName()+" tx="+tx)
	count := 1 + d.random.IntN(4)
	for i := range count {
		if d.oneIn(6) {
			d.expect("ok state=open", d.fragments(u, "tx="+tx))
			continue
		}
		verb, rest := d.operation(u)
		d.expect(fmt.Sprintf("ok state=open count=%d", i+1), fmt.Sprintf("%s tx=%s id=%s %s", verb, tx, d.newName(), rest))
	}
	d.expect(fmt.Sprintf("ok state=open count=%d", count), "status id="+d.newName()+" tx="+tx)
	if d.oneIn(4) {
		d.backOut(u, tx)
	} else {
		d.commit(u, "commit id="+d.newName()+" tx="+tx)
	}
}

func (d *device) walkAway() {
	u, tx := d.newUnit(), d.newName()
	verb, rest := d.operation(u)
	d.ask(fmt.Sprintf("%s tx=%s begin timeout=100ms id=%s %s", verb, tx, d.newName(), rest))
	d.awaitTimeout(u, tx)
}

func (d *device) loneFragments() {
	u := d.newUnit()
	d.commit(u, d.fragments(u, ""))
}

// fragments sends all parts of a message but one, in any order, and returns that one.
func (d *device) fragments(u *unit, fields string) string {
	body, msg, count := d.add(u, 10+d.random.IntN(30<<10), "", first, second), d.newName(), 2+d.random.IntN(4)
	var command string
	for _, i := range d.random.Perm(count) {
		if command != "" {
			d.expect("state=assembling", command)
		}
		command = fmt.Sprintf("fragment id=%s msg=%s part=%d last=%t %s", d.newName(), msg, i+1, i == count-1, fields)
		if i == 0 {
			command += " queues=first,second"
		}
		command += "\n" + body[i*len(body)/count:(i+1)*len(body)/count]
	}
	return command
}

// call calls the service in a transaction, and collects the answer.
func (l *link) call() {
	u, tx, app := l.newUnit(), l.newName(), l.newName()
	body := l.add(u, l.size(), "", service, answers)
	l.expect("ok state=open", fmt.Sprintf("call tx=%s begin id=%s service=echo app=%s body=%s", tx, l.newName(), app, body))
	l.expect("ok state=open", fmt.Sprintf("put tx=%s id=%s queue=first body=%s", tx, l.newName(), l.add(u, l.size(), "", first)))
	if l.oneIn(4) {
		l.backOut(u, tx)
	} else if l.commit(u, "commit id="+l.newName()+" tx="+tx) {
		for !l.take(answers, "app="+app) {
		}
	}
	l.expect("ok", "close id="+l.newName()+" app="+app)
}

// publish sends a few plain publishes at once, and resends them as MQTT says.
func (l *link) publish(qos byte) {
	u := l.newUnit()
	var waiting []*packets.PublishPacket
	for range 1 + l.random.IntN(6) {
		if l.oneIn(2) {
			waiting = append(waiting, l.newPublish("/proxy/queues/second", qos, l.add(u, l.size(), "", second)))
		} else {
			waiting = append(waiting, l.newPublish("news/"+l.name, qos, l.add(u, l.size(), "", newsReaders...)))
		}
	}
	l.committing(u)
	for released := map[uint16]bool{}; !l.tryPublish(waiting, released); l.hangUp() {
		if l.resends.Add(1); qos == 1 {
			l.resending(u)
		}
	}
	l.decide(u, committed)
}

// tryPublish goes on from where an earlier connection broke. A publish whose QoS
// it has set to 0 is done.
func (l *link) tryPublish(all []*packets.PublishPacket, released map[uint16]bool) bool {
	if l.conn == nil {
		l.connect()
	}
	waiting := map[uint16]*packets.PublishPacket{}
	for _, p := range all {
		switch {
		case p.Qos == 0:
			continue
		case released[p.MessageID]:
			l.acknowledge(packets.Pubrel, p.MessageID)
		default:
			l.send(p)
		}
		p.Dup, waiting[p.MessageID] = true, p
	}
	for len(waiting) > 0 {
		switch p := l.receive().(type) {
		case nil:
			return false
		case *packets.PubrecPacket:
			released[p.MessageID] = true
			l.acknowledge(packets.Pubrel, p.MessageID)
		default:
			id := p.Details().MessageID
			if waiting[id] == nil {
				l.notice(wrongAnswer, "%s got %v", l.name, p)
				continue
			}
			waiting[id].Qos = 0
			delete(waiting, id)
		}
	}
	return true
}
