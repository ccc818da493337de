package torture_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
)

// scene is a real gateway with one honest client, and a saboteur who is left
// out of the history. To the checker, what the saboteur does is the gateway's doing.
type scene struct {
	*link
	t        *testing.T
	gateway  *gatewaytest.Gateway
	saboteur *gatewaytest.Device
}

// put commits a message to each queue, and returns the first one's body.
func (s *scene) put(queues ...destination) string {
	u, batch := s.newUnit(), "batch id="+s.newName()
	for _, queue := range queues {
		batch += fmt.Sprintf("\nput queue=%s body=%s", queue, s.add(u, 20, "", queue))
	}
	s.commit(u, batch)
	return u.messages[0].body()
}

func (s *scene) consume(queue destination) {
	for s.take(queue, "queue="+string(queue)) {
	}
}

func (s *scene) plant(body string) { s.saboteur.Expect("put queue=first body="+body, "ok") }

// forgetting makes the store lose all that happens meanwhile.
func (s *scene) forgetting(meanwhile func()) {
	backup := filepath.Join(s.gateway.Dir, "backup")
	s.run("backup", backup)
	meanwhile()
	s.gateway.Kill()
	os.RemoveAll(s.gateway.Data)
	s.run("restore", backup)
	s.gateway.Start()
}

func (s *scene) run(args ...string) {
	if result := gatewaytest.Run(s.t, append(args, "--config", s.gateway.ConfigFile)...); result.Status != 0 {
		s.t.Fatalf("%v: %+v", args, result)
	}
}

func TestCheckerFindsPlantedFaults(t *testing.T) {
	t.Parallel()
	for _, planted := range []struct {
		name string
		want violationKind
		play func(*scene)
	}{
		{"nothing", "", func(s *scene) { s.put(first, second, first) }},
		{"a commit is forgotten", lost, func(s *scene) { s.forgetting(func() { s.put(first, second) }) }},
		{"a message is stored twice", doubled, func(s *scene) { s.plant(s.put(first)) }},
		{"half a transaction is gone", partial, func(s *scene) {
			s.put(first, second)
			s.saboteur.Take("second")
		}},
		{"half a body is gone", partial, func(s *scene) {
			s.put(first)
			s.plant(s.saboteur.Take("first").Body()[:10])
		}},
		{"two commits change places", misordered, func(s *scene) {
			s.put(first)
			s.put(first)
			s.plant(s.saboteur.Take("first").Body())
		}},
		{"two operations change places", misordered, func(s *scene) {
			s.put(first, first)
			s.plant(s.saboteur.Take("first").Body())
		}},
		{"a removal is forgotten", resurrected, func(s *scene) {
			s.put(first)
			s.forgetting(func() { s.consume(first) })
		}},
		{"a backout leaks", phantom, func(s *scene) {
			u := s.newUnit()
			body := s.add(u, 20, "", first)
			s.expect("ok", "put tx=T begin id=1 queue=first body="+body)
			s.backOut(u, "T")
			s.plant(body)
		}},
		{"a staged operation is forgotten", wrongAnswer, func(s *scene) {
			s.expect("ok", "begin id=1 tx=T")
			u := s.newUnit()
			s.forgetting(func() { s.expect("ok", "put tx=T id=2 queue=first body="+s.add(u, 20, "", first)) })
			s.commit(u, "commit id=3 tx=T count=1")
		}},
	} {
		t.Run(planted.name, func(t *testing.T) {
			t.Parallel()
			w := newWorkload(t, 1)
			g := gatewaytest.Start(t, smallStore+w.config)
			w.doors = []string{g.MQTT}
			s := &scene{link: w.newLink("honest"), t: t, gateway: g, saboteur: g.Device("saboteur")}
			defer s.hangUp()
			planted.play(s)
			s.consume(first)
			s.consume(second)
			found := w.check()
			if planted.want == "" && len(found) > 0 || planted.want != "" && (len(found) != 1 || found[0].kind != planted.want) {
				t.Errorf("found %q, want only %q", found, planted.want)
			}
		})
	}
}
