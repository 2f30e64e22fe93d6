package nativeapi

import (
	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/broker"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/partition"
	"github.com/penstock-broker/penstock/netloop"
)

// A handle takes about 400 bytes: 7 MB for a full connection and 80 MB for a
// full broker. The free ones keep a greedy client from locking others out.
const (
	maxHandles        = 16_384
	freeHandles       = 64
	maxMeteredHandles = 200_000
)

var (
	errNotOpen        = errcode.New(errcode.InvalidRequest, "the handle is not open on this connection")
	errOtherTopic     = errcode.New(errcode.UnknownTopicID, "the topic with this id has been deleted, and another has its name")
	errTooManyHandles = errcode.New(errcode.PolicyViolation, "the broker's connections have %d handles open, which is the limit", maxMeteredHandles)
)

// place is a partition, wherever it is led. The zero value is none.
type place struct {
	topicID cluster.TopicID
	index   int32
}

// binding is what Open made of a handle.
type binding struct {
	place
	partition *partition.Partition // nil exactly if readErr is set
	// readErr and writeErr are what requests get. If Open failed, both are its error.
	readErr, writeErr error
	mayRead, mayWrite broker.Permit
}

var unbound = binding{readErr: errNotOpen, writeErr: errNotOpen}

// handle is one partition's state on one connection. It outlives its binding
// while answers wait, so that they keep their order.
type handle struct {
	number native.Handle
	binding
	// checkedEpoch is the leader epoch in which a position was last checked.
	checkedEpoch int32
	// changed is posted when a watched partition may have moved.
	changed *netloop.Task

	firstAck, lastAck *waitingAck
	ackWatch          partition.Watch // on the partition of firstAck
	sampledAcks       int             // those that the profiler follows

	subscription
}

// readable returns a handle that is bound. With an error, the handle may be nil.
func (c *connection) readable(number native.Handle) (*handle, error) {
	h := c.handles[number]
	if h == nil {
		return nil, errNotOpen
	}
	if h.readErr != nil {
		return h, h.readErr
	}
	return h, h.partition.CheckLeader(-1)
}

// readDenial returns why the client may not read through a bound handle, or nil. It is asked at each read, as rights can go.
func (c *connection) readDenial(h *handle) error {
	return c.caller.NeedOnTopic(auth.Read, h.partition.ID.Topic, &h.mayRead)
}

func (c *connection) open(request *native.Open) (native.Message, *handle, error) {
	h, err := c.handleFor(request.Handle)
	if err != nil {
		return nil, nil, err
	}
	h.endSubscription()
	if err := c.caller.Need(auth.Describe, auth.Topic(request.Topic)); err != nil {
		h.binding = binding{readErr: err, writeErr: err}
		return nil, h, err
	}
	h.binding = binding{place: place{index: request.Partition}}
	if described := c.server.broker.Cluster.Image().Topic(request.Topic); described != nil {
		h.topicID = described.ID
	}

	topic := c.server.broker.TopicByName([]byte(request.Topic))
	p, err := topic.Partition(request.Partition)
	if topic != nil && request.TopicID != (cluster.TopicID{}) && request.TopicID != topic.ID {
		err = errOtherTopic
	}
	if err == nil {
		err = checkLeader(p, request.LeaderEpoch)
	}
	if err != nil {
		h.readErr, h.writeErr = err, err
		return nil, h, err
	}
	h.topicID, h.partition = topic.ID, p
	_, h.writeErr = topic.Writable(request.Partition)
	return &native.Opened{TopicID: topic.ID, LeaderEpoch: p.LeaderEpoch(), MaxBatchBytes: int32(topic.Config.MaxMessageBytes)}, nil, nil
}

// checkLeader refuses only a client that has seen a later epoch. One that is
// behind has still found the leader, and the answer brings it up to date.
func checkLeader(p *partition.Partition, seenEpoch int32) error {
	if seenEpoch <= p.LeaderEpoch() {
		return p.CheckLeader(-1)
	}
	return p.CheckLeader(seenEpoch)
}

// handleFor returns a handle, adding it if need be.
func (c *connection) handleFor(number native.Handle) (*handle, error) {
	if h := c.handles[number]; h != nil {
		return h, nil
	}
	if number >= maxHandles {
		return nil, errcode.New(errcode.InvalidRequest, "handle %d is not below the handle count of %d", number, maxHandles)
	}
	if metered := &c.server.meteredHandles; len(c.handles) >= freeHandles && metered.Add(1) > maxMeteredHandles {
		metered.Add(-1)
		return nil, errTooManyHandles
	}
	h := &handle{number: number}
	h.changed = c.conn.NewTask(func() {
		c.sendSettled(h)
		c.offer(h)
	})
	c.handles[number] = h
	return h, nil
}

func (c *connection) release(number *native.Handle) (native.Message, *handle, error) {
	h := c.handles[*number]
	if h == nil || h.released() {
		return nil, nil, errNotOpen
	}
	h.endSubscription()
	if h.binding = unbound; h.firstAck == nil {
		c.forget(h)
	}
	return &native.Empty{}, nil, nil
}

func (h *handle) released() bool { return h.readErr == errNotOpen } //nolint:errorlint // it is never wrapped

func (c *connection) forget(h *handle) {
	if delete(c.handles, h.number); len(c.handles) >= freeHandles {
		c.server.meteredHandles.Add(-1)
	}
}

func (c *connection) epochEnd(request *native.EpochQuery) (native.Message, *handle, error) {
	h, err := c.readable(request.Handle)
	if err != nil {
		return nil, h, err
	}
	if err := c.caller.Need(auth.Describe, auth.Topic(h.partition.ID.Topic)); err != nil {
		return nil, nil, err
	}
	end := h.partition.EndOfEpoch(request.LeaderEpoch)
	return &native.EpochEnd{LeaderEpoch: end.Epoch, EndOffset: end.EndOffset}, nil, nil
}
