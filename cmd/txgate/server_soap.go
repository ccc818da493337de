package main

func (s *server) addSOAP() error { return nil }
