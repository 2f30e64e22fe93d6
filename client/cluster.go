package client

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/clientsec"
)

const (
	// anyBroker stands for a broker id where it does not matter who answers.
	anyBroker int32 = -2
	// noBroker is the leader of a partition that has none.
	noBroker int32 = -1
	noEpoch  int32 = -1

	// connectTimeout gives a silent address only part of a request's time, so that others get a turn.
	connectTimeout = 10 * time.Second
)

// connect opens a connection to a broker, which may be anyBroker.
func (c *Client) connect(ctx context.Context, broker int32, pushWindowBytes uint32) (*conn, error) {
	var failures []error
	for _, address := range c.addressesOf(broker) {
		conn, err := c.dial(ctx, address, pushWindowBytes)
		if err == nil && (broker == anyBroker || broker == conn.welcome.BrokerID) {
			return conn, nil
		}
		if err == nil {
			conn.close()
			err = transientf("%s is broker %d, not %d", address, conn.welcome.BrokerID, broker)
		}
		failures = append(failures, err)
	}
	switch err := errors.Join(failures...); {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case refused(err): // which says more than that another broker is down
		return nil, failures[slices.IndexFunc(failures, refused)]
	case err == nil:
		return nil, transientf("broker %d has no known native address", broker)
	case broker == anyBroker && retriable(err):
		return nil, transientf("%w: %w", ErrUnreachable, err)
	default:
		return nil, err
	}
}

func (c *Client) addressesOf(broker int32) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if broker != anyBroker {
		addresses := slices.Compact([]string{c.dialled[broker], c.advertised[broker]})
		return slices.DeleteFunc(addresses, func(address string) bool { return address == "" })
	}
	first := c.firstTry % len(c.config.Brokers)
	c.firstTry++
	addresses := slices.Concat(c.config.Brokers[first:], c.config.Brokers[:first])
	for _, id := range slices.Sorted(maps.Keys(c.advertised)) {
		if address := c.advertised[id]; c.dialled[id] == "" && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

func (c *Client) dial(ctx context.Context, address string, pushWindowBytes uint32) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, min(c.config.RequestTimeout, connectTimeout))
	defer cancel()
	network, target := splitAddress(address)
	socket, err := c.config.Dial(ctx, network, target)
	if err != nil {
		return nil, transientError{err}
	}
	if c.config.TLS != nil {
		if socket, err = clientsec.Encrypt(ctx, socket, address, c.config.TLS); refused(err) {
			return nil, err
		} else if err != nil {
			return nil, transientError{err}
		}
	}
	conn := newConn(address, socket)
	hello := native.Hello{MinVersion: native.Version, MaxVersion: native.Version, ClientID: c.config.ClientID, PushWindowBytes: pushWindowBytes}
	if err := conn.handshake(ctx, &hello, c.config.SASL); err != nil {
		conn.close()
		return nil, err
	}
	if slices.Contains(c.config.Brokers, address) {
		c.mu.Lock()
		defer c.mu.Unlock()
		maps.DeleteFunc(c.dialled, func(_ int32, known string) bool { return known == address })
		c.dialled[conn.welcome.BrokerID] = address
	}
	return conn, nil
}

func (c *Client) learnBrokers(brokers ...native.Broker) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, broker := range brokers {
		if broker.Port != 0 {
			c.advertised[broker.ID] = net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port)))
		}
	}
}

// metadata makes one attempt to describe the cluster.
func (c *Client) metadata(ctx context.Context, query native.MetadataQuery) (*native.Metadata, error) {
	return c.metadataFrom(ctx, anyBroker, query)
}

func (c *Client) metadataFrom(ctx context.Context, broker int32, query native.MetadataQuery) (*native.Metadata, error) {
	var answer native.Metadata
	if err := c.call(ctx, broker, native.OpMetadata, &query, &answer); err != nil {
		return nil, err
	}
	c.learnBrokers(answer.Brokers...)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.live = c.live[:0]
	for _, b := range answer.Brokers {
		if b.Port != 0 || c.dialled[b.ID] != "" {
			c.live = append(c.live, b.ID)
		}
	}
	return &answer, nil
}

// topic makes one attempt to describe a topic.
func (c *Client) topic(ctx context.Context, name string, create bool) (*native.Topic, error) {
	answer, err := c.metadata(ctx, native.MetadataQuery{Topics: []string{name}, Create: create})
	if err != nil {
		return nil, err
	}
	if len(answer.Topics) != 1 {
		return nil, protocolErrorf("asked for one topic and got %d", len(answer.Topics))
	}
	c.noteTopics(answer.Topics)
	return &answer.Topics[0], errorOf(answer.Topics[0].Outcome)
}

// route says where a partition is led.
type route struct {
	topicID       [16]byte
	leader, epoch int32
}

var noRoute = route{leader: noBroker, epoch: noEpoch}

func routeOf(topic *native.Topic, partition int32) route {
	p := topic.Partitions[partition]
	return route{topic.ID, p.Leader, p.LeaderEpoch}
}

// update takes news from metadata, unless it comes from a broker that is behind, and reports whether anything changed.
func (r *route) update(news route) bool {
	if news == *r || news.topicID == r.topicID && news.epoch < r.epoch {
		return false
	}
	*r = news
	return true
}

// follow takes the leader that a failure names, and reports whether that is news.
func (r *route) follow(hint route) bool {
	hint.topicID = r.topicID
	return hint.leader != noBroker && hint.epoch > r.epoch && r.update(hint)
}
