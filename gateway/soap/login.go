package soap

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"time"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/gateway"
	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
)

// loginTime bounds the wait for a password's turn to be hashed.
const loginTime = time.Minute

// logIn sets the request's principal from its UsernameToken, else its client
// certificate, else HTTP Basic; or it returns the refusal.
func (d *Door) logIn(r *Request, request *http.Request) (refusal response, ok bool) {
	token, fault := r.Token(r.started)
	if fault != nil {
		return faultResponse(r.Envelope, fault), false
	}
	credentials := access.Credentials{Address: r.Address}
	if token != nil {
		credentials.User, credentials.Password = token.User, token.Password
	} else {
		credentials.CertName = configs.CertName(request.TLS)
		credentials.User, credentials.Password, _ = request.BasicAuth()
	}
	if credentials.Password != "" && request.TLS == nil && !d.settings.PlainLogins && !configs.Loopback(r.Address) {
		fault = soap.Security.Fault("InvalidSecurity", "A password came without TLS. Use https, or set soap.plain_logins behind a proxy that ends TLS.")
		return faultResponse(r.Envelope, fault), false
	}
	ctx, cancel := context.WithTimeout(r.Context, loginTime)
	defer cancel()
	var err error
	switch r.Principal, err = d.g.Login(ctx, credentials); {
	case errors.Is(err, access.ErrBusy):
		fault = soap.Unavailable("The login cannot be checked now. Send the request again later.")
	case err != nil:
		return d.refuseLogin(r, credentials.User, token == nil), false
	case token != nil && token.Nonce != "":
		fault = d.useNonce(r, token.Nonce)
	}
	if fault != nil {
		return faultResponse(r.Envelope, fault), false
	}
	return refusal, true
}

// refuseLogin can challenge, since many clients send HTTP Basic only when asked.
func (d *Door) refuseLogin(r *Request, user string, challenge bool) response {
	refusal := queueside.Refuse(queueside.NotAuthenticated, "Unknown user or wrong password. Log in by HTTP Basic, a client certificate or a UsernameToken.")
	if user != "" || !challenge {
		d.g.Refused(gateway.Refused{User: user, Address: r.Address, What: "SOAP login", Refusal: refusal})
	}
	p := faultResponse(r.Envelope, soap.Security.Fault("FailedAuthentication", "%s", refusal.Reason))
	if challenge {
		p.status = http.StatusUnauthorized
	}
	return p
}

// useNonce remembers a nonce for as long as its token's Created could pass.
func (d *Door) useNonce(r *Request, nonce string) *soap.Fault {
	sum := sha256.Sum256([]byte(nonce))
	key := nonces.key(r.Principal.Name(), hex.EncodeToString(sum[:16]))
	return d.run(r.Context, func(tx *manager.Tx) Result {
		used, _ := loadRecord(tx, key)
		if used.stored {
			return Result{Fault: soap.Security.Fault("FailedAuthentication", "The Nonce was used before. Make a new token for each attempt.")}
		}
		used.expires = tx.Now().Add(2 * soap.Skew)
		used.save(tx, nil)
		return Result{}
	}).Fault
}
