package broker

import (
	"bytes"
	"io"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	mochi "github.com/mochi-mqtt/server/v2/packets"

	"github.com/txgate/txgate/configs"
	mqtt "github.com/txgate/txgate/mqttside/broker/mqtttest"
	"github.com/txgate/txgate/queueside/servertest"
)

// scriptedConn is a client that sends fixed bytes and then hangs up.
type scriptedConn struct {
	net.Conn
	input  io.Reader
	output bytes.Buffer
}

func (c *scriptedConn) Read(into []byte) (int, error)  { return c.input.Read(into) }
func (c *scriptedConn) Write(data []byte) (int, error) { return c.output.Write(data) }
func (*scriptedConn) Close() error                     { return nil }
func (*scriptedConn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (*scriptedConn) SetReadDeadline(time.Time) error  { return nil }
func (*scriptedConn) SetWriteDeadline(time.Time) error { return nil }

// addConversations seeds a fuzzer with what clients send after a CONNECT.
func addConversations(add func(level byte, data []byte)) {
	publish := func(topic, payload string, qos byte) *packets.Publish {
		return &packets.Publish{Topic: topic, Payload: []byte(payload), QoS: qos, PacketID: 1, Retain: topic == "a/b", Properties: &packets.Properties{
			TopicAlias: new(uint16(1)), ResponseTopic: "r", CorrelationData: []byte("c"), MessageExpiry: new(uint32(9)), User: []packets.User{{Key: "k", Value: "v"}},
		}}
	}
	subscribe := &packets.Subscribe{PacketID: 2, Properties: &packets.Properties{SubscriptionIdentifier: new(3)}, Subscriptions: []packets.SubOptions{
		{Topic: "a/#", QoS: 2}, {Topic: "$share/g/+/b", QoS: 1}, {Topic: "/proxy/queues/q", QoS: 1}, {Topic: "proxy/responses/+"},
	}}
	for level := byte(3); level <= 5; level++ {
		add(level, mqtt.Encode(level, subscribe, publish("a/b", "x", 2), &packets.Pubrel{PacketID: 1}, &packets.Pubrec{PacketID: 1},
			&packets.Pubcomp{PacketID: 1}, &packets.Unsubscribe{PacketID: 3, Topics: []string{"a/#"}}, &packets.Pingreq{}, &packets.Disconnect{}))
		add(level, mqtt.Encode(level, subscribe, publish("/proxy/queues/q", "x", 1), &packets.Puback{PacketID: 1},
			publish("/proxy/commands/d", "get tx=X begin id=1 queue=q wait=1s", 1), publish("/proxy/commands/d/publish/topic=a", "x", 0)))
		add(level, []byte{0x30, 0xFF, 0xFF, 0x3F, 0, 1, 'a'}) // It claims almost 1 MiB.
		add(0, mqtt.Encode(level, mqtt.Hello(mqtt.Level(level), mqtt.Persistent("c"), mqtt.Will("a/b", "x"), mqtt.ReceiveMaximum(1), mqtt.MaximumPacket(99)), subscribe))
		add(0, mqtt.Encode(level, mqtt.Hello(mqtt.Level(level), mqtt.ID("c"), mqtt.Will("/proxy/commands/d", "backout tx=X"))))
		add(0, mqtt.Encode(level, mqtt.Hello(mqtt.Level(level), mqtt.ID("c"), mqtt.Login("al", "x"))))
	}
}

// FuzzDoor holds whole connections with a real broker and store. At levels 3 to
// 5 the bytes follow a good CONNECT, and another library must read the answers.
func FuzzDoor(f *testing.F) {
	addConversations(func(level byte, data []byte) {
		f.Add(level, false, data)
		f.Add(level, true, data)
	})
	r := startRig(f, nil)
	f.Fuzz(func(t *testing.T, level byte, persistent bool, data []byte) {
		greeted := level >= mqtt31 && level <= mqtt5
		if greeted {
			session := map[bool]mqtt.Option{false: mqtt.ID("c"), true: mqtt.Persistent("c")}[persistent]
			data = append(mqtt.Encode(level, mqtt.Hello(mqtt.Level(level), session)), data...)
		}
		client, served := &scriptedConn{input: bytes.NewReader(data)}, make(chan struct{})
		go func() {
			r.broker.counters.pending.Add(1)
			newConn(r.broker, client).serve(configs.Listener{})
			close(served)
		}()
		select {
		case <-served:
		case <-time.After(servertest.Patience / 2):
			t.Fatal("the connection outlived its input")
		}
		for first := true; greeted && (first || client.output.Len() > 0); first = false {
			pk, err := mqtt.Decode(level, &client.output)
			_, connack := pk.(*packets.Connack)
			_, disconnect := pk.(*packets.Disconnect)
			if err != nil || connack != first || disconnect && (level != mqtt5 || client.output.Len() > 0) {
				t.Fatalf("the broker sent %v (error %v)", pk, err)
			}
		}
	})
}

// FuzzReadPacket requires that memory follows the bytes that came, never a
// length that they claim. No broker runs, so all allocation is the reader's.
func FuzzReadPacket(f *testing.F) {
	addConversations(func(level byte, data []byte) { f.Add(level, data) })
	f.Add(byte(5), []byte{0x10, 0xFF, 0xFF, 0xFF, 0x7F})
	f.Add(byte(5), []byte("\x30\x09\x00\x01a\xFF\xFF\xFF\x7F\x26\xFF"))
	f.Add(byte(5), []byte("\x82\xBB\x17\x00\x01\x00"+strings.Repeat("\x00\x00\x00", 1000)))
	f.Fuzz(func(t *testing.T, level byte, data []byte) {
		const fixedBytes, perByte = 128 << 10, 256
		c := &conn{b: &Broker{}, terms: terms{version: level}}
		r := newReader(c, &scriptedConn{input: bytes.NewReader(data)})
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for pk := new(mochi.Packet); r.readPacket(pk, maxRemaining) == nil; {
		}
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; used > uint64(fixedBytes+perByte*len(data)) {
			t.Fatalf("%d bytes of input allocated %d", len(data), used)
		}
	})
}
