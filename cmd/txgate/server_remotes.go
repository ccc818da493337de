package main

type remotesPart struct{}

func (s *server) addRemotes() error { return nil }
