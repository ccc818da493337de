package main

import "github.com/txgate/txgate/gateway/call"

// addCalls runs even with no services, so that stored instances still end.
func (s *server) addCalls() error {
	table, err := call.New(s.gateway)
	if err == nil {
		s.parts = append(s.parts, part{stop: table.Stop})
	}
	return err
}
