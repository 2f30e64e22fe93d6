package main

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/penstock-broker/penstock/internal/bench/load"
	"github.com/penstock-broker/penstock/internal/bench/report"
)

const (
	tlsListener = "SSL"
	// tlsSuite is Go's first choice on a processor with AES. Java's is AES-256, which is slower.
	tlsSuite = tls.TLS_AES_128_GCM_SHA256

	plaintextName = "plaintext"
	besideTLSName = "beside-tls"
)

// tlsSection compares the brokers under TLS, and shows what it costs Penstock's plaintext clients.
func tlsSection() section {
	judged := func(s scenario) scenario {
		s.name = "tls-" + s.name
		return s.with(
			versus(s.metrics[0], report.AtLeast, 1.5, kafkaName),
			report.Target{Metric: s.metrics[0], Contender: besideTLSName, Bound: report.AtLeast, Limit: 0.95, Against: plaintextName},
		)
	}
	entrants := []entrant{
		brokerEntrant(penstockName, 1, withTLS(preparePenstock)),
		brokerEntrant(kafkaName, 1, withTLS(prepareKafka)),
		brokerEntrant(besideTLSName, 1, prepareBesideTLS),
		brokerEntrant(plaintextName, 1, preparePlaintext),
	}
	return section{name: "tls", entrants: entrants, scenarios: []scenario{
		judged(produce(load.Small, bareSitsOut, recordsPerCPU, recordRate, p99)),
		judged(produce(load.Singly, bareSitsOut, recordsPerCPU, recordRate, p99)),
		judged(produce(load.Batched, bareSitsOut, recordsPerCPU, byteRate)),
		judged(catchUp()),
		besideHandshakes().with(versus(p99Rise, report.AtMost, 2, "")),
	}}
}

type preparer = func(context.Context, *venue, int) (*broker, error)

// withTLS gives a broker a further listener, which has TLS and takes the load.
func withTLS(prepare preparer) preparer {
	return func(ctx context.Context, v *venue, count int) (*broker, error) {
		dir, err := os.MkdirTemp(v.dataDir, "keys-")
		if err != nil {
			return nil, err
		}
		own := *v
		own.keyStore = filepath.Join(dir, "broker.pem")
		roots, err := writeKeyStore(own.keyStore)
		if err != nil {
			return nil, err
		}
		own.options = new(*v.options)
		own.kafkaSettings = maps.Clone(v.kafkaSettings)
		own.kafkaSettings["ssl.cipher.suites"] = tls.CipherSuiteName(tlsSuite)
		b, err := prepare(ctx, &own, count)
		if err == nil {
			b.tls = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS13, VerifyConnection: checkSuite}
		}
		return b, err
	}
}

func prepareBesideTLS(ctx context.Context, v *venue, count int) (*broker, error) {
	b, err := withTLS(preparePenstock)(ctx, v, count)
	if err == nil {
		b.tls = nil
		b.setup = []report.Fact{{Name: besideTLSName, Value: "Penstock with a TLS listener, and the load on its plaintext one"}}
	}
	return b, err
}

func preparePlaintext(ctx context.Context, v *venue, count int) (*broker, error) {
	b, err := preparePenstock(ctx, v, count)
	if err == nil {
		b.setup = []report.Fact{{Name: plaintextName, Value: "Penstock with no TLS listener"}}
	}
	return b, err
}

func checkSuite(state tls.ConnectionState) error {
	if state.CipherSuite != tlsSuite {
		return fmt.Errorf("the broker chose %s, and the comparison needs %s", tls.CipherSuiteName(state.CipherSuite), tls.CipherSuiteName(tlsSuite))
	}
	return nil
}

// secured returns the further listeners and all the settings of a broker. Both kinds take the same.
func (v *venue) secured(settings map[string]string) (listeners, all map[string]string) {
	if v.keyStore == "" {
		return nil, settings
	}
	all = map[string]string{"ssl.keystore.type": "PEM", "ssl.keystore.location": v.keyStore}
	maps.Copy(all, settings)
	return map[string]string{tlsListener: "SSL"}, all
}

// writeKeyStore makes a key with a certificate of its own for loopback, and returns that to be trusted.
func writeKeyStore(path string) (*x509.CertPool, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "bench"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().AddDate(0, 0, 7),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	encodedKey, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	text := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encodedKey})
	text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})...)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(text)
	return roots, os.WriteFile(path, text, 0o600)
}
