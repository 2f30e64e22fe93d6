package load

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/tlswire"
)

// SASL is how each connection logs in. It does so once, so a run must end within the session's lifetime.
type SASL struct {
	// Mechanism is PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512. Empty means no login.
	Mechanism      string
	User, Password string
}

// secure shakes hands if the endpoint has TLS.
func (at *Endpoint) secure(ctx context.Context, socket net.Conn, addr string) (net.Conn, error) {
	if at.TLS == nil {
		return socket, nil
	}
	config := at.TLS.Clone()
	host, _, _ := net.SplitHostPort(addr) // a Unix socket has none
	config.ServerName, config.DynamicRecordSizingDisabled = cmp.Or(config.ServerName, host, "localhost"), true
	conn := tls.Client(tlswire.New(socket, nil), config)
	if err := conn.HandshakeContext(ctx); err != nil {
		return nil, fmt.Errorf("TLS with %s: %w", addr, err)
	}
	return conn, nil
}

func (s SASL) mechanism() (sasl.Mechanism, error) {
	switch s.Mechanism {
	case "PLAIN":
		return plain.Auth{User: s.User, Pass: s.Password}.AsMechanism(), nil
	case "SCRAM-SHA-256":
		return scram.Auth{User: s.User, Pass: s.Password}.AsSha256Mechanism(), nil
	case "SCRAM-SHA-512":
		return scram.Auth{User: s.User, Pass: s.Password}.AsSha512Mechanism(), nil
	default:
		return nil, fmt.Errorf("the SASL mechanism %q is not PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512", s.Mechanism)
	}
}

// logIn runs the mechanism, with trade to carry each token to the broker and bring back its answer.
func (s SASL) logIn(ctx context.Context, trade func(token []byte) ([]byte, error)) error {
	mechanism, err := s.mechanism()
	if err != nil {
		return err
	}
	session, token, err := mechanism.Authenticate(ctx, "")
	for done := false; err == nil && !done; {
		if token, err = trade(token); err == nil {
			done, token, err = session.Challenge(token)
		}
	}
	if err != nil {
		return fmt.Errorf("log in as %s: %w", s.User, err)
	}
	return nil
}

func (d *kafkaDialect) logIn(ctx context.Context, conn net.Conn) error {
	login := d.at.SASL
	if login.Mechanism == "" {
		return nil
	}
	var offer kmsg.SASLHandshakeResponse
	if err := d.exchange(conn, &kmsg.SASLHandshakeRequest{Mechanism: login.Mechanism}, &offer); err != nil {
		return err
	}
	if err := refusal(offer.ErrorCode, fmt.Sprint("the port offers ", offer.SupportedMechanisms)); err != nil {
		return fmt.Errorf("log in with %s: %w", login.Mechanism, err)
	}
	return login.logIn(ctx, func(token []byte) ([]byte, error) {
		var answer kmsg.SASLAuthenticateResponse
		err := d.exchange(conn, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: token}, &answer)
		return answer.SASLAuthBytes, cmp.Or(err, refusal(answer.ErrorCode, textOf(answer.ErrorMessage)))
	})
}

func (d *nativeDialect) logIn(ctx context.Context, conn net.Conn, welcome *native.Welcome) error {
	login := d.at.SASL
	switch {
	case login.Mechanism == "" && len(welcome.Mechanisms) > 0:
		return fmt.Errorf("the port needs a user and password, by one of %v", welcome.Mechanisms)
	case login.Mechanism == "":
		return nil
	case !slices.Contains(welcome.Mechanisms, login.Mechanism):
		return fmt.Errorf("log in with %s: the port offers %v", login.Mechanism, welcome.Mechanisms)
	}
	return login.logIn(ctx, func(token []byte) ([]byte, error) {
		var answer native.Authenticated
		err := d.exchange(conn, nil, native.OpAuthenticate, &answer, &native.Authenticate{Mechanism: login.Mechanism, Token: token})
		return answer.Token, err
	})
}
