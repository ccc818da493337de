package main

import (
	"context"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside/embedded"
	"github.com/txgate/txgate/queueside/postgres"
)

func (s *server) openStore(ctx context.Context) (err error) {
	limit := int64(s.config.Limits.Store)
	if s.config.Store != "" {
		s.storeName = configs.RedactURL(s.config.Store)
		s.store, err = postgres.Open(ctx, s.config.Store, postgres.Options{MaxSize: limit, Log: s.log})
		return err
	}
	s.storeName = s.config.Data
	s.store, err = embedded.Open(s.config.Data, embedded.Options{MaxSize: limit, Log: s.log})
	return err
}

// addBackEnds serves the SQL functions of a PostgreSQL store.
func (s *server) addBackEnds() error {
	store, shared := s.store.(*postgres.Store)
	if !shared {
		return nil
	}
	backEnds, err := postgres.NewBackEnds(store, s.gateway.Manager, s.config)
	if err == nil {
		s.parts = append(s.parts, part{start: backEnds.Start, stop: backEnds.Stop})
	}
	return err
}
