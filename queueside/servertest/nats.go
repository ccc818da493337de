package servertest

import (
	"fmt"
	"testing"
)

// NATS is a NATS server with JetStream, which syncs before every answer.
type NATS struct {
	*Server
	// MQTTAddr is its MQTT listener.
	MQTTAddr string
}

// StartNATS starts a server that lets anyone in.
func StartNATS() (*NATS, error) {
	program, err := Find("nats-server")
	if err != nil {
		return nil, err
	}
	addr, mqttAddr := FreeAddr(), FreeAddr()
	dir, err := serverDir("nats", map[string]string{"nats.conf": fmt.Sprintf(`
server_name: peer
listen: %q
jetstream { store_dir: data, sync_interval: always, limits { batch { max_inflight_per_stream: 1000 } } }
mqtt { listen: %q }
`, addr, mqttAddr)})
	if err != nil {
		return nil, err
	}
	n := &NATS{
		Server:   &Server{Args: []string{program, "-c", "nats.conf"}, Dir: dir, Addr: addr, ReadyLine: "Server is ready"},
		MQTTAddr: mqttAddr,
	}
	return n, n.launch()
}

// NewNATS is StartNATS for a test.
func NewNATS(t testing.TB) *NATS {
	t.Helper()
	return forTest(t, "nats-server", StartNATS)
}

// URL is the address as NATS clients take it.
func (n *NATS) URL() string { return "nats://" + n.Addr }
