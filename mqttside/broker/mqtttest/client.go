// Package mqtttest is an MQTT client for tests that decide on every packet: it
// acknowledges, resends and pings nothing by itself. Paho's codecs do the
// encoding, so it cannot share a mistake with the broker. All versions of MQTT
// use the packet types of version 5. Call it from the test's own goroutine.
package mqtttest

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/txgate/txgate/queueside/servertest"
)

// Client is one connection.
type Client struct {
	Conn net.Conn
	// Level is the protocol level of its CONNECT, and Connack the answer.
	Level   byte
	Connack *packets.Connack
	// Last is the latest packet that was read, as it came.
	Last []byte

	t      testing.TB
	input  *bufio.Reader
	lastID uint16
	// early are messages that came before an awaited answer.
	early []*packets.Publish
}

// Dial opens a TCP connection, and sends nothing.
func Dial(t testing.TB, addr string) *Client {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	return Over(t, conn)
}

// Over takes a connection of any kind, and closes it when the test ends.
func Over(t testing.TB, conn net.Conn) *Client {
	c := &Client{Conn: conn, Level: 5, t: t, input: bufio.NewReader(conn)}
	t.Cleanup(c.Drop)
	return c
}

// Drop closes the connection without a DISCONNECT, as a failure would.
func (c *Client) Drop() { _ = c.Conn.Close() }

// Write sends bytes as they are.
func (c *Client) Write(data []byte) {
	c.t.Helper()
	_ = c.Conn.SetWriteDeadline(time.Now().Add(servertest.Patience))
	if _, err := c.Conn.Write(data); err != nil {
		c.t.Fatalf("sending: %v", err)
	}
}

// Send sends packets in one write.
func (c *Client) Send(list ...packets.Packet) {
	c.t.Helper()
	c.Write(Encode(c.Level, list...))
}

func (c *Client) read() (packets.Packet, error) {
	_ = c.Conn.SetReadDeadline(time.Now().Add(servertest.Patience / 2))
	var raw bytes.Buffer
	pk, err := Decode(c.Level, io.TeeReader(c.input, &raw))
	c.Last = raw.Bytes()
	return pk, err
}

// Expect requires that the next packet, apart from messages, is a P.
func Expect[P packets.Packet](c *Client) P {
	c.t.Helper()
	for {
		pk, err := c.read()
		if wanted, ok := pk.(P); ok {
			return wanted
		}
		msg, ok := pk.(*packets.Publish)
		if !ok {
			c.t.Fatalf("want %T, got %.300v (error %v)", *new(P), pk, err)
		}
		c.early = append(c.early, msg)
	}
}

// Closed requires that the broker closes the connection with no more packets,
// apart from messages.
func (c *Client) Closed() {
	c.t.Helper()
	for {
		pk, err := c.read()
		if _, message := pk.(*packets.Publish); message {
			continue
		}
		if err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			c.t.Fatalf("want the end of the connection, got %.300v (error %v)", pk, err)
		}
		return
	}
}

// Ended is Closed, after a DISCONNECT with the reason if the version has one. It
// returns the Reason String.
func (c *Client) Ended(reason byte) (text string) {
	c.t.Helper()
	if c.Level == 5 {
		pk := Expect[*packets.Disconnect](c)
		if text = pk.Properties.ReasonString; pk.ReasonCode != reason {
			c.t.Fatalf("disconnected with %#x (%s), want %#x", pk.ReasonCode, text, reason)
		}
	}
	c.Closed()
	return text
}

// Leave sends a DISCONNECT, and waits until the broker has acted on it.
func (c *Client) Leave() {
	c.t.Helper()
	c.Send(&packets.Disconnect{})
	c.Closed()
}

// Crash ends the connection without a DISCONNECT, and waits until the broker has
// acted on that. It needs plain TCP.
func (c *Client) Crash() {
	c.t.Helper()
	if err := c.Conn.(*net.TCPConn).CloseWrite(); err != nil {
		c.t.Fatal(err)
	}
	c.Closed()
}

func (c *Client) nextID() uint16 {
	c.lastID = max(1, c.lastID+1)
	return c.lastID
}
