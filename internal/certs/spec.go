// Package certs reads the key stores and trust stores that Kafka's settings
// name, and gives TLS configurations that follow their files.
//
// No error or log line holds a password or any part of a key.
package certs

import (
	"errors"
	"fmt"
	"strings"
)

// Spec describes one end of a TLS connection, in the terms of Kafka's ssl.* settings.
type Spec struct {
	KeyStore   KeyStore
	TrustStore TrustStore
	// ClientAuth is none, requested or required. Empty means none.
	ClientAuth string
	// Protocols and CipherSuites have Java's names. Empty means the defaults.
	Protocols, CipherSuites []string
}

// KeyStore is a private key and its certificate chain, in files or inline.
type KeyStore struct {
	// Type is PEM, PKCS12, JKS or empty. As in Java, the file's content has the last word.
	Type string
	// File holds the chain and, unless KeyFile names a PEM file for it, the key.
	File, KeyFile string
	// Key and Chain are PEM text, in place of files.
	Key, Chain string
	// Password opens the store, and the key too unless KeyPassword is set.
	Password, KeyPassword string
}

// TrustStore is the authorities whose certificates are accepted. A client without one uses the system's.
type TrustStore struct {
	// Type is as in KeyStore.
	Type           string
	File, Password string
	// Certificates is PEM text, in place of a file.
	Certificates string
}

func (k KeyStore) given() bool {
	return k.File != "" || k.KeyFile != "" || k.Key != "" || k.Chain != ""
}

// String names the store without its secrets.
func (k KeyStore) String() string {
	switch {
	case k.KeyFile != "":
		return "the certificate " + k.File + " and key " + k.KeyFile
	case k.File != "":
		return "the key store " + k.File
	default:
		return "the inline key and certificate chain"
	}
}

func (k KeyStore) check() error {
	switch inline := k.Key != "" || k.Chain != ""; {
	case inline && (k.File != "" || k.KeyFile != ""):
		return errors.New("the key store is given both as a file and inline")
	case inline && (k.Key == "" || k.Chain == ""):
		return errors.New("an inline key and its certificate chain go together, and one is missing")
	case k.KeyFile != "" && k.File == "":
		return fmt.Errorf("the key %s needs its certificate", k.KeyFile)
	}
	return checkType("key store", k.Type)
}

func (t TrustStore) given() bool { return t.File != "" || t.Certificates != "" }

// String names the store without its secrets.
func (t TrustStore) String() string {
	if t.File != "" {
		return "the trust store " + t.File
	}
	return "the inline trusted certificates"
}

func (t TrustStore) check() error {
	if t.File != "" && t.Certificates != "" {
		return errors.New("the trust store is given both as a file and inline")
	}
	return checkType("trust store", t.Type)
}

func checkType(what, name string) error {
	switch strings.ToUpper(name) {
	case "", "PEM", "PKCS12", "JKS":
		return nil
	default:
		return fmt.Errorf("a %s of type %s cannot be read; use PEM, PKCS12 or JKS", what, name)
	}
}
