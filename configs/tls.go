package configs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"sync/atomic"
)

// TLS names the files of the gateway's own listeners.
type TLS struct {
	Cert string `yaml:"cert" config:"path"`
	Key  string `yaml:"key" config:"path"`
	// ClientCA signs the certificates of clients, whose Common Name is their user.
	ClientCA string `yaml:"client_ca" config:"path"`
	// RequireClientCert refuses a client that shows none.
	RequireClientCert bool `yaml:"require_client_cert"`

	place Place
}

func (t *TLS) check(_ *Config, at *spot) {
	t.place = at.place()
	if t.Cert == "" || t.Key == "" {
		at.fail("needs both cert and key; write it like {cert: server.pem, key: server.key}")
	}
	if t.RequireClientCert && t.ClientCA == "" {
		at.key("require_client_cert").fail("needs client_ca; name the file of the authority that signs the clients' certificates")
	}
}

// Certificates holds the files of a TLS section, and swaps them while serving.
type Certificates struct {
	current atomic.Pointer[tls.Config]
}

// LoadCertificates reads the files of t.
func LoadCertificates(t *TLS) (*Certificates, error) {
	c := new(Certificates)
	if err := c.Reload(t); err != nil {
		return nil, err
	}
	return c, nil
}

// Reload makes new connections use the files of t. After an error the old ones stay in use.
func (c *Certificates) Reload(t *TLS) error {
	if t == nil {
		return errors.New("the config has no tls section; restore it, or restart to stop using TLS")
	}
	pair, err := loadPair(t.Cert, t.Key)
	if err != nil {
		return Problem{t.place, "tls: " + err.Error()}
	}
	next := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair}}
	if t.ClientCA != "" {
		if next.ClientCAs, err = loadAuthorities(t.ClientCA); err != nil {
			return Problem{t.place, "tls.client_ca: " + err.Error()}
		}
		next.ClientAuth = tls.VerifyClientCertIfGiven
		if t.RequireClientCert {
			next.ClientAuth = tls.RequireAndVerifyClientCert
		}
	}
	c.current.Store(next)
	return nil
}

// ServerConfig returns a config for listeners that always uses the latest files.
func (c *Certificates) ServerConfig() *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS12,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return c.current.Load(), nil },
	}
}

// Leaf returns the server's certificate.
func (c *Certificates) Leaf() *x509.Certificate { return c.current.Load().Certificates[0].Leaf }

// CertName returns the Common Name of a connection's verified client
// certificate, or "". state may be nil.
func CertName(state *tls.ConnectionState) string {
	if state == nil || len(state.VerifiedChains) == 0 {
		return ""
	}
	return state.VerifiedChains[0][0].Subject.CommonName
}

// ClientTLS names the files for a connection that the gateway makes.
type ClientTLS struct {
	// CA signs the server's certificate; "" trusts the system's authorities.
	CA string `yaml:"ca" config:"path"`
	// Cert and Key are the gateway's client certificate, if the server wants one.
	Cert string `yaml:"cert" config:"path"`
	Key  string `yaml:"key" config:"path"`
	// ServerName is the name in the server's certificate, if it is not the URL's host.
	ServerName string `yaml:"server_name"`
}

func (t *ClientTLS) check(_ *Config, at *spot) {
	if (t.Cert == "") != (t.Key == "") {
		at.fail("has only one of cert and key; give both, or neither")
	} else if _, err := t.Load(); err != nil {
		at.fail("%v", err)
	}
}

// Load reads the files. Call it for each connection to pick up renewed ones.
func (t ClientTLS) Load() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: t.ServerName}
	if t.CA != "" {
		pool, err := loadAuthorities(t.CA)
		if err != nil {
			return nil, err
		}
		config.RootCAs = pool
	}
	if t.Cert != "" {
		pair, err := loadPair(t.Cert, t.Key)
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func loadPair(certPath, keyPath string) (tls.Certificate, error) {
	cert, err := ReadText(certPath)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := ReadText(keyPath)
	if err != nil {
		return tls.Certificate{}, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return pair, fmt.Errorf("%s and %s: %w; give a PEM certificate and its own PEM key, without a passphrase", certPath, keyPath, err)
	}
	return pair, nil
}

func loadAuthorities(path string) (*x509.CertPool, error) {
	text, err := ReadText(path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no certificate; give a PEM file with BEGIN CERTIFICATE blocks", path)
	}
	return pool, nil
}
