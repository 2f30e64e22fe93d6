package broker

import (
	"context"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// DeleteRecords deletes a client's partition up to offset, as
// partition.DeleteRecords does, unless ctx has ended. It blocks. The function
// that it returns waits for the followers, and gives the lowest start among the replicas.
func (b *Broker) DeleteRecords(ctx context.Context, topic string, index int32, offset int64) (await func(context.Context) (int64, error), err error) {
	p, err := b.topics.Load().byName[topic].Writable(index)
	if err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		return nil, errcode.New(errcode.RequestTimedOut, "the request ended before its turn came to %s", p.ID)
	}
	startOffset, err := p.DeleteRecords(offset)
	return func(ctx context.Context) (int64, error) {
		return p.AwaitDeleted(ctx, startOffset, func(id int32) bool { return b.newest.Load().Broker(id).Active() })
	}, err
}
