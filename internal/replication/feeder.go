package replication

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/metrics"
	"github.com/penstock-broker/penstock/internal/partition"
	"github.com/penstock-broker/penstock/internal/probe"
	"github.com/penstock-broker/penstock/internal/replica"
	"github.com/penstock-broker/penstock/netloop"
)

// feeder is the leader's end of a connection.
type feeder struct {
	*Service
	conn     *netloop.Conn
	counters *metrics.Counters
	follower int32
	feeds    map[key]*feed

	requestsRead, requestsTold uint32
	header                     [answerBytes]byte

	ready, cold line[*feed]
	throttled   timedLine[*feed]
	drained     *netloop.Task
	coldReads   map[*coldRead]struct{}

	notices     []*feed
	noticeTimer *netloop.Timer
}

// feed is one partition on its way to the follower.
type feed struct {
	place
	partition *partition.Partition
	fetch     request
	marked    probe.Request // fetch, to the metrics and the profiler
	// asked is set while fetch waits for its answer. Appends on any reactor look at it.
	asked atomic.Bool
	wake  *netloop.Task
	watch partition.Watch

	sentHighWatermark, sentStartOffset int64
	noticeDue                          bool
	loading                            bool
	chargedBytes                       int
}

// Post implements partition.Waker. A follower that is busy with the last answer needs no wake-up.
func (f *feed) Post() {
	if f.asked.Load() {
		f.wake.Post()
	}
}

func newFeeder(s *Service, conn *netloop.Conn, follower int32) *feeder {
	r := &feeder{Service: s, conn: conn, counters: &s.counters[conn.Reactor()], follower: follower, feeds: map[key]*feed{}, coldReads: map[*coldRead]struct{}{}}
	r.drained = conn.NewDrainTask(r.serveReady)
	r.throttled.start(conn, r.offer)
	r.noticeTimer = conn.NewTimer(r.sendNotices)
	return r
}

// Receive implements netloop.Handler. It takes every request, congested or not:
// each may commit records, and the window bounds the answers.
func (r *feeder) Receive(input []byte) (consumedBytes, frameBytes int) {
	now := partition.Now()
	for ; len(input)-consumedBytes >= requestBytes; consumedBytes += requestBytes {
		r.requestsRead++
		switch asked := decodeRequest(input[consumedBytes:]); asked.kind {
		case fetchRequest:
			r.counters.Requests[fetchRequest].Add(1)
			r.fetch(&asked, now, r.conn.Probe().Begin(probe.Replica, requestBytes))
		case dropRequest:
			r.drop(asked.key)
		case pingRequest:
			r.send(&answer{kind: pongAnswer})
		default:
			r.conn.Close(fmt.Errorf("broker %d sent a replica request of the unknown kind %d", r.follower, asked.kind))
			return len(input), 0
		}
	}
	if r.requestsRead-r.requestsTold >= window/2 {
		r.send(&answer{kind: pongAnswer})
	}
	return consumedBytes, min(len(input)-consumedBytes, 1) * requestBytes
}

func (r *feeder) fetch(asked *request, now time.Duration, marked probe.Request) {
	marked.Enter(probe.Handle)
	p, err := r.Broker.TopicByID(asked.topicID).Partition(asked.index)
	var mismatch *replica.Mismatch
	if err == nil {
		member := replica.Member{ID: r.follower, BrokerEpoch: asked.brokerEpoch}
		mismatch, err = p.Fetched(&replica.Fetch{Position: asked.Position, Member: member, Active: r.Broker.Active(member)}, now)
	}
	switch {
	case err != nil:
		r.refuse(asked, err)
		r.answered(marked, 0, false)
	case mismatch != nil:
		r.drop(asked.key)
		r.send(&answer{
			kind: mismatchAnswer, ticket: asked.ticket, key: asked.key,
			sharedEpoch: mismatch.Shared.Epoch, offset: mismatch.Shared.EndOffset, startOffset: mismatch.StartOffset,
		})
		r.answered(marked, 0, false)
	default:
		f := r.feedOf(p)
		if f.fetch.LeaderEpoch != asked.LeaderEpoch || f.asked.Load() {
			f.sentHighWatermark = -1 // the follower may have passed over the last answer
		}
		f.marked.Drop()
		f.fetch, f.marked = *asked, marked
		f.marked.Enter(probe.LongPoll)
		f.asked.Store(true)
		r.offer(f)
	}
}

func (r *feeder) feedOf(p *partition.Partition) *feed {
	f := r.feeds[keyOf(p)]
	if f == nil || f.partition != p {
		r.drop(keyOf(p))
		f = &feed{partition: p, sentHighWatermark: -1}
		f.wake = r.conn.NewTask(func() { r.offer(f) })
		f.watch.StartTail(p, f)
		r.feeds[keyOf(p)] = f
	}
	return f
}

func (r *feeder) drop(k key) {
	if f := r.feeds[k]; f != nil {
		f.asked.Store(false)
		f.marked.Drop()
		f.marked = probe.Request{}
		f.watch.Stop()
		delete(r.feeds, k)
	}
}

func (r *feeder) refuse(asked *request, cause error) {
	r.counters.CountError(int(fetchRequest), errcode.Of(cause))
	r.drop(asked.key)
	r.send(&answer{kind: refusalAnswer, ticket: asked.ticket, key: asked.key, code: errcode.Of(cause)})
}

func (r *feeder) send(a *answer) {
	a.requestsRead, r.requestsTold = r.requestsRead, r.requestsRead
	a.encode(&r.header)
	r.conn.Output().AddBytes(r.header[:])
}

func (r *feeder) answered(marked probe.Request, recordsBytes int, sendsFile bool) {
	r.conn.Probe().Answered(marked, &r.counters.Latency[fetchRequest], answerBytes+recordsBytes, sendsFile)
}

// Busy implements netloop.Handler.
func (r *feeder) Busy() bool { return false }

// InputEnded implements netloop.Handler.
func (r *feeder) InputEnded() {}

// Closed implements netloop.Handler.
func (r *feeder) Closed() {
	r.throttled.timer.Stop()
	r.noticeTimer.Stop()
	for read := range r.coldReads {
		read.letGo()
	}
	for k := range r.feeds {
		r.drop(k)
	}
}
