package client_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log"
	"os"

	"github.com/penstock-broker/penstock/client"
)

func ExampleNewSASL() {
	authority, err := os.ReadFile("ca.pem")
	check(err)
	encrypted := &tls.Config{RootCAs: x509.NewCertPool()} // add Certificates for mutual TLS
	if !encrypted.RootCAs.AppendCertsFromPEM(authority) {
		log.Fatal("ca.pem holds no certificate")
	}
	sasl, err := client.NewSASL("SCRAM-SHA-512", "ann", os.Getenv("PASSWORD"))
	check(err)

	c, err := client.New(client.Config{Brokers: []string{"broker-1.example.com:9192"}, TLS: encrypted, SASL: sasl})
	check(err)
	defer c.Close()
	if err := c.Ping(context.Background()); errors.Is(err, client.ErrTLS) || errors.Is(err, client.ErrAuthentication) {
		log.Print("trying again will not help: ", err)
	}
}
