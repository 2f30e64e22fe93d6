package peer

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/tlswire"
)

// The dialler sends a hello, and the other side a welcome. Both are
//
//	magic (4 bytes) | length of the JSON (4 bytes, big endian) | JSON
const (
	magic           = "\x89PNC"
	protocolVersion = 1

	maxGreetingBytes = 4 << 10
	dialTimeout      = 2 * time.Second
	handshakeTimeout = 5 * time.Second

	tlsHandshakeRecord = 0x16
)

type hello struct {
	Version   int    `json:"version"` // the newest that the dialler speaks
	ClusterID string `json:"cluster_id"`
	From      int32  `json:"from"`
	To        int32  `json:"to"`
	Channel   string `json:"channel"`
}

type welcome struct {
	Version   int    `json:"version"` // the one to be spoken
	ClusterID string `json:"cluster_id"`
	NodeID    int32  `json:"node_id"`
	Refusal   string `json:"refusal,omitempty"`
}

// errUnremarkable marks a failed handshake that is not worth a line in the log.
var errUnremarkable = errors.New("the connection was of no use")

// StrangerError says that another broker answers at an address than the one that was dialled.
type StrangerError struct {
	NodeID int32
	// OtherCluster is its cluster's id, or empty if only the node id is wrong.
	OtherCluster string
}

func (e *StrangerError) Error() string {
	if e.OtherCluster != "" {
		return "it belongs to another cluster, " + e.OtherCluster
	}
	return fmt.Sprintf("node %d answers there", e.NodeID)
}

// IsAbsent reports whether err shows that the broker is not running at the address that was dialled. Silence never does.
func IsAbsent(err error) bool {
	_, stranger := errors.AsType[*StrangerError](err)
	return stranger || errors.Is(err, syscall.ECONNREFUSED)
}

// target is a broker and the place to look for it.
type target struct {
	node    int32
	address string
}

func (t target) failure(cause error) error {
	if failure, ok := cause.(*net.OpError); ok { //nolint:errorlint // only a bare one repeats the address
		cause = failure.Err
	}
	return fmt.Errorf("node %d at %s: %w", t.node, t.address, cause)
}

func (n *Node) dial(ctx context.Context, to target, channel string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	raw, err := dialer.DialContext(ctx, "tcp", to.address)
	if err != nil {
		return nil, to.failure(err)
	}
	conn := raw
	if n.tls != nil {
		conn = n.tlsClient(raw, to.address)
	}
	if err := bounded(ctx, raw, func() error { return n.greet(conn, to.node, channel) }); err != nil {
		_ = raw.Close()
		return nil, to.failure(err)
	}
	return conn, nil
}

// bounded runs a handshake, and cuts it short when ctx ends or it takes too long.
func bounded(ctx context.Context, conn net.Conn, handshake func() error) error {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err := handshake()
	if !stop() {
		return fmt.Errorf("the handshake did not finish: %w", ctx.Err())
	}
	return err
}

func (n *Node) greet(conn net.Conn, to int32, channel string) error {
	clusterID, _ := n.cluster()
	err := writeGreeting(conn, hello{Version: protocolVersion, ClusterID: clusterID, From: n.id, To: to, Channel: channel})
	var answer welcome
	if err == nil {
		err = readGreeting(conn, &answer)
	}
	if header, ok := errors.AsType[tls.RecordHeaderError](err); ok && bytes.HasPrefix(header.RecordHeader[:], []byte(magic)) {
		return errors.New("it does not use TLS, and this broker does")
	}
	switch {
	case err != nil:
		return fmt.Errorf("it did not answer as a cluster port does: %w", err)
	case differ(answer.ClusterID, clusterID):
		return &StrangerError{NodeID: answer.NodeID, OtherCluster: answer.ClusterID}
	case answer.Version != 0 && answer.NodeID != to:
		return &StrangerError{NodeID: answer.NodeID}
	case answer.Refusal != "":
		return errors.New("it refused: " + answer.Refusal)
	case answer.Version != protocolVersion:
		return fmt.Errorf("it speaks version %d of the cluster protocol, not %d", answer.Version, protocolVersion)
	}
	return nil
}

// differ reports whether two brokers belong to different clusters. One that has no cluster yet may talk to any.
func differ(a, b string) bool { return a != "" && b != "" && a != b }

// welcome is the listening side of the handshake.
func (n *Node) welcome(raw net.Conn, clusterID string) (conn net.Conn, greeting hello, err error) {
	conn, source, err := n.secure(raw)
	if err != nil {
		return nil, greeting, err
	}
	if err := readGreeting(source, &greeting); err != nil {
		return nil, greeting, err
	}
	refusal := n.judge(greeting, clusterID)
	answer := welcome{Version: protocolVersion, ClusterID: clusterID, NodeID: n.id}
	if refusal != nil {
		answer.Refusal = refusal.Error()
	}
	if err := writeGreeting(conn, answer); err != nil && refusal == nil {
		return nil, greeting, errUnremarkable
	}
	return conn, greeting, refusal
}

func (n *Node) judge(greeting hello, clusterID string) error {
	switch {
	case greeting.Version < protocolVersion:
		return fmt.Errorf("node %d speaks version %d of the cluster protocol, not %d", greeting.From, greeting.Version, protocolVersion)
	case differ(greeting.ClusterID, clusterID):
		return fmt.Errorf("node %d belongs to cluster %s, and this broker to cluster %s", greeting.From, greeting.ClusterID, clusterID)
	case greeting.To != n.id:
		return fmt.Errorf("node %d is looking for node %d, and this is node %d", greeting.From, greeting.To, n.id)
	case greeting.Channel == callsChannel:
		return nil
	case greeting.ClusterID == "" || clusterID == "":
		return fmt.Errorf("%w: only members of a cluster open streams", errUnremarkable)
	case n.stream(greeting.Channel) == nil: // as while a broker starts
		return fmt.Errorf("%w: channel %q is not being served", errUnremarkable, greeting.Channel)
	}
	return nil
}

// secure looks at the first bytes, and runs the TLS handshake if one is due. The hello is to be read from source.
func (n *Node) secure(raw net.Conn) (conn net.Conn, source io.Reader, err error) {
	first := make([]byte, len(magic))
	if _, err := io.ReadFull(raw, first); err != nil {
		return nil, nil, errUnremarkable // a health check, say
	}
	switch offersTLS := first[0] == tlsHandshakeRecord; {
	case offersTLS && n.tls != nil:
		secured := tls.Server(tlswire.New(raw, first), n.tlsServer())
		if err := secured.Handshake(); err != nil {
			return nil, nil, fmt.Errorf("the TLS handshake failed: %w", err)
		}
		return secured, secured, nil
	case offersTLS:
		return nil, nil, refuseUnheard(raw, "the other side uses TLS, and this broker has no --cluster-cert")
	case string(first) != magic:
		return nil, nil, fmt.Errorf("this port is for brokers, and %s", describeClient(first))
	case n.tls != nil:
		return nil, nil, refuseUnheard(raw, "this port needs mutual TLS, and the dialling broker has no --cluster-cert")
	}
	return raw, io.MultiReader(bytes.NewReader(first), raw), nil
}

// refuseUnheard gives a reason that tells nothing about this broker.
func refuseUnheard(conn net.Conn, reason string) error {
	if writeGreeting(conn, welcome{Refusal: reason}) == nil {
		// Closing with input unread would reset the connection, and could take the answer with it.
		_, _ = io.CopyN(io.Discard, conn, maxGreetingBytes)
	}
	return errors.New(reason)
}

func describeClient(first []byte) string {
	switch string(first) {
	case native.Magic:
		return "the client speaks the native protocol (see --native-listen)"
	case "GET ", "HEAD", "POST", "PUT ", "PRI ":
		return "the client speaks HTTP (see --admin-listen)"
	}
	if first[0] == 0 { // the length of a request below 16 MiB
		return "the client seems to speak Kafka's protocol (see --kafka-listen)"
	}
	return fmt.Sprintf("the client began with %q", first)
}

func writeGreeting(conn net.Conn, greeting any) error {
	text, err := json.Marshal(greeting)
	if err != nil {
		return err
	}
	_, err = conn.Write(append(binary.BigEndian.AppendUint32([]byte(magic), uint32(len(text))), text...))
	return err
}

// readGreeting reads no byte past the greeting.
func readGreeting(source io.Reader, greeting any) error {
	var first [len(magic)]byte
	if _, err := io.ReadFull(source, first[:]); err != nil {
		return err
	}
	if string(first[:]) != magic {
		return fmt.Errorf("the greeting begins with %q", first)
	}
	text, err := readFrame(source, maxGreetingBytes)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, greeting)
}
