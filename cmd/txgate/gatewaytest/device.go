package gatewaytest

import (
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"

	"github.com/txgate/txgate/queueside/servertest"
)

// patience bounds a device's wait for the broker.
const patience = servertest.Patience / 2

// Device is an MQTT 3.1.1 client that sends commands at QoS 1. It does not
// reconnect: make another after a restart.
type Device struct {
	// Name is the <client> of its topics.
	Name string
	// Client is for what the methods here leave out.
	Client mqtt.Client

	t                 testing.TB
	replies, messages chan mqtt.Message
	lost              chan struct{}
}

// Option adjusts how a device connects.
type Option func(*mqtt.ClientOptions)

// Login connects as a user.
func Login(user, password string) Option {
	return func(o *mqtt.ClientOptions) { o.SetUsername(user).SetPassword(password) }
}

// Persistent connects with a persistent session under an MQTT client id.
func Persistent(clientID string) Option {
	return func(o *mqtt.ClientOptions) { o.SetClientID(clientID).SetCleanSession(false) }
}

// Device connects a device to the gateway.
func (g *Gateway) Device(name string, options ...Option) *Device {
	g.t.Helper()
	return Connect(g.t, g.MQTTURL(), name, options...)
}

// Connect connects a device to any broker, and subscribes it to its replies.
func Connect(t testing.TB, url, name string, options ...Option) *Device {
	t.Helper()
	const backlog = 1 << 16
	d := &Device{
		Name: name, t: t, lost: make(chan struct{}),
		replies: make(chan mqtt.Message, backlog), messages: make(chan mqtt.Message, backlog),
	}
	replyTopic := "/proxy/responses/" + name
	settings := mqtt.NewClientOptions().AddBroker(url).SetClientID(rand.Text()[:20]).
		SetProtocolVersion(4).SetAutoReconnect(false).SetConnectTimeout(patience).SetPingTimeout(patience).
		SetConnectionLostHandler(func(mqtt.Client, error) { close(d.lost) }).
		SetDefaultPublishHandler(func(_ mqtt.Client, m mqtt.Message) {
			if m.Topic() == replyTopic {
				d.replies <- m
			} else {
				d.messages <- m
			}
		})
	for _, option := range options {
		option(settings)
	}
	d.Client = mqtt.NewClient(settings)
	d.await("connect", d.Client.Connect())
	t.Cleanup(d.Close)
	d.Subscribe(replyTopic)
	return d
}

// Close disconnects.
func (d *Device) Close() {
	if d.Client.IsConnectionOpen() {
		d.Client.Disconnect(uint(patience.Milliseconds()))
	}
}

// Lost is closed when the connection breaks, or the broker ends it.
func (d *Device) Lost() <-chan struct{} { return d.lost }

func (d *Device) await(action string, token mqtt.Token) {
	d.t.Helper()
	if !token.WaitTimeout(patience) {
		d.t.Fatalf("%s: %s: no answer within %v", d.Name, action, patience)
	}
	if err := token.Error(); err != nil {
		d.t.Fatalf("%s: %s: %v", d.Name, action, err)
	}
}

// Publish publishes at QoS 1 and waits for the PUBACK.
func (d *Device) Publish(topic, payload string) {
	d.t.Helper()
	d.await("publish to "+topic, d.Client.Publish(topic, 1, false, payload))
}

// Send publishes a command, and leaves its reply for Reply.
func (d *Device) Send(command string) {
	d.t.Helper()
	d.Publish("/proxy/commands/"+d.Name, command)
}

// Reply waits for the next reply.
func (d *Device) Reply() Reply {
	d.t.Helper()
	return Reply(d.receive("reply", d.replies).Payload())
}

// Ask sends a command and returns the next reply.
func (d *Device) Ask(command string) Reply {
	d.t.Helper()
	d.Send(command)
	return d.Reply()
}

// Expect asks, and requires the words, such as "ok state=committed", in the reply.
func (d *Device) Expect(command, words string) Reply {
	d.t.Helper()
	reply := d.Ask(command)
	if !reply.Has(words) {
		d.t.Fatalf("%s: %.200q\n got: %.400s\nwant: %s", d.Name, command, reply, words)
	}
	return reply
}

// Subscribe subscribes at QoS 1, and requires that the broker agrees.
func (d *Device) Subscribe(filter string) {
	d.t.Helper()
	if !d.TrySubscribe(filter) {
		d.t.Fatalf("%s: the subscription to %s was refused", d.Name, filter)
	}
}

// TrySubscribe subscribes at QoS 1, and reports whether the broker agreed.
func (d *Device) TrySubscribe(filter string) bool {
	d.t.Helper()
	token := d.Client.Subscribe(filter, 1, nil)
	d.await("subscribe to "+filter, token)
	for _, code := range token.(*mqtt.SubscribeToken).Result() {
		if code >= 0x80 {
			return false
		}
	}
	return true
}

// Next waits for the next message that is not one of the device's replies.
func (d *Device) Next() mqtt.Message {
	d.t.Helper()
	return d.receive("message", d.messages)
}

func (d *Device) receive(what string, from chan mqtt.Message) mqtt.Message {
	d.t.Helper()
	select {
	case m := <-from:
		return m
	case <-d.lost:
		if len(from) > 0 {
			return <-from
		}
		d.t.Fatalf("%s: the connection ended before a %s came", d.Name, what)
	case <-time.After(patience):
		d.t.Fatalf("%s: no %s within %v", d.Name, what, patience)
	}
	return nil
}

// Take waits for a queue's next message, removes it, and returns the get's reply.
func (d *Device) Take(queue string) Reply {
	d.t.Helper()
	reply, found := d.take(queue, patience/2)
	if !found {
		d.t.Fatalf("%s: nothing came to the queue %s within %v", d.Name, queue, patience/2)
	}
	return reply
}

// Drain removes every message that a queue has ready, and returns their bodies.
func (d *Device) Drain(queue string) []string {
	d.t.Helper()
	var bodies []string
	for {
		reply, found := d.take(queue, 0)
		if !found {
			return bodies
		}
		bodies = append(bodies, reply.Body())
	}
}

func (d *Device) take(queue string, wait time.Duration) (Reply, bool) {
	d.t.Helper()
	tx := rand.Text()[:20]
	reply := d.Expect(fmt.Sprintf("get tx=%s begin id=1 queue=%s wait=%dms", tx, queue, wait.Milliseconds()), "ok op=get")
	if reply.Has("empty=true") {
		return reply, false
	}
	d.Expect("commit tx="+tx, "ok state=committed")
	return reply, true
}
