package configs

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

// MQTT says how devices reach the gateway.
type MQTT struct {
	// Listen are the listeners of the embedded broker.
	Listen []Listener `yaml:"listen"`
	// Prefix is the root of the command, response and queue topics.
	Prefix string `yaml:"prefix"`
	// Origins are the other sites whose pages may open a WebSocket, as
	// scheme://host[:port] or host[:port], where * matches any run of characters.
	Origins []string `yaml:"origins"`
	// Broker is an existing broker to work beside.
	Broker *Broker `yaml:"broker"`
}

func (m *MQTT) setDefaults() { m.Prefix = "/proxy" }

func (m *MQTT) check(c *Config, at *spot) {
	m.Prefix = strings.TrimRight(m.Prefix, "/")
	if !validTopic(m.Prefix) || strings.HasPrefix(m.Prefix, "$") {
		at.key("prefix").fail("%q cannot start a topic; write it like /proxy, without +, # or a leading $", m.Prefix)
	}
	taken := map[string]bool{c.HTTP.Listen: true}
	for i, l := range m.Listen {
		here := at.key("listen").item(i)
		if l.Secure() && c.TLS == nil {
			here.fail("%s needs a certificate; add tls: {cert: FILE, key: FILE}", l)
		}
		if taken[l.Address] && !strings.HasSuffix(l.Address, ":0") {
			here.fail("%s is also the address of another listener; give each its own port", l.Address)
		}
		taken[l.Address] = true
		c.checkExposure(here, l.Address)
	}
	for i, origin := range m.Origins {
		m.Origins[i] = strings.ToLower(strings.TrimSuffix(origin, "/"))
		if host := m.Origins[i][strings.LastIndex(m.Origins[i], "//")+1:]; strings.ContainsAny(strings.TrimPrefix(host, "/"), "/@? ") || host == "" {
			at.key("origins").item(i).fail("is not an origin; write it like https://app.example, without a path")
		}
	}
}

// Listener is one address of the embedded broker.
type Listener struct {
	// Scheme is tcp, tls, ws or wss.
	Scheme string
	// Address is host:port; port 0 picks a free one.
	Address string
	// Path is the URL path of a WebSocket listener, or "" for any.
	Path string
}

var defaultListener = Listener{Scheme: "tcp", Address: "127.0.0.1:1883"}

var (
	schemeAliases = map[string]string{"mqtt": "tcp", "mqtts": "tls", "ssl": "tls"}
	listenerPorts = map[string]string{"tcp": "1883", "tls": "8883", "ws": "80", "wss": "443"}
)

// UnmarshalText reads a listener such as tcp://127.0.0.1:1883.
func (l *Listener) UnmarshalText(text []byte) error {
	address := string(text)
	if !strings.Contains(address, "://") {
		address = "tcp://" + address
	}
	u, err := url.Parse(address)
	if err != nil || strings.ContainsAny(address, "@?#") {
		return errors.New("is not a listener; write it like tcp://127.0.0.1:1883, with no login or query")
	}
	l.Scheme = u.Scheme
	if alias, ok := schemeAliases[l.Scheme]; ok {
		l.Scheme = alias
	}
	port, known := listenerPorts[l.Scheme]
	if !known {
		return fmt.Errorf("unknown scheme %q; use tcp, tls, ws or wss", u.Scheme)
	}
	if l.Address = u.Host; u.Port() == "" {
		if _, err := strconv.Atoi(u.Host); err == nil || u.Host == "" {
			return errors.New("names no host; write it like tcp://127.0.0.1:1883")
		}
		l.Address = net.JoinHostPort(u.Hostname(), port)
	}
	if l.Path = strings.TrimSuffix(u.Path, "/"); l.Path != "" && !l.WebSocket() {
		return fmt.Errorf("only ws and wss listeners have a path; remove %q", u.Path)
	}
	return validAddress(l.Address)
}

// Secure reports whether the listener speaks TLS.
func (l Listener) Secure() bool { return l.Scheme == "tls" || l.Scheme == "wss" }

// WebSocket reports whether the listener speaks WebSocket.
func (l Listener) WebSocket() bool { return l.Scheme == "ws" || l.Scheme == "wss" }

func (l Listener) String() string { return l.Scheme + "://" + l.Address + l.Path }

// HTTP is the listener of the console, the API, SOAP, metrics and health checks.
type HTTP struct {
	// Listen is host:port, or "" for no listener.
	Listen string `yaml:"listen"`
	// TLS serves HTTPS with the certificate of the tls section.
	TLS bool `yaml:"tls"`
}

func (h *HTTP) check(c *Config, at *spot) {
	if !at.given {
		return
	}
	listen, secure := at.key("listen"), at.key("tls")
	if h.Listen == "" {
		listen.fail("is missing; write it like 127.0.0.1:8080, or remove the http section")
		return
	}
	scheme, address, hasScheme := strings.Cut(strings.ToLower(h.Listen), "://")
	switch {
	case !hasScheme:
		// Passwords do not cross a network in the clear when there is a certificate to hand.
		h.TLS = h.TLS || !secure.given && c.TLS != nil && !Loopback(h.Listen)
	case scheme != "http" && scheme != "https", secure.given && h.TLS != (scheme == "https"):
		listen.fail("the scheme does not fit; write host:port, and set http.tls to true or false")
		return
	default:
		h.Listen, h.TLS = strings.TrimSuffix(address, "/"), scheme == "https"
	}
	if err := validAddress(h.Listen); err != nil {
		listen.fail("%v", err)
		return
	}
	if h.TLS && c.TLS == nil {
		secure.fail("HTTPS needs a certificate; add tls: {cert: FILE, key: FILE}")
	}
	c.checkExposure(listen, h.Listen)
}

// checkExposure refuses a listener that other machines reach while nobody is defined.
func (c *Config) checkExposure(at *spot, address string) {
	if !Loopback(address) && len(c.Users) == 0 && c.PasswordFile == nil {
		at.fail("%s is not on loopback, so other machines can reach it, and there are no users; "+
			"add users or a password_file, or listen on 127.0.0.1", address)
	}
}

// Loopback reports whether only this machine can reach host:port.
func Loopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

func validAddress(address string) error {
	host, port, err := net.SplitHostPort(address)
	if err != nil || strings.ContainsAny(host, "@/ ") {
		return errors.New("is not host:port; write it like 127.0.0.1:8080 or [::1]:8080")
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return errors.New("has a bad port; use a number from 0 to 65535")
	}
	return nil
}
