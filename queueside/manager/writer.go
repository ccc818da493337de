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

// write is the writer's loop. It has the turn, except while it sleeps.
func (m *Manager) write() {
	defer close(m.stopped)
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	var jobs []Job
	for m.fault == nil {
		m.mu.Lock()
		closing, idle := m.closing, len(m.waiting)+len(m.urgent) == 0
		jobs, m.waiting = m.waiting, jobs[:0]
		m.mu.Unlock()
		if idle && closing {
			break
		}
		if !idle || m.tx.unfinished() || m.sleep(alarm) {
			m.run(jobs)
		}
	}
	m.stop()
}

// sleep gives up the turn until something happens. It reports whether that calls
// for a group even without jobs.
func (m *Manager) sleep(alarm *time.Timer) (due bool) {
	if next := m.tx.nextWake(); next != m.alarmAt {
		m.alarmAt = next
		alarm.Reset(m.tx.clock.until(next))
	}
	m.turn.Unlock()
	select {
	case <-m.wake:
	case <-m.store.Changed():
		due = true
	case <-alarm.C:
		due = true
	}
	m.turn.Lock()
	if due {
		m.alarmAt = 0
	}
	return due && m.fault == nil
}

// RunHere is Submit for a lone client, whose wait is much shorter if no thread
// has to be woken. If the writer sleeps, the caller takes its place until the
// jobs are done. A shared store may keep it waiting for long, and is left out.
func (m *Manager) RunHere(jobs ...Job) {
	if !m.Shared() && m.turn.TryLock() {
		m.mu.Lock()
		first := len(m.waiting) == 0 && !m.closing && m.fault == nil
		m.mu.Unlock()
		if first {
			m.run(jobs)
			if jobs = nil; m.fault != nil || m.tx.unfinished() || m.tx.nextWake() < m.alarmAt {
				m.signal()
			}
		}
		m.turn.Unlock()
	}
	for _, job := range jobs {
		m.Submit(job)
	}
}

// run gives the jobs as many groups as they need, and at least one.
func (m *Manager) run(jobs []Job) {
	defer clear(jobs)
	for more := true; more; more = len(jobs) > 0 {
		m.mu.Lock()
		urgent := m.urgent
		m.urgent = nil
		m.mu.Unlock()
		if urgent != nil {
			jobs = append(urgent, jobs...)
		}
		ran, err := m.group(jobs)
		if jobs = jobs[ran:]; err != nil && !errors.Is(err, queueside.ErrUnavailable) {
			m.fault = err
		}
	}
}

// group runs and commits the first of the jobs, and returns how many it took.
// After an error that is all of them.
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
func (m *Manager) stop() {
	m.available.Store(false)
	m.mu.Lock()
	jobs := append(m.urgent, m.waiting...)
	m.waiting, m.urgent, m.closing = nil, nil, true
	m.mu.Unlock()
	for _, job := range jobs {
		job.Done(m.fault)
	}
	m.err = errors.Join(m.fault, m.store.Close())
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
