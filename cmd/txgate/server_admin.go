package main

import "github.com/txgate/txgate/gateway/admin"

func (s *server) addAdmin() error {
	admin.New(s.gateway).Mount(s.routes)
	return nil
}
