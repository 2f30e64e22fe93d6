package replication

import (
	"errors"
	"slices"
	"time"

	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/partition"
	"github.com/penstock-broker/penstock/internal/replica"
	"github.com/penstock-broker/penstock/netloop"
)

// replicaCopy is one partition being copied, in one leader epoch.
type replicaCopy struct {
	place
	partition   *partition.Partition
	leaderEpoch int32
	forgotten   bool

	ticket       uint32
	asked        bool // the fetch with that ticket has had no answer
	chargedBytes int

	sent replica.Position
	// The leader's offsets are -1 until it has answered.
	leaderStartOffset, leaderHighWatermark int64

	// watch waits for a sync before the next fetch, or for a deletion to report.
	watch partition.Watch
	wake  *netloop.Task
	// syncing is set while the next fetch waits for that sync.
	syncing bool
}

func (c *copier) begin(p *partition.Partition) {
	next := &replicaCopy{partition: p, leaderEpoch: p.LeaderEpoch(), leaderStartOffset: -1, leaderHighWatermark: -1}
	next.wake = c.conn.NewTask(func() {
		if next.syncing || next.asked && p.StartOffset() != next.sent.StartOffset {
			c.ask(next)
		}
	})
	c.copies[keyOf(p)] = next
	c.ready.join(next)
}

func (c *copier) forget(known *replicaCopy) {
	known.forgotten = true
	known.watch.Stop()
	c.receiving.settle(&known.chargedBytes, 0)
	delete(c.copies, keyOf(known.partition))
}

// ask sends the next fetch, or arranges for that.
func (c *copier) ask(known *replicaCopy) {
	p := known.partition
	if known.forgotten || known.inLine || p.Err() != nil {
		return
	}
	known.asked = false
	c.receiving.settle(&known.chargedBytes, 0)
	if !c.windowOpen() {
		c.ready.join(known)
		return
	}
	at, durable := p.Position()
	if !durable || known.leaderStartOffset > at.StartOffset {
		known.watch.StartTail(p, known.wake)
		at, durable = p.Position() // once more, in case the change came just before the watch
	} else {
		known.watch.Stop()
	}
	// The fetch vouches for every record before it. In another epoch, takeChanges starts afresh.
	if known.syncing = !durable; known.syncing || at.LeaderEpoch != known.leaderEpoch {
		return
	}
	maxBytes, allowed := c.allowance(known, at)
	if !allowed {
		c.throttled.wait(known, throttleInterval)
		return
	}
	c.tickets++
	known.ticket, known.asked, known.sent = c.tickets, true, at
	c.send(&request{kind: fetchRequest, ticket: known.ticket, key: keyOf(p), Position: at, maxBytes: int32(maxBytes), brokerEpoch: c.brokerEpoch})
}

// allowance never holds back a follower that is in sync or has all that is committed.
func (c *copier) allowance(known *replicaCopy, at replica.Position) (maxBytes int, allowed bool) {
	p, self := known.partition, c.Broker.Settings.NodeID
	maxBytes = max(c.Broker.Settings.Replication.FetchPartitionBytes, 1)
	if !p.Settings().FollowerThrottled.Has(p.ID.Index, self) || slices.Contains(p.Placement().ISR, self) {
		return maxBytes, true
	}
	switch rate := c.Broker.Cluster.Image().Settings.Replication.FollowerThrottleBytes; {
	case known.leaderHighWatermark < 0:
		return 0, true // to learn whether there is anything to copy
	case rate == unthrottled || at.EndOffset >= known.leaderHighWatermark:
		return maxBytes, true
	default:
		known.chargedBytes = c.receiving.take(maxBytes, rate, partition.Now())
		return known.chargedBytes, known.chargedBytes > 0
	}
}

// take acts on an answer. With ErrWouldBlock it has to be taken off the loop.
func (c *copier) take(known *replicaCopy, a *answer, records []byte, nowMillis int64) error {
	switch a.kind {
	case refusalAnswer:
		c.retry(known, &errcode.Error{Code: a.code, Message: "the leader refused the fetch"})
	case mismatchAnswer:
		c.rewind(known, &replica.Mismatch{Shared: replica.EpochEnd{Epoch: a.sharedEpoch, EndOffset: a.offset}, StartOffset: a.startOffset})
	default:
		err := known.replicate(a, records, nowMillis, false)
		if err != nil && errors.Is(err, partition.ErrWouldBlock) {
			return err
		}
		c.taken(known, a, err)
	}
	return nil
}

func (r *replicaCopy) replicate(a *answer, records []byte, nowMillis int64, mayBlock bool) error {
	return r.partition.Replicate(&partition.Copy{LeaderEpoch: r.leaderEpoch, HighWatermark: a.offset, StartOffset: a.startOffset, Records: records}, nowMillis, mayBlock)
}

func (c *copier) takeOffLoop(known *replicaCopy, a answer) {
	c.offloadedBytes, known.asked = answerBytes+int(a.recordsBytes), false
	var err error
	c.conn.Offload(func(unread []byte) {
		err = known.replicate(&a, unread[answerBytes:][:a.recordsBytes], time.Now().UnixMilli(), true)
	}, func() { c.taken(known, &a, err) })
}

func (c *copier) taken(known *replicaCopy, a *answer, err error) {
	known.leaderStartOffset, known.leaderHighWatermark = a.startOffset, a.offset
	if a.kind == recordsAnswer {
		c.receiving.settle(&known.chargedBytes, int(a.recordsBytes))
	}
	switch {
	case err != nil:
		c.retry(known, err)
	case a.kind == recordsAnswer:
		c.counters.ProducedBytes.Add(uint64(a.recordsBytes))
		c.ask(known)
	case a.startOffset > known.sent.StartOffset:
		known.watch.StartTail(known.partition, known.wake)
		known.wake.Post()
	}
}

// rewind cuts the log off the loop, while the connection goes on with other partitions.
func (c *copier) rewind(known *replicaCopy, mismatch *replica.Mismatch) {
	known.asked = false
	at := known.sent
	var err error
	done := c.conn.NewTask(func() {
		if err != nil {
			c.retry(known, err)
		} else {
			c.ask(known)
		}
	})
	c.background.Go(func() {
		c.cutting <- struct{}{}
		err = known.partition.Rewind(at, mismatch)
		<-c.cutting
		done.Post()
	})
}

// retry fetches again after a while. Most refusals only mean that one of the two brokers has newer metadata.
func (c *copier) retry(known *replicaCopy, cause error) {
	if known.asked = false; known.forgotten {
		return
	}
	if c.retryDelay == maxRetryDelay || errcode.Of(cause) == errcode.CorruptMessage {
		c.Logger.Warn("cannot copy a partition for now", "partition", known.partition.ID, "leader", c.link.leader, "cause", cause)
	}
	if c.refused.wait(known, c.retryDelay) {
		c.retryDelay = min(2*c.retryDelay, maxRetryDelay)
	}
}
