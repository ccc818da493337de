package broker_test

import (
	"context"
	"fmt"
	"net/url"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/autopaho"
	"github.com/eclipse/paho.golang/paho"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	mqtt "github.com/txgate/txgate/mqttside/broker/mqtttest"
	"github.com/txgate/txgate/queueside/servertest"
)

func (g gateway) mosquitto(tool string, args ...string) string {
	g.t.Helper()
	return run(g.t, "mosquitto_"+tool, append([]string{"-h", "127.0.0.1", "-p", servertest.Port(g.MQTT)}, args...)...)
}

func TestMosquittoToolsKeepSessionsAndRetainedMessages(t *testing.T) {
	g := start(t, gatewaytest.Open)
	versions := []string{"31", "311", "5"}
	subscribe := func(version string, args ...string) string {
		return g.mosquitto("sub", append([]string{"-V", version, "-c", "-i", version, "-q", "2", "-t", "news/#"}, args...)...)
	}
	for _, version := range versions {
		subscribe(version, "-E")
	}
	for i, version := range versions {
		g.mosquitto("pub", "-V", version, "-q", fmt.Sprint(1+i%2), "-t", "news/"+version, "-m", "hello")
	}
	g.mosquitto("pub", "-r", "-q", "1", "-t", "state", "-m", "on")
	g.Restart()
	for _, version := range versions {
		// libmosquitto shows a QoS 2 message only at its PUBREL.
		equal(t, version, subscribe(version, "-C", "3", "-F", "%t %q"), "news/31 1\nnews/5 1\nnews/311 2\n")
	}
	equal(t, "retained", g.mosquitto("sub", "-t", "state", "-C", "1", "-F", "%r %p"), "1 on\n")
}

func TestMosquittoBridgesBothWaysWithNoEcho(t *testing.T) {
	g := start(t, "users:\n"+user("site", `publish: ["plant/#"], subscribe: ["plant/#"]`))
	// These connect at protocol levels 131, 132 and 5.
	for _, version := range []string{"mqttv31", "mqttv311", "mqttv50"} {
		t.Run(version, func(t *testing.T) {
			topic := "plant/" + version
			hub := mqtt.Connect(t, g.MQTT, as("site"))
			hub.PublishAll(retained(topic+"/ready", "linked"))
			hub.Subscribe(1, topic+"/data")
			broker := servertest.NewMosquitto(t, "connection up", "address "+g.MQTT, "bridge_protocol_version "+version,
				"remote_username site", "remote_password "+secret, "topic "+topic+"/# both 1")
			site := mqtt.Connect(t, broker.Addr).Subscribe(1, topic+"/#")
			site.Gets("linked")

			site.Publish(topic+"/data", "up")
			hub.Gets("up")
			hub.PublishAll(retained(topic+"/data", "down"))
			site.Gets("up", "down")
			site.Publish(topic+"/data", "last")
			hub.Gets("down", "last")
			mqtt.Connect(t, broker.Addr).Subscribe(1, topic+"/data").Gets("down")
		})
	}
}

// Paho's own session store resends and deduplicates, as the MQTT 5 rules have it.
func TestPahoGetsQoS2ExactlyOnceWhileTheGatewayIsKilled(t *testing.T) {
	eachStore(t, gatewaytest.Open, func(t *testing.T, g gateway) {
		const count, kills = 300, 2
		ctx, received := patient(t), make(chan string, 2*count)
		subscriber := connectPaho(ctx, t, g, "subscriber", received)
		must(t, subscriber.AwaitConnection(ctx))
		_, err := subscriber.Subscribe(ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: "t", QoS: 2}}})
		must(t, err)
		publisher := connectPaho(ctx, t, g, "publisher", nil)

		// A few messages are under way in each direction at each kill.
		const ahead = 20
		all, sent := append(numbers(count), "end"), 0
		for i, want := range all {
			for ; sent < min(len(all), i+ahead); sent++ {
				must(t, publisher.PublishViaQueue(ctx, &autopaho.QueuePublish{Publish: &paho.Publish{Topic: "t", QoS: 2, Payload: []byte(all[sent])}}))
			}
			select {
			case got := <-received:
				equal(t, "message", got, want)
			case <-ctx.Done():
				t.Fatalf("message %s never came", want)
			}
			if i%(count/kills) == ahead {
				g.Restart()
			}
		}
	})
}

func connectPaho(ctx context.Context, t *testing.T, g gateway, id string, received chan<- string) *autopaho.ConnectionManager {
	connection, err := autopaho.NewConnection(ctx, autopaho.ClientConfig{
		ServerUrls: []*url.URL{{Scheme: "tcp", Host: g.MQTT}}, SessionExpiryInterval: 3600,
		ReconnectBackoff: autopaho.NewConstantBackoff(20 * time.Millisecond),
		ClientConfig: paho.ClientConfig{ClientID: id, OnPublishReceived: []func(paho.PublishReceived) (bool, error){
			func(r paho.PublishReceived) (bool, error) {
				received <- string(r.Packet.Payload)
				return true, nil
			},
		}},
	})
	must(t, err)
	return connection
}
