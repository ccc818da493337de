package main

type bridgePart struct{}

func (s *server) addBridge() error { return nil }
