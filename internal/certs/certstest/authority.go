// Package certstest makes certificates for tests. Its keys are ECDSA P-256, which every client takes.
package certstest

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
	"slices"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/internal/certs"
)

// Authority is a certificate authority that lasts for one test.
type Authority struct {
	// CAFile holds its certificate as PEM.
	CAFile string

	t           testing.TB
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// Identity is a key and its certificate. The files are PEM.
type Identity struct {
	CertFile, KeyFile string
	// StoreFile holds both, as Kafka's ssl.keystore.location does.
	StoreFile   string
	CAFile      string
	Certificate tls.Certificate
}

// Spec names the identity's files, with its authority as the one to trust.
func (id Identity) Spec() certs.Spec {
	return certs.Spec{KeyStore: certs.KeyStore{File: id.CertFile, KeyFile: id.KeyFile}, TrustStore: certs.TrustStore{File: id.CAFile}}
}

// NewAuthority returns an authority that has nothing in common with any other.
func NewAuthority(t testing.TB) *Authority {
	a := &Authority{t: t}
	a.certificate, a.key = a.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "authority " + rand.Text()}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		NotAfter: time.Now().AddDate(10, 0, 0),
	})
	a.CAFile = a.write("ca.pem", encode("CERTIFICATE", a.certificate.Raw))
	return a
}

// Issue returns an identity that is good for a client, and for a server at the hosts, which are names or IP addresses.
func (a *Authority) Issue(commonName string, hosts ...string) Identity {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: commonName}}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return a.IssueFor(template)
}

// IssueFor signs a template. Unless that says otherwise, the certificate lasts a year.
func (a *Authority) IssueFor(template *x509.Certificate) Identity {
	certificate, key := a.sign(template)
	encodedKey, err := x509.MarshalPKCS8PrivateKey(key)
	a.must(err)
	certText, keyText := encode("CERTIFICATE", certificate.Raw), encode("PRIVATE KEY", encodedKey)
	return Identity{
		CertFile: a.write("cert.pem", certText), KeyFile: a.write("key.pem", keyText), StoreFile: a.write("store.pem", slices.Concat(keyText, certText)),
		CAFile: a.CAFile, Certificate: tls.Certificate{Certificate: [][]byte{certificate.Raw}, PrivateKey: key, Leaf: certificate},
	}
}

// ClientConfig trusts the authority, and presents the identity if there is one.
func (a *Authority) ClientConfig(identity ...Identity) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	config.RootCAs.AddCert(a.certificate)
	if len(identity) > 0 { // even to a server that asks for another authority's
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &identity[0].Certificate, nil }
	}
	return config
}

func (a *Authority) sign(template *x509.Certificate) (*x509.Certificate, *ecdsa.PrivateKey) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	a.must(err)
	if template.NotAfter.IsZero() {
		template.NotAfter = time.Now().AddDate(1, 0, 0)
	}
	if template.NotBefore.IsZero() {
		template.NotBefore = time.Now().AddDate(0, -1, 0)
	}
	parent, parentKey := a.certificate, a.key
	if parent == nil {
		parent, parentKey = template, key
	}
	raw, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey)
	a.must(err)
	certificate, err := x509.ParseCertificate(raw)
	a.must(err)
	return certificate, key
}

func encode(kind string, content []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content})
}

func (a *Authority) write(name string, content []byte) string {
	path := filepath.Join(a.t.TempDir(), name)
	a.must(os.WriteFile(path, content, 0o600))
	return path
}

func (a *Authority) must(err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatal(err)
	}
}
