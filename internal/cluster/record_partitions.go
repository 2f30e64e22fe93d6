package cluster

import (
	"encoding/binary"
	"maps"
	"slices"
)

// Rough sizes in JSON, by which the changes to a wide topic are split into records that fit a raft entry.
const (
	changeRecordBytes = 48 << 10
	indexBytes        = 6
	stateBytes        = 140
)

// partitionState is Partition as it is stored.
type partitionState struct {
	Leader            int32   `json:"leader"`
	LeaderEpoch       int32   `json:"leader_epoch"`
	PartitionEpoch    int32   `json:"partition_epoch,omitempty"`
	LastLeader        int32   `json:"last_leader,omitempty"`
	Replicas          []int32 `json:"replicas"`
	ISR               []int32 `json:"isr,omitempty"`
	Eligible          []int32 `json:"eligible,omitempty"`
	LastKnownEligible []int32 `json:"last_known_eligible,omitempty"`
	Wiped             []int32 `json:"wiped,omitempty"`
	Adding            []int32 `json:"adding,omitempty"`
	Removing          []int32 `json:"removing,omitempty"`
}

func (p *Partition) numbers() [4]int32 {
	return [...]int32{p.Leader, p.LeaderEpoch, p.PartitionEpoch, p.LastLeader}
}

func (p *Partition) lists() [7][]int32 {
	return [...][]int32{p.Replicas, p.ISR, p.Eligible, p.LastKnownEligible, p.Wiped, p.Adding, p.Removing}
}

func alike(a, b *Partition) bool {
	listsOfA, listsOfB := a.lists(), b.lists()
	return a.numbers() == b.numbers() && slices.EqualFunc(listsOfA[:], listsOfB[:], slices.Equal)
}

// appendKey appends bytes that are the same for two partitions only if those are alike.
func (p *Partition) appendKey(key []byte) []byte {
	appendList := func(list []int32) {
		key = binary.AppendUvarint(key, uint64(len(list)))
		for _, n := range list {
			key = binary.AppendVarint(key, int64(n))
		}
	}
	numbers := p.numbers()
	appendList(numbers[:])
	for _, list := range p.lists() {
		appendList(list)
	}
	return key
}

type partitionRuns []partitionRun

// partitionRun stands for Count partitions in a row that are alike.
type partitionRun struct {
	Count int `json:"count"`
	partitionState
}

func runsOf(partitions []Partition) (runs partitionRuns) {
	for i := range partitions {
		if i == 0 || !alike(&partitions[i], &partitions[i-1]) {
			runs = append(runs, partitionRun{partitionState: partitionState(partitions[i])})
		}
		runs[len(runs)-1].Count++
	}
	return runs
}

func (runs partitionRuns) expand() []Partition {
	count := 0
	for _, run := range runs {
		count += run.Count
	}
	all := make([]Partition, 0, count)
	for _, run := range runs {
		for range run.Count {
			all = append(all, Partition(run.partitionState))
		}
	}
	return all
}

// changeRecord gives some partitions of a topic new states.
type changeRecord struct {
	Topic   storedID          `json:"topic_id"`
	Changes []partitionChange `json:"changes"`
}

// partitionChange lists the partitions that get the same state, as most do in a failover.
type partitionChange struct {
	Partitions []int32 `json:"partitions"`
	partitionState
}

func partitionsChanged(topic TopicID, changed map[int32]*Partition) (records []record) {
	var (
		r      *changeRecord
		bytes  int
		key    []byte
		places = make(map[string]int) // of each state in r
	)
	for _, index := range slices.Sorted(maps.Keys(changed)) {
		if r == nil || bytes >= changeRecordBytes {
			r, bytes = &changeRecord{Topic: topic}, 0
			records = append(records, record{PartitionsChanged: r})
			clear(places)
		}
		key = changed[index].appendKey(key[:0])
		place, known := places[string(key)]
		if !known {
			place, bytes = len(r.Changes), bytes+stateBytes
			places[string(key)] = place
			r.Changes = append(r.Changes, partitionChange{partitionState: partitionState(*changed[index])})
		}
		r.Changes[place].Partitions = append(r.Changes[place].Partitions, index)
		bytes += indexBytes
	}
	return records
}
