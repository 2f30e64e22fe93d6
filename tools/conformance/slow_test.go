//go:build conformance

package conformance

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
)

// compactedTopic cleans whatever it can. Each batch starts a segment, since
// its timestamps are more than segment.ms after those before it.
func (s session) compactedTopic(settings ...string) topic {
	return s.topic("t", 1, append(settings, "cleanup.policy=compact", "segment.ms=1", "min.cleanable.dirty.ratio=0")...)
}

// readAll follows partition 0 to its end, as a consumer does.
func (s session) readAll(t topic) (batches []storedBatch) {
	for offset, end := int64(0), s.offsetAt(t, 0, latest); offset < end; {
		fetched := splitBatches(ask[*kmsg.FetchResponse](s.aside(), t.fetch(0, offset)).Topics[0].Partitions[0].RecordBatches)
		if len(fetched) == 0 {
			s.fail("a fetch from %d brings nothing, and the log ends at %d", offset, end)
		}
		for _, b := range fetched {
			batches, offset = append(batches, decodeBatch(b)), b.LastOffset()+1
		}
	}
	return batches
}

// awaitCleaned waits until the records at the offsets are gone.
func (s session) awaitCleaned(t topic, offsets ...int64) {
	s.await("the log is compacted", func() bool {
		for _, b := range s.readAll(t) {
			if slices.ContainsFunc(b.Records, func(r batch.Record) bool { return slices.Contains(offsets, r.Offset) }) {
				return false
			}
		}
		return true
	})
}

// observeCleaned compares the batches that hold records. Which empty ones remain,
// and which have a delete horizon, depends on where the cleaner's passes ended.
func (s session) observeCleaned(t topic, offsets ...int64) {
	s.awaitCleaned(t, offsets...)
	left := slices.DeleteFunc(s.readAll(t), func(b storedBatch) bool { return len(b.Records) == 0 })
	for i := range left {
		left[i].Attributes &^= deleteHorizonFlag
		left[i].FirstTimestamp = 0
	}
	s.observe("the batches that hold records", left)
}

// slowScenarios wait for a timer or for background work, so they start first.
var slowScenarios = []scenario{
	{name: "a silent member expires, and one that waits does not", run: func(s session) {
		s.since(kmsg.JoinGroup, 1)
		brief := func(r *kmsg.JoinGroupRequest) { r.SessionTimeoutMillis = 6000 }
		leader, follower := s.stablePair(s.name("waiting"))
		parked := leader.s.send(with(leader.joinRequest(), brief))
		s.awaitState(leader.group, "PreparingRebalance")

		silent := s.member(s.name("silent"), "c")
		silent.finishJoin(silent.s.at(3).send(with(silent.joinRequest(), brief)))
		s.awaitState(silent.group, "Empty")
		s.do(silent.heartbeat())
		follower.join()
		leader.finishJoin(parked)
	}},
	{name: "a rebalance goes on without a member that does not rejoin", run: func(s session) {
		s.since(kmsg.JoinGroup, 1)
		hurried := func(r *kmsg.JoinGroupRequest) { r.RebalanceTimeoutMillis = 300 }
		a, b := s.member(s.name("g"), "a"), s.member(s.name("g"), "b")
		a.join()
		sent := b.s.at(3).send(with(b.joinRequest(), hurried))
		s.awaitState(a.group, "PreparingRebalance")
		a.join()
		b.finishJoin(sent)
		syncAll(a, b)
		s.do(with(a.joinRequest(), hurried))
		s.do(b.heartbeat())
	}},
	{name: "a transaction that times out is aborted", run: func(s session) {
		t := s.topic("t", 1)
		s.implicitTransactions()
		given := ask[*kmsg.InitProducerIDResponse](s, with(initProducerID(new(s.name("p"))), func(r *kmsg.InitProducerIDRequest) { r.TransactionTimeoutMillis = 3000 }))
		p := producer{s.name("p"), given.ProducerID, given.ProducerEpoch}
		s.do(p.produce(t, 0, 0, s.records("abandoned")))
		s.await("the transaction is aborted", func() bool { return s.transactionState(p.name) == "CompleteAbort" })
		s.do(describeTransactions(p.name))
		s.do(t.fetchCommitted(0, 0))
		s.do(p.produce(t, 0, 1, s.records("late")))
		s.do(p.end(true))
		s.at(4).do(p.resume())
	}},
	{name: "compaction lets consumers reach the end", run: func(s session) {
		t, p := s.compactedTopic(), s.idempotentProducer()
		s.do(t.produce(0, s.plain("a=1", "b=1", "c=1")))
		s.do(t.produce(0, p.batch(0, s.records("a=2"))))
		s.do(t.produce(0, s.plain("c=2")))
		s.do(t.produce(0, s.plain("a=3", "c=")))
		s.do(t.produce(0, s.plain("a=in the active segment")))
		s.observeCleaned(t, 0, 2, 3, 4)
		s.observe("the producer's last batch is kept", slices.ContainsFunc(s.readAll(t), func(b storedBatch) bool { return b.ProducerID == p.id }))
		s.do(t.produce(0, p.batch(0, s.records("a=2"))))
		s.do(t.listOffsets(0, earliest))
		s.do(t.listOffsets(0, 0))
	}},
	{name: "compaction understands transactions", run: func(s session) {
		t := s.compactedTopic()
		s.explicitTransactions()
		aborting, open := s.transactionalProducer("aborting"), s.transactionalProducer("open")
		s.do(t.produce(0, s.plain("a=superseded")))
		s.do(t.produce(0, s.plain("a=committed", "b=committed")))
		aborting.write(s, t, 0, "a=aborted")
		s.do(aborting.end(false))
		s.do(t.produce(0, s.plain("c=stable")))
		// A marker has the present time, so only a size can end its segment.
		s.do(t.alter("internal.segment.bytes=100"))
		open.write(s, t, 0, "b=undecided")
		s.do(t.produce(0, s.plain("c=past the stable offset")))
		s.do(t.produce(0, s.plain("d=active")))
		s.observeCleaned(t, 0, 3)
	}},
	{name: "tombstones go after delete.retention.ms", tuned: true, run: func(s session) {
		t := s.compactedTopic("delete.retention.ms=1")
		for _, text := range []string{"a=1", "b=1", "a=", "c=1", "d=1"} {
			s.do(t.produce(0, s.plain(text)))
		}
		s.awaitCleaned(t, 0)
		// The pass that finds a tombstone keeps it, and Kafka makes another only for new records.
		s.do(t.produce(0, s.plain("e=1")))
		s.observeCleaned(t, 2)
	}},
	{name: "retention keeps the offsets", tuned: true, run: func(s session) {
		t := s.filled("t", 1)
		s.do(t.alter("retention.ms=60000"))
		s.await("the records have expired", func() bool { return s.offsetAt(t, 0, earliest) == 6 })
		s.do(t.alter("delete retention.ms"))
		s.do(t.listOffsets(0, latest))
		s.do(t.fetch(0, 0))
		s.do(t.produce(0, s.plain("next")))
		s.do(t.fetch(0, 6))
	}},
}
