package mqtttest

import (
	"crypto/rand"
	"testing"

	"github.com/eclipse/paho.golang/packets"
)

// Option changes a CONNECT, which is otherwise of version 5, anonymous and
// clean, with a random client id and no keep alive.
type Option func(*packets.Connect)

// Level sets the protocol level: 3, 4 or 5, or a bridge's 131 or 132.
func Level(level byte) Option {
	return func(p *packets.Connect) {
		if p.ProtocolVersion = level; level&0x7f == 3 {
			p.ProtocolName = "MQIsdp"
		}
	}
}

// ID sets the client id.
func ID(id string) Option { return func(p *packets.Connect) { p.ClientID = id } }

// Persistent resumes or starts a session that outlasts the test.
func Persistent(id string) Option { return Expiring(id, 24*60*60) }

// Expiring is Persistent with a Session Expiry Interval.
func Expiring(id string, seconds uint32) Option {
	return func(p *packets.Connect) {
		p.ClientID, p.CleanStart, p.Properties.SessionExpiryInterval = id, false, &seconds
	}
}

// Login sets the user name and password.
func Login(user, password string) Option {
	return func(p *packets.Connect) {
		p.UsernameFlag, p.Username, p.PasswordFlag, p.Password = true, user, true, []byte(password)
	}
}

// Will sets a will at QoS 1.
func Will(topic, payload string) Option {
	return func(p *packets.Connect) {
		p.WillFlag, p.WillQOS, p.WillTopic, p.WillMessage = true, 1, topic, []byte(payload)
	}
}

// ReceiveMaximum sets the client's window.
func ReceiveMaximum(n uint16) Option {
	return func(p *packets.Connect) { p.Properties.ReceiveMaximum = &n }
}

// MaximumPacket sets the client's Maximum Packet Size.
func MaximumPacket(size uint32) Option {
	return func(p *packets.Connect) { p.Properties.MaximumPacketSize = &size }
}

// Hello makes a CONNECT.
func Hello(options ...Option) *packets.Connect {
	pk := &packets.Connect{
		ProtocolName: "MQTT", ProtocolVersion: 5, CleanStart: true, ClientID: rand.Text()[:20],
		Properties: &packets.Properties{}, WillProperties: &packets.Properties{},
	}
	for _, option := range options {
		option(pk)
	}
	return pk
}

// Connect dials a broker, and requires that it accepts.
func Connect(t testing.TB, addr string, options ...Option) *Client {
	t.Helper()
	return Dial(t, addr).Connect(options...)
}

// Connect is TryConnect that requires success.
func (c *Client) Connect(options ...Option) *Client {
	c.t.Helper()
	if code := c.TryConnect(options...); code != 0 {
		c.t.Fatalf("the connection was refused with %#x: %v", code, c.Connack)
	}
	return c
}

// TryConnect sends a CONNECT, and returns the code of the CONNACK.
func (c *Client) TryConnect(options ...Option) byte {
	c.t.Helper()
	pk := Hello(options...)
	c.Level = pk.ProtocolVersion
	c.Send(pk)
	c.Connack = Expect[*packets.Connack](c)
	return c.Connack.ReasonCode
}
