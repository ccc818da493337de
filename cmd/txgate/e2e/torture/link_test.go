package torture_test

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"net"
	"runtime"
	"strings"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

const reconnectPause = 20 * time.Millisecond

// link is one client's MQTT 3.1.1 connection, made again whenever it breaks. It
// deals in packets, because a library's own resending would blur the history.
type link struct {
	*workload
	name       string
	random     *rand.Rand
	persistent bool

	conn     net.Conn
	incoming chan packets.ControlPacket
	// hadSession says that the gateway has acknowledged a persistent session.
	hadSession   bool
	lastPacketID uint16
	lastName     int
}

// connect tries until a gateway lets it in.
func (l *link) connect() {
	for l.hangUp(); !l.tryConnect(); l.pause(reconnectPause) {
		l.hangUp()
	}
}

func (l *link) tryConnect() bool {
	conn, err := net.Dial("tcp", l.doors[l.random.IntN(len(l.doors))])
	if err != nil {
		return false
	}
	incoming := make(chan packets.ControlPacket, 64)
	l.conn, l.incoming = conn, incoming
	go func() {
		defer close(incoming)
		for in := bufio.NewReader(conn); ; {
			p, err := packets.ReadPacket(in)
			if err != nil {
				return
			}
			incoming <- p
		}
	}()
	hello := packets.NewControlPacket(packets.Connect).(*packets.ConnectPacket)
	hello.ProtocolName, hello.ProtocolVersion, hello.ClientIdentifier, hello.CleanSession = "MQTT", 4, l.name, !l.persistent
	l.send(hello)
	answer, ok := l.receive().(*packets.ConnackPacket)
	if !ok || answer.ReturnCode != packets.Accepted {
		return false
	}
	if l.hadSession && !answer.SessionPresent {
		l.notice(lost, "the MQTT session of %s", l.name)
	}
	l.hadSession = l.persistent
	return true
}

func (l *link) hangUp() {
	if l.conn != nil {
		l.conn.Close()
		for range l.incoming {
		}
		l.conn = nil
	}
}

// pause ends the goroutine if the run has been given up.
func (l *link) pause(d time.Duration) {
	select {
	case <-time.After(d):
	case <-l.abandoned:
		runtime.Goexit()
	}
}

// send leaves a broken connection for receive to report.
func (l *link) send(p packets.ControlPacket) { p.Write(l.conn) }

// receive returns nil when the connection has ended.
func (l *link) receive() packets.ControlPacket {
	p, silent := l.receiveWithin(servertest.Patience / 2)
	if silent {
		l.notice(wrongAnswer, "%s heard nothing for %v on a live connection", l.name, servertest.Patience/2)
	}
	return p
}

func (l *link) receiveWithin(d time.Duration) (p packets.ControlPacket, silent bool) {
	select {
	case p = <-l.incoming:
		return p, false
	case <-time.After(d):
		return nil, true
	case <-l.abandoned:
		runtime.Goexit()
		return nil, false
	}
}

func (l *link) packetID() uint16 {
	// Few ids, so that one which the gateway wrongly remembers comes round again.
	l.lastPacketID = l.lastPacketID%50 + 1
	return l.lastPacketID
}

func (l *link) newPublish(topic string, qos byte, payload string) *packets.PublishPacket {
	p := packets.NewControlPacket(packets.Publish).(*packets.PublishPacket)
	p.TopicName, p.Qos, p.MessageID, p.Payload = topic, qos, l.packetID(), []byte(payload)
	return p
}

func (l *link) subscribe(filter string, qos byte) {
	p := packets.NewControlPacket(packets.Subscribe).(*packets.SubscribePacket)
	p.MessageID, p.Topics, p.Qoss = l.packetID(), []string{filter}, []byte{qos}
	l.send(p)
}

// acknowledge sends a PUBACK, PUBREC, PUBREL or PUBCOMP.
func (l *link) acknowledge(kind byte, id uint16) {
	header := kind << 4
	if kind == packets.Pubrel {
		header |= 2
	}
	l.conn.Write([]byte{header, 2, byte(id >> 8), byte(id)})
}

// newName is for an id, a transaction or the like.
func (l *link) newName() string {
	l.lastName++
	return fmt.Sprintf("n%d", l.lastName)
}

func (l *link) oneIn(n int) bool { return l.random.IntN(n) == 0 }

// post sends commands without waiting for anything.
func (l *link) post(commands ...string) {
	if l.conn == nil {
		l.connect()
		l.subscribe("/proxy/responses/"+l.name, 1)
	}
	for _, command := range commands {
		l.send(l.newPublish("/proxy/commands/"+l.name, 1, command))
	}
}

// ask sends commands, again and again, until the last is answered. That one must
// have an id, and the others must be quiet.
func (l *link) ask(commands ...string) gatewaytest.Reply {
	last := gatewaytest.Reply(commands[len(commands)-1])
	verb, _, _ := strings.Cut(last.Line(), " ")
	for ; ; l.hangUp() {
		l.post(commands...)
		for p := l.receive(); p != nil; p = l.receive() {
			if publish, ok := p.(*packets.PublishPacket); ok {
				l.acknowledge(packets.Puback, publish.MessageID)
				if reply := gatewaytest.Reply(publish.Payload); reply.Has("op=" + verb + " id=" + last.Field("id")) {
					return reply
				}
			}
		}
		l.resends.Add(1)
	}
}

// expect is ask, for a reply that must have the words.
func (l *link) expect(words string, commands ...string) (gatewaytest.Reply, bool) {
	reply := l.ask(commands...)
	if !reply.Has(words) {
		l.notice(wrongAnswer, "%s sent %.100q, and got %.300q instead of %q", l.name, commands[len(commands)-1], reply, words)
	}
	return reply, reply.Has(words)
}
