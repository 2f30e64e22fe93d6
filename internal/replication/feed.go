package replication

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/penstock-broker/penstock/internal/partition"
	"github.com/penstock-broker/penstock/internal/probe"
)

const (
	// noticeDelay lets news of the high watermark wait for records to travel
	// with. Only consumers that read from followers would notice.
	noticeDelay = 10 * time.Millisecond
	// maxColdReads is how many threads one follower can have waiting for the disk.
	maxColdReads = 4
)

// offer answers a feed's fetch if there is anything to say, and its turn has come.
func (r *feeder) offer(f *feed) {
	if !f.asked.Load() || f.loading {
		return
	}
	p := f.partition
	switch err := p.CheckLeader(f.fetch.LeaderEpoch); {
	case err != nil:
		r.refuse(&f.fetch, err)
	case p.EndOffset() <= f.fetch.EndOffset && f.fetch.maxBytes > 0:
		r.noteOffsets(f)
	case f.inLine:
	case r.ready.size() > 0 || r.conn.Congested():
		r.conn.Probe().Resume(f.marked.Span, probe.Queue)
		r.ready.join(f)
		r.conn.PostWhenDrained(r.drained)
	default:
		r.serve(f)
	}
}

func (r *feeder) serveReady() {
	for r.ready.size() > 0 {
		if r.conn.Congested() {
			r.conn.PostWhenDrained(r.drained)
			return
		}
		if f := r.ready.take(); f.asked.Load() && !f.loading {
			r.serve(f)
		}
	}
}

func (r *feeder) serve(f *feed) {
	options := partition.ReadOptions{Offset: f.fetch.EndOffset, MaxBytes: int(f.fetch.maxBytes), AtLeastOne: f.fetch.maxBytes > 0, Uncommitted: true}
	if rate := r.throttleOf(f.partition); rate != unthrottled && options.AtLeastOne {
		if f.chargedBytes = r.sending.take(options.MaxBytes, rate, partition.Now()); f.chargedBytes == 0 {
			r.throttled.wait(f, throttleInterval)
			return
		}
		options.MaxBytes = f.chargedBytes
	}
	r.conn.Probe().Resume(f.marked.Span, probe.Handle)
	fetched, err := f.partition.Read(options)
	if err != nil && errors.Is(err, partition.ErrWouldBlock) {
		f.marked.Enter(probe.ColdRead)
		r.load(f, options)
		return
	}
	r.deliver(f, &fetched, err)
}

// throttleOf never holds back a follower that commits wait for.
func (r *feeder) throttleOf(p *partition.Partition) (bytesPerSecond int64) {
	if !p.Settings().LeaderThrottled.Has(p.ID.Index, r.Broker.Settings.NodeID) || p.Follower(r.follower).HoldsCommits {
		return unthrottled
	}
	return r.Broker.Cluster.Image().Settings.Replication.LeaderThrottleBytes
}

// load reads cold records into the page cache, while the connection goes on with other partitions.
func (r *feeder) load(f *feed, options partition.ReadOptions) {
	if len(r.coldReads) == maxColdReads {
		r.sending.settle(&f.chargedBytes, 0)
		r.cold.join(f)
		return
	}
	f.loading, options.MayBlock = true, true
	ticket, read := f.fetch.ticket, &coldRead{}
	r.coldReads[read] = struct{}{}
	finish := r.conn.NewTask(func() {
		delete(r.coldReads, read)
		if f.loading = false; f.asked.Load() && f.fetch.ticket == ticket {
			r.deliver(f, &read.fetched, read.err)
		} else {
			read.fetched.Release()
			r.sending.settle(&f.chargedBytes, 0)
			r.offer(f)
		}
		r.cold.drain(r.offer)
	})
	r.background.Go(func() {
		read.fetched, read.err = f.partition.Read(options)
		read.letGo()
		finish.Post()
	})
}

// coldRead is a read off the loop. If the connection closes instead of taking
// the records, whichever of the two lets go last releases them.
type coldRead struct {
	fetched partition.Fetched
	err     error
	oneLeft atomic.Bool
}

func (c *coldRead) letGo() {
	if c.oneLeft.Swap(true) {
		c.fetched.Release()
	}
}

func (r *feeder) deliver(f *feed, fetched *partition.Fetched, err error) {
	if err == nil {
		// In a later epoch the log may no longer be the one that the position was checked against.
		err = f.partition.CheckLeader(f.fetch.LeaderEpoch)
	}
	if r.sending.settle(&f.chargedBytes, fetched.Records.SizeBytes); err != nil {
		fetched.Release()
		r.refuse(&f.fetch, err)
		return
	}
	records := fetched.TakeRecords()
	if records.File == nil && f.fetch.maxBytes > 0 {
		f.marked.Enter(probe.LongPoll)
		r.noteOffsets(f)
		return
	}
	f.marked.Carry(probe.Encode, f.partition.ID.Topic, records.SizeBytes)
	f.asked.Store(false)
	f.sentHighWatermark, f.sentStartOffset = fetched.HighWatermark, fetched.StartOffset
	r.send(&answer{
		kind: recordsAnswer, ticket: f.fetch.ticket, key: f.fetch.key,
		recordsBytes: int32(records.SizeBytes), startOffset: fetched.StartOffset, offset: fetched.HighWatermark,
	})
	r.answered(f.marked, records.SizeBytes, records.File != nil && r.senders[r.conn.Reactor()].Send(r.conn, records))
	f.marked = probe.Request{}
}

func (f *feed) hasNews() bool {
	return f.partition.HighWatermark() != f.sentHighWatermark || f.partition.StartOffset() != f.sentStartOffset
}

// noteOffsets has a follower that lacks no records told of a new high watermark or log start.
func (r *feeder) noteOffsets(f *feed) {
	switch {
	case f.noticeDue || !f.hasNews():
	case r.Broker.Settings.Replication.RackAware && !r.conn.Congested():
		r.sendNotice(f)
	default:
		if f.noticeDue, r.notices = true, append(r.notices, f); len(r.notices) == 1 {
			r.noticeTimer.Reset(noticeDelay)
		}
	}
}

func (r *feeder) sendNotices() {
	if r.conn.Congested() {
		r.noticeTimer.Reset(noticeDelay)
		return
	}
	for _, f := range r.notices {
		if f.noticeDue = false; f.asked.Load() && f.hasNews() {
			r.sendNotice(f)
		}
	}
	clear(r.notices)
	r.notices = r.notices[:0]
}

func (r *feeder) sendNotice(f *feed) {
	p := f.partition
	f.sentStartOffset, f.sentHighWatermark = p.StartOffset(), p.HighWatermark()
	if p.CheckLeader(f.fetch.LeaderEpoch) == nil {
		r.send(&answer{kind: noticeAnswer, ticket: f.fetch.ticket, key: f.fetch.key, startOffset: f.sentStartOffset, offset: f.sentHighWatermark})
	}
}
