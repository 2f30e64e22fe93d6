package nativeapi

import (
	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/probe"
)

// queuedAnswer is what has been queued for the request or push that is about to finish.
type queuedAnswer struct {
	sizeBytes int
	sendsFile bool
}

func (c *connection) begin(header native.Header) probe.Request {
	return c.probe.Begin(probe.Native+probe.Operation(header.Opcode), native.HeaderBytes+int(header.PayloadBytes))
}

// finish tells the metrics and the profiler that a request has been answered, or needs no answer.
func (c *connection) finish(request probe.Request, op native.Opcode) {
	c.probe.Answered(request, &c.work.counters.Latency[op], c.queued.sizeBytes, c.queued.sendsFile)
	c.queued = queuedAnswer{}
}

// gatheredAckBytes looks at a copy of the writer, so the acknowledgements stay.
func (w *workspace) gatheredAckBytes() int {
	writer := w.acks
	return len(writer.Take())
}

func (a *waitingAck) awaited() probe.Stage {
	if a.err != nil {
		return probe.Queue
	}
	return a.partition.Awaited(&a.appended, a.all)
}

// markWaits tells the profiler of a handle's sampled answers whose wait has changed.
func (c *connection) markWaits(h *handle) {
	for a, left := h.firstAck, h.sampledAcks; left > 0; a = a.next {
		if !a.request.Sampled() {
			continue
		}
		left--
		if stage := a.awaited(); stage != a.stage {
			a.stage = stage
			c.probe.Resume(a.request.Span, stage)
		}
	}
}
