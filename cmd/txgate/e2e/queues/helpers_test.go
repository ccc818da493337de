// Package queues_test tests the queue manager of the real binary through MQTT,
// where a story cannot: windows, acknowledgements, properties and datagrams.
package queues_test

import (
	"reflect"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	mqtt "github.com/txgate/txgate/mqttside/broker/mqtttest"
)

const queueTopic = "/proxy/queues/"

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

func (g gateway) connect(options ...mqtt.Option) *mqtt.Client {
	g.t.Helper()
	return mqtt.Connect(g.t, g.MQTT, options...)
}

func (g gateway) consumer(queue string, options ...mqtt.Option) *mqtt.Client {
	g.t.Helper()
	return g.connect(options...).Subscribe(1, queueTopic+queue)
}

// put commits a message for each line of fields, such as "priority=9 body=x", in one batch.
func (g gateway) put(queue string, lines ...string) {
	g.t.Helper()
	batch := "batch"
	for _, line := range lines {
		batch += "\nput queue=" + queue + " " + line
	}
	d := g.Device("producer")
	d.Expect(batch, "ok state=committed")
	d.Close()
}

// properties lists one user property of each message.
func properties(list []*packets.Publish, name string) (values []string) {
	for _, msg := range list {
		values = append(values, mqtt.Property(msg, name))
	}
	return values
}

func equal[V any](t *testing.T, what string, got, want V) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}
