package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"unicode"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"
)

var errStorePassword = errors.New("the store's password is wrong or missing, or the file is damaged")

func pkcs12Key(store []byte, password string) (_ tls.Certificate, rest []*x509.Certificate, _ error) {
	key, first, others, err := pkcs12.DecodeChain(store, password)
	if err != nil {
		return tls.Certificate{}, nil, describePKCS12(err)
	}
	return pairUp(key, append([]*x509.Certificate{first}, others...))
}

// pkcs12Trusted also takes a key store. Java then trusts the key's own certificate, but not its issuers unless they
// have entries of their own.
func pkcs12Trusted(store []byte, password string) ([]*x509.Certificate, error) {
	trusted, err := pkcs12.DecodeTrustStore(store, password)
	if err == nil {
		return trusted, nil
	}
	if pair, rest, keyErr := pkcs12Key(store, password); keyErr == nil {
		return append(rest, pair.Leaf), nil
	}
	return nil, describePKCS12(err)
}

func describePKCS12(err error) error {
	if errors.Is(err, pkcs12.ErrIncorrectPassword) {
		return errStorePassword
	}
	return fmt.Errorf("it cannot be read as PKCS12: %w", err)
}

// jksPassword gives the library one byte for each of Java's characters, which is all that it can take.
func jksPassword(text string) (password []byte, _ error) {
	for _, r := range text {
		if r > unicode.MaxLatin1 {
			return nil, errors.New("a JKS password must be within Latin-1; change it with keytool")
		}
		password = append(password, byte(r))
	}
	return password, nil
}

// openJKS does without the check of integrity if there is no password, as Java does.
func openJKS(file []byte, passwordText string) (keystore.KeyStore, error) {
	store := keystore.New(keystore.WithOrderedAliases(), keystore.WithCaseExactAliases())
	password, err := jksPassword(passwordText)
	if err != nil {
		return store, err
	}
	switch err := store.Load(bytes.NewReader(file), password); {
	case err == nil:
	case err.Error() != "got invalid digest": // the library has no value to compare with
		return store, fmt.Errorf("it cannot be read as JKS: %w", err)
	case passwordText != "":
		return store, errStorePassword
	}
	return store, nil
}

func jksKeys(file []byte, storePassword, keyPasswordText string) (pairs []tls.Certificate, _ error) {
	store, err := openJKS(file, storePassword)
	if err != nil {
		return nil, err
	}
	for _, alias := range store.Aliases() {
		if store.IsPrivateKeyEntry(alias) {
			pair, err := jksKey(store, alias, keyPasswordText)
			if err != nil {
				return nil, fmt.Errorf("entry %q: %w", alias, err)
			}
			pairs = append(pairs, pair)
		}
	}
	if len(pairs) == 0 {
		return nil, errNoKey
	}
	return pairs, nil
}

func jksKey(store keystore.KeyStore, alias, passwordText string) (pair tls.Certificate, _ error) {
	password, err := jksPassword(passwordText)
	if err != nil {
		return pair, err
	}
	entry, err := store.GetPrivateKeyEntry(alias, password)
	if err != nil {
		return pair, errKeyPassword
	}
	key, err := x509.ParsePKCS8PrivateKey(entry.PrivateKey)
	if err != nil {
		return pair, errKeyKind
	}
	chain, err := parseJKSCertificates(entry.CertificateChain)
	if err == nil {
		pair, _, err = pairUp(key, chain)
	}
	return pair, err
}

func jksTrusted(file []byte, password string) ([]*x509.Certificate, error) {
	store, err := openJKS(file, password)
	if err != nil {
		return nil, err
	}
	var trusted []keystore.Certificate
	for _, alias := range store.Aliases() {
		if entry, err := store.GetTrustedCertificateEntry(alias); err == nil {
			trusted = append(trusted, entry.Certificate)
		} else if chain, _ := store.GetPrivateKeyEntryCertificateChain(alias); len(chain) > 0 {
			trusted = append(trusted, chain[0])
		}
	}
	return parseJKSCertificates(trusted)
}

func parseJKSCertificates(entries []keystore.Certificate) ([]*x509.Certificate, error) {
	var all []byte
	for _, entry := range entries {
		all = append(all, entry.Content...)
	}
	return x509.ParseCertificates(all)
}
