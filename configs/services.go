package configs

import (
	"net/http"
	"slices"
	"strings"
	"time"
)

// The ways that calls and answers are told apart on a TCP connection.
const (
	// FramingLines ends each with a line feed.
	FramingLines = "lines"
	// FramingLength starts each with its length, big-endian.
	FramingLength = "length"
	// FramingClose gives each call a connection, and ends each with its close.
	FramingClose = "close"
)

// Service is a plain UDP, TCP or HTTP server that devices may call.
type Service struct {
	// URL is udp://host:port, tcp://host:port or an http(s) URL.
	URL string `yaml:"url" config:"url"`
	// TLS is used when the URL asks for it.
	TLS ClientTLS `yaml:"tls"`

	// Framing and LengthBytes are for TCP, and Method for HTTP.
	Framing     string `yaml:"framing"`
	LengthBytes int    `yaml:"length_bytes"`
	Method      string `yaml:"method"`

	// Timeout bounds one try, and RetryFor all tries, of a call.
	Timeout  time.Duration `yaml:"timeout"`
	RetryFor time.Duration `yaml:"retry_for"`
	// Idle ends an instance that has neither called nor asked for that long.
	Idle      time.Duration `yaml:"idle"`
	MaxAnswer Size          `yaml:"max_answer"`
}

func (s *Service) setDefaults() {
	*s = Service{
		Framing: FramingLines, LengthBytes: 4, Method: http.MethodPost,
		Timeout: time.Minute, RetryFor: time.Minute, Idle: 24 * time.Hour, MaxAnswer: MiB,
	}
}

func (s *Service) check(_ *Config, at *spot) {
	checkName(at, at.name)
	u := checkServerURL(at.key("url"), s.URL, "udp", "tcp", "http", "https")
	if u != nil && (u.Scheme == "udp" || u.Scheme == "tcp") && u.Port() == "" {
		at.key("url").fail("names no port; write it like %s://127.0.0.1:1234", u.Scheme)
	}
	s.Framing, s.Method = strings.ToLower(s.Framing), strings.ToUpper(s.Method)
	if !slices.Contains([]string{FramingLines, FramingLength, FramingClose}, s.Framing) {
		at.key("framing").fail("must be %s, %s or %s", FramingLines, FramingLength, FramingClose)
	}
	if s.LengthBytes != 2 && s.LengthBytes != 4 {
		at.key("length_bytes").fail("must be 2 or 4")
	}
	if !slices.Contains([]string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodGet, http.MethodDelete}, s.Method) {
		at.key("method").fail("must be POST, PUT, PATCH, GET or DELETE")
	}
	checkPositive(at.key("timeout"), int64(s.Timeout))
	checkPositive(at.key("idle"), int64(s.Idle))
	checkPositive(at.key("max_answer"), int64(s.MaxAnswer))
}
