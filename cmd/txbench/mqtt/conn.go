// Package mqtt is an MQTT client that costs as little as it can, because it shares
// the machine with the server that it measures. It has no goroutine, allocates
// nothing per packet, and writes only when it is about to wait for input, so an
// acknowledgement leaves in the same write as the next command.
package mqtt

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/coder/websocket"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/txgate/txgate/cmd/txbench/load"
)

// Options says where and how to connect.
type Options struct {
	// URL starts with tcp://, tls:// or ws://.
	URL            string
	TLS            *tls.Config
	User, Password string
	// Session, if set, is the client id of a persistent session.
	Session string
	// V5 chooses MQTT 5 over 3.1.1, and Window is then its Receive Maximum.
	V5     bool
	Window uint16
	// Bulk gives a large read buffer to a connection that mostly receives.
	Bulk bool
}

// Conn is a connection, for one goroutine.
type Conn struct {
	socket net.Conn
	v5     bool
	in     *bufio.Reader
	large  []byte // holds a packet that in cannot
	out    []byte
	lastID uint16
}

// Event is a message, or else the end of a publish's acknowledgement. Its bytes
// last until the next call that reads.
type Event struct {
	IsMessage      bool
	Topic, Payload []byte
}

// Dial connects and logs in. The connection ends with ctx.
func Dial(ctx context.Context, o Options) (*Conn, error) {
	socket, err := openSocket(ctx, o)
	if err != nil {
		return nil, err
	}
	c := &Conn{socket: socket, v5: o.V5}
	size := 2 << 10
	if o.Bulk {
		size = 128 << 10
	}
	c.in = bufio.NewReaderSize(flushFirst{c}, size)

	id := o.Session
	if id == "" {
		id = rand.Text()[:20]
	}
	hello := c.packet(packets.Connect)
	hello.Properties.ReceiveMaximum = o.Window
	hello.Connect = packets.ConnectParams{
		ProtocolName: []byte("MQTT"), ClientIdentifier: id, Clean: o.Session == "", Keepalive: 3600,
		UsernameFlag: o.User != "", Username: []byte(o.User), PasswordFlag: o.User != "", Password: []byte(o.Password),
	}
	answer, err := c.request(hello.ConnectEncode, packets.Connack)
	if err == nil && answer[1] != 0 {
		err = fmt.Errorf("%s refused the login with code %#x", o.URL, answer[1])
	}
	return c, err
}

func openSocket(ctx context.Context, o Options) (net.Conn, error) {
	scheme, addr, _ := strings.Cut(o.URL, "://")
	if scheme == "ws" {
		ws, _, err := websocket.Dial(ctx, o.URL, &websocket.DialOptions{Subprotocols: []string{"mqtt"}})
		if err != nil {
			return nil, err
		}
		return websocket.NetConn(ctx, ws, websocket.MessageBinary), nil
	}
	socket, err := load.Dial(ctx, addr)
	if err == nil && scheme == "tls" {
		socket = tls.Client(socket, o.TLS)
	}
	return socket, err
}

// Subscribe subscribes at QoS 1. Messages must not flow yet, so subscribe once.
func (c *Conn) Subscribe(filters ...string) error {
	p := c.packet(packets.Subscribe)
	p.FixedHeader.Qos, p.PacketID = 1, c.nextID()
	for _, filter := range filters {
		p.Filters = append(p.Filters, packets.Subscription{Filter: filter, Qos: 1})
	}
	answer, err := c.request(p.SubscribeEncode, packets.Suback)
	if err == nil && !bytes.HasSuffix(answer, bytes.Repeat([]byte{1}, len(filters))) {
		err = fmt.Errorf("the subscription to %s was not granted at QoS 1", filters[0])
	}
	return err
}

func (c *Conn) packet(kind byte) *packets.Packet {
	p := &packets.Packet{FixedHeader: packets.FixedHeader{Type: kind}, ProtocolVersion: 4}
	if c.v5 {
		p.ProtocolVersion = 5
	}
	return p
}

func (c *Conn) request(encode func(*bytes.Buffer) error, want byte) ([]byte, error) {
	var encoded bytes.Buffer
	if err := encode(&encoded); err != nil {
		return nil, err
	}
	c.out = append(c.out, encoded.Bytes()...)
	header, body, err := c.read()
	if err == nil && (header>>4 != want || len(body) < 2) {
		err = unexpected(header, body)
	}
	return body, err
}

func (c *Conn) nextID() uint16 {
	c.lastID = c.lastID%0xffff + 1
	return c.lastID
}

// Publish queues a message at QoS 1 or 2.
func (c *Conn) Publish(topic string, qos byte, payload []byte) {
	size := 2 + len(topic) + 2 + len(payload)
	if c.v5 {
		size++
	}
	out := binary.AppendUvarint(append(c.out, packets.Publish<<4|qos<<1), uint64(size))
	out = append(binary.BigEndian.AppendUint16(out, uint16(len(topic))), topic...)
	out = binary.BigEndian.AppendUint16(out, c.nextID())
	if c.v5 {
		out = append(out, 0) // no properties
	}
	c.out = append(out, payload...)
}

// Next waits for an event, and acknowledges it if it is a message. A refused
// publish is an error.
func (c *Conn) Next() (Event, error) {
	for {
		header, body, err := c.read()
		switch kind := header >> 4; {
		case err != nil:
			return Event{}, err
		case len(body) < 2:
			return Event{}, unexpected(header, body)
		case kind == packets.Publish:
			return c.message(header, body)
		case len(body) > 2 && body[2] >= 0x80:
			return Event{}, unexpected(header, body)
		case kind == packets.Puback, kind == packets.Pubcomp:
			return Event{}, nil
		case kind == packets.Pubrec:
			c.out = append(c.out, packets.Pubrel<<4|2, 2, body[0], body[1])
		default:
			return Event{}, unexpected(header, body)
		}
	}
}

// Message waits for a message, passing over acknowledgements.
func (c *Conn) Message() (Event, error) {
	for {
		if event, err := c.Next(); err != nil || event.IsMessage {
			return event, err
		}
	}
}

func (c *Conn) message(header byte, body []byte) (Event, error) {
	end := 2 + int(binary.BigEndian.Uint16(body))
	if qos := header >> 1 & 3; qos != 1 || len(body) < end+2 {
		return Event{}, unexpected(header, body)
	}
	c.out = append(c.out, packets.Puback<<4, 2, body[end], body[end+1])
	payload := body[end+2:]
	if c.v5 {
		properties, n := binary.Uvarint(payload)
		if n <= 0 || properties > uint64(len(payload)-n) {
			return Event{}, unexpected(header, body)
		}
		payload = payload[n+int(properties):]
	}
	return Event{IsMessage: true, Topic: body[2:end], Payload: payload}, nil
}

func (c *Conn) read() (header byte, body []byte, err error) {
	if header, err = c.in.ReadByte(); err != nil {
		return 0, nil, fmt.Errorf("reading MQTT: %w", err)
	}
	length, err := binary.ReadUvarint(c.in)
	if err != nil {
		return 0, nil, err
	}
	if length > 1<<28 {
		return 0, nil, errors.New("the server sent a packet with an impossible length")
	}
	size := int(length)
	if size > c.in.Size() {
		c.large = slices.Grow(c.large[:0], size)[:size]
		_, err = io.ReadFull(c.in, c.large)
		return header, c.large, err
	}
	if body, err = c.in.Peek(size); err == nil {
		_, err = c.in.Discard(size)
	}
	return header, body, err
}

func unexpected(header byte, body []byte) error {
	return fmt.Errorf("the server sent the MQTT packet %s % .16x", packets.PacketNames[header>>4], body)
}

// Flush writes what is queued, for a caller that will wait for something else.
func (c *Conn) Flush() (err error) {
	if len(c.out) > 0 {
		_, err = c.socket.Write(c.out)
		c.out = c.out[:0]
	}
	return err
}

// flushFirst reads from the socket, after writing all that is queued.
type flushFirst struct{ *Conn }

func (f flushFirst) Read(p []byte) (int, error) {
	if err := f.Flush(); err != nil {
		return 0, err
	}
	return f.socket.Read(p)
}

// Close sends what is queued, and disconnects. The server may hang up first, so
// how the socket closes says nothing.
func (c *Conn) Close() error {
	_, err := c.socket.Write(append(c.out, packets.Disconnect<<4, 0))
	_ = c.socket.Close()
	return err
}
