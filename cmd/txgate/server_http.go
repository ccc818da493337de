package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/txgate/txgate/gateway"
	"github.com/txgate/txgate/queueside"
)

// addHTTP serves the routes that other parts have added.
func (s *server) addHTTP() error {
	if s.config.HTTP.Listen == "" {
		return nil
	}
	requests, cancel := context.WithCancel(context.Background())
	web := &http.Server{
		Handler: s.routes, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		BaseContext: func(net.Listener) context.Context { return requests },
		ConnState:   s.limitHTTPConnections(),
		ErrorLog:    slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
	}
	s.parts = append(s.parts, part{
		start: func(context.Context) error {
			listener, err := net.Listen("tcp", s.config.HTTP.Listen)
			if err != nil {
				return fmt.Errorf("cannot listen for HTTP: %w; stop what uses that address, or set http.listen", err)
			}
			s.httpAddress = listener.Addr().String()
			if s.config.HTTP.TLS {
				listener = tls.NewListener(listener, s.certificates.ServerConfig())
			}
			go func() {
				if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
					s.log.Error("the HTTP listener failed", "error", err)
				}
			}()
			return nil
		},
		stop: func() {
			cancel()
			ctx, done := context.WithTimeout(context.Background(), 2*time.Second)
			defer done()
			if web.Shutdown(ctx) != nil {
				_ = web.Close() // Only stuck clients are left.
			}
		},
	})
	return nil
}

// limitHTTPConnections hangs up on those past the limit, which would otherwise
// take the descriptors that devices and the store need.
func (s *server) limitHTTPConnections() func(net.Conn, http.ConnState) {
	var open atomic.Int64
	limit := s.config.Limits.HTTPConnections
	return func(conn net.Conn, state http.ConnState) {
		if state == http.StateClosed || state == http.StateHijacked {
			open.Add(-1)
		} else if state == http.StateNew && open.Add(1) > int64(limit) {
			s.gateway.Refused(gateway.Refused{
				Address: conn.RemoteAddr().String(), What: "HTTP connection",
				Refusal: queueside.Refuse(queueside.LimitExceeded, "%d are open. Try again, or raise limits.http_connections.", limit),
			})
			_ = conn.Close()
		}
	}
}
