package kafkaapi

import (
	"time"

	"github.com/penstock-broker/penstock/codec/kafka"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/partition"
	"github.com/penstock-broker/penstock/internal/probe"
	"github.com/penstock-broker/penstock/netloop"
)

const (
	// maxWaitingResults stops a connection's appends from running further ahead
	// of its answers. At about 150 bytes a result that is 150 KiB.
	maxWaitingResults = 1024
	// A reactor keeps this many answers for reuse, none of them wide.
	maxSpareAnswers = 1024
	maxSpareResults = 64
)

var errCommitTimeout = errcode.New(errcode.RequestTimedOut, "the batch was appended, and not every in-sync replica had it within the timeout; it may be committed yet")

// produceAnswer is the response to one Produce while it is being built, and
// until its batches are committed.
type produceAnswer struct {
	correlationID int32
	version, acks int16
	response      kafka.ProduceResponse
	appendedBytes int
	denial        error      // of the transactional id, which fails every batch
	admissions    admissions // nil on the loop
	uncommitted   []pendingCommit
	// Once the deadline has passed, the answer waits for the leader's sync alone.
	deadlineMillis int64
	overdue        bool
	next           *produceAnswer // in the ackQueue

	request probe.Request
	stage   probe.Stage
	topic   string // of the last batch that was appended
}

type pendingCommit struct {
	result    int // index into the response
	partition *partition.Partition
	appended  partition.Appended
}

func (w *workspace) newAnswer(header *kafka.RequestHeader, acks int16) *produceAnswer {
	var answer *produceAnswer
	if last := len(w.spareAnswers) - 1; last >= 0 {
		answer, w.spareAnswers = w.spareAnswers[last], w.spareAnswers[:last]
	} else {
		answer = &produceAnswer{}
	}
	answer.correlationID, answer.version, answer.acks = header.CorrelationID, header.APIVersion, acks
	return answer
}

func (w *workspace) recycle(answer *produceAnswer) {
	// One wide answer is worth keeping: a producer to many partitions reuses it every time.
	results := answer.response.Partitions
	if count := len(w.spareAnswers); count >= maxSpareAnswers || cap(results) > 2*maxLoopProducePartitions || (count > 0 && cap(results) > maxSpareResults) {
		return
	}
	clear(results)
	clear(answer.uncommitted)
	*answer = produceAnswer{response: kafka.ProduceResponse{Partitions: results[:0]}, uncommitted: answer.uncommitted[:0]}
	w.spareAnswers = append(w.spareAnswers, answer)
}

func (a *produceAnswer) awaitCommit(result int, p *partition.Partition, appended *partition.Appended) {
	if done, _ := p.Acknowledged(appended, a.acks == allReplicas); !done { // blocker meets an error again
		a.uncommitted = append(a.uncommitted, pendingCommit{result, p, *appended})
	}
}

// blocker returns a partition that the answer still waits for, or nil.
func (c *connection) blocker(a *produceAnswer) *partition.Partition {
	for last := len(a.uncommitted) - 1; last >= 0; last-- {
		pending := &a.uncommitted[last]
		if done, err := a.settled(pending); err != nil {
			result := &a.response.Partitions[pending.result]
			setProduceError(result, a.version, err)
			c.redirectProduce(a, result, pending.partition.ID.TopicID)
		} else if !done {
			return pending.partition
		}
		a.uncommitted[last] = pendingCommit{}
		a.uncommitted = a.uncommitted[:last]
	}
	return nil
}

func (a *produceAnswer) settled(pending *pendingCommit) (bool, error) {
	p, appended := pending.partition, &pending.appended
	if !a.overdue {
		return p.Acknowledged(appended, a.acks == allReplicas)
	}
	if durable, err := p.Durable(appended); !durable {
		return false, err
	}
	if done, err := p.Acknowledged(appended, a.acks == allReplicas); done || err != nil {
		return done, err
	}
	return false, errCommitTimeout
}

func (a *produceAnswer) weight() int { return max(len(a.response.Partitions), 1) }

// ackQueue is a connection's Produce answers that wait, oldest first.
type ackQueue struct {
	first, last *produceAnswer
	results     int
	sampled     int             // answers that the profiler follows
	watch       partition.Watch // on the partition that holds up the first answer
	wake        *netloop.Task
	// The timer is set for timerMillis, or that is 0. It is left running when
	// answers leave, so a steady producer seldom touches it.
	timer       *netloop.Timer
	timerMillis int64
}

func (q *ackQueue) waiting() bool { return q.first != nil }
func (q *ackQueue) full() bool    { return q.results >= maxWaitingResults }

// acknowledge sends the answer once it, and all before it, are committed.
func (c *connection) acknowledge(answer *produceAnswer) {
	q := &c.acks
	if !q.waiting() && len(answer.uncommitted) == 0 {
		answer.enter(probe.Encode)
		c.sendAnswer(answer)
		return
	}
	if answer.request.Sampled() {
		q.sampled++
		answer.enter(answer.awaited())
	}
	q.results += answer.weight()
	c.expireBy(answer.deadlineMillis)
	if q.waiting() {
		q.last.next, q.last = answer, answer
		return
	}
	q.first, q.last = answer, answer
	if q.wake == nil {
		q.wake = c.conn.NewTask(c.sendCommitted)
	}
	c.sendCommitted()
}

func (c *connection) sendCommitted() {
	q := &c.acks
	c.markWaits()
	var watched *partition.Partition
	for q.waiting() {
		answer := q.first
		switch blocker := c.blocker(answer); blocker {
		case nil:
			q.first, q.results = answer.next, q.results-answer.weight()
			if answer.request.Sampled() {
				q.sampled--
				c.probe.Resume(answer.request.Span, probe.Encode)
			}
			c.sendAnswer(answer)
		case watched:
			return
		default:
			// Look once more, in case the commit came just before the watch.
			watched = blocker
			q.watch.Start(blocker, q.wake)
		}
	}
	q.last = nil
	q.watch.Stop()
}

func (c *connection) expireBy(deadlineMillis int64) {
	q := &c.acks
	if q.timerMillis != 0 && q.timerMillis <= deadlineMillis {
		return
	}
	if q.timer == nil {
		q.timer = c.conn.NewTimer(c.expireAnswers)
	}
	q.timerMillis = deadlineMillis
	q.timer.Reset(time.Until(time.UnixMilli(deadlineMillis)))
}

func (c *connection) expireAnswers() {
	q := &c.acks
	q.timerMillis = 0
	nowMillis := time.Now().UnixMilli()
	for answer := q.first; answer != nil; answer = answer.next {
		if answer.overdue = answer.deadlineMillis <= nowMillis; !answer.overdue {
			c.expireBy(answer.deadlineMillis)
		}
	}
	c.sendCommitted()
}

func (q *ackQueue) close() {
	if q.watch.Stop(); q.timer != nil {
		q.timer.Stop()
	}
	for answer := q.first; answer != nil; answer = answer.next {
		answer.request.Drop()
	}
}

func (c *connection) sendAnswer(answer *produceAnswer) {
	frame := answer.response.AppendFrame(c.work.buffer, answer.correlationID, answer.version)
	c.conn.Output().AddBytes(frame)
	c.produced(answer, len(frame))
	c.work.keep(frame)
	c.work.recycle(answer)
}
