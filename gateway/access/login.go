package access

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/txgate/txgate/configs"
)

var (
	// ErrBadLogin means an unknown user or a wrong password; nothing tells which.
	ErrBadLogin = errors.New("unknown user or wrong password")
	// ErrBusy means that the password was not checked, and may well be right.
	ErrBusy = errors.New("the login cannot be checked now; try again later")

	errGuessing = fmt.Errorf("too many wrong passwords for this user from this address (limits.failed_logins): %w", ErrBusy)
)

// Credentials is what a client shows.
type Credentials struct {
	// User and Password are both empty for an anonymous client.
	User, Password string
	// CertName is the Common Name of a verified client certificate. If set, it
	// is the user, and User and Password are ignored.
	CertName string
	// Address is where the client is, as ip or ip:port.
	Address string
	// ClientID is its MQTT client id, if it has one.
	ClientID string
}

// Login returns the client's Principal, or an error that is ErrBadLogin or
// ErrBusy. A password seen before is checked at once; another waits for its
// turn to be hashed, for as long as ctx allows.
func (a *Authority) Login(ctx context.Context, c Credentials) (*Principal, error) {
	now := a.policy.Load()
	p := a.Principal(c.User, c.ClientID)
	switch {
	case now.open:
		p.user = Anonymous
	case c.CertName != "":
		p.user = c.CertName
	case c.Password == "" && (c.User == "" || c.User == Anonymous):
		p.user = Anonymous
	default:
		if account := now.accounts[c.User]; account != nil {
			p.hash = account.hash
		}
		if err := a.checkPassword(ctx, now, &c, p.hash); err != nil {
			return nil, err
		}
	}
	// A reload may have come while the password waited.
	if !p.Valid() {
		return nil, ErrBadLogin
	}
	return p, nil
}

// checkPassword takes the same steps for an unknown user, whose hash is zero.
func (a *Authority) checkPassword(ctx context.Context, now *policy, c *Credentials, hash configs.Hash) error {
	try := a.logins.attempt(Network(c.Address), c.User, c.Password, hash)
	if a.logins.trusted(try) {
		return nil
	}
	if !a.logins.admit(try, now.failedLogins, time.Now()) {
		return errGuessing
	}
	right, known := a.logins.recall(try)
	if !known {
		leave, err := a.line.enter(ctx, try.network)
		if err != nil {
			return err
		}
		defer leave()
		// Devices that share a login need only the first of them hashed.
		if right, known = a.logins.recall(try); !known {
			right = now.verify(hash, c.Password, try.user)
		}
	}
	a.logins.remember(try, right)
	if !right {
		return ErrBadLogin
	}
	return nil
}

// verify spends as long on a user without a hash as on some real one, always the same for one name.
func (p *policy) verify(hash configs.Hash, password string, user uint64) bool {
	if hash == (configs.Hash{}) && len(p.decoys) > 0 {
		p.decoys[user%uint64(len(p.decoys))].Verify(password)
	}
	return hash.Verify(password)
}

// Network returns the IPv4 address or the IPv6 /64 of a client, since one
// machine may have all of a /64. All that is not an IP address counts as one.
func Network(address string) netip.Addr {
	if address == "" {
		return netip.Addr{}
	}
	withPort, err := netip.ParseAddrPort(address)
	ip := withPort.Addr()
	if err != nil {
		ip, _ = netip.ParseAddr(address)
	}
	if ip = ip.Unmap(); ip.Is6() {
		return netip.PrefixFrom(ip, 64).Masked().Addr()
	}
	return ip
}
