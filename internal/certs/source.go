package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// Source is a spec's stores as they last were when they could be used. It is safe for concurrent use.
//
// Each handshake compares the files with what was read before, which costs little beside the handshake itself. So it
// does not matter how they are replaced, and there is nothing to stop.
type Source struct {
	spec   Spec
	policy *tls.Config
	logger *slog.Logger
	vet    func(*tls.Config) error

	mu     sync.Mutex
	seen   contents // the latest, usable or not
	config *tls.Config
}

// OpenServer reads the stores of a listener. The logger may be nil.
func OpenServer(spec Spec, logger *slog.Logger) (*Source, error) {
	return open(spec, logger, func(config *tls.Config) error {
		if len(config.Certificates) == 0 {
			return errors.New("TLS needs a key store, with a private key and its certificate")
		}
		return nil
	})
}

// OpenClient reads the stores of a client, which needs neither. The logger may be nil.
func OpenClient(spec Spec, logger *slog.Logger) (*Source, error) {
	return open(spec, logger, func(*tls.Config) error { return nil })
}

// OpenMutual reads the stores of one of a group whose members are both servers and clients to each other, and trust the
// same authorities. It refuses a certificate that every other member would. The logger may be nil.
func OpenMutual(spec Spec, logger *slog.Logger) (*Source, error) {
	spec.ClientAuth = "required"
	return open(spec, logger, func(config *tls.Config) error {
		if len(config.Certificates) == 0 {
			return errors.New("mutual TLS needs a key store, with a private key and its certificate")
		}
		if err := verifyBothWays(config.Certificates[0], config.RootCAs); err != nil {
			return fmt.Errorf("%s must come from an authority in %s, and be good for both server and client authentication: %w", spec.KeyStore, spec.TrustStore, err)
		}
		return nil
	})
}

func open(spec Spec, logger *slog.Logger, vet func(*tls.Config) error) (*Source, error) {
	policy, err := spec.policy()
	if err = errors.Join(spec.KeyStore.check(), spec.TrustStore.check(), err); err != nil {
		return nil, err
	}
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	s := &Source{spec: spec, policy: policy, logger: logger, vet: vet, seen: spec.read()}
	if s.config, err = s.build(s.seen); err != nil {
		return nil, err
	}
	if expiry := expiryOf(s.config); hasPassed(expiry) {
		logger.Warn("a TLS certificate has expired, and peers will refuse it", "store", spec.KeyStore.String(), "expired", expiry)
	}
	return s, nil
}

func (s *Source) build(from contents) (_ *tls.Config, err error) {
	if from.err != nil {
		return nil, from.err
	}
	config := s.policy.Clone()
	if store := s.spec.KeyStore; store.given() {
		if config.Certificates, err = store.decode(from.chain, from.key); err != nil {
			return nil, fmt.Errorf("%s: %w", store, err)
		}
	}
	if store := s.spec.TrustStore; store.given() {
		if config.RootCAs, err = store.decode(from.trusted); err != nil {
			return nil, fmt.Errorf("%s: %w", store, err)
		}
		config.ClientCAs = config.RootCAs
	}
	// Tickets are sealed with this configuration's own keys, so no session outlives the stores that admitted it.
	config.WrapSession, config.UnwrapSession = config.EncryptTicket, config.DecryptTicket
	// Short first records help a browser to draw early. Here they only cost time.
	config.DynamicRecordSizingDisabled = true
	return config, s.vet(config)
}

// Server returns a configuration that follows the files.
func (s *Source) Server() *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS12,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return s.current(), nil },
	}
}

// Client returns a configuration of the caller's own, from the files as they are now. It has no ServerName.
func (s *Source) Client() *tls.Config { return s.current().Clone() }

// Leaf returns the certificate that is presented, or nil if there is no key store.
func (s *Source) Leaf() *x509.Certificate {
	if all := s.current().Certificates; len(all) > 0 {
		return all[0].Leaf
	}
	return nil
}

// Expiry returns when the first certificate of the presented chain expires, or the zero time if there is no key store.
func (s *Source) Expiry() time.Time { return expiryOf(s.current()) }

// Reload reads the files now, and logs the outcome. After an error the previous stores stay in use.
func (s *Source) Reload() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.adopt(s.spec.read())
}

func (s *Source) current() *tls.Config {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := s.spec.read(); !now.equal(s.seen) {
		_ = s.adopt(now) // it is logged, once for each state of the files
	}
	return s.config
}

func (s *Source) adopt(now contents) error {
	s.seen = now
	config, err := s.build(now)
	if err == nil && hasPassed(expiryOf(config)) && !hasPassed(expiryOf(s.config)) {
		err = fmt.Errorf("%s: a certificate expired at %s", s.spec.KeyStore, expiryOf(config).Format(time.RFC3339))
	}
	if err != nil {
		s.logger.Warn("cannot reload TLS certificates, so the previous ones stay in use", "cause", err)
		return err
	}
	s.config = config
	if s.spec.KeyStore.given() {
		s.logger.Info("reloaded TLS certificates", "store", s.spec.KeyStore.String(), "expires", expiryOf(config))
	} else {
		s.logger.Info("reloaded TLS certificates", "store", s.spec.TrustStore.String())
	}
	return nil
}

func hasPassed(expiry time.Time) bool { return !expiry.IsZero() && expiry.Before(time.Now()) }

func expiryOf(config *tls.Config) (earliest time.Time) {
	for _, pair := range config.Certificates {
		for _, certificate := range chainOf(pair) {
			if earliest.IsZero() || certificate.NotAfter.Before(earliest) {
				earliest = certificate.NotAfter
			}
		}
	}
	return earliest
}

func chainOf(pair tls.Certificate) []*x509.Certificate {
	chain, _ := x509.ParseCertificates(bytes.Join(pair.Certificate, nil)) // they were parsed when the store was read
	return chain
}

func verifyBothWays(pair tls.Certificate, roots *x509.CertPool) error {
	intermediates := poolOf(chainOf(pair)[1:])
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		if _, err := pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates, KeyUsages: []x509.ExtKeyUsage{usage}}); err != nil {
			return err
		}
	}
	return nil
}
