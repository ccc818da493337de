package admin

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/time/rate"

	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// TraceEvent is a command and its reply, each as one short line. A reply that
// came unasked has no command.
type TraceEvent struct {
	At      time.Time      `json:"at"`
	User    string         `json:"user"`
	Client  string         `json:"client"`
	Address string         `json:"address,omitzero"`
	Door    string         `json:"door,omitzero" enum:"mqtt,bridge,http,queue"`
	Command string         `json:"command,omitzero"`
	Reply   string         `json:"reply"`
	Code    queueside.Code `json:"code,omitzero"`
	Skipped int64          `json:"skipped,omitzero" doc:"Events that were left out before this one, as they came too fast."`
}

const (
	eventStream = "text/event-stream"
	mostTracers = 16
	// These bound what a trace costs the writer, however busy it is.
	tracedPerSecond, tracedAtOnce = 200, 500
	tracedBytes                   = 1024
	// keepAliveEvery is also how soon a quiet trace ends for a user who is no longer admin.
	keepAliveEvery = 15 * time.Second
)

// happening is an event whose texts are still raw, and may hold a password.
type happening struct {
	TraceEvent
	levels         string
	payload, reply []byte
}

type traceQuery struct {
	Client string `query:"client" doc:"The client's name. Without it, all."`
	User   string `query:"user"`
}

type tracer struct {
	traceQuery
	events  chan *happening
	limiter *rate.Limiter
	skipped atomic.Int64
}

// tracers is a list that the writer reads without a lock. It is nil when empty.
type tracers struct {
	mu   sync.Mutex
	list atomic.Pointer[[]*tracer]
}

func (all *tracers) edit(change func([]*tracer) []*tracer) {
	all.mu.Lock()
	defer all.mu.Unlock()
	var list []*tracer
	if old := all.list.Load(); old != nil {
		list = slices.Clone(*old)
	}
	if list = change(list); len(list) == 0 {
		all.list.Store(nil)
	} else {
		all.list.Store(&list)
	}
}

// offer gives a copy to each tracer that wants it, once the group, if any, is durable.
func offer(tracing []*tracer, tx *manager.Tx, h *happening, reply *wire.Reply) {
	for _, t := range tracing {
		if t.Client != "" && t.Client != h.Client || t.User != "" && t.User != h.User {
			continue
		}
		if !t.limiter.Allow() {
			t.skipped.Add(1)
			continue
		}
		kept := h.keep(reply)
		send := func(err error) {
			if err == nil {
				t.send(kept)
			}
		}
		if tx == nil {
			send(nil)
		} else {
			tx.After(send)
		}
	}
}

func (h *happening) keep(reply *wire.Reply) *happening {
	short := *reply
	short.Body = first(short.Body, tracedBytes)
	clone := func(text string) string { return strings.Clone(text[:min(len(text), tracedBytes)]) }
	kept := &happening{levels: clone(h.levels), payload: slices.Clone(first(h.payload, tracedBytes)), reply: short.Append(nil)}
	kept.TraceEvent = TraceEvent{
		At: time.Now(), User: clone(h.User), Client: clone(h.Client), Address: clone(h.Address), Door: clone(h.Door), Command: clone(h.Command),
	}
	if reply.Refusal != nil {
		kept.Code = reply.Refusal.Code
	}
	return kept
}

func (t *tracer) send(h *happening) {
	h.Skipped = t.skipped.Swap(0)
	select {
	case t.events <- h:
	default:
		t.skipped.Add(h.Skipped + 1)
	}
}

func (h *happening) redacted() TraceEvent {
	event := h.TraceEvent
	event.At, event.Reply = printable(event.At), wire.Redact("", h.reply)
	if event.Command == "" {
		event.Command = wire.Redact(h.levels, h.payload)
	}
	return event
}

func (d *Door) trace(c *call, in traceQuery) error {
	t := &tracer{traceQuery: in, events: make(chan *happening, tracedAtOnce), limiter: rate.NewLimiter(tracedPerSecond, tracedAtOnce)}
	all, added := &d.observer.tracers, false
	all.edit(func(list []*tracer) []*tracer {
		if added = len(list) < mostTracers; added {
			return append(list, t)
		}
		return list
	})
	if !added {
		return problemf(http.StatusTooManyRequests, "%d traces are running. Stop one.", mostTracers)
	}
	defer all.edit(func(list []*tracer) []*tracer {
		return slices.DeleteFunc(list, func(other *tracer) bool { return other == t })
	})
	d.logAction(c, "trace", nil, "user", in.User, "client", in.Client)

	c.w.Header().Set("Content-Type", eventStream)
	c.w.Header().Set("X-Accel-Buffering", "no") // for nginx
	stream := http.NewResponseController(c.w)
	keepAlive := time.NewTicker(keepAliveEvery)
	defer keepAlive.Stop()
	for line := ": tracing"; c.sender.Principal.Admin(); {
		_ = stream.SetWriteDeadline(time.Now().Add(transferTime))
		if _, err := fmt.Fprintf(c.w, "%s\n\n", line); err != nil || len(t.events) == 0 && stream.Flush() != nil {
			break
		}
		select {
		case h := <-t.events:
			text, _ := json.Marshal(h.redacted(), jsonOptions) // Our own types always encode.
			line = "data: " + string(text)
		case <-keepAlive.C:
			line = ": tracing"
		case <-c.Context().Done():
			return nil
		}
	}
	return nil
}
