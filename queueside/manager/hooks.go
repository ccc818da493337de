package manager

import "github.com/txgate/txgate/queueside"

// hooks are registered before Start, and run on the writer in that order.
type hooks struct {
	start    []func(*Tx)
	reset    []func()
	tick     []func(*Tx)
	gone     []func(*Tx, string)
	leave    []func(*Tx, string, *queueside.Message, string)
	change   map[queueside.Space][]func(*Tx, string)
	timer    map[queueside.Space]func(*Tx, string)
	internal map[string]Rules
}

func newHooks() hooks {
	return hooks{
		change:   map[queueside.Space][]func(*Tx, string){},
		timer:    map[queueside.Space]func(*Tx, string){},
		internal: map[string]Rules{},
	}
}

// OnStart runs in the first group, and again in the first after each reset. It
// is where a part loads its records and watches its queues.
func (m *Manager) OnStart(hook func(tx *Tx)) { m.hooks.start = append(m.hooks.start, hook) }

// OnReset runs when a group fails or other gateways took this one for dead. A
// part then drops all that it cached, and every connection or request that it
// was serving. Watches are gone, and the gateway goes on under a new id.
func (m *Manager) OnReset(hook func()) { m.hooks.reset = append(m.hooks.reset, hook) }

// OnTick runs about once a second, first in the starting group. It suits Lead.
func (m *Manager) OnTick(hook func(tx *Tx)) { m.hooks.tick = append(m.hooks.tick, hook) }

// OnGatewayGone runs on one gateway, after OnStart, for each that has stopped:
// a peer on a shared store, or this gateway's own previous run.
func (m *Manager) OnGatewayGone(hook func(tx *Tx, gateway string)) {
	m.hooks.gone = append(m.hooks.gone, hook)
}

// OnChange runs at the start of a group for each key of the space that another
// gateway set or deleted. Other hooks' caches may still be stale, so it only
// reads records and updates its own; it leaves anything more to Tx.Soon.
func (m *Manager) OnChange(space queueside.Space, hook func(tx *Tx, key string)) {
	m.hooks.change[space] = append(m.hooks.change[space], hook)
}

// OnTimer names the one handler of timers whose subject is a key of the space.
func (m *Manager) OnTimer(space queueside.Space, hook func(tx *Tx, key string)) {
	m.hooks.timer[space] = hook
}

// OnLeave runs when a message with Extra fields is consumed, or is
// dead-lettered for the given reason.
func (m *Manager) OnLeave(hook func(tx *Tx, queue string, msg *queueside.Message, reason string)) {
	m.hooks.leave = append(m.hooks.leave, hook)
}

// InternalQueues sets the rules of the internal queues named kind, or kind, a
// slash and more. Without it they are FIFO, keep what expires and have no limit.
func (m *Manager) InternalQueues(kind string, rules Rules) { m.hooks.internal[kind] = rules }
