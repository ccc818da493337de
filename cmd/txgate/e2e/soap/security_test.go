package soap

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

const passwordTypes = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-username-token-profile-1.0"

func users(aliceGets string) string {
	return fmt.Sprintf(`
queues: {"*": {}}
users:
  alice: {password: %q, put: [q], get: [%s]}
  bob: {password: %q, put: [q], get: [q]}
  carol: {put: [q]}
`, gatewaytest.Hash(" tëa & cake"), aliceGets, gatewaytest.Hash("hunter2"))
}

func security(children ...string) string {
	return tag(`wsse:Security s:mustUnderstand="1"`, strings.Join(children, ""))
}

func token(user, password string, more ...string) string {
	return tag("wsse:UsernameToken", strings.Join(more, ""), tag("wsse:Password", password), tag("wsse:Username", user))
}

func created(in time.Duration) string {
	return tag("wsu:Created", time.Now().Add(in).UTC().Format(time.RFC3339))
}

func TestLoginsOverTLS(t *testing.T) {
	t.Parallel()
	ca := servertest.NewCA(t)
	g := gatewaytest.Start(t, users("q")+fmt.Sprintf("http: {tls: true}\ntls: {cert: %q, key: %q, client_ca: %q}", ca.Server.CertFile, ca.Server.KeyFile, ca.CertFile))
	showing := func(certificates ...servertest.Certificate) client {
		c := newClient(t, "https://"+g.HTTP+"/soap")
		c.http.Transport = &http.Transport{TLSClientConfig: ca.ClientConfig(certificates...), DisableKeepAlives: true}
		return c
	}
	c, bob := showing(), token("bob", "hunter2")
	c.as("alice", " tëa & cake").enqueue("q", "Basic")
	c.enqueue("q", "token", security(token("alice", " tëa &amp; cake")))
	showing(ca.Client(t, "carol")).enqueue("q", "certificate")
	c.enqueue("q", "timestamp", security(bob, tag("wsu:Timestamp", created(4*time.Minute), expiresIn(-time.Minute))))
	once := c.enqueueMessage("q", "nonce", security(token("bob", "hunter2", tag("wsse:Nonce", "b25jZQ=="), created(-4*time.Minute))))
	c.post(once).is("nq:EnqueueMessageResponse")
	g.Restart()
	c.post(once).fault("Sender", "wsse:FailedAuthentication", "Nonce")

	for _, stranger := range []client{c, c.as("bob", "wrong"), c.as("nobody", "hunter2"), c.as("carol", ""), showing(ca.Client(t, "nobody"))} {
		r := stranger.tryEnqueue("q", "x").faultWith(http.StatusUnauthorized, "Sender", "wsse:FailedAuthentication")
		r.require(strings.HasPrefix(r.header.Get("WWW-Authenticate"), "Basic "), "a challenge")
	}
	if r, err := showing(servertest.NewCA(t).Client(t, "carol")).try(c.enqueueMessage("q", "x")); err == nil && r.status != http.StatusUnauthorized {
		t.Errorf("another authority's certificate got %s", r.raw)
	}
	digest := strings.Replace(bob, "<wsse:Password>", `<wsse:Password Type="`+passwordTypes+`#PasswordDigest">`, 1)
	for _, refused := range [][2]string{
		{"wsse:FailedAuthentication", token("bob", "wrong")},
		{"wsse:UnsupportedSecurityToken", digest},
		{"wsse:UnsupportedSecurityToken", "<wsse:BinarySecurityToken/>"},
		{"wsse:InvalidSecurityToken", without(bob, "wsse:Password")},
		{"wsse:InvalidSecurity", bob + bob},
		{"wsse:InvalidSecurity", bob + tag("wsu:Timestamp", created(10*time.Minute))},
		{"wsu:MessageExpired", bob + tag("wsu:Timestamp", created(-time.Hour), expiresIn(-6*time.Minute))},
		{"wsu:MessageExpired", token("bob", "hunter2", created(-6*time.Minute))},
		{"wsse:SecurityTokenUnavailable", "<wsse:SecurityTokenReference/>"},
		{"wsse:UnsupportedAlgorithm", bob + `<Signature xmlns="http://www.w3.org/2000/09/xmldsig#"/>`},
		{"wsse:FailedCheck", bob + `<EncryptedKey xmlns="http://www.w3.org/2001/04/xmlenc#"/>`},
	} {
		c.tryEnqueue("q", "x", security(refused[1])).fault("Sender", refused[0])
	}

	device, got := g.Device("kitchen", gatewaytest.Login("bob", "hunter2")), []string{}
	for range 5 {
		reply := device.Take("q")
		got = append(got, reply.Body()+" from "+reply.Field("from"))
	}
	same(t, append(got, device.Drain("q")...), "Basic from alice", "token from alice", "certificate from carol", "timestamp from bob", "nonce from bob")
	if strings.Contains(g.Log(), "hunter2") {
		t.Errorf("the log has a password:\n%s", g.Log())
	}
}

func TestRightsAndOwnership(t *testing.T) {
	coordinator := newPeer(t)
	g, c := start(t, users("q")+coordinator.allow())
	alice, bob := c.as("alice", " tëa & cake"), c.as("bob", "hunter2")
	alice.tryEnqueue("private", "x").fault("Sender", "nq:AccessDenied", "put")
	alice.tryEnqueue("q", "x", tag("nq:ErrorQueueName", "private")).fault("Sender", "nq:AccessDenied", "private")
	alice.call("nq:Listen", "<nq:Listen/>", queueName("private")).fault("Sender", "nq:AccessDenied", "get")
	g.WaitLog("refused", "alice", "private")

	alice.enqueue("q", "hers", session("urn:s"))
	listener, sequence, context := alice.listen("q", ""), alice.createSequence(), alice.accept("q")
	bob.tryEnqueue("q", "x", session("urn:s")).fault("Sender", "nq:InvalidSession")
	bob.tryAccept("q", listener, noWait).fault("Sender", "nq:NoSuchListener")
	bob.pull(context, 1).fault("Sender", "wsen:InvalidEnumerationContext")
	bob.release(context).fault("Sender", "wsen:InvalidEnumerationContext")
	bob.send(sequence, 1, "q", "x").fault("Sender", "wsrm:UnknownSequence")
	bob.control("TerminateSequence", sequence).fault("Sender", "wsrm:UnknownSequence")

	x := coordinator.begin(bob)
	bob.enqueue("q", "his", x.context)
	x.step("Prepare", "Prepared")
	x.step("Commit", "Committed")

	g.Configure(users("other") + coordinator.allow())
	g.Reload()
	alice.pull(context, 1).fault("Sender", "nq:AccessDenied")
	alice.tryAccept("q", listener, noWait).fault("Sender", "nq:AccessDenied")
	bob.pull(bob.accept("q"), 5).gives("his")
}
