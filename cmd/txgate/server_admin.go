package main

func (s *server) addAdmin() error { return nil }
