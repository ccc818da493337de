// Package call sends devices' calls to plain UDP, TCP and HTTP servers, and
// keeps the answers for the application instance that asked.
//
// Such a server adds no identifier, so each instance has a connection of its
// own, and whatever comes back on it is that instance's. The table of instances
// is in the store. The gateway that owns an instance runs it.
package call

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/txgate/txgate/gateway"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn/engine"
)

const (
	// outboxes is the kind of queue where an instance's calls wait to be sent.
	outboxes = "$call"

	// An instance's unsent calls, and its unread answers, are each bounded.
	backlogMessages = 10000
	backlogBytes    = 64 << 20

	// endAgainAfter paces the end of an instance whose queues are not yet empty.
	endAgainAfter = time.Second
	// reasonIdle is why an answer that nobody asked for is a dead letter.
	reasonIdle = "instance_idle"
)

// Table is the application instances. Only the writer touches it, apart from
// the services, which never change, and the ports.
type Table struct {
	g        *gateway.Gateway
	services map[string]*service
	ports    *ports

	running map[string]*runner
	stopped bool
	workers sync.WaitGroup
}

// New adds calls to a gateway whose manager has not been started.
func New(g *gateway.Gateway) (*Table, error) {
	t := &Table{g: g, services: map[string]*service{}, ports: newPorts(), running: map[string]*runner{}}
	for name, settings := range g.Config.Services {
		s, err := newService(name, settings)
		if err != nil {
			return nil, err
		}
		t.services[name] = s
	}
	g.Instances = t
	g.Engine.Attach(engine.Call, t)
	m := g.Manager
	m.InternalQueues(outboxes, manager.Rules{NoSessions: true})
	m.OnReset(t.stopAll)
	m.OnGatewayGone(t.adopt)
	m.OnTimer(queueside.SpaceCall, t.wake)
	m.OnLeave(t.callLeft)
	m.OnChange(queueside.SpaceCall, func(tx *manager.Tx, key string) {
		if name, ok := instanceOf(key); ok && t.running[name] != nil && load(tx, name).owner != tx.Gateway() {
			t.stop(tx, name)
		}
	})
	return t, nil
}

// Stop closes every connection. The instances go on at the next start.
func (t *Table) Stop() {
	// If the manager has already stopped, nothing else touches the table.
	stop := func(*manager.Tx) { t.stopped = true; t.stopAll() }
	if t.g.Manager.Do(context.Background(), stop) != nil {
		select {
		case <-t.g.Manager.Stopped():
			stop(nil)
		default: // The failure was a reset, which has stopped them all.
		}
	}
	t.workers.Wait()
}

func (t *Table) stopAll() {
	for _, r := range t.running {
		r.cancel()
	}
	clear(t.running)
}

func outbox(instance string) string {
	return outboxes + strings.TrimPrefix(instance, gateway.InstanceQueues)
}

func hasRoom(stats manager.Stats) bool {
	return stats.Depth() < backlogMessages && stats.Bytes < backlogBytes
}

// Check refuses a call that could not be sent, or has no room.
func (t *Table) Check(tx *manager.Tx, name string, msg *queueside.Message, tally *engine.Tally) *queueside.Refusal {
	s := t.services[name]
	if s == nil {
		return queueside.Refuse(queueside.NoSuchService, "The service %s has left the config. Back out.", name)
	}
	if refusal := s.check(msg); refusal != nil {
		return refusal
	}
	instance, limits := msg.Extra.To, &t.g.Config.Limits
	switch {
	case !hasRoom(tx.Stats(outbox(instance))):
		return queueside.Refuse(queueside.QueueFull, "The instance has too many unsent calls. Try again later.")
	case load(tx, instance).exists():
		return nil
	case count(tx, msg.From, 0)+tally.Add(engine.Call, instance) > int64(limits.UserInstances):
		return queueside.Refuse(queueside.LimitExceeded, "You have %d instances. Close some, or raise limits.user_instances.", limits.UserInstances)
	case count(tx, everyone, 0)+tally.Add(engine.Call, instance) > int64(limits.Instances):
		return queueside.Refuse(queueside.LimitExceeded, "There are %d instances. Close some, or raise limits.instances.", limits.Instances)
	}
	return nil
}

// Deliver queues a committed call, and makes its instance if it is new.
func (t *Table) Deliver(tx *manager.Tx, name string, original *queueside.Message) {
	in := load(tx, original.Extra.To)
	if !in.exists() {
		in.user, in.owner = original.From, tx.Gateway()
		count(tx, in.user, 1)
		count(tx, everyone, 1)
	}
	if s := t.services[name]; s != nil {
		in.idle = max(in.idle, s.Idle)
	}
	in.closed, in.usedAt = false, tx.Now()
	in.save(tx)
	msg := *original
	msg.Extra = &queueside.Extra{To: name}
	tx.Put(outbox(in.name), &msg)
	t.run(tx, in)
}

// Touch keeps an instance from going idle, without a write for every get.
func (t *Table) Touch(tx *manager.Tx, instance string) {
	if in := load(tx, instance); in.exists() && tx.Now().Sub(in.usedAt) > in.idle/16 {
		in.usedAt = tx.Now()
		in.save(tx)
	}
}

// Close ends an instance once its committed calls have left.
func (t *Table) Close(tx *manager.Tx, instance string) {
	if in := load(tx, instance); in.exists() {
		in.closed = true
		t.end(tx, in)
	}
}

func (t *Table) wake(tx *manager.Tx, key string) {
	name, _ := instanceOf(key)
	in := load(tx, name)
	if in.timerAt = 0; !in.exists() {
		return
	}
	if in.closed || in.idleAt() <= tx.Now() {
		t.end(tx, in)
	} else {
		in.save(tx)
	}
}

// end removes an instance. Unread answers are dropped if the device closed it,
// and are otherwise dead letters.
func (t *Table) end(tx *manager.Tx, in *instance) {
	sending := tx.Stats(outbox(in.name)).Depth() > 0
	for cursor, more := "", in.closed || !sending; more; more = cursor != "" && !tx.Busy() {
		cursor = tx.Sift(in.name, cursor, func(answer *queueside.Message) manager.Choice {
			if !in.closed {
				tx.DeadLetter(in.name, answer, reasonIdle)
			}
			return manager.Remove
		})
	}
	if sending || tx.Stats(in.name).Depth() > 0 {
		in.saveWaking(tx, tx.Now().Add(endAgainAfter))
		return
	}
	in.remove(tx)
	count(tx, in.user, -1)
	count(tx, everyone, -1)
	t.stop(tx, in.name)
}

// adopt takes over the instances of a gateway that has gone.
func (t *Table) adopt(tx *manager.Tx, gone string) {
	tx.Each(queueside.Prefix(instancePrefix).Keys(), func(record queueside.Record) {
		name, _ := instanceOf(record.Key)
		in := load(tx, name)
		if in.owner != gone {
			return
		}
		in.owner = tx.Gateway()
		for service, port := range in.ports {
			if port == tcpConnection {
				delete(in.ports, service)
				in.put(tx, notice(service, noticeClosed, "", "The connection ended when the gateway stopped. Call again."))
			}
		}
		in.save(tx)
		t.run(tx, in)
	})
}

// callLeft tells an instance of a call that became a dead letter.
func (t *Table) callLeft(tx *manager.Tx, queue string, call *queueside.Message, reason string) {
	rest, isCall := strings.CutPrefix(queue, outboxes+"/")
	if !isCall || reason == "" {
		return
	}
	failure := notice(call.Extra.To, noticeFailed, call.Corr, "The call failed, and is now a dead letter: "+reason)
	tx.Soon(func(tx *manager.Tx) { load(tx, gateway.InstanceQueues+"/"+rest).put(tx, failure) })
}
