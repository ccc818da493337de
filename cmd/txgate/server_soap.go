package main

import "github.com/txgate/txgate/gateway/soap"

// addSOAP runs even without an HTTP listener, for the timers of what is stored.
func (s *server) addSOAP() error {
	door, err := soap.New(s.gateway)
	if err != nil {
		return err
	}
	s.receiveTransfers(door)
	s.routes.Handle("POST "+soap.Path, door)
	s.routes.Handle("GET "+soap.Path, door)
	s.parts = append(s.parts, part{stop: door.Close})
	return nil
}
