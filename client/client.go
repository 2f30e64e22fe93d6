// Package client produces to, consumes from and administers a Penstock cluster
// over its native protocol.
//
// A [Client] knows the brokers and makes administrative calls. A [Producer] or
// [Consumer] is made from one, and has connections of its own. All of them
// connect when they first need to, and reconnect by themselves.
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/penstock-broker/penstock/codec/native"
)

// Config says how to reach a cluster. The zero value reaches a local broker with default settings.
type Config struct {
	// Brokers are some of the cluster's native listeners, each "HOST:PORT" or
	// "unix:PATH". The default is 127.0.0.1:9192.
	Brokers []string
	// ClientID names this program in the broker's log and in descriptions of groups.
	ClientID string
	// TLS, if set, encrypts every connection. Certificates in it make that mutual TLS. Without a
	// ServerName, a broker's certificate must name the host that was dialled, or localhost for a Unix socket.
	TLS *tls.Config
	// SASL, if set, authenticates every connection, and again before its session ends. See [NewSASL].
	SASL *SASL
	// Dial opens a connection on the network "tcp" or "unix". The default is
	// a [net.Dialer]'s DialContext. The result must support read deadlines.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// RequestTimeout is how long a broker may take to answer before its
	// connection is given up, and how long a call is retried. A delay that the broker
	// announces for a quota does not count. The default is 30 s.
	RequestTimeout time.Duration
	// MetadataInterval is how often producers and consumers look for new
	// partitions and leaders when nothing has failed. The default is 30 s.
	MetadataInterval time.Duration
	// Logger gets the failures that are dealt with by retrying. The default is no log.
	Logger *slog.Logger
}

// A Client is a handle on a cluster. It is safe for concurrent use.
type Client struct {
	config   Config
	log      *slog.Logger
	life     context.Context // ends with Close
	end      context.CancelFunc
	sessions sessions

	mu sync.Mutex
	// advertised and dialled are addresses by broker id. One that was dialled
	// and worked is preferred, since it may be a Unix socket or a tunnel.
	advertised, dialled map[int32]string
	firstTry            int                 // rotates, so that a dead broker is not always tried first
	live                []int32             // as of the last metadata, those with a native address
	turn                int                 // of the next survey
	topicIDs            map[string][16]byte // as the usual broker last gave them
	dependents          map[any]func()      // what ends each open producer and consumer
}

// New returns a client. It checks config but does not connect: see [Client.Ping].
func New(config Config) (*Client, error) {
	config.Brokers = slices.Clone(config.Brokers)
	if len(config.Brokers) == 0 {
		config.Brokers = []string{"127.0.0.1:9192"}
	}
	for _, address := range config.Brokers {
		network, target := splitAddress(address)
		if _, port, _ := net.SplitHostPort(target); target == "" || network == "tcp" && port == "" {
			return nil, fmt.Errorf("the broker address %q is neither HOST:PORT nor unix:PATH", address)
		}
	}
	if config.SASL != nil && config.SASL.begin == nil {
		return nil, errors.New("SASL must be made with NewSASL")
	}
	config.TLS = config.TLS.Clone()
	if config.Dial == nil {
		config.Dial = new(net.Dialer).DialContext
	}
	config.ClientID = cmp.Or(config.ClientID, "penstock-go")
	if err := errors.Join(
		setDefault("RequestTimeout", &config.RequestTimeout, 30*time.Second),
		setDefault("MetadataInterval", &config.MetadataInterval, 30*time.Second),
	); err != nil {
		return nil, err
	}
	c := &Client{
		config: config, log: cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),
		advertised: map[int32]string{}, dialled: map[int32]string{}, dependents: map[any]func(){}, topicIDs: map[string][16]byte{},
	}
	c.life, c.end = context.WithCancel(context.Background())
	return c, nil
}

// setDefault fills in a setting that is zero, and refuses a negative one.
func setDefault[T int | time.Duration](name string, setting *T, fallback T) error {
	if *setting < 0 {
		return fmt.Errorf("%s is %v and must not be negative", name, *setting)
	}
	*setting = cmp.Or(*setting, fallback)
	return nil
}

func splitAddress(address string) (network, target string) {
	if path, ok := strings.CutPrefix(address, "unix:"); ok {
		return "unix", path
	}
	return "tcp", address
}

// millis converts a timeout for the wire, rounding up so that a short one does not become none.
func millis(d time.Duration) uint32 {
	const longest = (1<<31 - 1) * time.Millisecond
	return uint32((min(d, longest) + time.Millisecond - 1).Milliseconds())
}

// Close closes the client's connections. Close its producers and consumers
// first: any that are still open end at once, without flushing or committing.
func (c *Client) Close() {
	c.mu.Lock()
	dependents := c.dependents
	c.dependents = nil
	c.mu.Unlock()
	for _, end := range dependents {
		end()
	}
	c.end()
	c.sessions.close()
}

// adopt starts a producer or consumer, and has Close end it unless it is disowned first.
func (c *Client) adopt(dependent any, start, end func()) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dependents == nil {
		return ErrClosed
	}
	c.dependents[dependent] = end
	start()
	return nil
}

func (c *Client) disown(dependent any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.dependents, dependent)
}

// call makes one attempt at a request.
func (c *Client) call(ctx context.Context, broker int32, op native.Opcode, request, answer native.Message) error {
	s, err := c.session(ctx, &c.sessions, broker)
	if err != nil {
		return err
	}
	return s.call(ctx, c.config.RequestTimeout, op, request, answer)
}

func (c *Client) session(ctx context.Context, pool *sessions, broker int32) (*session, error) {
	if c.life.Err() != nil {
		return nil, ErrClosed
	}
	if s := pool.find(broker); s != nil {
		return s, nil
	}
	conn, err := c.connect(ctx, broker, 0)
	if err != nil {
		return nil, err
	}
	return pool.adopt(conn)
}
