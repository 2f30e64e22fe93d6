package kafkaapi

import "github.com/penstock-broker/penstock/internal/probe"

// enter marks the stage that follows the appends, and what they came to.
func (a *produceAnswer) enter(stage probe.Stage) {
	a.stage = stage
	a.request.Carry(stage, a.topic, a.appendedBytes)
}

// awaited is what a waiting answer waits for. A sync comes before the replicas.
func (a *produceAnswer) awaited() probe.Stage {
	stage := probe.Queue
	for i := 0; i < len(a.uncommitted) && stage != probe.SyncWait; i++ {
		pending := &a.uncommitted[i]
		if own := pending.partition.Awaited(&pending.appended, a.acks == allReplicas); own != probe.Queue {
			stage = own
		}
	}
	return stage
}

// markWaits tells the profiler of the sampled answers whose wait has changed.
func (c *connection) markWaits() {
	for answer, left := c.acks.first, c.acks.sampled; left > 0; answer = answer.next {
		if !answer.request.Sampled() {
			continue
		}
		left--
		if stage := answer.awaited(); stage != answer.stage {
			answer.stage = stage
			c.probe.Resume(answer.request.Span, stage)
		}
	}
}
