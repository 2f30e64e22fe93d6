package broker

import (
	"context"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// DeleteRecords deletes a client's partition up to offset, as
// partition.DeleteRecords does, unless ctx has ended. It blocks.
func (b *Broker) DeleteRecords(ctx context.Context, topic string, index int32, offset int64) (startOffset int64, err error) {
	p, err := b.topics.Load().byName[topic].Writable(index)
	if err != nil {
		return 0, err
	}
	if ctx.Err() != nil {
		return 0, errcode.New(errcode.RequestTimedOut, "the request ended before its turn came to %s", p.ID)
	}
	return p.DeleteRecords(offset)
}
