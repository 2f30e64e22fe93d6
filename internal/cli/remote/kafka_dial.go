package remote

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/penstock-broker/penstock/internal/clientsec"
)

const (
	// dialTimeout is franz-go's own, which gives way to a dialer.
	dialTimeout = 10 * time.Second
	// maxHandshakeBytes is far more than a list of mechanisms.
	maxHandshakeBytes = 1 << 16
)

// DialKafka returns once one of the brokers has answered. It does not wait for one to come up.
func DialKafka(ctx context.Context, addresses []string, timeout time.Duration, access Access) (Cluster, error) {
	c := &kafkaCluster{addresses: addresses, timeout: timeout, access: access}
	if access.User != "" {
		c.access.Mechanism = cmp.Or(access.Mechanism, clientsec.Mechanisms[0])
	}
	err := c.open(ctx)
	if err != nil && !errors.Is(err, kerr.SaslAuthenticationFailed) {
		// Most mismatches show only as a closed connection, so ask what the port wants.
		switch mechanism, mismatch := access.sound(ctx, addresses); {
		case errors.Is(mismatch, clientsec.ErrTLS) || errors.Is(mismatch, clientsec.ErrAuthentication):
			return nil, mismatch
		case mismatch == nil && mechanism != c.access.Mechanism:
			c.access.Mechanism = mechanism
			err = c.open(ctx)
		}
	}
	if errors.Is(err, kerr.SaslAuthenticationFailed) {
		said, _, _ := strings.Cut(err.Error(), kerr.SaslAuthenticationFailed.Message)
		return nil, fmt.Errorf("%w at %s for user %q with %s: %s", clientsec.ErrAuthentication, strings.Join(addresses, ","), access.User, c.access.Mechanism,
			cmp.Or(strings.TrimRight(said, ": "), "the user or the password is wrong"))
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (c *kafkaCluster) open(ctx context.Context) (err error) {
	if c.client, err = c.newClient(); err != nil {
		return err
	}
	if err := c.client.Ping(ctx); err != nil {
		c.client.Close()
		return err
	}
	c.admin = kadm.NewClient(c.client)
	return nil
}

func (c *kafkaCluster) newClient(options ...kgo.Opt) (*kgo.Client, error) {
	switch a := c.access; a.Mechanism {
	case clientsec.Plain:
		options = append(options, kgo.SASL(plain.Auth{User: a.User, Pass: a.Password}.AsMechanism()))
	case clientsec.ScramSHA256:
		options = append(options, kgo.SASL(scram.Auth{User: a.User, Pass: a.Password}.AsSha256Mechanism()))
	case clientsec.ScramSHA512:
		options = append(options, kgo.SASL(scram.Auth{User: a.User, Pass: a.Password}.AsSha512Mechanism()))
	}
	dial := func(ctx context.Context, _, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, dialTimeout)
		defer cancel()
		return c.access.dial(ctx, address)
	}
	return kgo.NewClient(append(options,
		kgo.SeedBrokers(c.addresses...), kgo.ClientID(clientID), kgo.DisableClientMetrics(), kgo.MetadataMinAge(100*time.Millisecond),
		kgo.RetryTimeout(c.timeout), kgo.Dialer(dial),
	)...)
}

func (c *kafkaCluster) Mechanism(context.Context) (string, error) { return c.access.Mechanism, nil }

// sound returns the mechanism to use at the first broker that answers, or why there is none.
func (a Access) sound(ctx context.Context, addresses []string) (mechanism string, err error) {
	for _, address := range addresses {
		var offered []string
		if offered, err = a.offeredAt(ctx, address); err == nil {
			return a.choose(address, offered)
		}
		if errors.Is(err, clientsec.ErrTLS) {
			break
		}
	}
	return "", err
}

func (a Access) offeredAt(ctx context.Context, address string) ([]string, error) {
	conn, err := a.dial(ctx, address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	request := &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: clientsec.Mechanisms[0]}
	_, _ = conn.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)).AppendRequest(nil, request, 0)) // the read says why it failed
	var length [4]byte
	if _, err := io.ReadFull(conn, length[:]); err != nil {
		return nil, cmp.Or(clientsec.Alert(address, err), err)
	}
	if length[0] == clientsec.AlertByte && a.TLS == nil {
		return nil, fmt.Errorf("%s: %w", address, clientsec.ErrNoTLS)
	}
	const correlationIDBytes = 4
	size := binary.BigEndian.Uint32(length[:])
	if size < correlationIDBytes || size > maxHandshakeBytes {
		return nil, errMiscounted
	}
	frame, response := make([]byte, size), &kmsg.SASLHandshakeResponse{Version: request.Version}
	if _, err := io.ReadFull(conn, frame); err != nil {
		return nil, err
	}
	err = response.ReadFrom(frame[correlationIDBytes:])
	return response.SupportedMechanisms, err
}
