package configs

import (
	"net/url"
	"slices"
	"strings"
	"time"
)

// SOAP holds the settings of the SOAP door.
type SOAP struct {
	// URL is where others reach this door. Without it, a request's own Host serves.
	URL string `yaml:"url" config:"url"`
	// Allow lists the URLs that the gateway may contact when a message names them,
	// each with the paths below it.
	Allow []string `yaml:"allow" config:"url"`
	// TLS is for the connections that the door makes.
	TLS ClientTLS `yaml:"tls"`
	// PlainLogins takes passwords from other machines without TLS, as behind a proxy.
	PlainLogins bool `yaml:"plain_logins"`

	// MaxDocument bounds a request, and the items of a reply.
	MaxDocument Size `yaml:"max_document"`
	// MaxWait bounds the wait of an Accept or a Pull.
	MaxWait time.Duration `yaml:"max_wait"`
	// IdleTimeout ends an unused sequence, listener or sender's session.
	IdleTimeout time.Duration `yaml:"idle_timeout"`
	// UserRecords bounds each of a user's sequences, sessions, listeners and contexts.
	UserRecords int `yaml:"user_records"`
}

func (s *SOAP) setDefaults() {
	s.MaxDocument, s.MaxWait, s.IdleTimeout, s.UserRecords = 16*MiB, time.Minute, 30*24*time.Hour, 100_000
}

func (s *SOAP) check(_ *Config, at *spot) {
	checkPositive(at.key("max_document"), s.MaxDocument)
	checkPositive(at.key("max_wait"), s.MaxWait)
	checkPositive(at.key("idle_timeout"), s.IdleTimeout)
	checkPositive(at.key("user_records"), s.UserRecords)
	if s.URL != "" {
		if u := checkServerURL(at.key("url"), s.URL, "https", "http"); u != nil && u.User != nil {
			at.key("url").fail("is shown to every client; remove its user and password")
		}
	}
	for i, address := range s.Allow {
		checkServerURL(at.key("allow").item(i), address, "https", "http")
	}
}

// Allowed returns the URL to post to for an address that a message named, with
// the login of the entry that allows it. It reports false if none does.
func (s *SOAP) Allowed(address string) (target string, ok bool) {
	u, err := url.Parse(address)
	// Servers differ in what they make of these, so each could lead out of a path.
	leadsOut := func(segment string) bool {
		return strings.HasPrefix(segment, "..") || strings.ContainsAny(segment, `\%`)
	}
	if err != nil || u.User != nil || slices.ContainsFunc(strings.Split(u.Path, "/"), leadsOut) {
		return "", false
	}
	for _, entry := range s.Allow {
		allowed, err := url.Parse(entry)
		if err == nil && origin(allowed) == origin(u) && strings.HasPrefix(u.EscapedPath()+"/", strings.TrimSuffix(allowed.EscapedPath(), "/")+"/") {
			u.User = allowed.User
			return u.String(), true
		}
	}
	return "", false
}

func origin(u *url.URL) string {
	usual := ":80"
	if u.Scheme == "https" {
		usual = ":443"
	}
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), usual)
}

// QueueSOAP holds the settings of a queue that only the SOAP door uses.
type QueueSOAP struct {
	// Wakeup is the URL that is told when messages wait and nobody is consuming.
	Wakeup string `yaml:"wakeup" config:"url"`
}

func (q *QueueSOAP) check(_ *Config, at *spot) {
	if q.Wakeup != "" {
		checkServerURL(at.key("wakeup"), q.Wakeup, "https", "http")
	}
}
