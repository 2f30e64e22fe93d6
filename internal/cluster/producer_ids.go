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
		var end int64
		result := c.propose(ctx, change{essential: true, decide: func(im *Image) []record {
			end = im.nextProducerID + producerIDsPerBlock
			return []record{{ProducerIDsReserved: &end}}
		}})
		if result.err != nil {
			return 0, result.err
		}
		block.next, block.end = end-producerIDsPerBlock, end
	}
	block.next++
	return block.next - 1, nil
}
