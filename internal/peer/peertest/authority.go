// Package peertest makes certificates for tests of the cluster port.
package peertest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/internal/peer"
)

// Authority is a certificate authority that lasts for one test.
type Authority struct {
	t           testing.TB
	certificate *x509.Certificate
	key         ed25519.PrivateKey
}

// NewAuthority returns an authority that has nothing in common with any other.
func NewAuthority(t testing.TB) *Authority {
	a := &Authority{t: t}
	a.certificate, a.key = a.sign(&x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign})
	return a
}

// Issue returns the files of a broker at an IP address. With no usages, its certificate is good for any.
func (a *Authority) Issue(ip string, usages ...x509.ExtKeyUsage) peer.Security {
	certificate, key := a.sign(&x509.Certificate{IPAddresses: []net.IP{net.ParseIP(ip)}, ExtKeyUsage: usages})
	encodedKey, err := x509.MarshalPKCS8PrivateKey(key)
	a.must(err)
	return peer.Security{
		CertFile: a.write("CERTIFICATE", certificate.Raw), KeyFile: a.write("PRIVATE KEY", encodedKey), CAFile: a.write("CERTIFICATE", a.certificate.Raw),
	}
}

func (a *Authority) sign(template *x509.Certificate) (*x509.Certificate, ed25519.PrivateKey) {
	public, key, err := ed25519.GenerateKey(nil)
	a.must(err)
	template.Subject, template.NotAfter = pkix.Name{CommonName: rand.Text()}, time.Now().Add(time.Hour)
	parent, parentKey := a.certificate, a.key
	if parent == nil {
		parent, parentKey = template, key
	}
	raw, err := x509.CreateCertificate(rand.Reader, template, parent, public, parentKey)
	a.must(err)
	certificate, err := x509.ParseCertificate(raw)
	a.must(err)
	return certificate, key
}

func (a *Authority) write(kind string, content []byte) string {
	path := filepath.Join(a.t.TempDir(), "file.pem")
	a.must(os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}), 0o600))
	return path
}

func (a *Authority) must(err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatal(err)
	}
}
