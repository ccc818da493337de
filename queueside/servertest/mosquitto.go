package servertest

import (
	"os"
	"strings"
	"testing"
)

// Mosquitto is a Mosquitto broker.
type Mosquitto struct{ *Server }

// StartMosquitto starts a broker that lets anyone in and, after a clean stop,
// remembers its sessions. The config lines come after those of its listener and
// may override them, as "allow_anonymous false" does.
func StartMosquitto(config ...string) (*Mosquitto, error) {
	program, err := Find("mosquitto")
	if err != nil {
		return nil, err
	}
	addr := FreeAddr()
	var lines []string
	if os.Geteuid() == 0 {
		// As another user it could not read a test's files, and would outlive us.
		lines = append(lines, "user root")
	}
	lines = append(lines, "listener "+Port(addr)+" 127.0.0.1", "allow_anonymous true", "persistence true")
	dir, err := serverDir("mosquitto", map[string]string{
		"mosquitto.conf": strings.Join(append(lines, config...), "\n") + "\n",
	})
	if err != nil {
		return nil, err
	}
	m := &Mosquitto{&Server{Args: []string{program, "-c", "mosquitto.conf"}, Dir: dir, Addr: addr}}
	return m, m.launch()
}

// NewMosquitto is StartMosquitto for a test.
func NewMosquitto(t testing.TB, config ...string) *Mosquitto {
	t.Helper()
	return forTest(t, "mosquitto", func() (*Mosquitto, error) { return StartMosquitto(config...) })
}

// URL is the address as MQTT clients take it.
func (m *Mosquitto) URL() string { return "tcp://" + m.Addr }
