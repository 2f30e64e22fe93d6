// Package peer is the cluster port, on which brokers talk to each other.
//
// A connection is plain TCP or mutual TLS. It opens with one handshake, which
// names a channel, and then carries either calls or a stream of the channel's own.
package peer

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/penstock-broker/penstock/internal/certs"
	"github.com/penstock-broker/penstock/internal/ratelog"
)

const (
	// maxConnections bounds the connections that the port is serving. Each other broker needs a few.
	maxConnections = 1024
	acceptBackoff  = 50 * time.Millisecond
)

var errClosed = errors.New("the cluster port is closed")

// Options are the arguments of Listen.
type Options struct {
	NodeID int32
	Listen string // HOST:PORT
	Security
	// Admit says why the holder of a trusted certificate is no broker, whichever end dialled. Nil admits all.
	Admit  func(leaf *x509.Certificate) error
	Logger *slog.Logger
}

// Node is this broker's end of the cluster port. It is safe for concurrent use.
type Node struct {
	id       int32
	listener net.Listener
	tls      *certs.Source // nil for plain TCP
	admit    func(*x509.Certificate) error
	logger   *slog.Logger

	// life ends at Close.
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	connections  *semaphore.Weighted
	requestBytes *semaphore.Weighted

	mu        sync.Mutex
	clusterID string // empty until this broker has joined a cluster
	// membership ends when clusterID changes, and with it the calls of those who were greeted before.
	membership    context.Context
	endMembership context.CancelFunc
	methods       map[string]method
	streams       map[string]func(from int32, conn net.Conn)
	links         map[target]*link
	onBreak       func(node int32)
}

// Listen binds the port. Other brokers wait in its backlog until Serve.
func Listen(o Options) (*Node, error) {
	settings, err := o.Open(o.Logger)
	if err != nil {
		return nil, err
	}
	address, err := net.ResolveTCPAddr("tcp", o.Listen)
	if err != nil {
		return nil, err
	}
	if settings == nil && !o.Insecure && !address.IP.IsLoopback() {
		return nil, fmt.Errorf("%s is not on loopback, and whoever reaches this port can read and change all data; "+
			"give --cluster-cert, --cluster-key and --cluster-ca, or waive that with --cluster-insecure", o.Listen)
	}
	listener, err := net.ListenTCP("tcp", address)
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return nil, fmt.Errorf("listen on %s: %w", o.Listen, failure.Err)
	} else if err != nil {
		return nil, err
	}
	n := &Node{
		id: o.NodeID, listener: listener, tls: settings, admit: o.Admit, logger: ratelog.Wrap(o.Logger),
		connections: semaphore.NewWeighted(maxConnections), requestBytes: semaphore.NewWeighted(maxRequestBytesHeld),
		methods: map[string]method{}, streams: map[string]func(int32, net.Conn){}, links: map[target]*link{},
		onBreak: func(int32) {},
	}
	n.life, n.end = context.WithCancel(context.Background())
	n.membership, n.endMembership = context.WithCancel(n.life)
	return n, nil
}

// Addr returns the address that the port is bound to.
func (n *Node) Addr() net.Addr { return n.listener.Addr() }

// Serve starts to accept connections. The cluster id is empty if this broker has none yet.
func (n *Node) Serve(clusterID string) {
	n.SetClusterID(clusterID)
	n.running.Go(n.accept)
}

// SetClusterID says which cluster this broker has joined. Calls that are under
// way fail, because their connections were not checked against it.
func (n *Node) SetClusterID(id string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if id != n.clusterID {
		n.clusterID = id
		n.endMembership()
		n.membership, n.endMembership = context.WithCancel(n.life)
		clear(n.links)
	}
}

func (n *Node) cluster() (id string, membership context.Context) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.clusterID, n.membership
}

// OnBreak names the function to tell when a connection that carried calls to a node breaks. It must not block.
func (n *Node) OnBreak(tell func(node int32)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.onBreak = tell
}

// HandleStream has serve called, on a goroutine of its own, with each connection
// to a channel. It owns conn, which is a *net.TCPConn with nothing read ahead or
// a *tls.Conn. Close waits for it to return.
func (n *Node) HandleStream(channel string, serve func(from int32, conn net.Conn)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.streams[channel] = serve
}

// DialStream connects to a channel of another broker. The context bounds only the dial and the handshake.
func (n *Node) DialStream(ctx context.Context, to int32, address, channel string) (net.Conn, error) {
	return n.dial(ctx, target{to, address}, channel)
}

// Close ends every call, and leaves the streams to their owners.
func (n *Node) Close() error {
	n.mu.Lock()
	n.end()
	n.mu.Unlock()
	err := n.listener.Close()
	n.running.Wait()
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

func (n *Node) accept() {
	for {
		conn, err := n.listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			n.logger.Warn("the cluster port cannot accept a connection", "cause", err)
			time.Sleep(acceptBackoff)
		case !n.connections.TryAcquire(1):
			n.logRefusal(conn, fmt.Errorf("%d connections are open already", maxConnections))
			_ = conn.Close()
		default:
			n.running.Go(func() {
				defer n.connections.Release(1)
				n.serve(conn)
			})
		}
	}
}

func (n *Node) serve(raw net.Conn) {
	clusterID, membership := n.cluster()
	var conn net.Conn
	var greeting hello
	err := bounded(n.life, raw, func() (err error) {
		conn, greeting, err = n.welcome(raw, clusterID)
		return err
	})
	switch {
	case err != nil:
		if !errors.Is(err, errUnremarkable) && n.life.Err() == nil {
			n.logRefusal(raw, err)
		}
		_ = raw.Close()
	case greeting.Channel == callsChannel:
		n.serveCalls(membership, greeting.From, conn)
	default:
		n.stream(greeting.Channel)(greeting.From, conn)
	}
}

func (n *Node) stream(channel string) func(int32, net.Conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.streams[channel]
}

func (n *Node) logRefusal(conn net.Conn, cause error) {
	n.logger.Warn("refused a connection to the cluster port", "from", conn.RemoteAddr(), "cause", cause)
}
