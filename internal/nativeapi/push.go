package nativeapi

import (
	"errors"
	"time"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/partition"
	"github.com/penstock-broker/penstock/internal/probe"
	"github.com/penstock-broker/penstock/internal/quota"
	"github.com/penstock-broker/penstock/internal/throttle"
	"github.com/penstock-broker/penstock/netloop"
)

// turnBytes is what a subscription sends before the next one's turn. It is
// also about the most that an answer waits behind in the output queue.
const turnBytes = 256 << 10

// pushState is what a connection's subscriptions share.
type pushState struct {
	// line is the head of a ring of the subscriptions that may have records to send.
	line turn
	// windowBytes is the connection's credit. It is drawn on only if windowed.
	windowBytes int64
	windowed    bool
	// Pushing pauses while the output drains, and while a read waits for the disk.
	congested, loading bool
	// It also pauses for the quota, until resume fires.
	throttled bool
	resume    *netloop.Timer
}

func (p *pushState) begin(sizeBytes uint32) {
	p.line.prev, p.line.next = &p.line, &p.line
	p.windowBytes, p.windowed = int64(sizeBytes), sizeBytes > 0
	if !p.windowed {
		p.windowBytes = maxCreditBytes
	}
}

// turn is a place in line. Its links are nil while it is not in one.
type turn struct {
	handle     *handle
	prev, next *turn
}

func (t *turn) leave() {
	if t.next != nil {
		t.prev.next, t.next.prev = t.next, t.prev
		*t = turn{}
	}
}

// enqueue puts a subscription that has credit at the end of the line, unless it is in it.
func (c *connection) enqueue(h *handle) {
	switch {
	case !h.active:
	case h.creditBytes <= 0:
		h.stopWatching() // appends need not wake it until it has credit again
	case h.turn.next == nil:
		if !h.watching {
			h.watching = true
			h.pushWatch.Start(h.partition, h.changed)
		}
		line := &c.pushes.line
		h.turn = turn{handle: h, prev: line.prev, next: line}
		line.prev.next, line.prev = &h.turn, &h.turn
	}
}

// offer is for a handle whose partition may have moved.
func (c *connection) offer(h *handle) {
	c.enqueue(h)
	c.push()
}

// push serves the line until it is empty or something says stop.
func (c *connection) push() {
	state := &c.pushes
	for state.line.next != &state.line && state.windowBytes > 0 && !state.congested && !state.loading && !state.throttled && !c.inputEnded {
		if c.conn.Congested() {
			state.congested = true
			c.awaitDrain()
			return
		}
		portionBytes := turnBytes
		if c.throttle.Begin(c.clientID) {
			if c.pausePushes(c.throttle.Overdraft(quota.Fetch)) {
				return
			}
			portionBytes = c.throttle.Gauges[quota.Fetch].Portion(turnBytes)
		}
		h := state.line.next.handle
		h.turn.leave()
		push := c.probe.BeginUnasked(probe.Native + probe.Operation(native.OpPush))
		push.From(probe.Handle, c.caller.clientID)
		options := partition.ReadOptions{
			Offset: h.offset, MaxBytes: int(min(h.creditBytes, state.windowBytes, int64(portionBytes))),
			AtLeastOne: true, ReadCommitted: h.committedOnly,
		}
		fetched, err := h.partition.Read(options)
		if err != nil && errors.Is(err, partition.ErrWouldBlock) {
			c.load(h, options, push)
			return
		}
		c.deliver(h, &fetched, err, push)
	}
}

// pausePushes reports whether delay is above 0. Requests are still read meanwhile, so heartbeats and commits go on.
func (c *connection) pausePushes(delay time.Duration) bool {
	if delay <= 0 {
		return false
	}
	state := &c.pushes
	if state.resume == nil {
		state.resume = c.conn.NewTimer(func() {
			state.throttled = false
			c.push()
		})
	}
	delay, state.throttled = min(delay, throttle.MaxHold), true
	c.caller.NoteThrottled(delay)
	state.resume.Reset(delay)
	return true
}

// load reads cold records off the loop. The other subscriptions wait, since the
// read has counted on the connection's window.
func (c *connection) load(h *handle, options partition.ReadOptions, push probe.Request) {
	push.Enter(probe.ColdRead)
	c.pushes.loading, options.MayBlock = true, true
	p, generation := h.partition, h.generation
	c.spawn(func() completion {
		fetched, err := p.Read(options)
		return completion{abandon: fetched.Release, finish: func() {
			if c.pushes.loading = false; h.generation == generation {
				h.turn.leave() // a wake may have put it in line on credit that is about to go
				c.throttle.Resume()
				c.probe.Resume(push.Span, probe.Handle)
				c.deliver(h, &fetched, err, push)
			} else {
				push.Drop()
			}
			fetched.Release()
			c.offer(h)
		}}
	})
}

// deliver pushes the outcome of a read, and puts the subscription back in line if it has more.
func (c *connection) deliver(h *handle, fetched *partition.Fetched, err error, push probe.Request) {
	header := native.Header{Opcode: native.OpPush, ID: h.id}
	if denial := c.readDenial(h); denial != nil {
		err = denial
	} else if err == nil {
		// In a later epoch the log may no longer be the one that the offset was checked against.
		err = h.partition.CheckLeader(h.leaderEpoch)
	}
	if err != nil {
		fetched.Release()
		h.endSubscription()
		c.fail(header, h, err)
		c.finish(push, native.OpPush)
		return
	}
	next, sizeBytes, more := nextOffset(h.offset, fetched), int64(fetched.Records.SizeBytes), fetched.Records.More
	if next == h.offset {
		push.Drop()
		return
	}
	c.sendRecords(header, h, h.offset, fetched, push.Span)
	c.finish(push, native.OpPush)
	c.pausePushes(c.throttle.Charge(quota.Fetch, int(sizeBytes)))
	h.offset = next
	if h.creditBytes -= sizeBytes; c.pushes.windowed {
		c.pushes.windowBytes -= sizeBytes
	}
	if more {
		c.enqueue(h)
	}
}
