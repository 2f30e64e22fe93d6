package nativeapi

import (
	"errors"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/partition"
	"github.com/penstock-broker/penstock/internal/probe"
	"github.com/penstock-broker/penstock/internal/quota"
)

// maxFetchBytes leaves room in a frame's length for an oversized first batch.
const maxFetchBytes = 1 << 30

// position decodes a Fetch or Subscribe, and checks that its client may read on
// from where it stands. With an error, the handle may be nil.
func (c *connection) position(header native.Header, payload []byte) (native.Read, *handle, error) {
	request, err := native.DecodeRead(payload)
	if err != nil {
		return request, nil, malformed(header.Opcode, err)
	}
	c.request.From(probe.Handle, c.caller.clientID)
	h, err := c.readable(request.Handle)
	if err == nil {
		err = c.readDenial(h)
	}
	if err != nil {
		return request, h, err
	}
	// Noted first, so that a subscription notices a change of leader during the check.
	h.checkedEpoch = h.partition.LeaderEpoch()
	if err := checkLeader(h.partition, request.LastEpoch); err != nil {
		return request, h, err
	}
	end, err := h.partition.Divergence(request.Offset, request.LastEpoch)
	// A consumer has nowhere to go back to unless the shared part ends before its offset.
	if end != nil && end.EndOffset < request.Offset {
		err = errcode.New(errcode.PositionOutOfRange, "offset %d is past the end of leader epoch %d of %s, which is at %d",
			request.Offset, request.LastEpoch, h.partition.ID, end.EndOffset)
	}
	return request, h, err
}

func (c *connection) fetch(header native.Header, payload []byte) progress {
	request, h, err := c.position(header, payload)
	if err != nil {
		return c.fail(header, h, err)
	}
	options := partition.ReadOptions{
		Offset: request.Offset, MaxBytes: min(int(request.Bytes), c.server.broker.Settings.FetchMaxBytes, maxFetchBytes),
		AtLeastOne: request.Bytes > 0, ReadCommitted: request.CommittedOnly,
	}
	if gauges := c.throttle.Gauges; gauges != nil {
		options.MaxBytes = gauges[quota.Fetch].Portion(options.MaxBytes)
	}
	fetched, err := h.partition.Read(options)
	switch {
	case err == nil:
		c.throttle.Settle(quota.Fetch, fetched.Records.SizeBytes)
		c.sendRecords(header, h, options.Offset, &fetched, c.request.Span)
		return handled
	case errors.Is(err, partition.ErrWouldBlock):
		return c.fetchOffLoop(header, h, options)
	default:
		return c.fail(header, h, err)
	}
}

func (c *connection) fetchOffLoop(header native.Header, h *handle, options partition.ReadOptions) progress {
	options.MayBlock = true
	var err error
	fetched := &partition.Fetched{}
	c.coldFetch = fetched
	c.request.Enter(probe.ColdRead)
	return c.offload(header, func([]byte) { *fetched, err = h.partition.Read(options) }, func() {
		c.probe.Resume(c.request.Span, probe.Handle)
		defer c.finish(c.request, header.Opcode)
		if c.coldFetch = nil; err != nil {
			c.fail(header, h, err)
			return
		}
		c.throttle.Resume()
		c.throttle.Settle(quota.Fetch, fetched.Records.SizeBytes)
		c.sendRecords(header, h, options.Offset, fetched, c.request.Span)
	})
}

// nextOffset is where a reader stands after a read from offset.
func nextOffset(offset int64, fetched *partition.Fetched) int64 {
	return max(offset, fetched.Records.NextOffset)
}

// sendRecords queues what a read from offset found, and takes over its file.
func (c *connection) sendRecords(header native.Header, h *handle, offset int64, fetched *partition.Fetched, span probe.Span) {
	span.Carry(probe.Encode, h.partition.ID.Topic, fetched.Records.SizeBytes)
	records := native.Records{
		NextOffset: nextOffset(offset, fetched), HighWatermark: fetched.HighWatermark,
		LastStableOffset: fetched.LastStableOffset, StartOffset: fetched.StartOffset,
	}
	for _, aborted := range fetched.Aborted {
		records.Aborted = append(records.Aborted, native.Aborted{ProducerID: aborted.ProducerID, FirstOffset: aborted.FirstOffset})
	}
	batches := fetched.TakeRecords()
	c.sendScratch(records.AppendPrefix(c.work.buffer, header.Opcode, header.ID, batches.SizeBytes))
	if batches.File != nil {
		c.queued.sizeBytes += batches.SizeBytes
		c.queued.sendsFile = c.work.sender.Send(c.conn, batches)
	}
}
