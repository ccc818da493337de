package main

import "github.com/txgate/txgate/mqttside/bridge"

type bridgePart struct {
	// bridge is nil without mqtt.broker.
	bridge *bridge.Bridge
}

func (s *server) addBridge() error {
	if s.config.MQTT.Broker != nil {
		s.bridge = bridge.New(s.gateway)
		s.parts = append(s.parts, part{start: s.bridge.Start, stop: s.bridge.Stop})
	}
	return nil
}
