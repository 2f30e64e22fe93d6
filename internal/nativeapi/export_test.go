package nativeapi

import (
	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/partition"
)

// OpStalledProduce stands in for a Produce whose sync or replicas are slow. It
// appends nothing, and is acknowledged once someone else has appended a record.
const OpStalledProduce native.Opcode = 127

func init() {
	operations[OpStalledProduce].onLoop = func(c *connection, header native.Header, payload []byte) progress {
		request, err := native.DecodeProduce(0, payload)
		h, handleErr := c.readable(request.Handle)
		if err != nil || handleErr != nil {
			return c.fail(header, nil, errNotOpen)
		}
		offset := h.partition.HighWatermark()
		c.acknowledge(h, header.ID, &request, partition.Appended{BaseOffset: offset, EndOffset: offset + 1, TimestampMillis: -1}, nil)
		return handled
	}
}
