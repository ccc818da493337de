package engine

import (
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// TargetKind says what a Target names. The values are stored.
type TargetKind uint8

// The kinds of target.
const (
	// Queue is a local queue.
	Queue TargetKind = iota
	// Bound is a local queue that gets a copy of a publish to the topic Via.
	Bound
	// Topic is a topic's MQTT subscribers.
	Topic
	// Datagram is a UDP address, of the group Via.
	Datagram
	// Call is a service.
	Call
	// RemoteQueue and RemoteTopic belong to the remote Via.
	RemoteQueue
	RemoteTopic
	targetKinds
)

// Target is one place that a message goes.
type Target struct {
	Kind      TargetKind
	Name, Via string
	// Direct says that the commit waits for the remote's verdict.
	Direct bool
}

// Operation is one message and all of its targets.
type Operation struct {
	Targets []Target
	Message *queueside.Message
}

// Sink takes the messages for targets that are not queues.
type Sink interface {
	// Check may refuse a message when it arrives, and again at its commit.
	Check(tx *manager.Tx, name string, msg *queueside.Message, tally *Tally) *queueside.Refusal
	// Deliver takes a committed message, and cannot fail. It copies what it
	// keeps, and lets nothing out before the group is durable.
	Deliver(tx *manager.Tx, name string, msg *queueside.Message)
}

// Attach adds a sink for Topic, Datagram or Call targets, before the manager starts.
func (e *Engine) Attach(kind TargetKind, sink Sink) { e.sinks[kind] = append(e.sinks[kind], sink) }

// Tally counts the new things that one commit would make, so that it cannot
// pass a limit by making many at once.
type Tally [targetKinds]map[string]struct{}

// Add notes one, and returns how many different ones of its kind there are.
func (t *Tally) Add(kind TargetKind, name string) int64 {
	if t[kind] == nil {
		t[kind] = map[string]struct{}{}
	}
	t[kind][name] = struct{}{}
	return int64(len(t[kind]))
}

// demand is what some operations would add to a queue.
type demand struct {
	queue           string
	messages, bytes int64
}

// demands is a list while it is short, as it nearly always is.
type demands struct {
	list  []demand
	index map[string]int
}

func (d *demands) add(queue string, bytes int64) demand {
	const short = 8
	at, found := d.index[queue]
	for i := 0; !found && i < min(len(d.list), short); i++ {
		at, found = i, d.list[i].queue == queue
	}
	if !found {
		at, d.list = len(d.list), append(d.list, demand{queue: queue})
		if at == short {
			d.index = map[string]int{}
		}
		if at >= short {
			d.index[queue] = at
		}
	}
	d.list[at].messages++
	d.list[at].bytes += bytes
	return d.list[at]
}

// checkTargets refuses operations that their targets could not take together,
// and says which, from 1.
func (e *Engine) checkTargets(tx *manager.Tx, user string, ops []Operation) (refusal *queueside.Refusal, at int) {
	wanted := demands{list: make([]demand, 0, 4)}
	e.tally = Tally{}
	for i, op := range ops {
		for _, target := range op.Targets {
			if target.Kind == Queue || target.Kind == Bound {
				d := wanted.add(target.Name, op.Message.Size())
				refusal = tx.CheckRoom(user, d.queue, d.messages, d.bytes)
				if refusal == nil && d.messages == 1 && tx.WouldMake(d.queue) {
					refusal = tx.CheckMaking(user, e.tally.Add(Queue, d.queue))
				}
			}
			for _, sink := range e.sinks[target.Kind] {
				if refusal == nil {
					refusal = sink.Check(tx, target.Name, op.Message, &e.tally)
				}
			}
			if refusal != nil {
				return refusal, i + 1
			}
		}
	}
	return nil, 0
}

// directRemote returns the one remote whose verdict the operations need, given
// the one that earlier operations need.
func directRemote(remote string, ops []Operation) (string, *queueside.Refusal) {
	for _, op := range ops {
		for _, target := range op.Targets {
			if target.Direct && remote != "" && remote != target.Via {
				return remote, queueside.Refuse(queueside.Unsupported,
					"A transaction can reach one direct remote, and this has %s. Use another for %s.", remote, target.Via)
			}
			if target.Direct {
				remote = target.Via
			}
		}
	}
	return remote, nil
}

// Force commits an operation that cannot be refused any more, whatever room its
// targets have.
func (e *Engine) Force(tx *manager.Tx, op Operation) { e.apply(tx, []Operation{op}) }

// apply makes operations take effect, except at a direct remote.
func (e *Engine) apply(tx *manager.Tx, ops []Operation) {
	remotes := false
	for _, op := range ops {
		msg := op.Message
		msg.Committed = tx.Now()
		if len(op.Targets) > 1 {
			// The copies share one blob.
			tx.Retain(msg)
			tx.Release(msg)
		}
		for _, target := range op.Targets {
			switch target.Kind {
			case Queue:
				tx.Put(target.Name, msg)
			case Bound:
				published := *msg
				published.Topic, published.Retain = target.Via, false
				tx.Put(target.Name, &published)
			case RemoteQueue, RemoteTopic:
				remotes = true
			default:
				e.deliver(tx, target, *msg)
			}
		}
	}
	if remotes {
		queueForRemotes(tx, ops, "")
	}
}

// queueForRemotes queues the operations' messages for the direct remote, if a
// verdict is named, and otherwise for those that are forwarded to.
func queueForRemotes(tx *manager.Tx, ops []Operation, verdict string) {
	each := func(visit func(Target, *queueside.Message)) {
		for _, op := range ops {
			for _, target := range op.Targets {
				if (target.Kind == RemoteQueue || target.Kind == RemoteTopic) && target.Direct == (verdict != "") {
					visit(target, op.Message)
				}
			}
		}
	}
	left := map[string]int{}
	each(func(target Target, _ *queueside.Message) { left[target.Via]++ })
	each(func(target Target, original *queueside.Message) {
		msg, extra := *original, original.Extras()
		if target.Kind == RemoteQueue {
			extra.To = target.Name
		} else {
			msg.Topic = target.Name
		}
		left[target.Via]--
		if extra.More = left[target.Via] > 0; !extra.More {
			extra.Verdict = verdict
		}
		msg.Extra = &extra
		tx.Put(queueside.RemoteQueue(target.Via), &msg)
	})
}
