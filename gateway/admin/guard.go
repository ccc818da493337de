package admin

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/gateway"
	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/queueside"
)

// need is what a route asks of its caller.
type need uint8

const (
	needAdmin need = iota
	// needUser also admits a caller with no login, whose command may carry one.
	needUser
	// needAdminByLink is needAdmin for a page that other sites may link to.
	needAdminByLink
)

// loginTime bounds the wait for a password's turn to be hashed.
const loginTime = 30 * time.Second

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// call is a request whose caller has been let in.
type call struct {
	*http.Request
	w      http.ResponseWriter
	sender gateway.Sender
}

// guarded lets through the callers that have what is needed, and reports errors.
func (d *Door) guarded(needed need, serve func(*call) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		if r.ContentLength != 0 {
			// The server clears the deadline at the body's end.
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(transferTime))
		}
		c := &call{Request: r, w: w}
		err := d.admit(c, needed)
		if err == nil {
			err = serve(c)
		}
		if err != nil {
			c.fail(err)
		}
	})
}

func (d *Door) admit(c *call, needed need) error {
	if needed != needAdminByLink && fromOtherSite(c.Request) {
		return problemf(http.StatusForbidden, "Pages of other sites may not use this address. Open the console itself, or call from a program.")
	}
	credentials := access.Credentials{Address: c.RemoteAddr, CertName: configs.CertName(c.TLS)}
	credentials.User, credentials.Password, _ = c.BasicAuth()
	ctx, cancel := context.WithTimeout(c.Context(), loginTime)
	defer cancel()
	principal, err := d.g.Login(ctx, credentials)
	if errors.Is(err, access.ErrBusy) {
		return problemf(http.StatusTooManyRequests, "The password was not checked: %v.", err)
	}
	if err != nil {
		if credentials.User != "" || credentials.CertName != "" {
			d.g.Refused(gateway.Refused{
				User: cmp.Or(credentials.CertName, credentials.User), Address: c.RemoteAddr, What: "HTTP login",
				Refusal: queueside.Refuse(queueside.NotAuthenticated, "Unknown user or wrong password. Check both."),
			})
			return problemf(http.StatusUnauthorized, "Unknown user or wrong password. Check both.")
		}
		if needed == needUser {
			c.sender.Address = c.RemoteAddr
			return nil
		}
		return errNoLogin
	}
	anonymous := principal.Name() == access.Anonymous
	switch {
	case needed != needUser && !principal.Admin() && anonymous:
		return errNoLogin
	case needed != needUser && !principal.Admin():
		return problemf(http.StatusForbidden, "User %s is not an admin. Log in as one, or give this user admin: true.", principal.Name())
	case anonymous && c.TLS == nil && !fixedHost(c.Host):
		return problemf(http.StatusForbidden, "Without a login the host must be localhost or an IP address, since another site can point its name here. Use one of those.")
	}
	c.sender = gateway.Sender{Principal: principal, Password: credentials.Password, Address: c.RemoteAddr}
	return nil
}

var errNoLogin = problemf(http.StatusUnauthorized, "This needs a login. Give a user and a password by HTTP Basic, or a client certificate.")

// fromOtherSite applies the standard library's check to every method: a GET
// changes nothing, but can start a profile or a trace.
func fromOtherSite(r *http.Request) bool {
	return new(http.CrossOriginProtection).Check(&http.Request{Method: http.MethodPost, Host: r.Host, Header: r.Header}) != nil
}

// fixedHost reports whether no DNS server has a say in what a Host means. A page
// whose name was rebound to this machine is of the same origin, but has neither
// a password nor a certificate for that name, so only anonymous calls need this.
func fixedHost(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	_, err := netip.ParseAddr(host)
	return err == nil || strings.EqualFold(host, "localhost")
}
