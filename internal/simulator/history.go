package simulator

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/penstock-broker/penstock/internal/cluster"
)

// history is what an all-seeing observer knows of one partition.
type history struct {
	// committed is by offset. It holds what has been below any replica's high watermark, where a consumer could read it.
	committed []commitment
	expired   int64 // retention may take the records before it
	leaders   map[int32]*process
	damaged   []bool // by broker id

	acknowledgedInCalm bool
}

type commitment struct {
	record
	inEpoch      int32
	acknowledged bool
}

func (c commitment) String() string {
	if c.acknowledged {
		return fmt.Sprint("the acknowledged ", c.record)
	}
	return fmt.Sprint("the readable ", c.record)
}

func newHistory(brokers int) *history {
	return &history{leaders: make(map[int32]*process), damaged: make([]bool, brokers)}
}

// checkHighWatermark holds what a replica newly takes for committed against what any other has.
func (w *world) checkHighWatermark(c *replicaCopy) {
	h, highWatermark := w.histories[c.partition], c.rules.HighWatermark()
	if highWatermark < c.log.start || highWatermark > c.log.end() {
		w.fail("partition %d: broker %d has the high watermark %d in a log from %d to %d", c.partition, c.id, highWatermark, c.log.start, c.log.end())
		return
	}
	known := len(h.committed)
	for offset := max(c.checked, c.log.start); offset < highWatermark; offset++ {
		switch got := c.log.at(offset); {
		case offset == int64(len(h.committed)):
			h.committed = append(h.committed, commitment{record: got, inEpoch: c.placement.LeaderEpoch})
		case w.promise != convergent && h.committed[offset].record != got:
			w.fail("partition %d: below its high watermark, broker %d has %v at offset %d, not %v", c.partition, c.id, got, offset, h.committed[offset])
		}
	}
	if highWatermark < c.checked && w.promise != convergent {
		w.fail("partition %d: the high watermark of broker %d fell from %d to %d", c.partition, c.id, c.checked, highWatermark)
	}
	if c.checked = highWatermark; len(h.committed) > known {
		w.checkElectable(c.partition)
	}
}

func (w *world) acknowledge(c *replicaCopy, offset int64) {
	h := w.histories[c.partition]
	h.committed[offset].acknowledged = true
	h.acknowledgedInCalm = w.calm
	w.tally["write acknowledged"]++
}

// missing returns an error if a log lacks any of the first count committed records that have not expired.
func (h *history) missing(l *log, count int) error {
	for offset := int64(count) - 1; offset >= h.expired; offset-- {
		if l == nil || offset < l.start || offset >= l.end() || l.at(offset) != h.committed[offset].record {
			return fmt.Errorf("lacks %v at offset %d", h.committed[offset], offset)
		}
	}
	return nil
}

// checkNewLeader runs when a broker begins to lead in an epoch, which may be over by then.
func (w *world) checkNewLeader(c *replicaCopy) {
	h, epoch := w.histories[c.partition], c.placement.LeaderEpoch
	w.note("partition %d: broker %d leads epoch %d from offset %d", c.partition, c.id, epoch, c.log.end())
	if other := h.leaders[epoch]; other != nil {
		w.fail("partition %d: epoch %d has two leaders: run %d of broker %d, and run %d of broker %d",
			c.partition, epoch, other.incarnation, other.id, c.incarnation, c.id)
	}
	h.leaders[epoch] = c.process
	count := len(h.committed)
	for count > 0 && h.committed[count-1].inEpoch > epoch {
		count--
	}
	if err := h.missing(c.log, count); err != nil && w.promise != convergent {
		w.fail("partition %d: broker %d leads epoch %d but %v", c.partition, c.id, epoch, err)
	}
}

// checkElectable checks the replicas that the controller could elect, so that a fault shows without the bad luck that would make it a loss.
func (w *world) checkElectable(partition int) {
	if w.promise == convergent {
		return
	}
	h, p := w.histories[partition], w.placement(partition)
	for _, id := range slices.Concat(p.ISR, p.Eligible) {
		n := w.nodes[id]
		if w.newest().Broker(id).Incarnation <= n.lossyStart {
			continue // it has yet to say what happened to it
		}
		if err := h.missing(n.disk.logs[partition], len(h.committed)); err != nil {
			w.fail("partition %d: broker %d could be elected, with the ISR %v and %v eligible, but %v", partition, id, p.ISR, p.Eligible, err)
		}
	}
}

// checkCommit follows a change of the metadata.
func (w *world) checkCommit(older, newer *cluster.Image) {
	for _, b := range newer.Brokers {
		if was := older.Broker(b.ID); was == nil || !reflect.DeepEqual(*was, b) {
			w.note("broker %d has epoch %d: fenced %v, stopping %v", b.ID, b.Epoch, b.Fenced, b.Stopping)
		}
	}
	was, is := older.TopicByID(topicID), newer.TopicByID(topicID)
	if was == nil {
		return
	}
	for partition, h := range w.histories {
		before, p := &was.Partitions[partition], &is.Partitions[partition]
		if p.PartitionEpoch != before.PartitionEpoch {
			w.note("partition %d: %+v", partition, *p)
			w.tallyChange(before, p)
		}
		for _, n := range w.nodes {
			if newer.Broker(n.id).Incarnation > n.lossyStart && (slices.Contains(p.ISR, n.id) || !slices.Contains(p.Replicas, n.id)) {
				h.damaged[n.id] = false
			}
		}
		w.checkElectable(partition)
	}
}

func (w *world) tallyChange(before, p *cluster.Partition) {
	if before.Reassigning() && !p.Reassigning() {
		w.tally["reassignment ended"]++
	}
	switch {
	case p.Leader == before.Leader || p.Leader == cluster.NoLeader:
	case slices.Contains(before.ISR, p.Leader):
		w.tally["leader from the ISR"]++
	case slices.Contains(before.Eligible, p.Leader):
		w.tally["eligible leader"]++
	case slices.Contains(before.LastKnownEligible, p.Leader):
		w.tally["last known leader"]++
	default:
		w.tally["unclean leader"]++
	}
}
