package broker

import "github.com/penstock-broker/penstock/internal/partition"

// Disk describes where this broker keeps its partitions. It may block.
func (b *Broker) Disk() (partition.Disk, error) { return b.store.Disk() }
