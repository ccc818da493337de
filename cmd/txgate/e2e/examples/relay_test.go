package examples

import (
	"bytes"
	"net"
	"sync"
	"testing"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
)

// relay stands between a device and its gateway, and sees each MQTT packet.
type relay struct {
	t       *testing.T
	gateway *gatewaytest.Gateway
	url     string

	mu sync.Mutex
	// faults wait their turn. Each swallows the first packet that has its text.
	faults           []fault
	largest, carried int
}

type fault struct {
	text   string
	strike func()
}

func newRelay(t *testing.T, g *gatewaytest.Gateway) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	r := &relay{t: t, gateway: g, url: "tcp://" + listener.Addr().String()}
	go func() {
		for {
			device, err := listener.Accept()
			if err != nil {
				return
			}
			if gateway, err := net.Dial("tcp", g.MQTT); err != nil {
				device.Close()
			} else {
				go r.carry(device, gateway)
				go r.carry(gateway, device)
			}
		}
	}()
	return r
}

func (r *relay) at(text string, strike func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults = append(r.faults, fault{text, strike})
}

// killAt kills the gateway, and starts it again, at each of the texts in turn.
func (r *relay) killAt(texts ...string) {
	for _, text := range texts {
		r.at(text, func() {
			if err := r.gateway.Process.Restart(); err != nil {
				r.t.Error(err)
			}
		})
	}
}

func (r *relay) carry(from, to net.Conn) {
	defer to.Close()
	defer from.Close()
	for {
		packet, err := packets.ReadPacket(from)
		var raw bytes.Buffer
		if err != nil || packet.Write(&raw) != nil || !r.admit(raw.Bytes()) {
			return
		}
		to.Write(raw.Bytes())
	}
}

func (r *relay) admit(packet []byte) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.largest, r.carried = max(r.largest, len(packet)), r.carried+len(packet)
	if len(r.faults) == 0 || !bytes.Contains(packet, []byte(r.faults[0].text)) {
		return true
	}
	r.faults[0].strike()
	r.faults = r.faults[1:]
	return false
}

// tally requires that every fault has struck, and returns the bytes carried since the last tally.
func (r *relay) tally(packetLimit int) int {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.faults) > 0 {
		r.t.Errorf("no packet had %q", r.faults[0].text)
	}
	if r.largest > packetLimit {
		r.t.Errorf("a packet had %d bytes, over the limit of %d", r.largest, packetLimit)
	}
	carried := r.carried
	r.carried = 0
	return carried
}
