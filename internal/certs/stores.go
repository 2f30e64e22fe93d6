package certs

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"
)

var (
	jksMagic   = []byte{0xfe, 0xed, 0xfe, 0xed}
	jceksMagic = []byte{0xce, 0xce, 0xce, 0xce}

	errJCEKS = errors.New("it is a JCEKS store, which cannot be read; convert it with keytool -importkeystore -deststoretype PKCS12")
	errKind  = errors.New("it is not PEM, PKCS12 or JKS")
)

const asn1Sequence = 0x30

func (k KeyStore) decode(store, separateKey []byte) ([]tls.Certificate, error) {
	keyPassword := cmp.Or(k.KeyPassword, k.Password)
	switch {
	case bytes.HasPrefix(store, jksMagic):
		return jksKeys(store, k.Password, keyPassword)
	case bytes.HasPrefix(store, jceksMagic):
		return nil, errJCEKS
	case bytes.Contains(store, pemBegin):
		pair, err := pemKey(slices.Concat(store, []byte("\n"), separateKey), keyPassword)
		return []tls.Certificate{pair}, err
	case store[0] == asn1Sequence:
		pair, _, err := pkcs12Key(store, cmp.Or(k.Password, k.KeyPassword))
		return []tls.Certificate{pair}, err
	default:
		return nil, errKind
	}
}

func (t TrustStore) decode(store []byte) (_ *x509.CertPool, err error) {
	var trusted []*x509.Certificate
	switch {
	case bytes.HasPrefix(store, jksMagic):
		trusted, err = jksTrusted(store, t.Password)
	case bytes.HasPrefix(store, jceksMagic):
		err = errJCEKS
	case bytes.Contains(store, pemBegin):
		trusted, err = pemTrusted(store)
	case store[0] == asn1Sequence:
		trusted, err = pkcs12Trusted(store, t.Password)
	default:
		err = errKind
	}
	if err == nil && len(trusted) == 0 {
		err = errors.New("it holds no certificate")
	}
	return poolOf(trusted), err
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}

// pairUp finds a key's certificate, and its issuers in order, among others in any order. It returns those left over.
func pairUp(key any, certificates []*x509.Certificate) (pair tls.Certificate, rest []*x509.Certificate, err error) {
	signer, ok := key.(crypto.Signer)
	if !ok {
		return pair, nil, errors.New("the private key is not RSA, ECDSA or Ed25519")
	}
	if len(certificates) == 0 {
		return pair, nil, errors.New("it holds no certificate")
	}
	at := slices.IndexFunc(certificates, func(c *x509.Certificate) bool {
		public, ok := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		return ok && public.Equal(signer.Public())
	})
	if at < 0 {
		return pair, nil, errors.New("the private key does not match the certificate")
	}
	pair, rest = tls.Certificate{PrivateKey: key, Leaf: certificates[at]}, slices.Clone(certificates)
	for at >= 0 {
		last := rest[at]
		pair.Certificate, rest = append(pair.Certificate, last.Raw), slices.Delete(rest, at, at+1)
		if bytes.Equal(last.RawIssuer, last.RawSubject) {
			break
		}
		at = slices.IndexFunc(rest, func(c *x509.Certificate) bool { return bytes.Equal(c.RawSubject, last.RawIssuer) })
	}
	return pair, rest, nil
}
