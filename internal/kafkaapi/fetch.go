package kafkaapi

// Fetch, versions 4-18. Sessions come in 7, leader epochs in 9, reading from
// a follower in 11, and topics go by id from 13. Replicas do not fetch here, but
// on the cluster port. A fetch with too little to send is parked, and the append that
// moves a high watermark wakes it.

import (
	"errors"
	"time"

	"github.com/penstock-broker/penstock/codec/kafka"
	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/partition"
	"github.com/penstock-broker/penstock/internal/probe"
	"github.com/penstock-broker/penstock/internal/quota"
	"github.com/penstock-broker/penstock/netloop"
)

// maxFetchBytes leaves room in a frame's 31-bit length for an oversized first batch.
const maxFetchBytes = 1 << 30

const (
	readCommittedLevel  = 1
	fromFollowerVersion = 11
)

var (
	errNotAReplica    = errcode.New(errcode.NotLeaderOrFollower, "the client gave a replica id, and is not a replica")
	errIsolationLevel = errcode.New(errcode.InvalidRequest, "the isolation level must be 0 or 1")
)

type fetchState uint8

const (
	fetchIdle    fetchState = iota
	fetchParked             // watching its partitions
	fetchLoading            // reading cold records off the loop
)

// fetcher is a connection's fetch in progress, and its sessions.
type fetcher struct {
	*connection
	sessions fetchSessions
	wake     *netloop.Task
	deadline *netloop.Timer
	// load and loaded are bound once, so that going off the loop allocates little.
	load   func([]byte)
	loaded func()

	state         fetchState
	current       probe.Request
	session       *fetchSession
	correlationID int32
	version       int16
	incremental   bool
	readCommitted bool
	minBytes      int
	maxBytes      int
	maxWait       time.Duration
	timed         bool // the deadline is running
	// urgent is set when the answer is due however little it holds.
	urgent    bool
	readBytes int
}

func newFetcher(c *connection) *fetcher {
	f := &fetcher{connection: c, sessions: fetchSessions{budget: &c.server.fetchBudget}}
	f.wake = c.conn.NewTask(func() {
		if f.state == fetchParked {
			f.attempt()
		}
	})
	f.deadline = c.conn.NewTimer(f.expire)
	f.load = func([]byte) { f.read(true) }
	f.loaded = func() {
		f.throttle.Resume()
		f.probe.Resume(f.current.Span, probe.Handle)
		f.answerOrPark()
	}
	return f
}

func (f *fetcher) busy() bool { return f != nil && f.state != fetchIdle }

func (c *connection) fetch(frame []byte) progress {
	request := &c.work.fetchRequest
	header, body, err := splitFrame(frame, kafka.FetchFlexibleVersion)
	if err == nil {
		err = request.Decode(body, header.APIVersion)
	}
	if err != nil {
		return c.refuse(malformed(&header, err))
	}
	if c.throttle.Begin(header.ClientID) && c.throttle.Postpones(quota.Fetch) {
		return postponed
	}
	c.request.Decoded(probe.Handle, header.ClientID)
	if c.fetcher == nil {
		c.fetcher = newFetcher(c)
	}
	c.fetcher.begin(&header, request)
	return handled
}

func (f *fetcher) begin(header *kafka.RequestHeader, request *kafka.FetchRequest) {
	f.current, f.correlationID, f.version = f.request, header.CorrelationID, header.APIVersion
	byID := f.version >= topicIDVersion
	var code errcode.Code
	if f.session, f.incremental, code = f.sessions.apply(request, byID); code != errcode.None {
		f.sendError(code)
		return
	}
	f.readCommitted = request.IsolationLevel == readCommittedLevel
	f.maxBytes = min(int(request.MaxBytes), f.server.broker.Settings.FetchMaxBytes, maxFetchBytes)
	if gauges := f.throttle.Gauges; gauges != nil {
		f.maxBytes = gauges[quota.Fetch].Portion(f.maxBytes)
	}
	f.minBytes = min(int(request.MinBytes), f.maxBytes)
	f.maxWait = time.Duration(request.MaxWaitMillis) * time.Millisecond
	f.urgent = f.maxWait <= 0 || len(f.session.targets) == 0 || f.inputEnded || f.session.overBudget

	topics := topicResolver{broker: f.server.broker, byID: byID}
	for _, target := range f.session.targets {
		topics.resolve(&target.topic)
		target.partition, target.err, target.topicID, target.readFrom = nil, topics.unknownID(), topics.id(), -1
		if target.err == nil && request.ReplicaID >= 0 && !f.caller.May(auth.ClusterAction, auth.Cluster) {
			target.err = auth.Denial(auth.Read, auth.TypeTopic)
		} else if target.err == nil && request.ReplicaID < 0 {
			target.err = topics.need(f.caller, auth.Read, &target.mayRead)
		}
		if target.err == nil {
			target.partition, target.err = topics.topic.Partition(target.index)
		}
		if target.err == nil && request.ReplicaID >= 0 {
			target.partition, target.err = nil, errNotAReplica
		}
		if request.IsolationLevel != 0 && !f.readCommitted {
			target.partition, target.err = nil, errIsolationLevel
		}
		if target.partition != nil && len(request.RackID) > 0 {
			target.readFrom = f.server.broker.NearestReplica(target.partition, request.RackID, target.offset)
		}
	}
	f.attempt()
}

func (f *fetcher) attempt() {
	if f.state == fetchParked {
		f.throttle.Resume()
		f.probe.Resume(f.current.Span, probe.Handle)
	}
	if f.read(false) {
		f.answerOrPark()
		return
	}
	f.releaseRecords()
	f.state = fetchLoading
	f.current.Enter(probe.ColdRead)
	f.conn.Offload(f.load, f.loaded)
}

// read finds each partition's records, in order, within the request's limits.
// It reports whether it could do so without blocking.
func (f *fetcher) read(mayBlock bool) bool {
	readBytes := 0
	for _, target := range f.session.targets {
		if target.partition == nil {
			continue
		}
		if target.err = f.checkRole(target); target.err != nil {
			continue
		}
		if target.diverged, target.err = target.partition.Divergence(target.offset, target.lastEpoch); target.err != nil {
			continue
		}
		options := partition.ReadOptions{
			Offset: target.offset, MaxBytes: min(target.maxBytes, f.maxBytes-readBytes),
			AtLeastOne: readBytes == 0, MayBlock: mayBlock, ReadCommitted: f.readCommitted,
		}
		if target.diverged != nil || target.readFrom >= 0 {
			options = partition.ReadOptions{Offset: target.partition.HighWatermark()} // the offsets alone
		}
		target.fetched, target.err = target.partition.Read(options)
		if target.err != nil && errors.Is(target.err, partition.ErrWouldBlock) {
			return false
		}
		readBytes += target.fetched.Records.SizeBytes
	}
	f.readBytes = readBytes
	return true
}

// checkRole is asked at each read, since a parked fetch may have lost its leader or its right.
func (f *fetcher) checkRole(target *fetchTarget) error {
	if err := f.caller.NeedOnTopic(auth.Read, target.partition.ID.Topic, &target.mayRead); err != nil {
		return err
	}
	if f.version >= fromFollowerVersion {
		return target.partition.CheckReplica(max(target.leaderEpoch, -1))
	}
	return target.partition.CheckLeader(max(target.leaderEpoch, -1))
}

// due reports whether the records found are reason enough to answer.
func (f *fetcher) due() bool {
	if f.urgent || f.readBytes >= f.minBytes {
		return true
	}
	for _, target := range f.session.targets {
		// When a limit cut a range short, waiting would not make it longer.
		if target.err != nil || target.diverged != nil || target.readFrom >= 0 || target.fetched.Records.More {
			return true
		}
	}
	return false
}

func (f *fetcher) answerOrPark() {
	if f.due() {
		f.sendRecords()
		f.finish()
		return
	}
	f.releaseRecords()
	f.state = fetchParked
	if !f.timed {
		f.timed = true
		f.deadline.Reset(f.maxWait)
		for _, target := range f.session.targets {
			target.watch.Start(target.partition, f.wake)
		}
	}
	f.current.Enter(probe.LongPoll)
	// An append may have come after the read and found nobody parked.
	for _, target := range f.session.targets {
		if target.partition.Moved(&target.fetched) || f.checkRole(target) != nil {
			f.wake.Post()
			return
		}
	}
}

// expire answers with whatever there is.
func (f *fetcher) expire() {
	f.urgent = true
	if f.state == fetchParked {
		f.attempt()
	}
}

func (f *fetcher) releaseRecords() {
	for _, target := range f.session.targets {
		target.fetched.Release()
	}
}

func (f *fetcher) finish() {
	if f.timed {
		f.deadline.Stop()
		for _, target := range f.session.targets {
			target.watch.Stop()
		}
	}
	f.sessions.afterFetch(f.session, f.incremental)
	f.state, f.timed, f.session = fetchIdle, false, nil
}

func (f *fetcher) close() {
	if f.session != nil {
		f.current.Drop()
		f.releaseRecords()
		f.finish()
	}
	f.sessions.close()
}
