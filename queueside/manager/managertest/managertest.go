// Package managertest runs a queue manager on the embedded store for a test,
// with a clock that the test moves.
package managertest

import (
	"sync"
	"testing"
	"time"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/embedded"
	"github.com/txgate/txgate/queueside/manager"
)

// Rig is a manager that can be restarted on the same data.
type Rig struct {
	*manager.Manager
	Config *configs.Config

	t     testing.TB
	dir   string
	hook  func(*Rig)
	clock clock
}

type clock struct {
	mu      sync.Mutex
	wall    time.Time
	elapsed time.Duration
}

func (c *clock) Read() (time.Time, time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.wall, c.elapsed
}

func (c *clock) move(wall, elapsed time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wall, c.elapsed = c.wall.Add(wall), c.elapsed+elapsed
}

// Start starts a manager with a YAML config. Hook, unless nil, runs before each start.
func Start(t testing.TB, yaml string, hook func(*Rig)) *Rig {
	t.Helper()
	r := &Rig{t: t, dir: t.TempDir(), hook: hook}
	r.clock.wall = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	var err error
	r.Config, err = configs.Parse([]byte(yaml), r.dir)
	r.check(err)
	r.start()
	t.Cleanup(func() { r.check(r.Close()) })
	return r
}

func (r *Rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *Rig) start() {
	store, err := embedded.Open(r.dir, embedded.Options{})
	r.check(err)
	r.Manager = manager.New(store, manager.Options{Config: r.Config, Clock: &r.clock})
	if r.hook != nil {
		r.hook(r)
	}
	r.check(r.Manager.Start())
}

// Restart stops the manager, and starts another after the given time.
func (r *Rig) Restart(down time.Duration) {
	r.check(r.Close())
	r.clock.move(down, down)
	r.start()
}

// Run runs a job and waits for it.
func (r *Rig) Run(job func(tx *manager.Tx)) {
	r.t.Helper()
	r.check(r.Do(r.t.Context(), job))
}

// Pass lets time go by, and returns when the timers that are due have fired.
func (r *Rig) Pass(d time.Duration) {
	r.clock.move(d, d)
	for due := true; due; {
		r.Run(func(tx *manager.Tx) {
			timers := queueside.SpaceTimer.Key()
			due = len(tx.Scan(queueside.Range{From: timers, To: queueside.Numbered(timers, uint64(tx.Now())+1), Limit: 1})) > 0
		})
	}
}

// Jump moves the time of day alone, as setting the machine's clock does.
func (r *Rig) Jump(d time.Duration) {
	r.clock.move(d, 0)
	r.Pass(0)
}

// Drain consumes what a queue has ready, and returns it with whole bodies.
func (r *Rig) Drain(queue string) (messages []queueside.Message) {
	r.Run(func(tx *manager.Tx) {
		for {
			c := tx.Claim(queue, manager.Taker{Owner: "drain"})
			if c == nil {
				tx.Abandon("drain")
				return
			}
			tx.Settle(c)
			c.Message.Body = tx.ReadBody(&c.Message, 0, int(c.Message.Size()))
			messages = append(messages, c.Message)
		}
	})
	return messages
}

// Leftovers describes the records that the given spaces hold.
func (r *Rig) Leftovers(spaces ...queueside.Space) (places []string) {
	r.Pass(0)
	r.Run(func(tx *manager.Tx) {
		for _, space := range spaces {
			for _, record := range tx.Scan(queueside.Prefix(space.Key()).Keys()) {
				places = append(places, queueside.DescribeKey(record.Key))
			}
		}
	})
	return places
}
