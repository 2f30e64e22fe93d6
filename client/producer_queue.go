package client

import (
	"math"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/errcode"
)

const (
	// maxInFlight is the batches of one partition that may await their answers.
	maxInFlight = 1024
	// maxInFlightUnfilled is the number beyond which a batch that has room
	// waits for more messages, so that batches grow with the load.
	maxInFlightUnfilled = 4

	noSequence = -1
)

var noIdentity = native.Producer{ID: -1}

// pendingBatch is a batch from its first message to its callbacks.
type pendingBatch struct {
	batch.Builder
	callbacks []func(Receipt, error) // by record
	peakBytes int                    // the most that Builder has held, over all its uses

	queue     *queue
	next      *pendingBatch
	serial    uint64
	created   time.Time
	heldBytes int
	sealed    bool  // takes no more messages
	lingering bool  // has yet to wait out Linger
	sequence  int32 // given when it is first sent

	answered   bool
	baseOffset int64
	err        error
}

// batchList is a queue of batches that allocates nothing.
type batchList struct{ first, last *pendingBatch }

func (l *batchList) push(b *pendingBatch) {
	if l.last == nil {
		l.first = b
	} else {
		l.last.next = b
	}
	l.last = b
}

func (l *batchList) pop() *pendingBatch {
	b := l.first
	if l.first, b.next = b.next, nil; l.first == nil {
		l.last = nil
	}
	return b
}

// queue holds a partition's undelivered batches, oldest first. Those before
// unsent went out on link, and inFlight of them are not answered.
type queue struct {
	TopicPartition
	route    route
	batches  batchList
	unsent   *pendingBatch
	inFlight int

	link   *link
	listed bool // in link.due
	opened bool // its handle on link

	// identity is the queue's own, because its epoch rises whenever its numbering starts over.
	identity     native.Producer
	nextSequence int32

	// A queue is halted from a failure until all its answers are in. Then it
	// rests for a backoff, and starts again from its first batch.
	halted, resting bool
	backoff         backoff
	lastErr         error
	misses          int // metadata answers in a row that lacked the partition

	linger, rest *time.Timer
}

func (p *producer) newQueue(tp TopicPartition) *queue {
	q := &queue{TopicPartition: tp, route: noRoute, identity: noIdentity}
	q.linger = p.idleTimer(q, func() {
		if q.batches.last != nil {
			q.batches.last.lingering = false
		}
	})
	q.rest = p.idleTimer(q, func() { q.resting = false })
	return q
}

// idleTimer returns a stopped timer that makes a change to q and then schedules it.
func (p *producer) idleTimer(q *queue, change func()) *time.Timer {
	timer := time.AfterFunc(math.MaxInt64, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		change()
		p.schedule(q)
	})
	timer.Stop()
	return timer
}

func (q *queue) healthy() bool { return q.route.leader != noBroker && !q.halted && !q.resting }

// isDue reports whether q has a batch that should go now.
func (p *producer) isDue(q *queue) bool {
	switch b := q.unsent; {
	case b == nil || q.halted || q.resting:
		return false
	case b.sealed:
		return q.inFlight < maxInFlight
	default:
		return q.inFlight < maxInFlightUnfilled && (!b.lingering || p.blocked > 0 || len(p.flushes) > 0)
	}
}

// enlist puts q on the list of its leader's link if it is due, and then returns the link.
func (p *producer) enlist(q *queue) *link {
	if !p.isDue(q) {
		return nil
	}
	if q.link == nil {
		if q.identity == noIdentity {
			q.identity = p.identity
		}
		if q.route.leader == noBroker || q.identity == noIdentity && p.Acks != AcksNone {
			signal(p.refresh)
			return nil
		}
		if q.link = p.linkTo(q.route.leader); q.link == nil {
			return nil
		}
		q.link.queues[q] = struct{}{}
	}
	if !q.listed {
		q.listed, q.link.due = true, append(q.link.due, q)
	}
	return q.link
}

func (p *producer) schedule(q *queue) {
	if l := p.enlist(q); l != nil {
		l.wake.Signal()
	}
}

func (p *producer) scheduleAll() {
	for q := range p.allQueues {
		p.schedule(q)
	}
}

func (p *producer) allQueues(yield func(*queue) bool) {
	for _, t := range p.topics {
		for _, q := range t.queues {
			if !yield(q) {
				return
			}
		}
	}
}

// take marks the first unsent batch as sent, and numbers it unless it has been sent before.
func (q *queue) take() *pendingBatch {
	b := q.unsent
	q.unsent, b.sealed = b.next, true
	q.inFlight++
	if b.sequence == noSequence {
		b.sequence, q.nextSequence = q.nextSequence, advance(q.nextSequence, b.Count())
	}
	return b
}

func advance(sequence int32, records int) int32 { return (sequence + int32(records)) & math.MaxInt32 }

// answer records the outcome of a batch that was in flight.
func (p *producer) answer(b *pendingBatch, baseOffset int64, err error) {
	q := b.queue
	b.answered, b.baseOffset, b.err = true, baseOffset, err
	q.inFlight--
	q.halted = q.halted || err != nil
	p.settle(q)
}

// settle finishes the batches at the front that are written, and deals with a failure once all answers are in.
func (p *producer) settle(q *queue) {
	for b := q.batches.first; b != nil && b.answered && b.err == nil; b = q.batches.first {
		p.finishFirst(q, nil)
		q.backoff, q.lastErr = backoff{}, nil
	}
	if q.halted && q.inFlight == 0 {
		p.restart(q)
	}
	p.schedule(q)
}

// restart acts on the failure of the first batch, and readies the rest to go
// again. Their own failures say nothing: the broker refuses whatever follows a gap.
func (p *producer) restart(q *queue) {
	switch b := q.batches.first; {
	case b == nil || b.err == nil:
	case blamesSequence(b.err):
		// The log lacks what came before b, so it has none of the queue either.
		p.renumber(q)
		if q.lastErr != nil {
			p.rest(q, b.err) // it was no use the last time
		}
		q.lastErr = b.err
	case p.Acks != AcksNone && retriable(b.err):
		p.rest(q, b.err)
	case b.Count() > 1 && blamesRecords(b.err):
		p.split(b)
	default:
		p.finishFirst(q, b.err)
		q.lastErr = nil
	}
	for b := q.batches.first; b != nil; b = b.next {
		b.answered, b.err = false, nil
	}
	if q.link != nil {
		delete(q.link.queues, q)
	}
	q.unsent, q.link, q.listed, q.opened, q.halted = q.batches.first, nil, false, false, false
	p.expire(q, time.Now().Add(-p.DeliveryTimeout))
}

// rest holds q back for a while, in which the producer looks for its leader.
func (p *producer) rest(q *queue, cause error) {
	signal(p.refresh)
	q.lastErr = cause
	if q.link != nil && q.link.broker != q.route.leader && q.route.leader != noBroker {
		return // the failure named a new leader, so there is nothing to wait for
	}
	q.resting = true
	q.rest.Reset(q.backoff.next())
}

// renumber starts the queue's sequence numbers over, in a new epoch.
func (p *producer) renumber(q *queue) {
	if q.identity.Epoch < math.MaxInt16 {
		q.identity.Epoch++
	} else {
		if p.identity.ID == q.identity.ID {
			p.identity = noIdentity
		}
		q.identity = noIdentity
	}
	q.nextSequence = 0
	for b := q.batches.first; b != nil; b = b.next {
		b.sequence = noSequence
	}
}

func blamesSequence(err error) bool {
	code := codeOf(err)
	return code == errcode.OutOfOrderSequenceNumber || code == errcode.UnknownProducerID || code == errcode.InvalidProducerEpoch
}

// blamesRecords reports whether part of the refused batch might be accepted.
func blamesRecords(err error) bool {
	code := codeOf(err)
	return code == errcode.MessageTooLarge || code == errcode.RecordListTooLarge || code == errcode.InvalidRecord || code == errcode.InvalidTimestamp
}

// split moves the second half of b into a batch behind it, so that in the end
// only the messages at fault fail. Each message keeps its sequence number.
func (p *producer) split(b *pendingBatch) {
	q, whole, keep := b.queue, b.Builder, b.Count()/2
	second := p.newBatch(q, b.created)
	second.serial, second.sealed, second.sequence = b.serial, true, advance(b.sequence, keep)
	second.callbacks, b.callbacks = append(second.callbacks, b.callbacks[keep:]...), b.callbacks[:keep]
	second.heldBytes, b.heldBytes = second.heldBytes+b.heldBytes/2, b.heldBytes-b.heldBytes/2
	for _, f := range p.flushes {
		if f.covers(b) {
			f.batches++
		}
	}

	b.Builder = batch.Builder{}
	var reader batch.Reader
	var record batch.Record
	_ = reader.Reset(whole.Finish(batch.Options{}), 0) // it was built here, and is not compressed
	for reader.Next(&record) {
		if b.Count() < keep {
			b.Add(&record)
		} else {
			second.Add(&record)
		}
	}
	if second.next, b.next = b.next, second; q.batches.last == b {
		q.batches.last = second
	}
}

// abandon fails the batches at the front of q for as long as doomed says so. None may be in flight.
func (p *producer) abandon(q *queue, err error, doomed func(*pendingBatch) bool) {
	for q.batches.first != nil && doomed(q.batches.first) {
		p.finishFirst(q, err)
	}
	q.unsent = q.batches.first
}

// abandonIfRefused fails q's batches if err is one that trying again would not mend. Those in flight get their own answer.
func (p *producer) abandonIfRefused(q *queue, err error) {
	if refused(err) && q.inFlight == 0 {
		p.abandon(q, err, everyBatch)
	}
}

func everyBatch(*pendingBatch) bool { return true }
