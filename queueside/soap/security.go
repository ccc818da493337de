package soap

import (
	"encoding/base64"
	"time"

	"github.com/beevik/etree"
)

// Skew is how far a sender's clock may be from ours.
const Skew = 5 * time.Minute

const passwordText = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-username-token-profile-1.0#PasswordText"

// Token is a UsernameToken.
type Token struct {
	User, Password string
	// Nonce is decoded, and empty if there is none.
	Nonce string
}

// Token checks the header wsse:Security, and returns its UsernameToken or nil.
func (e *Envelope) Token(now time.Time) (token *Token, fault *Fault) {
	header := e.Header(Security, "Security")
	if header == nil {
		return nil, nil
	}
	for child := range header.ChildElementsSeq() {
		switch name := NameOf(child); {
		case name == Utility.Name("Timestamp"):
			fault = checkTimes(child, now)
		case name == Security.Name("UsernameToken") && token == nil:
			token, fault = readToken(child, now)
		case name == Security.Name("UsernameToken"):
			fault = Security.Fault("InvalidSecurity", "There are several UsernameTokens. Send one.")
		case name == Security.Name("SecurityTokenReference"):
			fault = Security.Fault("SecurityTokenUnavailable", "Tokens are not fetched. Send the UsernameToken itself.")
		case name.Space == "http://www.w3.org/2000/09/xmldsig#":
			fault = Security.Fault("UnsupportedAlgorithm", "Signatures on the outer envelope are not checked. Use TLS, or sign the wrapped message.")
		case name.Space == "http://www.w3.org/2001/04/xmlenc#":
			fault = Security.Fault("FailedCheck", "The outer envelope cannot be decrypted. Use TLS, or encrypt the wrapped message.")
		default:
			fault = Security.Fault("UnsupportedSecurityToken", "%.200s is not supported. Send a UsernameToken.", name)
		}
		if fault != nil {
			return nil, fault
		}
	}
	return token, nil
}

func readToken(e *etree.Element, now time.Time) (*Token, *Fault) {
	password := Security.Child(e, "Password")
	if kind := Unqualified.Attr(password, "Type"); kind != "" && kind != passwordText {
		return nil, Security.Fault("UnsupportedSecurityToken", "Only hashes of passwords are stored, so a digest cannot be checked. Send PasswordText over TLS.")
	}
	nonce, err := base64.StdEncoding.DecodeString(Security.Text(e, "Nonce"))
	token := &Token{User: Security.Text(e, "Username"), Password: rawText(password), Nonce: string(nonce)}
	if token.User == "" || password == nil || err != nil {
		return nil, Security.Fault("InvalidSecurityToken", "The UsernameToken is not whole. Give Username and Password, and any Nonce in base64.")
	}
	return token, checkTimes(e, now)
}

// checkTimes takes what has no Expires as good only at the time it was Created.
func checkTimes(e *etree.Element, now time.Time) *Fault {
	for _, local := range []string{"Created", "Expires"} {
		child := Utility.Child(e, local)
		if child == nil {
			continue
		}
		at, fault := ReadTime(child)
		switch {
		case fault != nil:
			return Security.Fault("InvalidSecurity", "%s", fault.Reason)
		case local == "Created" && at.After(now.Add(Skew)):
			return Security.Fault("InvalidSecurity", "The %s was created in the future. Set your clock; ours says %s.", e.Tag, FormatTime(now))
		case at.Before(now.Add(-Skew)) && (local == "Expires" || Utility.Child(e, "Expires") == nil):
			return Utility.Fault("MessageExpired", "The %s is too old. Send a fresh one; our clock says %s.", e.Tag, FormatTime(now))
		}
	}
	return nil
}
