package main

import (
	"crypto/tls"
	"crypto/x509"
	"os"

	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"
)

// saramaConfig has the security that the environment asks for.
func saramaConfig() (*sarama.Config, error) {
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true // as a SyncProducer requires
	if mechanism := os.Getenv("SASL_MECHANISM"); mechanism != "" {
		sasl := &config.Net.SASL
		sasl.Enable, sasl.Mechanism, sasl.User, sasl.Password = true, sarama.SASLMechanism(mechanism), os.Getenv("SASL_USER"), os.Getenv("SASL_PASSWORD")
		hashes := map[string]scram.HashGeneratorFcn{sarama.SASLTypeSCRAMSHA256: scram.SHA256, sarama.SASLTypeSCRAMSHA512: scram.SHA512}
		sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: hashes[mechanism]} }
	}
	if os.Getenv("SASL_RAW_TOKENS") != "" {
		config.Net.SASL.Version, config.ApiVersionsRequest = sarama.SASLHandshakeV0, false
	}
	if os.Getenv("TLS_CA") == "" {
		return config, nil
	}
	authority, err := os.ReadFile(os.Getenv("TLS_CA"))
	encryption := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: make([]tls.Certificate, 1)}
	encryption.RootCAs.AppendCertsFromPEM(authority)
	if certificate := os.Getenv("TLS_CERT"); certificate != "" && err == nil {
		encryption.Certificates[0], err = tls.LoadX509KeyPair(certificate, os.Getenv("TLS_KEY"))
	} else {
		encryption.Certificates = nil
	}
	config.Net.TLS.Enable, config.Net.TLS.Config = true, encryption
	return config, err
}

type scramClient struct {
	*scram.ClientConversation
	hash scram.HashGeneratorFcn
}

func (c *scramClient) Begin(user, password, authorizationID string) error {
	client, err := c.hash.NewClient(user, password, authorizationID)
	if err == nil {
		c.ClientConversation = client.NewConversation()
	}
	return err
}
