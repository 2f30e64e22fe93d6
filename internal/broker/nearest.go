package broker

import (
	"github.com/penstock-broker/penstock/internal/partition"
	"github.com/penstock-broker/penstock/internal/replica"
)

// NearestReplica returns the follower that a consumer in rack should read from
// (KIP-392): the one furthest ahead of those that are in its rack and in sync,
// and have the offset. It returns -1 for a consumer that should stay here.
func (b *Broker) NearestReplica(p *partition.Partition, rack []byte, offset int64) int32 {
	if !b.Settings.Replication.RackAware || string(rack) == b.Settings.Rack || !p.Leading() {
		return -1
	}
	image, nearest := b.newest.Load(), replica.Progress{ID: -1, EndOffset: -1}
	for _, id := range p.Placement().ISR {
		if other := image.Broker(id); !other.Active() || other.Rack != string(rack) {
			continue
		}
		if f := p.Follower(id); f.StartOffset <= offset && offset <= f.EndOffset && f.EndOffset > nearest.EndOffset {
			nearest = f
		}
	}
	return nearest.ID
}
