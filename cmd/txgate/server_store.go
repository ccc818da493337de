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
