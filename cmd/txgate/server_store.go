package main

import (
	"context"

	"github.com/txgate/txgate/queueside/embedded"
)

func (s *server) openStore(_ context.Context) (err error) {
	s.storeName = s.config.Data
	s.store, err = embedded.Open(s.config.Data, embedded.Options{MaxSize: int64(s.config.Limits.Store), Log: s.log})
	return err
}
