package load

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sync/errgroup"
)

// Run says how to make a run. No request is sent, or comes due, once either bound is reached. Zero is no bound.
type Run struct {
	Duration time.Duration
	Bytes    int64 // of record values
	// Threads share the connections. 0 means 1.
	Threads int
	// Progress is told now and then, on one of the threads, how far the run is.
	Progress func(elapsed time.Duration, records int64)
	// Beside is another workload, whose topic is read once from its start during the run, at BesideBytesPerSecond.
	Beside               *Workload
	BesideBytesPerSecond int64
}

// Result is what a run did. Its histograms are of nanoseconds, and count each batch once.
type Result struct {
	Records      int64 // acknowledged, or fetched
	Bytes        int64 // of their values
	RequestBytes int64 // on the wire
	Delivered    int64 // records, to all consumers
	BesideBytes  int64
	Elapsed      time.Duration

	// Latency ends at the acknowledgement, and Delivery at a consumer. At a fixed rate both start when the request was
	// due. Otherwise Latency starts at the send, and there is no Delivery.
	Latency, Delivery *hdrhistogram.Histogram
	// FetchTime is that of each request of Fetch.
	FetchTime *hdrhistogram.Histogram
	// Lateness is how long after a request was due the generator saw that.
	Lateness *hdrhistogram.Histogram
	// GeneratorBusy is the part of the time, from 0 to 1, that its busiest thread was on a CPU.
	GeneratorBusy float64
	// GaveUp says that requests were so far overdue that the rest were not sent.
	GaveUp bool
}

// NewResult returns the result of doing nothing.
func NewResult() Result {
	histogram := func() *hdrhistogram.Histogram { return hdrhistogram.New(1, int64(time.Hour), 3) }
	return Result{Latency: histogram(), Delivery: histogram(), FetchTime: histogram(), Lateness: histogram()}
}

func record(h *hdrhistogram.Histogram, d time.Duration) {
	_ = h.RecordValue(int64(min(max(d, 0), time.Hour))) // which is in range
}

func (r *Result) add(part *Result) {
	r.Records, r.Bytes, r.RequestBytes = r.Records+part.Records, r.Bytes+part.Bytes, r.RequestBytes+part.RequestBytes
	r.Delivered, r.BesideBytes = r.Delivered+part.Delivered, r.BesideBytes+part.BesideBytes
	r.Elapsed, r.GeneratorBusy, r.GaveUp = max(r.Elapsed, part.Elapsed), max(r.GeneratorBusy, part.GeneratorBusy), r.GaveUp || part.GaveUp
	r.Latency.Merge(part.Latency)
	r.Delivery.Merge(part.Delivery)
	r.FetchTime.Merge(part.FetchTime)
	r.Lateness.Merge(part.Lateness)
}

// schedule is when the requests of a run at a fixed rate come due. The writers take turns.
type schedule struct {
	intervalNanos     float64
	writers, requests int64
}

// timeOf returns when the run's nth request is due.
func (s *schedule) timeOf(n int64) time.Duration { return time.Duration(float64(n) * s.intervalNanos) }

func (s *schedule) dueTime(w *writer, request int64) time.Duration {
	return s.timeOf((request-w.sentBefore)*s.writers + int64(w.index))
}

// among returns how many of the run's first n requests are a writer's.
func (s *schedule) among(n int64, w *writer) int64 {
	return (n + s.writers - 1 - int64(w.index)) / s.writers
}

// session is what the loops of a run share.
type session struct {
	*Workload
	Run
	schedule *schedule // nil without a rate
	start    time.Time
	loops    []*loop
	opened   int
	writing  atomic.Int64 // producers that have not finished
}

// leadTime lets consumers get their first request in before any record is due.
const leadTime = 20 * time.Millisecond

// Produce writes to the topic, with its consumers reading along, until a bound is reached.
func (w *Workload) Produce(ctx context.Context, run Run) (Result, error) {
	s := &session{Workload: w, Run: run}
	if w.traffic.Rate > 0 {
		interval := 1e9 * float64(w.traffic.RecordsPerBatch) / w.traffic.Rate
		requests := min(float64(cmp.Or(run.Duration, math.MaxInt64))/interval, float64(cmp.Or(run.Bytes, 1<<62))/float64(w.traffic.batchValueBytes()))
		s.schedule = &schedule{intervalNanos: interval, writers: int64(len(w.writers)), requests: int64(math.Ceil(requests))}
	}
	return s.produce(ctx)
}

// Prime writes to every partition. A broker may make a log for its first record, and a follower may take a second
// to start on it, and that is no part of a run.
func (w *Workload) Prime(ctx context.Context) error {
	rounds := 0
	for _, writer := range w.writers {
		rounds = max(rounds, len(writer.partitions))
	}
	writers := int64(len(w.writers))
	_, err := (&session{Workload: w, schedule: &schedule{writers: writers, requests: int64(rounds) * writers}}).produce(ctx)
	return err
}

func (s *session) produce(ctx context.Context) (Result, error) {
	if s.traffic.Acks != AcksAll && !s.at.Canned { // or a new connection could overtake an old one
		if err := s.awaitEndOffsets(ctx); err != nil {
			return Result{}, err
		}
	}
	return s.perform(ctx, func() error {
		for _, w := range s.writers {
			l := s.nextLoop()
			w.sentBefore = w.sent
			s.writing.Add(1)
			p := &producer{loop: l, writer: w, wire: s.dialect.producing(w), oldest: w.sent, window: make([]pending, s.traffic.InFlight)}
			if err := l.connect(ctx, s.Workload, w.addr, w.partitions, p); err != nil {
				return err
			}
		}
		for range s.traffic.Consumers {
			for leader, partitions := range s.byLeader() {
				l := s.nextLoop()
				if err := l.connect(ctx, s.Workload, leader, partitions, l.newReader(s.Workload, partitions, true)); err != nil {
					return err
				}
			}
		}
		if s.Beside == nil {
			return nil
		}
		return s.connectReaders(ctx, s.Beside, func(r *reader) {
			r.bytesPerSecond = max(1, s.BesideBytesPerSecond*int64(len(r.cursors))/int64(len(s.Beside.partitions)))
		})
	})
}

// Fetch reads the topic from the workload's first record to its last, again and again until a bound is reached, or
// once if there is none. It has a connection, with one request in flight, for the partitions of each writer.
func (w *Workload) Fetch(ctx context.Context, run Run) (Result, error) {
	s := &session{Workload: w, Run: run}
	return s.perform(ctx, func() error {
		return s.connectReaders(ctx, w, func(r *reader) { r.repeats = run.Duration > 0 || run.Bytes > 0 })
	})
}

func (s *session) connectReaders(ctx context.Context, of *Workload, adjust func(*reader)) error {
	for _, w := range of.writers {
		if of.partitions[w.partitions[0]].shares[0].writer != w {
			continue // it shares its one partition with an earlier writer
		}
		l := s.nextLoop()
		r := l.newReader(of, w.partitions, false)
		adjust(r)
		if err := l.connect(ctx, of, w.addr, w.partitions, r); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) nextLoop() *loop {
	s.opened++
	return s.loops[(s.opened-1)%len(s.loops)]
}

func (s *session) perform(ctx context.Context, connect func() error) (Result, error) {
	for index := range min(max(s.Threads, 1), len(s.writers)+s.traffic.Consumers) {
		l, err := newLoop(s, index)
		if err != nil {
			return Result{}, err
		}
		defer l.close()
		s.loops = append(s.loops, l)
	}
	if err := connect(); err != nil {
		return Result{}, err
	}
	if s.start = time.Now(); s.schedule != nil {
		s.start = s.start.Add(leadTime)
	}
	running, ctx := errgroup.WithContext(ctx)
	for _, l := range s.loops {
		running.Go(func() error { return l.run(ctx) })
	}
	err, total := running.Wait(), NewResult()
	for _, l := range s.loops {
		total.add(&l.result)
	}
	return total, err
}

var errUnasked = errors.New("an answer to no request")
