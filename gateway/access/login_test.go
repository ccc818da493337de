package access_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/gateway/access"
)

func hash(password string) string { return must(configs.NewHash(password)).Text() }

func login(t testing.TB, a *access.Authority, user, password, address string, want error) *access.Principal {
	t.Helper()
	p, err := a.Login(t.Context(), access.Credentials{User: user, Password: password, Address: address})
	if !errors.Is(err, want) {
		t.Fatalf("%s with %q from %q: got %v, want %v", user, password, address, err, want)
	}
	return p
}

func TestWaysToLogIn(t *testing.T) {
	crypted := must(bcrypt.GenerateFromPassword([]byte("pw"), bcrypt.MinCost))
	a := authority(t, fmt.Sprintf("users: {al: {password: %s}, bob: {password: %s}, till: {}}", hash("pw"), crypted))
	for _, user := range []string{"al", "bob"} {
		login(t, a, user, "pw", "", nil)
		login(t, a, user, "pw2", "", access.ErrBadLogin)
		login(t, a, user, "", "", access.ErrBadLogin)
	}
	// The password of every decoy is pw.
	for _, user := range []string{"nobody", "till", "", access.Anonymous} {
		login(t, a, user, "pw", "", access.ErrBadLogin)
		login(t, a, user, "", "", access.ErrBadLogin)
	}
	if p := must(a.Login(t.Context(), access.Credentials{CertName: "till", User: "al", Password: "pw"})); p.Name() != "till" {
		t.Errorf("a certificate of till logs in %s", p.Name())
	}
	if _, err := a.Login(t.Context(), access.Credentials{CertName: "nobody"}); !errors.Is(err, access.ErrBadLogin) {
		t.Errorf("a certificate of no user gives %v", err)
	}

	a = authority(t, "users: {anonymous: {put: [q]}}")
	expect(t, login(t, a, "", "", "", nil), "yes put q", "no get q")
	login(t, a, "nobody", "", "", access.ErrBadLogin)

	p := login(t, must(access.New(configs.Default())), "who", "ever", "", nil)
	expect(t, p, "yes put q", "yes subscribe #")
	if p.Name() != access.Anonymous || !p.Admin() {
		t.Errorf("without a config the user is %s, admin %v", p.Name(), p.Admin())
	}
}

func TestReload(t *testing.T) {
	first := "users: {al: {password: " + hash("old")
	a := authority(t, first+", put: [a]}}")
	live, stored := login(t, a, "al", "old", "", nil), a.Principal("al", "")
	reload := func(text string) {
		if err := a.Reload(config(t, text)); err != nil {
			t.Fatal(err)
		}
	}

	if a.Reload(config(t, "acl_file: absent\nusers: {al: {}}")) == nil {
		t.Error("a missing file was accepted")
	}
	expect(t, live, "yes put a")

	reload(first + ", put: [b]}}")
	expect(t, live, "no put a", "yes put b")

	reload("users: {al: {password: " + hash("new") + ", put: [b]}}")
	login(t, a, "al", "old", "", access.ErrBadLogin)
	login(t, a, "al", "new", "", nil)
	expect(t, live, "no put b")
	expect(t, stored, "yes put b")
	if live.Valid() || !stored.Valid() {
		t.Error("a new password ends logins, and only those")
	}

	reload("users: {}")
	login(t, a, "al", "new", "", access.ErrBadLogin)
	expect(t, stored, "no put b")
}

func TestGuessingIsLimited(t *testing.T) {
	secret := hash("pw")
	a := authority(t, fmt.Sprintf("limits: {failed_logins: 2}\nusers: {al: {password: %s}, bob: {password: %[1]s}}", secret))

	// A device with a stale password does not lock out those that share its login.
	for range 10 {
		login(t, a, "al", "stale", "192.0.2.1:1", access.ErrBadLogin)
	}
	login(t, a, "al", "pw", "192.0.2.1:2", nil)

	// A guesser is stopped, but not the device that was in before, nor its neighbour.
	login(t, a, "al", "guess", "192.0.2.1:3", access.ErrBadLogin)
	login(t, a, "al", "another", "192.0.2.1:4", access.ErrBusy)
	login(t, a, "al", "pw", "192.0.2.1:5", nil)
	login(t, a, "bob", "pw", "192.0.2.1:6", nil)
	login(t, a, "al", "pw", "192.0.2.2", nil)

	// Past the limit neither the cache nor the user's existence shows, from anywhere in a /64.
	for _, user := range []string{"al", "nobody"} {
		login(t, a, user, "1", "[2001:db8::1]:1", access.ErrBadLogin)
		login(t, a, user, "2", "[2001:db8::2]:1", access.ErrBadLogin)
		login(t, a, user, "pw", "2001:db8::3", access.ErrBusy)
	}
}

func TestOnlyHashingWaits(t *testing.T) {
	a := authority(t, "users: {al: {password: "+hash("pw")+"}}")
	late, cancel := context.WithCancel(t.Context())
	cancel()
	al := access.Credentials{User: "al", Password: "pw"}
	if _, err := a.Login(late, al); !errors.Is(err, access.ErrBusy) {
		t.Errorf("out of time gives %v", err)
	}
	login(t, a, "al", "pw", "", nil)
	if _, err := a.Login(late, al); err != nil {
		t.Errorf("a cached login gives %v", err)
	}
}

// reconnect logs in 5,000 devices at once from one address. Every fifth shares one login.
func reconnect(t testing.TB, cfg *configs.Config) {
	a := must(access.New(cfg))
	var devices sync.WaitGroup
	for i := range 5000 {
		devices.Go(func() {
			c := access.Credentials{User: fmt.Sprint("d", i*min(i%5, 1)), Password: "pw", Address: fmt.Sprint("192.0.2.1:", i)}
			if _, err := a.Login(t.Context(), c); err != nil {
				t.Errorf("%s: %v", c.User, err)
			}
		})
	}
	devices.Wait()
}

func fleet(t testing.TB, hash string) *configs.Config {
	var file strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&file, "d%d:%s\n", i, hash)
	}
	return config(t, "password_file: p", "p", file.String())
}

// mosquittoHash is of "pw", from mosquitto_passwd 2.0.
const mosquittoHash = "$7$101$mai0jiaDLWvmcFXl$NQxzP7CvYwaIObpCMnjaHmQTNgM42Nj7PwDwt35dOWcpzOFqC0zyo1bvLCKKLh3J7uBGLec5uVbFbMf45DHY7g=="

func TestReconnectStorm(t *testing.T) { reconnect(t, fleet(t, mosquittoHash)) }

func BenchmarkReconnectStorm(b *testing.B) {
	for name, hash := range map[string]string{"mosquitto": mosquittoHash, "txgate": hash("pw")} {
		cfg := fleet(b, hash)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				reconnect(b, cfg)
			}
		})
	}
}

func BenchmarkCachedLogin(b *testing.B) {
	a, ctx := authority(b, "users: {al: {password: "+mosquittoHash+"}}"), b.Context()
	for b.Loop() {
		must(a.Login(ctx, access.Credentials{User: "al", Password: "pw", Address: "192.0.2.1:1"}))
	}
}
