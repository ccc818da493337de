package broker

import (
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/gateway"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// The protocol levels. A bridge adds bridgeLevel to the first two.
const (
	mqtt31      = 3
	mqtt311     = 4
	mqtt5       = 5
	bridgeLevel = 0x80
)

// conn is one network connection.
type conn struct {
	b *Broker
	// socket is the TCP connection, beneath any TLS and WebSocket.
	socket net.Conn
	out    outbox
	// admitted says that it has had a session, and deaf that its input is ignored.
	admitted, deaf atomic.Bool
	// claims counts the flights whose acknowledgement changes the store.
	claims atomic.Int32

	terms

	// Only the writer touches the rest. session is nil unless it is connected.
	session *session
	link    gateway.Link
	held    heldOutput
	flights flights
	// received are the ids of QoS 2 publishes that await their PUBREL.
	received  map[uint16]struct{}
	consumers []*consumer
	// replays are the subscriptions that have retained messages still to come.
	replays []*subscription
	// behind says that the session's queue may have messages to send.
	behind bool
}

// terms are fixed by the CONNECT packet.
type terms struct {
	sender  gateway.Sender
	name    sessionName
	version byte
	bridge  bool
	// receiveMaximum and maxPacket are the client's limits, or zero.
	receiveMaximum, maxPacket int
	// wantsReasons says that acknowledgements may carry a Reason String.
	wantsReasons bool
}

func newConn(b *Broker, socket net.Conn) *conn {
	c := &conn{b: b, socket: socket}
	c.sender.Address = socket.RemoteAddr().String()
	c.out.init(c)
	return c
}

// serve is the connection's reader, from the accept to the close.
func (c *conn) serve(setting configs.Listener) {
	defer c.socket.Close()
	r := c.handshake(setting)
	if c.admitted.Load() {
		c.b.leaveLobby(c)
		r.finish(r.run())
	} else {
		defer c.b.leaveLobby(c)
		c.out.close()
	}
	if r != nil {
		// Closing a socket that has unread input would destroy its last output.
		_, _ = io.Copy(io.Discard, r.stream)
	}
	c.out.wait()
}

// handshake goes as far as the CONNACK. It returns nil if MQTT was not reached.
func (c *conn) handshake(setting configs.Listener) *reader {
	deadline := time.AfterFunc(c.b.timeouts.connect, c.abort)
	defer deadline.Stop()
	stream, certName, err := c.open(setting)
	if err != nil {
		return nil
	}
	c.out.attach(stream)
	r := newReader(c, stream)
	var pk packets.Packet
	if err := r.readConnect(&pk); err != nil {
		_ = c.reportViolation(err) // No DISCONNECT may come before a CONNACK.
	} else if deadline.Stop() {
		r.connect(&pk, certName)
	}
	return r
}

// abort closes the connection at once, from any goroutine. Its reader then ends
// the session.
func (c *conn) abort() {
	c.deaf.Store(true)
	_ = c.socket.Close()
	c.out.close()
}

// refused reports a refusal that no reply explains.
func (c *conn) refused(what string, refusal *queueside.Refusal) {
	c.b.gateway.Refused(gateway.Refused{User: c.name.user, Client: c.name.client, Address: c.sender.Address, What: what, Refusal: refusal})
}

// reportViolation reports an error of the reader if it is the client's breach of
// the protocol, and returns the reason to give in a DISCONNECT.
func (c *conn) reportViolation(err error) packets.Code {
	code, violated := errors.AsType[packets.Code](err)
	var refusal *queueside.Refusal
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return packets.ErrKeepAliveTimeout
	case !violated:
		return packets.CodeDisconnect
	case code == packets.ErrPacketTooLarge:
		refusal = queueside.Refuse(queueside.TooLarge, "A packet has at most %d bytes. Send fragments, or raise limits.packet.", c.b.limits.Packet)
	default:
		refusal = queueside.Refuse(queueside.BadCommand, "It is not valid MQTT (%s). Check the client, and the listener's scheme.", code.Reason)
	}
	c.refused("packet", refusal)
	return explained(code, refusal)
}

// end closes the connection after its held output, and leaves its session
// offline. An MQTT 5 client is told the reason, if that is an error.
func (c *conn) end(tx *manager.Tx, reason packets.Code) {
	if s := c.session; s != nil {
		c.detach(tx, reason)
		c.b.disconnected(tx, s)
		c.b.advance(tx, s)
	}
}

// detach is the part of end that leaves the session's record alone.
func (c *conn) detach(tx *manager.Tx, reason packets.Code) {
	s := c.session
	c.deaf.Store(true)
	c.link.Close(tx)
	tx.Unwatch(s.queue, c)
	for _, consumer := range c.consumers {
		consumer.abandon(tx)
	}
	if c.version == mqtt5 && failed(reason.Code) {
		c.sendDisconnect(tx, reason)
	}
	c.touch(tx)
	c.held.last = true
	s.conn, c.session, c.consumers, c.replays, c.flights = nil, nil, nil, nil, flights{}
	delete(c.b.online, c)
	c.b.count(c.name.user, usage{connections: -1})
}

// recheck ends the connection if its login, or a queue that it consumes, is no
// longer allowed. Rights to topics are checked at each delivery.
func (c *conn) recheck(tx *manager.Tx) {
	what, refusal := "connection", (*queueside.Refusal)(nil)
	if !c.sender.Principal.Valid() {
		refusal = queueside.Refuse(queueside.NotAuthenticated, "The user was removed, or its password has changed. Log in again.")
	}
	for _, consumer := range c.consumers {
		if refusal == nil && consumer.subscription != nil {
			what, refusal = "subscription to "+consumer.subscription.text, c.b.gateway.CheckGet(c.sender.Principal, consumer.queue)
		}
	}
	if refusal != nil {
		c.refused(what, refusal)
		c.end(tx, explained(packets.ErrNotAuthorized, refusal))
		return
	}
	c.resumeConsumers(tx)
}
