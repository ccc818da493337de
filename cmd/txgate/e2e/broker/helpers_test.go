// Package broker_test tests the embedded MQTT broker of the real binary.
package broker_test

import (
	"context"
	"fmt"
	"os/exec"
	"reflect"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	mqtt "github.com/txgate/txgate/mqttside/broker/mqtttest"
	"github.com/txgate/txgate/queueside/servertest"
)

// The reason codes of MQTT 5 that tests expect.
const (
	malformedPacket = 0x81
	protocolError   = 0x82
	badLogin        = 0x86
	notAuthorized   = 0x87
	serverBusy      = 0x89
	shuttingDown    = 0x8B
	takenOver       = 0x8E
	filterInvalid   = 0x8F
	packetTooLarge  = 0x95
	quotaExceeded   = 0x97
)

const (
	commands  = "/proxy/commands/d"
	responses = "/proxy/responses/d"
)

// gateway is a running gateway, and the test that its clients report to.
type gateway struct {
	*gatewaytest.Gateway
	t *testing.T
}

// start makes the test parallel, since most of them only wait.
func start(t *testing.T, config string) gateway {
	t.Parallel()
	return gateway{gatewaytest.Start(t, config), t}
}

func eachStore(t *testing.T, config string, test func(t *testing.T, g gateway)) {
	t.Parallel()
	gatewaytest.EachStore(t, func(t *testing.T, store string) { test(t, start(t, store+config)) })
}

// eachLevel runs a subtest for MQTT 3.1, 3.1.1 and 5, one after the other.
func (g gateway) eachLevel(test func(t *testing.T, g gateway, level mqtt.Option)) {
	for i, name := range []string{"3.1", "3.1.1", "5"} {
		g.t.Run(name, func(t *testing.T) { test(t, gateway{g.Gateway, t}, mqtt.Level(byte(3+i))) })
	}
}

func (g gateway) connect(options ...mqtt.Option) *mqtt.Client {
	g.t.Helper()
	return mqtt.Connect(g.t, g.MQTT, options...)
}

// refuses requires a CONNACK with the code, and then the end of the connection.
func (g gateway) refuses(code byte, options ...mqtt.Option) {
	g.t.Helper()
	c := mqtt.Dial(g.t, g.MQTT)
	equal(g.t, "CONNACK code", c.TryConnect(options...), code)
	c.Closed()
}

// deadLetters takes so many dead letters, as "payload reason", and requires no more.
func (g gateway) deadLetters(count int, options ...mqtt.Option) (letters []string) {
	g.t.Helper()
	c := g.connect(options...).Subscribe(1, "/proxy/queues/dead")
	for range count {
		msg := c.Take()
		reason, _, _ := strings.Cut(mqtt.Property(msg, "reason"), ":")
		letters = append(letters, string(msg.Payload)+" "+reason)
	}
	c.Quiet()
	c.Leave()
	return letters
}

// secret is the password of every user.
const secret = "open sesame"

var secretHash = gatewaytest.Hash(secret)

// user is a line under `users`.
func user(name, rules string) string {
	return fmt.Sprintf("  %s: {password: %q, %s}\n", name, secretHash, rules)
}

func as(name string) mqtt.Option { return mqtt.Login(name, secret) }

const everything = `put: ["*"], get: ["*"], publish: ["#"], subscribe: ["#"]`

func message(topic, payload string, qos byte) *packets.Publish {
	msg := mqtt.Message(topic, payload)
	msg.QoS = qos
	return msg
}

func retained(topic, payload string) *packets.Publish {
	msg := mqtt.Message(topic, payload)
	msg.Retain = true
	return msg
}

func numbers(count int) []string {
	list := make([]string, count)
	for i := range list {
		list[i] = fmt.Sprint(i)
	}
	return list
}

func equal[V any](t *testing.T, what string, got, want V) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %.400s, want %.400s", what, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

func contains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Fatalf("%.400q lacks %q", text, part)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), servertest.Patience/2)
	t.Cleanup(cancel)
	return ctx
}

// run runs a program that must succeed, and returns its output.
func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	result := gatewaytest.Finish(t, exec.CommandContext(patient(t), servertest.Need(t, program), args...))
	if result.Status != 0 {
		t.Fatalf("%s %q: %+v", program, args, result)
	}
	return result.Stdout
}
