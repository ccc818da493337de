package main

func (s *server) addBackups() error { return nil }
