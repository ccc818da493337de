package manager_test

import (
	"errors"
	"sync"
	"testing"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/embedded"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/manager/managertest"
)

type awaited struct {
	manager.Func
	done chan error
}

func (j awaited) Done(err error) { j.done <- err }

func TestJobsKeepTheirOrderWhoeverRunsThem(t *testing.T) {
	const clients, each = 3, 300
	rig := managertest.Start(t, "queues: {q: {}}", nil)
	var ran [clients]int
	var all sync.WaitGroup
	for client := range clients {
		all.Go(func() {
			done := make(chan error, each)
			for i, owed := 0, 0; i < each; i++ {
				job := awaited{done: done, Func: func(tx *manager.Tx) {
					if ran[client] != i {
						t.Errorf("job %d of client %d ran after %d others", i, client, ran[client])
					}
					ran[client]++
					tx.Put("q", &queueside.Message{})
				}}
				if owed++; i%4 == 0 {
					rig.Submit(job)
				} else {
					rig.RunHere(job)
				}
				for ; i%3 == 2 && owed > 0; owed-- {
					if err := <-done; err != nil {
						t.Error(err)
					}
				}
			}
		})
	}
	all.Wait()
	rig.Restart(0)
	if got := len(rig.Drain("q")); got != clients*each {
		t.Errorf("%d messages are stored, want %d", got, clients*each)
	}
}

func TestAnUrgentJobPassesThoseThatWait(t *testing.T) {
	rig := managertest.Start(t, "queues: {q: {}}", nil)
	var order string
	rig.Run(func(*manager.Tx) {
		rig.Submit(manager.Func(func(*manager.Tx) { order += "b" }))
		rig.SubmitFirst(manager.Func(func(*manager.Tx) { order += "a" }))
	})
	rig.Run(func(*manager.Tx) { order += "c" })
	if order != "abc" {
		t.Errorf("the jobs ran in the order %s", order)
	}
}

type settler struct{}

func (settler) Offer(tx *manager.Tx) bool {
	c := tx.Claim("q", manager.Taker{Owner: "settler", Bundled: true})
	if c != nil {
		tx.Settle(c)
	}
	return c != nil
}

func TestAConsumerKeepsUpWithFullGroups(t *testing.T) {
	rig := managertest.Start(t, "queues: {q: {}}", nil)
	rig.Run(func(tx *manager.Tx) { tx.Watch("q", settler{}) })
	var deepest int64
	rig.Run(func(*manager.Tx) {
		for range 600 {
			rig.Submit(manager.Func(func(tx *manager.Tx) {
				for range 100 {
					tx.Put("q", &queueside.Message{Body: make([]byte, 256)})
				}
				deepest = max(deepest, tx.Stats("q").Bytes)
			}))
		}
	})
	rig.Run(func(*manager.Tx) {})
	if deepest > 1<<20 {
		t.Errorf("the queue came to %d bytes, more than one group puts", deepest)
	}
}

func TestAFaultStopsTheManagerWhoeverMeetsIt(t *testing.T) {
	store, err := embedded.Open(t.TempDir(), embedded.Options{})
	if err != nil {
		t.Fatal(err)
	}
	m := manager.New(store, manager.Options{Config: configs.Default()})
	if err := m.Start(); err != nil {
		t.Fatal(err)
	}
	done := make(chan error, 1)
	// Empty jobs give the writer time to fall asleep.
	for range 100 {
		m.RunHere(awaited{func(*manager.Tx) {}, done})
		<-done
	}
	m.RunHere(awaited{func(tx *manager.Tx) { tx.Damaged("k", "planted") }, done})
	if err := <-done; !errors.Is(err, queueside.ErrDamaged) {
		t.Errorf("the job ended with %v, want damage", err)
	}
	m.RunHere(awaited{func(*manager.Tx) { t.Error("a job ran after the fault") }, done})
	if <-done == nil {
		t.Error("a job succeeded after the fault")
	}
	<-m.Stopped()
	if err := m.Close(); !errors.Is(err, queueside.ErrDamaged) {
		t.Errorf("Close returned %v, want damage", err)
	}
}
