package main

import (
	"fmt"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside/activemq"
	"github.com/txgate/txgate/queueside/forward"
	"github.com/txgate/txgate/queueside/rabbitmq"
)

type remotesPart struct {
	// remotes is never nil, even if the config has none.
	remotes *forward.Forwarder
}

func (s *server) addRemotes() error {
	g := s.gateway
	s.remotes = forward.New(forward.Options{Manager: g.Manager, Log: s.log, Resolve: g.Engine.Resolve, CheckSize: g.CheckSize})
	s.addStation()
	for name, settings := range s.config.Remotes {
		driver, err := s.remoteDriver(name, settings)
		if err != nil {
			return fmt.Errorf("remote %s: %w", name, err)
		}
		s.remotes.Add(name, settings, driver)
		g.Remotes = s.remotes
	}
	s.parts = append(s.parts, part{stop: s.remotes.Stop})
	return nil
}

func (s *server) remoteDriver(name string, settings *configs.Remote) (forward.Driver, error) {
	switch settings.Scheme() {
	case "amqp", "amqps":
		return rabbitmq.New(name, settings)
	case "stomp", "stomps":
		return activemq.New(name, settings)
	default:
		return s.station.Driver(name, settings), nil
	}
}
