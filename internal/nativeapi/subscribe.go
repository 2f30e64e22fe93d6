package nativeapi

import (
	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/partition"
	"github.com/penstock-broker/penstock/internal/probe"
)

// maxCreditBytes keeps any number of grants from overflowing a credit.
const maxCreditBytes = 1 << 60

// subscription is a handle's place in its log. It holds no records: they are
// looked up when there is both credit and room in the socket.
type subscription struct {
	active bool
	// generation changes when a subscription ends, which voids a read under way.
	generation    uint64
	id            uint32
	offset        int64
	leaderEpoch   int32 // in which the offset was checked
	committedOnly bool
	creditBytes   int64

	pushWatch partition.Watch // started while watching
	watching  bool
	turn      turn
}

func (c *connection) subscribe(header native.Header, payload []byte) progress {
	request, h, err := c.position(header, payload)
	if h != nil {
		h.endSubscription()
	}
	if err != nil {
		return c.fail(header, h, err)
	}
	// A read of no bytes checks the offset and never needs the disk.
	fetched, err := h.partition.Read(partition.ReadOptions{Offset: request.Offset})
	if err != nil {
		return c.fail(header, h, err)
	}
	c.sendRecords(header, h, request.Offset, &fetched, c.request.Span)
	h.active, h.id, h.offset, h.leaderEpoch = true, header.ID, request.Offset, h.checkedEpoch
	h.committedOnly, h.creditBytes = request.CommittedOnly, int64(request.Bytes)
	// Not at once, so that every subscription in this read gets a place in line first.
	c.enqueue(h)
	h.changed.Post()
	return handled
}

func (c *connection) unsubscribe(number *native.Handle) (native.Message, *handle, error) {
	h := c.handles[*number]
	if h == nil || h.released() {
		return nil, nil, errNotOpen
	}
	h.endSubscription()
	return &native.Empty{}, nil, nil
}

func (h *handle) endSubscription() {
	h.active = false
	h.generation++
	h.stopWatching()
	h.turn.leave()
}

func (h *handle) stopWatching() {
	h.watching = false
	h.pushWatch.Stop()
}

func (c *connection) credit(header native.Header, payload []byte) progress {
	grant, err := native.DecodeCredit(payload)
	if err != nil {
		return c.fail(header, nil, malformed(header.Opcode, err))
	}
	c.request.From(probe.Handle, c.caller.clientID)
	c.pushes.windowBytes = min(c.pushes.windowBytes+int64(grant.ConnectionBytes), maxCreditBytes)
	if h := c.handles[grant.Handle]; h != nil && h.active {
		h.creditBytes = min(h.creditBytes+int64(grant.SubscriptionBytes), maxCreditBytes)
		c.enqueue(h)
	}
	c.finish(c.request, header.Opcode) // the pushes are timed by themselves
	c.push()
	return taken
}
