// Package admin is the door for operators and back ends: the HTTP API, the web
// console and the metrics.
package admin

import (
	"net/http"
	"net/http/pprof"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/txgate/txgate/gateway"
)

// Door serves the routes.
type Door struct {
	g *gateway.Gateway
}

// New returns the door of a gateway whose manager has not been started.
func New(g *gateway.Gateway) *Door { return &Door{g: g} }

// Mount adds the routes.
func (d *Door) Mount(mux *http.ServeMux) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	for pattern, handler := range map[string]http.HandlerFunc{
		"GET /metrics":             promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP,
		"GET /debug/pprof/":        pprof.Index,
		"GET /debug/pprof/profile": pprof.Profile,
		"GET /debug/pprof/trace":   pprof.Trace,
	} {
		mux.Handle(pattern, d.guarded(needAdmin, func(c *call) error { handler(c.w, c.Request); return nil }))
	}
}
