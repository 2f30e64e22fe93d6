package simulator

import (
	"fmt"
	"slices"

	"github.com/penstock-broker/penstock/internal/cluster"
)

// awaitHealing ends the run once the cluster is whole again and has taken a write.
func (w *world) awaitHealing() {
	if w.healed = w.unhealed() == ""; w.healed {
		w.note("the cluster has healed")
		return
	}
	for partition, h := range w.histories {
		if !h.acknowledgedInCalm {
			w.writeToLeaders(partition, true)
		}
	}
	if w.promise == convergent {
		w.holdElection(true) // only beyond the budget may it take an operator
	}
	w.after(tickInterval, w.awaitHealing)
}

// unhealed says what is still wrong, if anything.
func (w *world) unhealed() string {
	if w.newest().TopicByID(topicID) == nil {
		return "the topic was never created"
	}
	for _, n := range w.nodes {
		if p := n.process; p == nil || p.phase != cluster.PhaseReady || p.logsFailed || p.image != w.newest() || !p.image.Broker(n.id).Active() {
			return fmt.Sprintf("broker %d is not serving with the newest metadata", n.id)
		}
	}
	for partition, h := range w.histories {
		p := w.placement(partition)
		if p.Leader != p.Replicas[0] || len(p.ISR) != len(p.Replicas) || p.Reassigning() || !h.acknowledgedInCalm {
			return fmt.Sprintf("partition %d is %+v; a write was acknowledged: %v", partition, *p, h.acknowledgedInCalm)
		}
		for _, id := range p.Replicas {
			if problem := w.differs(w.nodes[id].process.copies[partition], w.nodes[p.Leader].disk.logs[partition]); problem != "" {
				return fmt.Sprintf("partition %d: broker %d %s", partition, id, problem)
			}
		}
	}
	return ""
}

func (w *world) differs(c *replicaCopy, leader *log) string {
	l, h := c.log, w.histories[c.partition]
	if l.end() != leader.end() || c.rules.HighWatermark() != l.end() {
		return fmt.Sprintf("ends at %d with the high watermark %d, and the leader at %d", l.end(), c.rules.HighWatermark(), leader.end())
	}
	if from := max(l.start, leader.start); !slices.Equal(l.records[from-l.start:], leader.records[from-leader.start:]) {
		return "has other records than the leader"
	}
	if err := h.missing(l, len(h.committed)); err != nil && w.promise != convergent {
		return err.Error()
	}
	return ""
}
