// Package torture_test kills real gateways under load, and checks what their
// clients saw. docs/reliability.md describes the runs.
package torture_test

import (
	"flag"
	"testing"
	"time"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
)

var (
	kills = flag.Int("kills", 10, "how often the torture run kills a gateway, on each store")
	seed  = flag.Uint64("seed", 1, "chooses the clients' work and the blows; 0 picks one")
)

// smallStore has a short journal, so that many kills fall within a checkpoint.
const smallStore = "limits: {store: 48MiB}\n"

func chosenSeed(t *testing.T) uint64 {
	chosen := *seed
	if chosen == 0 {
		chosen = uint64(time.Now().UnixNano())
	}
	t.Logf("seed %d", chosen)
	return chosen
}

func TestTorture(t *testing.T) {
	t.Parallel()
	eachStore(t, chosenSeed(t), smallStore, func(s *system) {
		started := time.Now()
		s.load.start()
		for s.kills < *kills {
			s.strike()
		}
		s.load.drain()
		// What was wrongly kept may come back only with a start.
		s.gateways[0].Restart()
		s.load.finish(s.queuesWithMessages)
		s.t.Logf("%s, in %v", s.figures(), time.Since(started).Round(time.Second))
		s.load.judge(s.t)
		if s.database == nil {
			if result := gatewaytest.Run(s.t, "verify", "--config", s.gateways[0].ConfigFile); result.Status != 0 {
				s.t.Errorf("verify: %+v", result)
			}
		}
	})
}
