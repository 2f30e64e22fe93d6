package simulator

import (
	"slices"
	"time"

	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/replica"
)

// fetch is a follower's request.
type fetch struct {
	replica.Position
	from          *replicaCopy // only to address the answer
	member        replica.Member
	number        int
	highWatermark int64
	deadline      time.Duration
}

// answer is the leader's. It has either a mismatch or the rest.
type answer struct {
	mismatch      *replica.Mismatch
	records       []record
	highWatermark int64
}

func (c *replicaCopy) fetch() {
	c.fetches++
	if view := c.view(); !c.usable() || c.rules.Leading() || c.placement.Leader == cluster.NoLeader || view.DurableOffset < view.EndOffset {
		return
	}
	c.fetchedAt = c.w.now
	f := fetch{
		Position: c.rules.Position(c.view()), from: c, member: replica.Member{ID: c.id, BrokerEpoch: c.epoch},
		number: c.fetches, highWatermark: c.rules.HighWatermark(),
	}
	c.w.send(c.id, c.placement.Leader, func(p *process) {
		if leader := p.copies[c.partition]; leader != nil && leader.usable() {
			leader.serve(f)
		}
	})
}

func (c *replicaCopy) serve(f fetch) {
	mismatch, err := c.rules.Fetched(replica.Fetch{Position: f.Position, Member: f.member, Active: c.active(f.member)}, c.view(), c.w.now)
	switch {
	case err != nil:
		// The follower tries again after a while, just as when a message is lost.
	case mismatch != nil:
		c.answer(f, answer{mismatch: mismatch})
	default:
		f.deadline = c.w.now + fetchWait/2
		c.parked = append(c.parked, f)
	}
	c.react()
}

func (c *replicaCopy) answerParked() {
	c.parked = slices.DeleteFunc(c.parked, func(f fetch) bool {
		highWatermark := c.rules.HighWatermark()
		switch {
		case f.EndOffset < c.log.start || f.EndOffset > c.log.end():
			return true
		case f.EndOffset == c.log.end() && f.highWatermark >= highWatermark && c.w.now < f.deadline:
			return false
		}
		records := c.log.records[f.EndOffset-c.log.start:]
		c.answer(f, answer{records: records[:min(len(records), c.w.fetchRecords)], highWatermark: highWatermark})
		return true
	})
}

func (c *replicaCopy) answer(f fetch, a answer) {
	c.w.reply(c.id, f.from.process, func() { f.from.receive(f, a) })
}

func (c *replicaCopy) receive(f fetch, a answer) {
	if !c.usable() || f.number != c.fetches || !c.rules.Follows(f.LeaderEpoch) {
		return
	}
	if a.mismatch != nil {
		c.shorten(a.mismatch.Resolve(c.view()))
	} else {
		for _, r := range a.records {
			c.epochs.Begin(r.epoch, c.log.end())
			c.log.records = append(c.log.records, r)
		}
		c.rules.Learn(a.highWatermark, c.log.end())
	}
	c.react()
	c.fetch()
}

func (c *replicaCopy) shorten(cut replica.Cut) {
	c.w.note("partition %d: broker %d has offsets %d to %d and epochs %v, and makes the cut %+v", c.partition, c.id, c.log.start, c.log.end(), c.epochs, cut)
	switch {
	case cut.Restart:
		c.w.tally["log restarted"]++
		c.log.restart(cut.Offset)
		c.epochs = nil
	case cut.Offset < c.log.start || cut.Offset >= c.log.end():
		c.w.fail("partition %d: broker %d is to cut at %d a log from %d to %d", c.partition, c.id, cut.Offset, c.log.start, c.log.end())
		return
	default:
		c.w.tally["log cut"]++
		c.log.cut(cut.Offset)
	}
	c.rules.Shortened(c.view())
	c.checked = min(c.checked, c.log.end())
	c.w.checkElectable(c.partition)
}
