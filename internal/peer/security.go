package peer

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"net"

	"github.com/penstock-broker/penstock/internal/certs"
	"github.com/penstock-broker/penstock/internal/tlswire"
)

// Security says how brokers know each other. With nothing set, the port must be on loopback.
// Whoever holds a certificate from a trusted authority is trusted as a broker.
type Security struct {
	// These name PEM files, and go together.
	CertFile, KeyFile, CAFile string
	// Stores takes their place. Client certificates are required, whatever it says.
	Stores *certs.Spec
	// Insecure allows plain TCP beyond loopback.
	Insecure bool
}

// Open reads the certificates. It returns nil for plain TCP.
func (s Security) Open(logger *slog.Logger) (*certs.Source, error) {
	switch files := s.CertFile != "" || s.KeyFile != "" || s.CAFile != ""; {
	case !files && s.Stores == nil:
		return nil, nil
	case s.Insecure:
		return nil, errors.New("--cluster-insecure contradicts the cluster port's certificate")
	case !files:
		return certs.OpenMutual(*s.Stores, logger)
	case s.CertFile == "" || s.KeyFile == "" || s.CAFile == "":
		return nil, errors.New("mutual TLS needs all of --cluster-cert, --cluster-key and --cluster-ca")
	}
	return certs.OpenMutual(certs.Spec{
		KeyStore: certs.KeyStore{File: s.CertFile, KeyFile: s.KeyFile}, TrustStore: certs.TrustStore{File: s.CAFile}, Protocols: []string{"TLSv1.3"},
	}, logger)
}

// Certificates returns the port's certificates, or nil if it has no TLS.
func (n *Node) Certificates() *certs.Source { return n.tls }

func (n *Node) tlsClient(conn net.Conn, address string) *tls.Conn {
	config := n.tls.Client()
	config.ServerName, _, _ = net.SplitHostPort(address) // it has just been dialled
	config.VerifyConnection = n.verify
	return tls.Client(tlswire.New(conn, nil), config)
}

func (n *Node) tlsServer() *tls.Config {
	config := n.tls.Client() // the same stores serve both ends
	config.VerifyConnection, config.SessionTicketsDisabled = n.verify, true
	return config
}

// verify follows the check of the other end's chain.
func (n *Node) verify(state tls.ConnectionState) error {
	if n.admit == nil {
		return nil
	}
	return n.admit(state.PeerCertificates[0])
}
