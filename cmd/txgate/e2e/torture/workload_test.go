package torture_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
)

// destination is where a message is to be seen. Most are queues of that name.
type destination string

const (
	// These have one consumer each, so their order can be judged.
	first, second, bound destination = "first", "second", "bound"
	// These have competing consumers. Those of pushed are subscribers.
	shared, pushed, jobs, sessions destination = "shared", "pushed", "jobs", "sessions"
	// expired gets the dead letters of a queue that nobody reads, and dead should get none.
	expired, dead destination = "expired", "dead"
	// These are persistent MQTT sessions.
	readerAtQoS1, readerAtQoS2 destination = "reader1", "reader2"
	// service is an HTTP server, and answers what it echoes to the caller.
	service, answers destination = "service", "answers"
)

var newsReaders = []destination{bound, readerAtQoS1, readerAtQoS2}

func (d destination) ordered() bool {
	return d == first || d == second || d == sessions || slices.Contains(newsReaders, d)
}

// repeats is true of calls, which leave at least once.
func (d destination) repeats() bool { return d == service || d == answers }

const configForm = gatewaytest.Anyone + `
queues:
  first: &endless {max_deliveries: 0}
  second: *endless
  shared: *endless
  pushed: *endless
  jobs: *endless
  sessions: *endless
  expired: *endless
  bound: {max_deliveries: 0, topics: ["news/#"]}
  unread: {dead_letter: expired}
  commands: {commands: true}
groups:
  all: {queues: [first, second, pushed], topics: [news/all]}
services:
  echo: {url: %q, retry_for: 1h}
`

const (
	devices = 6
	// mostBacklog holds the producers back, so that consumers are busy at every kill.
	mostBacklog = 1000
	// drainPatience is how long nothing may arrive before the rest counts as lost.
	drainPatience = time.Minute
)

// workload is the clients of one run.
type workload struct {
	history
	seed   uint64
	config string
	// doors are the addresses that clients choose from.
	doors []string
	// pace is a producer's rest between transactions.
	pace time.Duration
	// fickle consumers sometimes back out, or walk away.
	fickle bool

	producers, consumers sync.WaitGroup
	clients              uint64
	resends              atomic.Int64
	// quiet stops the producers and finished the consumers, each when it has
	// finished a transaction. abandoned stops all at once.
	quiet, finished atomic.Bool
	abandoned       chan struct{}
}

func newWorkload(t *testing.T, seed uint64) *workload {
	w := &workload{history: history{owed: map[debt]struct{}{}}, seed: seed, abandoned: make(chan struct{})}
	echo := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil {
			w.see(service, string(body), &sighting{})
			out.Write(body)
		}
	}))
	t.Cleanup(func() {
		close(w.abandoned)
		w.quiet.Store(true)
		w.finished.Store(true)
		w.producers.Wait()
		w.consumers.Wait()
		echo.Close()
	})
	w.config = fmt.Sprintf(configForm, echo.URL)
	return w
}

func (w *workload) newLink(name string) *link {
	w.clients++
	return &link{workload: w, name: name, random: rand.New(rand.NewPCG(w.seed, w.clients))}
}

// start returns when the subscribers are in place and the producers have begun.
func (w *workload) start() {
	w.fickle = true
	for i, queue := range []destination{first, second, bound, shared, shared, jobs, jobs, sessions, sessions, expired, dead} {
		l := w.newLink(fmt.Sprintf("getter%d", i))
		w.consume(l, func() { l.take(queue, "queue="+string(queue)) })
	}
	var subscribing sync.WaitGroup
	for i, s := range []*subscriber{
		{at: pushed, filter: "/proxy/queues/pushed", qos: 1}, {at: pushed, filter: "/proxy/queues/pushed", qos: 1},
		{at: readerAtQoS1, filter: "news/#", qos: 1}, {at: readerAtQoS2, filter: "news/#", qos: 2},
	} {
		subscribing.Add(1)
		s.link, s.held, s.subscribed = w.newLink(fmt.Sprintf("subscriber%d", i)), map[uint16]bool{}, sync.OnceFunc(subscribing.Done)
		s.persistent = i > 0
		w.consume(s.link, s.listen)
	}
	subscribing.Wait()

	for i := range devices {
		d := &device{link: w.newLink(fmt.Sprintf("device%d", i))}
		w.produce(d.link, d.work)
	}
	for _, qos := range []byte{1, 2} {
		l := w.newLink(fmt.Sprintf("publisher%d", qos))
		l.persistent = true
		w.produce(l, func() { l.publish(qos) })
	}
	caller := w.newLink("caller")
	w.produce(caller, caller.call)
}

func (w *workload) consume(l *link, step func()) {
	w.consumers.Go(func() {
		defer l.hangUp()
		for !w.finished.Load() {
			step()
		}
	})
}

func (w *workload) produce(l *link, step func()) {
	w.producers.Go(func() {
		defer l.hangUp()
		for ; !w.quiet.Load(); l.pause(w.pace) {
			if w.backlog() < mostBacklog {
				step()
			} else {
				l.pause(reconnectPause)
			}
		}
	})
}

// drain stops the producers, and waits for all that they were promised.
func (w *workload) drain() {
	w.quiet.Store(true)
	stopped := make(chan struct{})
	go func() {
		w.producers.Wait()
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-time.After(drainPatience):
		w.notice(wrongAnswer, "a producer could not finish its transaction")
	}
	for left, since := w.backlog(), time.Now(); left > 0 && time.Since(since) < drainPatience; time.Sleep(10 * time.Millisecond) {
		if now := w.backlog(); now != left {
			left, since = now, time.Now()
		}
	}
}

// finish stops the consumers once they have had all there is: a last publish has
// flushed the MQTT sessions, and the gateway says that its queues are empty.
func (w *workload) finish(queuesWithMessages func() []string) {
	l, u := w.newLink("last"), w.newUnit()
	l.commit(u, "publish id=1 topic=news/last body="+w.add(u, 1, "", newsReaders...))
	l.hangUp()
	for deadline := time.Now().Add(drainPatience); len(queuesWithMessages()) > 0; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.notice(lost, "these queues count messages that nobody can get: %v", queuesWithMessages())
			break
		}
	}
	w.drain()
	w.finished.Store(true)
	w.consumers.Wait()
}

// figures says how much the run did.
func (w *workload) figures() string {
	var verdicts [backedOut + 1]int
	deliveries := 0
	for _, u := range w.units {
		if len(u.messages) > 0 {
			verdicts[u.verdict]++
		}
		for _, m := range u.messages {
			for _, sightings := range m.seen {
				deliveries += len(sightings)
			}
		}
	}
	return fmt.Sprintf("%d transactions committed, %d backed out and %d unanswered; %d messages, %d deliveries, %d resends",
		verdicts[committed], verdicts[backedOut], verdicts[unknown], len(w.messages), deliveries, w.resends.Load())
}

// judge fails the test on any violation.
func (w *workload) judge(t *testing.T) {
	t.Helper()
	violations := w.check()
	t.Logf("%s; %d violations", w.figures(), len(violations))
	shown := map[violationKind]int{}
	for _, v := range violations {
		if shown[v.kind]++; shown[v.kind] <= 10 {
			t.Error(v)
		}
	}
}
