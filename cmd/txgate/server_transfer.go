package main

import (
	"context"

	"github.com/txgate/txgate/gateway/soap"
	receiving "github.com/txgate/txgate/gateway/soap/transfer"
	"github.com/txgate/txgate/queueside/soap/transfer"
)

type transferPart struct{ station *transfer.Station }

// addStation runs even without a route or a remote, since any gateway may be a hub.
func (s *server) addStation() {
	s.station = transfer.NewStation(s.gateway.Manager, s.config, s.log, s.remotes)
	s.parts = append(s.parts, part{
		start: func(context.Context) error { s.station.Start(); return nil },
		stop:  s.station.Stop,
	})
}

func (s *server) receiveTransfers(door *soap.Door) { receiving.Serve(s.gateway, door, s.station) }
