// Package admin is the door for operators and back ends: the HTTP API, the web
// console and the metrics.
package admin

import (
	"context"
	"net/http"
	"net/http/pprof"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/txgate/txgate/gateway"
	"github.com/txgate/txgate/queueside/forward"
	"github.com/txgate/txgate/queueside/manager"
)

// Options are the parts that the door reports on, beside the gateway.
type Options struct {
	Version string
	// Store names the store, without any password.
	Store   string
	Broker  Broker
	Remotes *forward.Forwarder
	// Bridge is nil without an existing broker.
	Bridge func(tx *manager.Tx) Bridge
	// Origins take dead letters back to internal queues, by the queue's kind.
	Origins map[string]Origin
}

// Door serves the routes.
type Door struct {
	Options
	g       *gateway.Gateway
	started time.Time

	deadLetterQueues map[string]bool

	observer *observer
	history  history
	probes   singleflight.Group
	// reading bounds the memory of large commands.
	reading *semaphore.Weighted

	stopSampling context.CancelFunc
	sampled      chan struct{}
}

// New returns the door of a gateway whose manager has not been started.
func New(g *gateway.Gateway, options Options) *Door {
	d := &Door{
		Options: options, g: g, started: time.Now(), observer: newObserver(), deadLetterQueues: deadLetterQueues(g.Config),
		reading: semaphore.NewWeighted(max(readingBytes, int64(g.Config.Limits.Packet))),
	}
	g.Observe(d.observer)
	g.Engine.OnEnding(d.observer.ended)
	return d
}

// Mount adds the routes.
func (d *Door) Mount(mux *http.ServeMux) {
	routes := d.routes()
	for _, r := range routes {
		mux.Handle(r.method+" "+r.path, d.guarded(r.need, r.serve))
	}
	mux.Handle("/api/", d.guarded(needAdmin, func(c *call) error { return noRoute(c, routes) }))
	mux.Handle("GET /{$}", d.guarded(needAdminByLink, serveConsole))
	mux.Handle("GET /console/", d.guarded(needAdmin, serveConsole))
	mux.HandleFunc("GET /healthz", serveAlive)
	mux.HandleFunc("GET /readyz", d.serveReady)
	for pattern, handler := range map[string]http.HandlerFunc{
		"GET /metrics":             d.metrics().ServeHTTP,
		"GET /debug/pprof/":        pprof.Index,
		"GET /debug/pprof/profile": pprof.Profile,
		"GET /debug/pprof/trace":   pprof.Trace,
	} {
		mux.Handle(pattern, d.guarded(needAdmin, func(c *call) error { handler(c.w, c.Request); return nil }))
	}
}

// Start begins to keep the history, once the manager runs.
func (d *Door) Start(context.Context) error {
	var ctx context.Context
	ctx, d.stopSampling = context.WithCancel(context.Background())
	d.sampled = make(chan struct{})
	go func() {
		defer close(d.sampled)
		d.keepHistory(ctx)
	}()
	return nil
}

// Stop undoes Start.
func (d *Door) Stop() {
	d.stopSampling()
	<-d.sampled
}

// readTime bounds the wait for one job that only reads.
const readTime = 10 * time.Second

// read runs a job that changes nothing. After an error it may yet run, so what
// it sets must then be left alone.
func (d *Door) read(ctx context.Context, job func(tx *manager.Tx)) error {
	ctx, cancel := context.WithTimeout(ctx, readTime)
	defer cancel()
	return d.g.Manager.Do(ctx, job)
}

// change runs a job to its end even if the caller leaves, so that it is logged.
func (d *Door) change(ctx context.Context, job func(tx *manager.Tx)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return d.g.Manager.Do(context.WithoutCancel(ctx), job)
}

// logAction records what an admin did, or tried.
func (d *Door) logAction(c *call, action string, err error, details ...any) {
	log := d.g.Log.With("action", action, "admin", c.sender.Principal.Name(), "address", c.RemoteAddr)
	if err != nil {
		log = log.With("error", err)
	}
	log.Info("admin action", details...)
}
