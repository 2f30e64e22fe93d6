package peer

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
)

// Security says how brokers know each other. With nothing set, the port must be on loopback.
type Security struct {
	// These name PEM files, and go together. Whoever holds a certificate from the CA is trusted as a broker.
	CertFile, KeyFile, CAFile string
	// Insecure allows plain TCP beyond loopback.
	Insecure bool
}

type tlsSettings struct {
	certificate tls.Certificate
	authorities *x509.CertPool
}

// load returns nil for plain TCP.
func (s Security) load() (*tlsSettings, error) {
	switch {
	case s.CertFile == "" && s.KeyFile == "" && s.CAFile == "":
		return nil, nil
	case s.CertFile == "" || s.KeyFile == "" || s.CAFile == "":
		return nil, errors.New("mutual TLS needs all of --cluster-cert, --cluster-key and --cluster-ca")
	case s.Insecure:
		return nil, errors.New("--cluster-insecure contradicts --cluster-cert")
	}
	certificate, err := tls.LoadX509KeyPair(s.CertFile, s.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("--cluster-cert and --cluster-key: %w", err)
	}
	text, err := os.ReadFile(s.CAFile)
	if err != nil {
		return nil, fmt.Errorf("--cluster-ca: %w", err)
	}
	settings := &tlsSettings{certificate: certificate, authorities: x509.NewCertPool()}
	if !settings.authorities.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("--cluster-ca: %s holds no PEM certificate", s.CAFile)
	}
	if err := settings.verifyOwn(); err != nil {
		return nil, fmt.Errorf("--cluster-cert must come from --cluster-ca and be good for both server and client authentication: %w", err)
	}
	return settings, nil
}

// verifyOwn finds at the start what every other broker would complain of.
func (s *tlsSettings) verifyOwn() error {
	intermediates := x509.NewCertPool()
	for _, raw := range s.certificate.Certificate[1:] {
		certificate, err := x509.ParseCertificate(raw)
		if err != nil {
			return err
		}
		intermediates.AddCert(certificate)
	}
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		options := x509.VerifyOptions{Roots: s.authorities, Intermediates: intermediates, KeyUsages: []x509.ExtKeyUsage{usage}}
		if _, err := s.certificate.Leaf.Verify(options); err != nil {
			return err
		}
	}
	return nil
}

func (s *tlsSettings) server(conn net.Conn) *tls.Conn {
	return tls.Server(conn, &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{s.certificate},
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: s.authorities, SessionTicketsDisabled: true,
	})
}

func (s *tlsSettings) client(conn net.Conn, address string) *tls.Conn {
	host, _, _ := net.SplitHostPort(address) // it has just been dialled
	return tls.Client(conn, &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{s.certificate}, RootCAs: s.authorities, ServerName: host,
	})
}
