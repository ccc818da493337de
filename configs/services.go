package configs

// Service is a plain UDP, TCP or HTTP server that devices may call.
type Service struct {
	// URL is udp://host:port, tcp://host:port or an http(s) URL.
	URL string `yaml:"url" config:"url"`
	// TLS is used when the URL asks for it.
	TLS ClientTLS `yaml:"tls"`
}

func (s *Service) check(_ *Config, at *spot) {
	checkName(at, at.name)
	u := checkServerURL(at.key("url"), s.URL, "udp", "tcp", "http", "https")
	if u != nil && (u.Scheme == "udp" || u.Scheme == "tcp") && u.Port() == "" {
		at.key("url").fail("names no port; write it like %s://127.0.0.1:1234", u.Scheme)
	}
}
