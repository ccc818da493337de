package main

func (s *server) addCalls() error { return nil }
