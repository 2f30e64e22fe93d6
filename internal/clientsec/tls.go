// Package clientsec has the client's side of TLS, and its choice of a SASL
// mechanism, for the Go client and for the command line's Kafka connections.
package clientsec

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
)

// The failures that trying again does not mend.
var (
	ErrTLS            = errors.New("TLS failed")
	ErrAuthentication = errors.New("authentication failed")
	// ErrNoTLS is the ErrTLS of a plaintext client at a TLS port.
	ErrNoTLS = fmt.Errorf("%w: the port demands TLS, and the client has none", ErrTLS)
	// ErrRefused is the cause of an ErrTLS that the broker decided on.
	ErrRefused = errors.New("the broker refused this client")
	// ErrNoUser is a cause of ErrAuthentication.
	ErrNoUser = errors.New("no user was given")
)

// AlertByte begins what a TLS port answers to plaintext.
const AlertByte = 0x15

// Socket closes without TLS's farewell, which can wait for seconds on a broker that has stopped reading.
type Socket struct{ *tls.Conn }

// Close closes the connection beneath.
func (s Socket) Close() error { return s.NetConn().Close() }

// Encrypt takes over a connection to HOST:PORT or unix:PATH. An error that is not an ErrTLS may pass.
func Encrypt(ctx context.Context, socket net.Conn, address string, config *tls.Config) (net.Conn, error) {
	if config.ServerName == "" {
		config = config.Clone()
		if config.ServerName, _, _ = net.SplitHostPort(address); strings.HasPrefix(address, "unix:") {
			config.ServerName = "localhost"
		}
	}
	encrypted := Socket{tls.Client(socket, config)}
	err := encrypted.HandshakeContext(ctx)
	if err == nil {
		return encrypted, nil
	}
	_ = encrypted.Close()
	_, plaintext := errors.AsType[tls.RecordHeaderError](err)
	_, lost := errors.AsType[net.Error](err)
	switch alert := Alert(address, err); {
	case plaintext:
		return nil, fmt.Errorf("%w: %s does not speak TLS", ErrTLS, address)
	case alert != nil:
		return nil, alert
	case lost || ctx.Err() != nil || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return nil, fmt.Errorf("%s did not finish the TLS handshake, so it may not be a TLS port: %w", address, err)
	default:
		return nil, fmt.Errorf("%w at %s: %w", ErrTLS, address, err)
	}
}

// Alert returns an ErrTLS if either side ended the connection with a TLS alert, and otherwise nil.
// In TLS 1.3 the verdict on a client's certificate comes after the handshake, with the first read.
func Alert(address string, err error) error {
	switch failure, ok := errors.AsType[*net.OpError](err); {
	case ok && failure.Op == "remote error":
		return fmt.Errorf("%w at %s: %w: %w", ErrTLS, address, ErrRefused, failure.Err)
	case ok && failure.Op == "local error":
		return fmt.Errorf("%w at %s: %w", ErrTLS, address, failure.Err)
	default:
		return nil
	}
}
