package gateway

import (
	"log/slog"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// Observer sees what the gateway does, for metrics and traces. Its methods must
// be quick, and copy what they keep. A request's payload may hold a password;
// wire.Redact removes it.
type Observer interface {
	// Answered and Notified run on the writer, before the group is durable.
	Answered(tx *manager.Tx, request *Request, reply *wire.Reply)
	Notified(tx *manager.Tx, notice *Notice)
	// Refused runs on any goroutine.
	Refused(refused Refused)
}

// Observe adds an observer, before the manager starts.
func (g *Gateway) Observe(observer Observer) { g.observers = append(g.observers, observer) }

// Refused is a refusal that no reply explains: of a login, a subscription or an
// ordinary publish.
type Refused struct {
	User, Client, Address string
	// What was refused, such as "subscription to a/#".
	What    string
	Refusal *queueside.Refusal
}

// Refused logs a refusal with its remedy. Any goroutine may call it.
func (g *Gateway) Refused(refused Refused) {
	for _, observer := range g.observers {
		observer.Refused(refused)
	}
	g.refusals.write(refused)
}

// refusalLog keeps one device in a loop from flooding the log.
type refusalLog struct {
	log     *slog.Logger
	limiter *rate.Limiter
	skipped atomic.Int64
}

func newRefusalLog(log *slog.Logger) *refusalLog {
	const perSecond, burst = 20, 200
	return &refusalLog{log: log, limiter: rate.NewLimiter(perSecond, burst)}
}

func (l *refusalLog) write(r Refused) {
	if !l.limiter.Allow() {
		l.skipped.Add(1)
		return
	}
	if skipped := l.skipped.Swap(0); skipped > 0 {
		l.log.Warn("refusals came too fast to log", "skipped", skipped)
	}
	l.log.Warn("refused", "what", r.What, "user", r.User, "client", r.Client, "address", r.Address,
		"code", r.Refusal.Code, "remedy", r.Refusal.Reason)
}
