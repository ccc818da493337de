package manager

import (
	"errors"
	"time"

	"github.com/txgate/txgate/queueside"
)

const (
	// groupJobs ends a group early, which bounds the wait of its first job.
	groupJobs = 4096

	tickEvery = time.Second
	// retryEvery paces attempts on a store that cannot be reached.
	retryEvery = 250 * time.Millisecond
)

// write is the writer's loop.
func (m *Manager) write() {
	defer close(m.stopped)
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	var alarmAt queueside.Time
	var jobs, spare []Job
	for {
		closing := false
		if len(jobs) == 0 {
			m.mu.Lock()
			jobs, m.waiting, closing = m.waiting, spare[:0], m.closing
			m.mu.Unlock()
			spare = jobs
		}
		if len(jobs) == 0 && closing {
			m.stop(nil, nil)
			return
		}
		if len(jobs) == 0 && !m.tx.unfinished() {
			if next := m.tx.nextWake(); next != alarmAt {
				alarmAt = next
				alarm.Reset(m.tx.clock.until(next))
			}
			select {
			case <-m.wake:
				continue
			case <-m.store.Changed():
			case <-alarm.C:
				alarmAt = 0
			}
		}
		ran, err := m.group(jobs)
		clear(jobs[:ran])
		jobs = jobs[ran:]
		if err != nil && !errors.Is(err, queueside.ErrUnavailable) {
			m.stop(jobs, err)
			return
		}
	}
}

// group runs and commits the first of the jobs, and returns how many it took.
func (m *Manager) group(jobs []Job) (ran int, err error) {
	tx := &m.tx
	err = catch(func() {
		tx.begin()
		for ran < min(len(jobs), groupJobs) && (ran == 0 || !tx.Busy()) {
			jobs[ran].Run(tx)
			ran++
		}
		tx.seal()
		started := time.Now()
		tx.check(m.store.Commit())
		if tx.written > 0 {
			m.groups.Add(1)
			m.commitNS.Add(int64(time.Since(started)))
		}
	})
	if err != nil {
		ran = len(jobs)
	}
	m.report(err)
	m.jobs.Add(int64(ran))
	for _, job := range jobs[:ran] {
		job.Done(err)
	}
	tx.finish(err)
	if err != nil {
		tx.reset()
	}
	return ran, err
}

// report logs changes in the store's condition.
func (m *Manager) report(err error) {
	was := m.available.Swap(err == nil)
	if was && errors.Is(err, queueside.ErrUnavailable) {
		m.log.Error("the store is unavailable; nothing is acknowledged until it is back", "error", err)
	}
	if err != nil {
		return
	}
	switch full := m.store.Full(); {
	case full == m.full.Swap(full):
	case full:
		m.log.Error("the store is full; new messages are refused until queues drain or space is freed")
	default:
		m.log.Info("the store has room again")
	}
}

// stop fails the jobs that are left and closes the store.
func (m *Manager) stop(jobs []Job, fault error) {
	m.available.Store(false)
	m.mu.Lock()
	jobs = append(jobs, m.waiting...)
	m.waiting, m.closing = nil, true
	m.mu.Unlock()
	for _, job := range jobs {
		job.Done(fault)
	}
	m.err = errors.Join(fault, m.store.Close())
}

// storeFailure carries a store's error out of a job, so that the rules need no
// error handling of their own: none of them could go on without the store.
type storeFailure struct{ err error }

func catch(run func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case storeFailure:
			err = cause.err
		default:
			panic(cause)
		}
	}()
	run()
	return nil
}

// begin starts a group and brings the caches up to date.
func (tx *Tx) begin() {
	tx.written = 0
	changes, err := tx.store.Begin()
	tx.check(err)
	if tx.gateway != "" && (changes.Unknown || tx.evicted(changes.Keys)) {
		tx.m.log.Warn("this gateway fell behind the others on its store; its clients must reconnect")
		tx.reset()
	}
	tx.advanceClock(changes.Now)
	if tx.gateway == "" {
		tx.join()
	} else {
		for _, key := range changes.Keys {
			for _, hook := range tx.m.hooks.change[queueside.Space(key[0])] {
				hook(tx, key)
			}
		}
	}
	tx.runSoon()
	if tx.now >= tx.nextTick {
		tx.nextTick = tx.now.Add(tickEvery)
		tx.beat()
		for _, hook := range tx.m.hooks.tick {
			hook(tx)
		}
	}
	tx.fireTimers()
}

// seal does what the group's jobs left for its end.
func (tx *Tx) seal() {
	for tx.dispatch(); len(tx.soon) > 0; tx.dispatch() {
		tx.runSoon()
	}
	tx.beforeCommit = drain(&tx.beforeCommit, func(hook func(*Tx)) { hook(tx) })
	tx.saveBundles()
	tx.saveQueues()
	tx.saveBlobs()
	tx.keepClock()
}

func (tx *Tx) runSoon() { tx.soon = drain(&tx.soon, func(hook func(*Tx)) { hook(tx) }) }

func (tx *Tx) finish(err error) { tx.after = drain(&tx.after, func(hook func(error)) { hook(err) }) }

// drain visits a list that may grow meanwhile, and returns it emptied.
func drain[T any](list *[]T, visit func(T)) []T {
	for i := 0; i < len(*list); i++ {
		visit((*list)[i])
	}
	clear(*list)
	return (*list)[:0]
}

// unfinished reports whether the last group left work for the next.
func (tx *Tx) unfinished() bool { return len(tx.stirred) > 0 }

func (tx *Tx) nextWake() queueside.Time {
	if tx.gateway == "" {
		return tx.clock.read().Add(retryEvery)
	}
	return min(tx.nextTick, tx.nextTimer)
}

// reset drops everything that was learned from the store.
func (tx *Tx) reset() {
	was := tx.gateway
	tx.forget()
	if was != "" {
		tx.former = was
		for _, hook := range tx.m.hooks.reset {
			hook()
		}
	}
}
