// Package gateway takes a command in and gives a reply out, for every door.
//
// A command has two halves. Prepare runs on the door's goroutine: it parses, logs
// in, checks rights and finds the targets. Run runs on the queue manager's
// writer, and hands the reply to the door, which holds it until the sync.
package gateway

import (
	"context"
	"log/slog"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn/engine"
)

// Remotes are the queue managers that txgate does not own.
type Remotes interface {
	// Check asks a direct remote whether it would take a message. It may block,
	// but fails quickly while the remote is down. It is called concurrently.
	Check(ctx context.Context, remote string, login queueside.Login, to queueside.Destination, msg *queueside.Message) *queueside.Refusal
	// Greet passes on a login that succeeded, for a remote that acts as the
	// user. It does not block.
	Greet(login queueside.Login)
	// Knows refuses a user whose password such a remote needs, if Greet has not
	// passed it on. It does not block.
	Knows(remote, user string) *queueside.Refusal
}

// Instances are the application instances that make calls.
type Instances interface {
	// Touch notes that the instance, named by its queue, has asked for answers.
	Touch(tx *manager.Tx, instance string)
	// Close ends the instance, if it exists.
	Close(tx *manager.Tx, instance string)
}

// Gateway runs commands. Its exported fields are the parts that doors share.
// Remotes, Instances and Transferred are set, if at all, before the manager starts.
type Gateway struct {
	Config    *configs.Config
	Authority *access.Authority
	Manager   *manager.Manager
	Engine    *engine.Engine
	Prefix    wire.Prefix
	Log       *slog.Logger

	Remotes   Remotes
	Instances Instances
	// Transferred returns the sender of a message from another gateway, or nil.
	Transferred func(msg *queueside.Message) *access.Principal

	bindings  *bindings
	datagrams *datagrams
	observers []Observer
	refusals  *refusalLog
	notices   [doors]func(*manager.Tx, *Notice)

	// Only the writer touches the rest.
	waiting        waitingRoom
	queuedCommands uint64
	// reply is reused for each answer.
	reply wire.Reply
}

// New returns a gateway on a manager that has not been started.
func New(config *configs.Config, authority *access.Authority, m *manager.Manager, log *slog.Logger) *Gateway {
	g := &Gateway{
		Config: config, Authority: authority, Manager: m, Engine: engine.New(m, config.Limits),
		Prefix: wire.NewPrefix(config.MQTT.Prefix), Log: log,
		bindings: newBindings(config.Queues), datagrams: &datagrams{log: log}, refusals: newRefusalLog(log),
	}
	g.waiting.clear()
	g.Engine.Attach(engine.Datagram, g.datagrams)
	g.Engine.OnEnding(g.ended)
	g.Engine.OnChange(g.recheck)
	m.OnReset(g.waiting.clear)
	g.serveCommandQueues()
	g.serveVerdicts()
	return g
}

// Login is how every door logs a user in. Its errors are those of Authority.Login.
func (g *Gateway) Login(ctx context.Context, credentials access.Credentials) (*access.Principal, error) {
	principal, err := g.Authority.Login(ctx, credentials)
	if err == nil && g.Remotes != nil && credentials.CertName == "" && credentials.Password != "" {
		g.Remotes.Greet(queueside.Login{User: principal.Name(), Password: credentials.Password})
	}
	return principal, err
}

// Close sends the datagrams that are left. Call it after closing the manager.
func (g *Gateway) Close() { g.datagrams.close() }
