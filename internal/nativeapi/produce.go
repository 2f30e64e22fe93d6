package nativeapi

import (
	"errors"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/partition"
	"github.com/penstock-broker/penstock/internal/probe"
	"github.com/penstock-broker/penstock/netloop"
)

const (
	// maxWaitingAcks stops a connection's appends from running further ahead of
	// its answers. At 160 bytes each that is 640 KiB. A reactor keeps as many for reuse.
	maxWaitingAcks = 4096
	// A larger batch would hold up the reactor's other connections for milliseconds.
	maxLoopBatchBytes = 8 << 20
)

var errTransactional = errcode.New(errcode.InvalidTxnState, "transactions are written through the Kafka port")

var errAckTimeout = errcode.New(errcode.RequestTimedOut, "the batch was appended, and not committed within the timeout; it may be yet")

// waitingAck is the answer to one Produce, until it and those before it on its handle are settled.
type waitingAck struct {
	ack       native.Ack
	err       error
	at        place
	partition *partition.Partition
	appended  partition.Appended
	all       bool // it waits for the replicas too
	stage     probe.Stage
	request   probe.Request
	deadline  time.Duration // since clockBase; 0 for none
	next      *waitingAck
}

var clockBase = time.Now()

// ackState is what a connection knows of all its waiting answers.
type ackState struct {
	waiting int
	timer   *netloop.Timer
	// timerDeadline is 0 or at most every waiting deadline. The timer is left
	// running when its answers settle, so a steady producer seldom touches it.
	timerDeadline time.Duration
}

func (c *connection) produce(header native.Header, payload []byte) progress {
	if c.acks.waiting >= maxWaitingAcks {
		return postponed
	}
	request, err := native.DecodeProduce(header.Flags, payload)
	if err != nil {
		return c.fail(header, nil, malformed(header.Opcode, err))
	}
	c.request.From(probe.Handle, c.caller.clientID)
	h := c.handles[request.Handle]
	if h == nil {
		return c.fail(header, nil, errNotOpen)
	}
	options := partition.AppendOptions{NowMillis: c.now().UnixMilli(), AllowZstd: true, Pipelined: true, AllReplicas: request.Acks == native.AckAll, Span: c.request.Span}
	var appended partition.Appended
	if err = h.writeErr; len(request.Batch) >= batch.HeaderBytes && batch.Batch(request.Batch).Transactional() {
		err = errTransactional
	}
	if err == nil {
		err = c.caller.NeedOnTopic(auth.Write, h.partition.ID.Topic, &h.mayWrite)
	}
	if err == nil {
		if len(request.Batch) > maxLoopBatchBytes {
			return c.produceOffLoop(header, h, request, options)
		}
		if appended, err = h.partition.Append(request.Batch, options); err != nil && errors.Is(err, partition.ErrWouldBlock) {
			return c.produceOffLoop(header, h, request, options)
		}
	}
	c.acknowledge(h, header.ID, &request, appended, err)
	return taken
}

func (c *connection) produceOffLoop(header native.Header, h *handle, request native.Produce, options partition.AppendOptions) progress {
	options.MayBlock = true
	var appended partition.Appended
	var err error
	options.Span.Enter(probe.Queue)
	return c.offload(header, func(payload []byte) {
		defer options.Span.Enter(probe.Queue)
		// The input has moved since request.Batch was taken from it.
		appended, err = h.partition.Append(payload[len(payload)-len(request.Batch):], options)
	}, func() {
		defer c.flushAcks()
		c.acknowledge(h, header.ID, &request, appended, err)
	})
}

// acknowledge answers a Produce now, or queues the answer on its handle.
func (c *connection) acknowledge(h *handle, id uint32, request *native.Produce, appended partition.Appended, err error) {
	topic, appendedBytes := "", 0
	if err == nil {
		topic, appendedBytes = h.partition.ID.Topic, len(request.Batch)
		c.work.counters.ProducedBytes.Add(uint64(appendedBytes))
		if request.Acks == native.AckNone {
			c.request.Carry(probe.Handle, topic, appendedBytes)
			c.finish(c.request, native.OpProduce)
			return
		}
	}
	answer := waitingAck{
		ack: native.Ack{ID: id, BaseOffset: appended.BaseOffset, AppendTimeMillis: appended.TimestampMillis},
		err: err, at: h.place, partition: h.partition, appended: appended, all: request.Acks == native.AckAll, request: c.request,
	}
	if h.firstAck == nil && answer.settle() {
		c.request.Carry(probe.Encode, topic, appendedBytes)
		c.sendAck(&answer)
		return
	}
	if c.request.Sampled() {
		h.sampledAcks++
		answer.stage = answer.awaited()
		c.request.Carry(answer.stage, topic, appendedBytes)
	}
	if request.TimeoutMillis > 0 {
		answer.deadline = c.now().Sub(clockBase) + time.Duration(request.TimeoutMillis)*time.Millisecond
		c.expireBy(answer.deadline)
	}
	queued := c.work.newAck()
	*queued = answer
	c.acks.waiting++
	if h.firstAck != nil {
		h.lastAck.next, h.lastAck = queued, queued
		return
	}
	h.firstAck, h.lastAck = queued, queued
	c.sendSettled(h)
}

// settle reports whether the answer is known.
func (a *waitingAck) settle() (settled bool) {
	if a.err == nil {
		settled, a.err = a.partition.Acknowledged(&a.appended, a.all)
	}
	return settled || a.err != nil
}

func (c *connection) sendAck(a *waitingAck) {
	if a.err != nil {
		c.failAt(native.Header{Opcode: native.OpProduce, ID: a.ack.ID}, a.at, a.err)
	} else {
		bytesBefore := c.work.gatheredAckBytes()
		c.work.acks.Add(a.ack)
		c.queued.sizeBytes = c.work.gatheredAckBytes() - bytesBefore
	}
	c.finish(a.request, native.OpProduce)
}

// sendSettled sends a handle's answers up to the first that must wait, and watches for that one.
func (c *connection) sendSettled(h *handle) {
	if h.firstAck == nil {
		return
	}
	defer c.flushAcks()
	c.markWaits(h)
	var watched *partition.Partition
	for first := h.firstAck; first != nil; first = h.firstAck {
		switch {
		case first.settle():
			h.firstAck = first.next
			c.acks.waiting--
			if first.request.Sampled() {
				h.sampledAcks--
				c.probe.Resume(first.request.Span, probe.Encode)
			}
			c.sendAck(first)
			c.work.recycle(first)
		case first.partition == watched:
			return
		default:
			// Look once more, in case the commit came just before the watch.
			watched = first.partition
			h.ackWatch.Start(watched, h.changed)
		}
	}
	h.lastAck = nil
	if h.ackWatch.Stop(); h.released() {
		c.forget(h)
	}
}

func (c *connection) expireBy(deadline time.Duration) {
	state := &c.acks
	if state.timerDeadline != 0 && state.timerDeadline <= deadline {
		return
	}
	if state.timer == nil {
		state.timer = c.conn.NewTimer(c.expireAcks)
	}
	state.timerDeadline = deadline
	state.timer.Reset(deadline - time.Since(clockBase))
}

func (c *connection) expireAcks() {
	c.acks.timerDeadline = 0
	now := time.Since(clockBase)
	for _, h := range c.handles {
		for a := h.firstAck; a != nil; a = a.next {
			switch {
			case a.deadline == 0 || a.settle():
			case a.deadline <= now:
				a.err = errAckTimeout
			default:
				c.expireBy(a.deadline)
			}
		}
		c.sendSettled(h)
	}
}

func (w *workspace) newAck() *waitingAck {
	spare := w.spareAcks
	if spare == nil {
		return &waitingAck{}
	}
	w.spareAcks = spare.next
	w.spareAckCount--
	return spare
}

func (w *workspace) recycle(a *waitingAck) {
	if w.spareAckCount < maxWaitingAcks {
		*a = waitingAck{next: w.spareAcks}
		w.spareAcks = a
		w.spareAckCount++
	}
}
