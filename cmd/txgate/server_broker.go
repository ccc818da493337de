package main

type brokerPart struct{}

func (s *server) addBroker() error { return nil }
