package history

import (
	"maps"
	"slices"
)

// Batch stands for a stored batch.
type Batch struct {
	BaseOffset  int64
	LeaderEpoch int32
	Checksum    uint32 // of all its bytes
}

// CheckReplicas wants the same batches from each broker that holds a partition.
func CheckReplicas(partition string, byBroker map[int32][]Batch) error {
	f := findings{}
	brokers := slices.Sorted(maps.Keys(byBroker))
	for _, broker := range brokers {
		want, got := byBroker[brokers[0]], byBroker[broker]
		same := 0
		for same < min(len(want), len(got)) && want[same] == got[same] {
			same++
		}
		if same < max(len(want), len(got)) {
			f.add(Diverged, "after %d batches of %s, broker %d has %+v and broker %d has %+v",
				same, partition, brokers[0], want[same:min(same+1, len(want))], broker, got[same:min(same+1, len(got))])
		}
	}
	return f.err()
}
