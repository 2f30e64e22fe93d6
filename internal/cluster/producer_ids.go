package cluster

import "context"

// producerIDsPerBlock is how many ids one raft entry reserves. A restart skips what is left of a block.
const producerIDsPerBlock = 1000

// producerIDBlock holds the reserved ids from next up to end.
type producerIDBlock struct {
	turn      chan struct{} // a lock that a caller can give up waiting for
	next, end int64
}

// NextProducerID returns an id that this cluster has never given out.
func (c *Cluster) NextProducerID(ctx context.Context) (int64, error) {
	block := &c.producerIDs
	select {
	case block.turn <- struct{}{}:
		defer func() { <-block.turn }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if block.next == block.end {
		end, err := reservingProducerIDs.ask(ctx, c, &none{})
		if err != nil {
			return 0, err
		}
		block.next, block.end = *end-producerIDsPerBlock, *end
	}
	block.next++
	return block.next - 1, nil
}

// reservingProducerIDs answers with the end of a new block.
var reservingProducerIDs = &operation[none, int64]{
	method: "reserve_producer_ids",
	run: func(o *office, _ *none) (*int64, error) {
		end := o.image().nextProducerID + producerIDsPerBlock
		return &end, o.commitAll([]record{{ProducerIDsReserved: &end}})
	},
}
