package main

import (
	"context"
	"crypto/tls"

	"github.com/txgate/txgate/mqttside/broker"
)

type brokerPart struct{ broker *broker.Broker }

// addBroker adds the embedded broker. Without listeners it still takes publishes
// to the sessions and retained messages in the store.
func (s *server) addBroker() error {
	var tlsConfig *tls.Config
	if s.certificates != nil {
		tlsConfig = s.certificates.ServerConfig()
	}
	s.broker = broker.New(s.gateway, tlsConfig)
	s.parts = append(s.parts, part{
		start: func(ctx context.Context) (err error) {
			s.mqttAddresses, err = s.broker.Start(ctx)
			return err
		},
		reload: s.broker.Reload,
		stop:   s.broker.Stop,
	})
	return nil
}
