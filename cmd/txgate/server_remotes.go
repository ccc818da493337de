package main

import (
	"context"
	"fmt"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/forward"
)

type remotesPart struct {
	// remotes is never nil, even if the config has none.
	remotes *forward.Forwarder
}

func (s *server) addRemotes() error {
	g := s.gateway
	s.remotes = forward.New(forward.Options{Manager: g.Manager, Log: s.log, Resolve: g.Engine.Resolve, CheckSize: s.checkSize})
	for name, settings := range s.config.Remotes {
		driver, err := s.remoteDriver(name, settings)
		if err != nil {
			return fmt.Errorf("remote %s: %w", name, err)
		}
		if _, pulls := driver.(forward.Puller); settings.Pull != nil && !pulls {
			return fmt.Errorf("remote %s: pull works only with RabbitMQ and ActiveMQ; remove it", name)
		}
		s.remotes.Add(name, settings, driver)
		g.Remotes = bySize{s.remotes}
	}
	s.parts = append(s.parts, part{stop: s.remotes.Stop})
	return nil
}

func (s *server) remoteDriver(name string, settings *configs.Remote) (forward.Driver, error) {
	return s.soapRemote(name, settings)
}

type bySize struct{ *forward.Forwarder }

func (b bySize) Check(ctx context.Context, remote string, login queueside.Login, to queueside.Destination, size int64) *queueside.Refusal {
	return b.Forwarder.Check(ctx, remote, login, to, &queueside.Message{Blob: queueside.Blob{ID: queueside.ID{1}, Size: size}})
}

func (s *server) checkSize(msg *queueside.Message) *queueside.Refusal {
	if msg.Size() > int64(s.config.Limits.Message) || msg.HeaderSize() > wire.MaxHeaderBytes {
		return queueside.Refuse(queueside.TooLarge, "The message is over the gateway's limits.")
	}
	return nil
}
