package remote

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/penstock-broker/penstock/codec/native"
)

// maxWelcomeBytes is far more than the few strings of a handshake's answer.
const maxWelcomeBytes = 1 << 20

// Operator goes over to the Kafka port that the broker names in its handshake, which has the same security.
func (c *nativeCluster) Operator(ctx context.Context) (*Operator, error) {
	welcome, err := c.welcome(ctx)
	if err != nil {
		return nil, fmt.Errorf("ask for the Kafka port: %w", err)
	}
	if welcome.KafkaAddress == "" {
		return nil, errors.New("this command needs a Kafka port, and the listener of this native port has none; name one with --protocol kafka and --broker")
	}
	if c.kafka, err = DialKafka(ctx, []string{welcome.KafkaAddress}, c.timeout, c.access); err != nil {
		return nil, fmt.Errorf("this command needs the broker's Kafka port, %s: %w", welcome.KafkaAddress, err)
	}
	return c.kafka.Operator(ctx)
}

func (c *nativeCluster) Mechanism(ctx context.Context) (string, error) {
	welcome, err := c.welcome(ctx)
	if err != nil {
		return "", err
	}
	return c.access.choose(c.addresses[0], welcome.Mechanisms)
}

func (c *nativeCluster) welcome(ctx context.Context) (welcome native.Welcome, err error) {
	for _, address := range c.addresses {
		if welcome, err = c.greet(ctx, address); err == nil {
			break
		}
	}
	return welcome, err
}

func (c *nativeCluster) greet(ctx context.Context, address string) (welcome native.Welcome, err error) {
	conn, err := c.access.dial(ctx, address)
	if err != nil {
		return welcome, err
	}
	hangUp := func() { _ = conn.Close() }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()

	hello, err := native.AppendFrame([]byte(native.Magic), native.OpHello, 0, &native.Hello{MinVersion: native.Version, MaxVersion: native.Version, ClientID: clientID})
	if err != nil {
		return welcome, err
	}
	if _, err := conn.Write(hello); err != nil {
		return welcome, err
	}
	var start [len(native.Magic) + native.HeaderBytes]byte
	if _, err := io.ReadFull(conn, start[:]); err != nil {
		return welcome, err
	}
	payload := make([]byte, min(native.DecodeHeader(start[len(native.Magic):]).PayloadBytes, maxWelcomeBytes))
	if _, err := io.ReadFull(conn, payload); err != nil {
		return welcome, err
	}
	err = native.Decode(payload, &welcome)
	return welcome, err
}
