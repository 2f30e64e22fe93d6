package remote

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/penstock-broker/penstock/codec/native"
)

// maxWelcomeBytes is far more than the few strings of a handshake's answer.
const maxWelcomeBytes = 1 << 20

// Operator goes over to the Kafka port that the broker names in its handshake.
func (c *nativeCluster) Operator(ctx context.Context) (*Operator, error) {
	var welcome native.Welcome
	var err error
	for _, address := range c.addresses {
		if welcome, err = greet(ctx, address); err == nil {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("ask for the Kafka port: %w", err)
	}
	if c.kafka, err = DialKafka(ctx, []string{welcome.KafkaAddress}, c.timeout); err != nil {
		return nil, fmt.Errorf("this command needs the broker's Kafka port, %s: %w", welcome.KafkaAddress, err)
	}
	return c.kafka.Operator(ctx)
}

func greet(ctx context.Context, address string) (welcome native.Welcome, err error) {
	network := "tcp"
	if path, local := strings.CutPrefix(address, "unix:"); local {
		network, address = "unix", path
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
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
