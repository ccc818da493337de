package servertest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Certificate is a key pair, in memory and as PEM files.
type Certificate struct {
	CertFile, KeyFile string
	TLS               tls.Certificate
}

// CA is a throwaway certificate authority.
type CA struct {
	// Certificate is the authority's own.
	Certificate
	// Server is valid for localhost, 127.0.0.1 and ::1.
	Server Certificate
	// Pool trusts this authority alone.
	Pool *x509.CertPool

	dir string
}

// CreateCA makes an authority that keeps its files under dir.
func CreateCA(dir string) (*CA, error) {
	ca := &CA{Pool: x509.NewCertPool(), dir: dir}
	var err error
	ca.Certificate, err = ca.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "txgate test CA"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	if err != nil {
		return nil, err
	}
	ca.Pool.AddCert(ca.TLS.Leaf)
	ca.Server, err = ca.sign(&x509.Certificate{
		Subject:  pkix.Name{CommonName: "localhost"},
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
	return ca, err
}

// NewCA is CreateCA for a test.
func NewCA(t testing.TB) *CA {
	t.Helper()
	ca, err := CreateCA(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return ca
}

// Client issues a client certificate.
func (ca *CA) Client(t testing.TB, commonName string) Certificate {
	t.Helper()
	certificate, err := ca.sign(&x509.Certificate{
		Subject:  pkix.Name{CommonName: commonName},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	if err != nil {
		t.Fatal(err)
	}
	return certificate
}

// ClientConfig trusts the authority, and offers the given certificates.
func (ca *CA) ClientConfig(certificates ...Certificate) *tls.Config {
	config := &tls.Config{RootCAs: ca.Pool, ServerName: "localhost", MinVersion: tls.VersionTLS12}
	for _, certificate := range certificates {
		config.Certificates = append(config.Certificates, certificate.TLS)
	}
	return config
}

func (ca *CA) sign(template *x509.Certificate) (Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Certificate{}, err
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	issuer, issuerKey := ca.TLS.Leaf, ca.TLS.PrivateKey
	if template.IsCA {
		issuer, issuerKey = template, key
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), issuerKey)
	if err != nil {
		return Certificate{}, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return Certificate{}, err
	}
	name := filepath.Join(ca.dir, rand.Text())
	c := Certificate{CertFile: name + ".pem", KeyFile: name + ".key"}
	for file, block := range map[string]*pem.Block{
		c.CertFile: {Type: "CERTIFICATE", Bytes: certDER},
		c.KeyFile:  {Type: "PRIVATE KEY", Bytes: keyDER},
	} {
		if err := os.WriteFile(file, pem.EncodeToMemory(block), 0o600); err != nil {
			return Certificate{}, err
		}
	}
	c.TLS, err = tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
	return c, err
}
