package configs

import (
	"net/url"
	"slices"
	"strings"
	"time"
)

// The last acknowledgement that a gateway waits for before it deletes its copy.
const (
	AssureForward  = "forward"
	AssureTransfer = "transfer"
	AssureDelivery = "delivery"
)

// Transfer holds the settings of a remote that is another txgate.
type Transfer struct {
	// To is the address of the final gateway, if the remote's URL is a forwarder's.
	To string `yaml:"to" config:"url"`
	// Assurance is for the messages that ask for none of their own.
	Assurance string `yaml:"assurance"`
	// AckTimeout bounds the wait for each acknowledgement after the first.
	AckTimeout time.Duration `yaml:"ack_timeout"`
}

func (t *Transfer) setDefaults() { t.Assurance, t.AckTimeout = AssureTransfer, 7*24*time.Hour }

func (r *Remote) checkTransfer(at *spot) {
	if !strings.HasPrefix(r.Scheme(), "http") {
		for _, key := range []string{"to", "assurance", "ack_timeout"} {
			if at.key(key).given {
				at.key(key).fail("works only with another txgate; remove it")
			}
		}
		return
	}
	checkChoice(at.key("assurance"), &r.Assurance, AssureForward, AssureTransfer, AssureDelivery)
	checkPositive(at.key("ack_timeout"), r.AckTimeout)
	checkDoorURL(at.key("url"), r.URL)
	if r.AsUser && r.Assurance == AssureDelivery {
		at.key("assurance").fail("delivery is acknowledged to the gateway's own login; remove as_user, or use transfer")
	}
	if r.To == "" {
		return
	}
	if u := checkServerURL(at.key("to"), r.To, "https", "http"); u != nil && u.User != nil {
		at.key("to").fail("is shown to every forwarder; remove its user and password")
	}
	if r.Mode != Forward {
		at.key("to").fail("a forwarder cannot give the final gateway's verdict; set mode: forward")
	}
}

func checkDoorURL(at *spot, address string) {
	if u, err := url.Parse(address); err == nil && u.Host != "" && strings.Trim(u.Path, "/") == "" {
		at.fail("has no path; end it with /soap")
	}
}

// Route is a line of the routing table: where to pass on transfers that are
// meant for other gateways.
type Route struct {
	// To are the addresses of final gateways, in which * matches any run of characters.
	To []string `yaml:"to"`
	// URL is the next hop, with this gateway's login there.
	URL string `yaml:"url" config:"url"`
	// Users are the names and patterns of those who may send this way.
	Users []string  `yaml:"users"`
	TLS   ClientTLS `yaml:"tls"`
}

// RouteTo returns the name of the route to an address.
func (c *Config) RouteTo(address string) (route string, ok bool) {
	return firstRoute(c.addresses, address, MatchName)
}

// Admits reports whether a user may send by the route.
func (r *Route) Admits(user string) bool {
	return slices.ContainsFunc(r.Users, func(pattern string) bool { return MatchName(pattern, user) })
}

func (c *Config) indexRoutes() {
	for name, r := range c.Routes {
		for _, pattern := range r.To {
			c.addresses = append(c.addresses, route{pattern, name})
		}
	}
	sortRoutes(c.addresses, "*")
}

func (r *Route) check(c *Config, at *spot) {
	checkName(at, at.name)
	if checkServerURL(at.key("url"), r.URL, "https", "http") != nil {
		checkDoorURL(at.key("url"), r.URL)
	}
	if len(r.To) == 0 {
		at.key("to").fail("is missing; list the addresses that lie this way, like https://hub.example:8443/soap")
	}
	if len(r.Users) == 0 {
		at.key("users").fail("is missing; list the users who may send this way")
	}
	for i, pattern := range r.To {
		if first, _ := firstRoute(c.addresses, pattern, func(a, b string) bool { return a == b }); first != at.name {
			at.key("to").item(i).fail("also belongs to the route %q; list it under one route only", first)
		}
	}
	for i, user := range r.Users {
		if !IsPattern(user) {
			c.checkUser(at.key("users").item(i), user)
		}
	}
}
