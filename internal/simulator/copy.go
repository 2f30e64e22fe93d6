package simulator

import (
	"time"

	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/replica"
)

// replicaCopy is an open replica: the real rules, with a modelled log. It does what package partition does in a broker.
type replicaCopy struct {
	*process
	partition int
	log       *log
	epochs    replica.Epochs
	rules     replica.Replica
	placement replica.Placement
	closed    bool
	syncing   bool
	checked   int64 // the high watermark that the history has seen

	// As the leader:
	parked   []fetch
	awaited  []int64 // the offsets of writes with acks=all
	proposed *replica.Proposal

	// As a follower. Only the answer to the last fetch counts.
	fetches   int
	fetchedAt time.Duration
}

func (p *process) open(partition int) *replicaCopy {
	if p.disk.logs[partition] == nil {
		p.disk.logs[partition] = &log{}
	}
	l := p.disk.logs[partition]
	return &replicaCopy{
		process: p, partition: partition, log: l, epochs: l.epochs(), checked: l.start,
		rules: replica.New(p.id, l.checkpoint), placement: replica.Placement{LeaderEpoch: -1},
	}
}

func (c *replicaCopy) usable() bool { return !c.closed && !c.logsFailed }

func (c *replicaCopy) view() replica.Log {
	view := replica.Log{StartOffset: c.log.start, EndOffset: c.log.end(), DurableOffset: c.log.end(), Epochs: &c.epochs}
	if c.w.flushes() {
		view.DurableOffset = c.log.synced
	}
	return view
}

func (c *replicaCopy) place(next replica.Placement) {
	newEpoch := next.LeaderEpoch != c.placement.LeaderEpoch
	c.placement = next
	c.rules.Place(next, c.view(), c.w.now)
	if newEpoch {
		c.parked, c.awaited = nil, nil
		if c.rules.Leading() {
			c.w.checkNewLeader(c)
		}
		c.fetch()
	}
	c.review()
}

func (c *replicaCopy) pulse() {
	if c.w.chance(0.1) {
		c.log.checkpoint = c.rules.HighWatermark()
	}
	if c.w.chance(0.02) {
		c.log.synced = c.log.end() // the kernel writes back
	}
	if expired := min(c.w.histories[c.partition].expired, c.rules.HighWatermark()); expired > c.log.start && c.w.chance(0.3) {
		c.log.trim(expired)
		c.epochs.Trim(expired)
	}
	if c.w.now-c.fetchedAt > fetchTimeout {
		c.fetch()
	}
	c.proposed = nil // so that it is sent again
	c.review()
}

func (c *replicaCopy) review() {
	if c.logsFailed {
		c.rules.Resign()
	} else if c.rules.Leading() {
		c.rules.Review(c.view(), c.w.now, maxLag, c.active)
	}
	c.react()
}

// react does whatever a change of the log or of the rules' state calls for.
func (c *replicaCopy) react() {
	c.w.checkHighWatermark(c)
	for len(c.awaited) > 0 && c.awaited[0] < c.rules.HighWatermark() {
		c.w.acknowledge(c, c.awaited[0])
		c.awaited = c.awaited[1:]
	}
	c.answerParked()
	c.propose()
	c.sync()
}

// sync starts the sync that flush.messages=1 asks for.
func (c *replicaCopy) sync() {
	if c.syncing || c.view().DurableOffset == c.log.end() {
		return
	}
	c.syncing = true
	end := c.log.end()
	c.after(c.w.upTo(c.w.syncTime), func() {
		if c.syncing = false; c.usable() {
			c.log.synced = max(c.log.synced, min(end, c.log.end()))
			c.rules.Advance(c.log.synced)
			c.react()
			c.fetch()
		}
	})
}

// write takes a producer's record.
func (c *replicaCopy) write(acksAll bool) {
	if !c.usable() || !c.rules.Leading() || acksAll && c.placement.Short() {
		return
	}
	if acksAll {
		c.awaited = append(c.awaited, c.log.end())
	}
	c.w.written++
	c.log.records = append(c.log.records, record{c.w.written, c.placement.LeaderEpoch})
	c.rules.Advance(c.view().DurableOffset)
	c.react()
}

func (c *replicaCopy) propose() {
	proposal := c.rules.Proposal()
	if proposal == nil || proposal == c.proposed {
		return
	}
	c.proposed = proposal
	change := cluster.ISRChange{Topic: topicID, Partition: int32(c.partition), LeaderEpoch: proposal.LeaderEpoch, PartitionEpoch: proposal.PartitionEpoch}
	for _, m := range proposal.ISR {
		change.ISR = append(change.ISR, cluster.Member{ID: m.ID, Epoch: m.BrokerEpoch})
	}
	c.w.note("partition %d: broker %d proposes %+v", c.partition, c.id, proposal)
	if len(change.ISR) > len(c.placement.ISR) {
		c.w.ambush(c.process, change.ISR[len(change.ISR)-1].ID)
	}
	request := job{decide: func(controller *cluster.Controller, im *cluster.Image) []cluster.Record {
		return controller.ChangeISR(im, c.id, []cluster.ISRChange{change})
	}}
	c.after(max(0, c.muteUntil-c.w.now), func() { c.w.call(c.process, request) })
}
