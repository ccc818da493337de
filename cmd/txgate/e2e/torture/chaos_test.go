package torture_test

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

// system is the gateways of a run, with a proxy on every wire.
type system struct {
	t        *testing.T
	load     *workload
	random   *rand.Rand
	gateways []*gatewaytest.Gateway
	wires    []*servertest.Proxy
	// database is nil with the embedded store.
	database    *servertest.Postgres
	databaseURL string

	kills, killsAtStart, stops, cuts, databaseRestarts int
}

// eachStore runs a subtest on one gateway with the embedded store, and on two
// that share PostgreSQL.
func eachStore(t *testing.T, seed uint64, embeddedConfig string, test func(*system)) {
	newSystem := func(t *testing.T) *system {
		t.Parallel()
		return &system{t: t, load: newWorkload(t, seed), random: rand.New(rand.NewPCG(seed, 0))}
	}
	t.Run("embedded", func(t *testing.T) {
		s := newSystem(t)
		s.addGateway(embeddedConfig)
		test(s)
	})
	t.Run("postgres", func(t *testing.T) {
		s := newSystem(t)
		// Only processes are killed here, so the system's cache is as good as a disk.
		s.database = servertest.NewPostgres(t, "fsync=off")
		s.databaseURL = s.database.Database(t)
		for range 2 {
			s.addGateway("store: " + strings.Replace(s.databaseURL, s.database.Addr, s.addWire(s.database.Addr), 1) + "\n")
		}
		test(s)
	})
}

func (s *system) addWire(to string) string {
	wire := servertest.NewProxy(s.t, to)
	s.wires = append(s.wires, wire)
	return wire.Addr
}

func (s *system) addGateway(config string) {
	g := gatewaytest.Start(s.t, config+s.load.config)
	s.gateways, s.load.doors = append(s.gateways, g), append(s.load.doors, s.addWire(g.MQTT))
}

// letWork waits until the clients have got something done, so that each blow
// lands amid traffic however slow the machine is.
func (s *system) letWork() {
	events := 1 + s.random.Int64N(250)
	if s.random.IntN(15) == 0 {
		events *= 20
	}
	goal, deadline := s.load.clock.Load()+events, time.Now().Add(2*time.Second)
	for s.load.clock.Load() < goal && time.Now().Before(deadline) {
		time.Sleep(time.Millisecond)
	}
}

// strike kills a gateway once, after some lesser blows.
func (s *system) strike() {
	for s.letWork(); s.random.IntN(3) == 0; s.letWork() {
		s.cut()
	}
	// One gateway is spared for a while, so that it gets to take over from the other.
	g := s.gateways[s.kills/50%len(s.gateways)]
	switch {
	case s.database != nil && s.kills >= 25*s.databaseRestarts+3:
		s.check(s.database.Restart())
		s.databaseRestarts++
		s.letWork()
	case s.random.IntN(25) == 0:
		g.Stop()
		s.stops++
		g.Start()
		s.letWork()
	}
	if !g.Process.Running() {
		s.t.Fatal("the gateway ended by itself")
	}
	g.Kill()
	s.kills++
	if s.random.IntN(8) == 0 {
		s.killAtStart(g)
	}
	g.Start()
}

// cut breaks a wire: at once, or after it has swallowed some answers.
func (s *system) cut() {
	wire := s.wires[s.random.IntN(len(s.wires))]
	if s.random.IntN(2) == 0 {
		wire.Stall(servertest.ToClient)
		time.Sleep(time.Duration(s.random.IntN(20)) * time.Millisecond)
	}
	wire.Cut()
	wire.Restore()
	s.cuts++
}

// killAtStart aims at recovery, and counts only if the gateway was not ready yet.
func (s *system) killAtStart(g *gatewaytest.Gateway) {
	started := make(chan error)
	go func() { started <- g.Process.Start() }()
	time.Sleep(time.Duration(s.random.Int64N(int64(60 * time.Millisecond))))
	g.Kill()
	if err := <-started; err != nil {
		if !strings.Contains(err.Error(), "signal: killed") {
			s.t.Fatal(err)
		}
		s.killsAtStart++
	}
	g.Kill()
}

func (s *system) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *system) fetch(path string) []byte {
	response, err := http.Get(s.gateways[0].URL(path))
	s.check(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	s.check(err)
	if response.StatusCode != http.StatusOK {
		s.t.Fatalf("%s: %s", path, response.Status)
	}
	return body
}

func (s *system) queuesWithMessages() (names []string) {
	var listing struct {
		Queues []struct {
			Name  string
			Depth int
		}
	}
	s.check(json.Unmarshal(s.fetch("/api/queues"), &listing))
	if len(listing.Queues) == 0 {
		s.t.Fatal("the API lists no queue")
	}
	for _, queue := range listing.Queues {
		if queue.Depth != 0 {
			names = append(names, queue.Name)
		}
	}
	return names
}

func (s *system) figures() string {
	return fmt.Sprintf("%d kills under load, %d more during a start, %d clean stops, %d cuts, %d restarts of PostgreSQL",
		s.kills, s.killsAtStart, s.stops, s.cuts, s.databaseRestarts)
}
