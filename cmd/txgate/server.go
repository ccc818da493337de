package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/gateway"
	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// server is a running gateway, with all of its parts.
type server struct {
	config  *configs.Config
	log     *slog.Logger
	store   queueside.Store
	gateway *gateway.Gateway
	// certificates is nil without a tls section.
	certificates *configs.Certificates
	// routes are those of the HTTP listener.
	routes *http.ServeMux

	parts   []part
	started int
	brokerPart
	bridgePart
	remotesPart
	transferPart

	storeName, httpAddress string
	// mqttAddresses are the URLs that the broker listens on.
	mqttAddresses []string
}

// part is something that runs beside the queue manager. It is made, and sets
// its hooks, before the manager starts; it starts after and stops before. Any
// of the functions may be nil.
type part struct {
	// start may use the context only while it runs.
	start  func(ctx context.Context) error
	reload func()
	stop   func()
}

func startServer(ctx context.Context, config *configs.Config, log *slog.Logger) (*server, error) {
	s := &server{config: config, log: log, routes: http.NewServeMux()}
	authority, err := access.New(config)
	if err == nil && config.TLS != nil {
		s.certificates, err = configs.LoadCertificates(config.TLS)
	}
	if err == nil {
		err = s.openStore(ctx)
	}
	if err != nil {
		return nil, err
	}
	queues := manager.New(s.store, manager.Options{Config: config, Log: log})
	s.gateway = gateway.New(config, authority, queues, log)

	// What takes messages away comes first, and the doors last.
	for _, add := range []func() error{s.addRemotes, s.addCalls, s.addBackEnds, s.addBroker, s.addBridge, s.addSOAP, s.addAdmin, s.addHTTP} {
		if err := add(); err != nil {
			return nil, errors.Join(err, s.store.Close())
		}
	}
	if err := queues.Start(); err != nil {
		return nil, cmp.Or(queues.Close(), err)
	}
	for _, p := range s.parts {
		if p.start != nil {
			if err := p.start(ctx); err != nil {
				return nil, errors.Join(err, s.stop())
			}
		}
		s.started++
	}
	return s, nil
}

// stop closes the doors, lets the queue manager finish, and closes the store.
func (s *server) stop() error {
	for _, p := range slices.Backward(s.parts[:s.started]) {
		if p.stop != nil {
			p.stop()
		}
	}
	err := s.gateway.Manager.Close()
	s.gateway.Close()
	return err
}

// reload takes new users, rules and certificates from the config file.
func (s *server) reload() error {
	config, err := loadConfig(s.config.File)
	if err != nil {
		return err
	}
	renews := s.certificates != nil && config.TLS != nil
	if renews {
		// Tried first, so that a fault in either leaves both as they were.
		if _, err := configs.LoadCertificates(config.TLS); err != nil {
			return err
		}
	}
	if err := s.gateway.Authority.Reload(config); err != nil {
		return err
	}
	for _, p := range s.parts {
		if p.reload != nil {
			p.reload()
		}
	}
	if renews {
		return s.certificates.Reload(config.TLS)
	}
	return nil
}
