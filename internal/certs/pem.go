package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

var (
	pemBegin = []byte("-----BEGIN")
	pemBlock = regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]{1,40})-----(.*?)-----END [A-Z0-9 ]{1,40}-----`)

	errNoKey       = errors.New("it holds no private key")
	errKeyPassword = errors.New("the key's password is wrong or missing")
	errKeyKind     = errors.New("the private key is damaged, or is not RSA, ECDSA or Ed25519")
)

// pemBlocks takes PEM whose lines have been joined, as a properties file joins them. Unlike pem.Decode it does not pass
// over a block that is cut short, which is how a file looks while it is being written.
func pemBlocks(text []byte) (blocks []*pem.Block, _ error) {
	matches := pemBlock.FindAllSubmatch(text, -1)
	if len(matches) != bytes.Count(text, pemBegin) {
		return nil, errors.New("a PEM block has no end")
	}
	for _, match := range matches {
		block, _ := pem.Decode(match[0])
		if block == nil {
			content, err := base64.StdEncoding.DecodeString(string(bytes.Join(bytes.Fields(match[2]), nil)))
			if err != nil {
				return nil, fmt.Errorf("the PEM block %s is not base64", match[1])
			}
			block = &pem.Block{Type: string(match[1]), Bytes: content}
		}
		blocks = append(blocks, block)
	}
	return blocks, nil
}

func pemCertificates(blocks []*pem.Block) (all []*x509.Certificate, _ error) {
	for _, block := range blocks {
		if block.Type == "CERTIFICATE" {
			certificate, err := x509.ParseCertificate(block.Bytes)
			if err != nil {
				return nil, fmt.Errorf("certificate %d: %w", len(all)+1, err)
			}
			all = append(all, certificate)
		}
	}
	return all, nil
}

func pemTrusted(text []byte) ([]*x509.Certificate, error) {
	blocks, err := pemBlocks(text)
	if err != nil {
		return nil, err
	}
	return pemCertificates(blocks)
}

func pemKey(text []byte, password string) (pair tls.Certificate, _ error) {
	blocks, err := pemBlocks(text)
	if err != nil {
		return pair, err
	}
	certificates, err := pemCertificates(blocks)
	if err != nil {
		return pair, err
	}
	var last *pem.Block // a key file follows the chain's file, and has the last word
	for _, block := range blocks {
		if strings.HasSuffix(block.Type, "PRIVATE KEY") {
			last = block
		}
	}
	if last == nil {
		return pair, errNoKey
	}
	key, err := parseKey(last, password)
	if err != nil {
		return pair, err
	}
	pair, rest, err := pairUp(key, certificates)
	for _, certificate := range rest { // such as a root that another has cross-signed
		pair.Certificate = append(pair.Certificate, certificate.Raw)
	}
	return pair, err
}

// parseKey drops the parsers' own errors, which can quote what they were reading.
func parseKey(block *pem.Block, password string) (key any, err error) {
	switch {
	case block.Headers["DEK-Info"] != "":
		return nil, errors.New("the key has OpenSSL's old encryption; convert it with openssl pkcs8 -topk8")
	case block.Type == "ENCRYPTED PRIVATE KEY":
		return decryptKey(block.Bytes, password)
	case block.Type == "RSA PRIVATE KEY":
		key, err = x509.ParsePKCS1PrivateKey(block.Bytes)
	case block.Type == "EC PRIVATE KEY":
		key, err = x509.ParseECPrivateKey(block.Bytes)
	default:
		key, err = x509.ParsePKCS8PrivateKey(block.Bytes)
	}
	if err != nil {
		return nil, errKeyKind
	}
	return key, nil
}
