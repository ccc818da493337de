package gateway

import (
	"cmp"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/txn/engine"
)

// resolver turns operations into targets. It is the one access check for
// sending, at every door. Permission is checked before existence.
type resolver struct {
	g         *Gateway
	principal *access.Principal
	// direct says that there is a reply to carry a direct remote's verdict.
	// Otherwise the message is committed here, and forwarded.
	direct        bool
	awaitsVerdict bool
	// asks says that direct remotes will be asked, with the command's own password.
	asks bool

	// targets holds those of all operations; this one's begin at first.
	targets []engine.Target
	first   int
}

// Resolve checks a put, publish or multicast by a user, gives its message an id
// and a sender, and finds its targets. Messages for remotes will be forwarded.
func (g *Gateway) Resolve(principal *access.Principal, op *wire.Operation) (engine.Operation, *queueside.Refusal) {
	return (&resolver{g: g, principal: principal}).operation(op)
}

func (r *resolver) operation(op *wire.Operation) (engine.Operation, *queueside.Refusal) {
	msg := &op.Message
	msg.ID, msg.From = queueside.NewID(), r.principal.Name()
	r.first = len(r.targets)
	var refusal *queueside.Refusal
	switch {
	case op.Queue != "":
		refusal = r.destinations([]string{op.Queue}, nil)
	case op.Topic != "":
		refusal = r.destinations(nil, []string{op.Topic})
	case op.Group != "":
		refusal = r.group(op.Group)
	case op.Service != "":
		refusal = r.service(op.Service)
	default:
		refusal = r.destinations(op.Queues, nil)
	}
	targets := r.targets[r.first:len(r.targets):len(r.targets)]
	return engine.Operation{Targets: targets, Message: msg}, cmp.Or(refusal, r.g.CheckSize(msg), r.checkLogins(targets))
}

// checkLogins refuses what could never be sent, for want of the user's password.
func (r *resolver) checkLogins(targets []engine.Target) *queueside.Refusal {
	if r.g.Remotes == nil || r.asks {
		return nil
	}
	for _, target := range targets {
		if target.Kind == engine.RemoteQueue || target.Kind == engine.RemoteTopic {
			if refusal := r.g.Remotes.Knows(target.Via, r.principal.Name()); refusal != nil {
				return refusal
			}
		}
	}
	return nil
}

// CheckSize refuses a message that is over the limits.
func (g *Gateway) CheckSize(msg *queueside.Message) *queueside.Refusal {
	if limit := g.Config.Limits.Message; msg.Size() > int64(limit) {
		return queueside.Refuse(queueside.TooLarge, "A message has at most %d bytes. Split it, or raise limits.message.", limit)
	}
	if msg.HeaderSize()-len(msg.From) > wire.MaxHeaderBytes {
		return queueside.Refuse(queueside.TooLarge, "The properties exceed %d bytes. Move some into the body.", wire.MaxHeaderBytes)
	}
	return nil
}

func (r *resolver) destinations(queues, topics []string) *queueside.Refusal {
	for _, queue := range queues {
		if refusal := r.g.mayPut(r.principal, queue); refusal != nil {
			return refusal
		}
	}
	for _, topic := range topics {
		if refusal := r.g.mayPublish(r.principal, topic); refusal != nil {
			return refusal
		}
	}
	for _, queue := range queues {
		if refusal := r.queue(queue); refusal != nil {
			return refusal
		}
	}
	for _, topic := range topics {
		r.topic(topic)
	}
	return nil
}

func (g *Gateway) mayPut(principal *access.Principal, queue string) *queueside.Refusal {
	if principal.May(access.Put, queue) {
		return nil
	}
	return queueside.Refuse(queueside.PutNotAllowed, "You may not put to %s. Ask for the put right.", queue)
}

func (g *Gateway) mayPublish(principal *access.Principal, topic string) *queueside.Refusal {
	if g.Prefix.Classify(topic).Kind != wire.Ordinary {
		return queueside.Refuse(queueside.PublishNotAllowed, "That topic is the gateway's own. Use another.")
	}
	if principal.May(access.Publish, topic) {
		return nil
	}
	return queueside.Refuse(queueside.PublishNotAllowed, "You may not publish to %s. Ask for the publish right.", topic)
}

func mayCall(principal *access.Principal, service string) *queueside.Refusal {
	if principal.May(access.Call, service) {
		return nil
	}
	return queueside.Refuse(queueside.CallNotAllowed, "You may not call %s. Ask for the call right.", service)
}

// Allowed returns the check of a user's rights that a commit makes again.
func (g *Gateway) Allowed(principal *access.Principal) func(engine.Target) *queueside.Refusal {
	return func(target engine.Target) *queueside.Refusal {
		switch target.Kind {
		case engine.Queue, engine.RemoteQueue:
			return g.mayPut(principal, target.Name)
		case engine.Topic, engine.RemoteTopic:
			return g.mayPublish(principal, target.Name)
		case engine.Call:
			return mayCall(principal, target.Name)
		default:
			return nil // It follows from another target.
		}
	}
}

func (g *Gateway) checkExists(queue string) *queueside.Refusal {
	if _, _, ok := g.Config.Queue(queue); !ok || !queueside.ValidQueueName(queue) {
		return queueside.Refuse(queueside.NoSuchQueue, "There is no queue %s. Check the name, or add it to the config.", queue)
	}
	return nil
}

// CheckGet is the one access check for consuming, at every door.
func (g *Gateway) CheckGet(principal *access.Principal, queue string) *queueside.Refusal {
	if !principal.May(access.Get, queue) {
		return queueside.Refuse(queueside.GetNotAllowed, "You may not get from %s. Ask for the get right.", queue)
	}
	if remote, ok := g.Config.QueueRemote(queue); ok {
		return queueside.Refuse(queueside.Unsupported, "Queue %s is on the remote %s. Pull it into a local queue.", queue, remote)
	}
	return g.checkExists(queue)
}

func (r *resolver) queue(name string) *queueside.Refusal {
	if remote, ok := r.g.Config.QueueRemote(name); ok && queueside.ValidQueueName(name) {
		r.remote(engine.RemoteQueue, name, remote)
		return nil
	}
	r.targets = append(r.targets, engine.Target{Kind: engine.Queue, Name: name})
	return r.g.checkExists(name)
}

func (r *resolver) topic(name string) {
	r.g.bindings.match(name, func(queue string) {
		// One operation puts one copy on a queue, however many ways lead there.
		for _, earlier := range r.targets[r.first:] {
			if earlier.Name == queue && (earlier.Kind == engine.Queue || earlier.Kind == engine.Bound) {
				return
			}
		}
		r.targets = append(r.targets, engine.Target{Kind: engine.Bound, Name: queue, Via: name})
	})
	r.targets = append(r.targets, engine.Target{Kind: engine.Topic, Name: name})
	if remote, ok := r.g.Config.TopicRemote(name); ok {
		r.remote(engine.RemoteTopic, name, remote)
	}
}

func (r *resolver) remote(kind engine.TargetKind, name, remote string) {
	direct := r.direct && r.g.Config.Remotes[remote].Mode == configs.Direct
	r.awaitsVerdict = r.awaitsVerdict || direct
	r.targets = append(r.targets, engine.Target{Kind: kind, Name: name, Via: remote, Direct: direct})
}

func (r *resolver) group(name string) *queueside.Refusal {
	group := r.g.Config.Groups[name]
	if group == nil {
		return queueside.Refuse(queueside.NoSuchGroup, "There is no group %s. Check the name, or add it to the config.", name)
	}
	if len(group.Queues)+len(group.Topics) == 0 {
		// No member's right guards this group, so its own name stands in.
		if refusal := r.g.mayPut(r.principal, name); refusal != nil {
			return refusal
		}
	}
	refusal := r.destinations(group.Queues, group.Topics)
	if group.UDP != "" {
		r.targets = append(r.targets, engine.Target{Kind: engine.Datagram, Name: group.UDP, Via: name})
	}
	return refusal
}

func (r *resolver) service(name string) *queueside.Refusal {
	if refusal := mayCall(r.principal, name); refusal != nil {
		return refusal
	}
	if r.g.Config.Services[name] == nil {
		return queueside.Refuse(queueside.NoSuchService, "There is no service %s. Check the name, or add it to the config.", name)
	}
	r.targets = append(r.targets, engine.Target{Kind: engine.Call, Name: name})
	return nil
}
