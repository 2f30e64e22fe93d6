//go:build conformance

package conformance

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func stably(r *kmsg.OffsetFetchRequest) { r.RequireStable = true }

func (t topic) lastStableOffset(timestamp int64) *kmsg.ListOffsetsRequest {
	return with(t.listOffsets(0, timestamp), func(r *kmsg.ListOffsetsRequest) { r.IsolationLevel = readCommitted })
}

// write adds partition 0 to the transaction and writes to it.
func (p producer) write(s session, t topic, sequence int32, texts ...string) {
	s.do(p.addPartitions(t, 0))
	s.do(p.produce(t, 0, sequence, s.records(texts...)))
}

var transactionScenarios = []scenario{
	{name: "InitProducerId", run: func(s session) {
		for version := range s.versions(kmsg.InitProducerID) {
			plain := s.idempotentProducer()
			s.do(with(plain.resume(), func(r *kmsg.InitProducerIDRequest) { r.TransactionalID, r.TransactionTimeoutMillis = nil, -1 }))
			s.do(initProducerID(new("")))
			base := fmt.Sprint("p", version)
			for _, timeout := range []int32{-1, 0, 900_001} {
				s.do(with(initProducerID(new(s.name(base))), func(r *kmsg.InitProducerIDRequest) { r.TransactionTimeoutMillis = timeout }))
			}
			old, p := s.transactionalProducer(base), s.transactionalProducer(base)
			for _, resumed := range []producer{old, p, p, old, {p.name, plain.id, 0}, {p.name, p.id, -1}, {p.name, -1, 0}, {p.name + "new", plain.id, 3}} {
				s.do(resumed.resume())
			}
		}
	}},
	{name: "a new producer aborts and fences the old one", run: func(s session) {
		t, group := s.topic("t", 1), s.name("g")
		s.explicitTransactions()
		old := s.transactionalProducer("p")
		old.write(s, t, 0, "abandoned")
		s.once().do(initProducerID(&old.name))
		s.awaitMarkers(old.name)
		s.transactionalProducer("p")
		for _, request := range []kmsg.Request{
			old.addPartitions(t, 0), old.addOffsets(group), old.end(true), old.produce(t, 0, 1, s.records("late")), old.commitOffset(group, t, 0, 1),
		} {
			for range s.versions(kmsg.Key(request.Key())) {
				s.do(request)
			}
		}
		s.at(3).do(old.resume())
		s.at(4).do(old.resume())
		s.at(5).do(old.end(true))
		s.at(12).do(old.produce(t, 0, 1, s.records("late")))
		s.at(5).do(old.commitOffset(group, t, 0, 1))
		s.do(t.fetchCommitted(0, 0))
	}},
	{name: "EndTxn is retried", run: func(s session) {
		t := s.topic("t", 1)
		s.limit(kmsg.Produce, 0, 11)
		s.limit(kmsg.AddPartitionsToTxn, 0, 3)
		for version := range s.versions(kmsg.EndTxn) {
			for _, commit := range []bool{true, false} {
				p := s.transactionalProducer(fmt.Sprint("p", version, commit))
				s.do(producer{s.name("absent"), p.id, 0}.end(commit))
				s.do(producer{"", p.id, 0}.end(commit))
				s.do(producer{p.name, madeUpProducer, 0}.end(commit))
				p.finish(s, commit)
				p.write(s, t, 0, "a")
				s.do(p.end(commit))
				s.do(p.end(commit))
				s.do(p.end(!commit))
				s.do(describeTransactions(p.name))
			}
		}
		s.do(t.fetchCommitted(0, 0))
	}},
	{name: "writes are checked with the coordinator", run: func(s session) {
		t := s.topic("t", 2)
		s.explicitTransactions()
		for version := range s.versions(kmsg.Produce) {
			p := s.transactionalProducer(fmt.Sprint("p", version))
			s.do(p.produce(t, 0, 0, s.records("before")))
			p.write(s, t, 0, "inside")
			s.do(p.produce(t, 1, 0, s.records("beside")))
			s.do(t.produce(0, producer{id: p.id}.batch(1, s.records("not transactional"))))
			s.do(p.end(true))
			s.do(p.produce(t, 0, 1, s.records("after")))
			s.do(producer{s.name("absent"), p.id, 0}.produce(t, 1, 0, s.records("unknown id")))
			s.do(producer{p.name, madeUpProducer, 0}.produce(t, 1, 0, s.records("wrong producer")))
			s.do(t.produce(1, p.batch(0, s.records("no transactional id"))))
		}
		s.do(t.fetchCommitted(0, 0))
	}},
	{name: "a duplicate from the transaction before", run: func(s session) {
		t := s.topic("t", 1)
		s.explicitTransactions()
		p := s.transactionalProducer("p")
		p.write(s, t, 0, "a")
		s.do(p.end(true))
		p.write(s, t, 0, "a")
		s.expecting(afterOldDuplicate).do(p.produce(t, 0, 1, s.records("b")))
	}},
	{name: "AddPartitionsToTxn", run: func(s session) {
		t := s.topic("t", 3)
		for version := range s.versions(kmsg.AddPartitionsToTxn) {
			p := s.transactionalProducer(fmt.Sprint("p", version))
			s.do(p.addPartitions(t, 0, 3))
			s.do(p.addPartitions(s.missingTopic(), 0))
			s.do(describeTransactions(p.name))
			for _, wrong := range []producer{{s.name("absent"), p.id, 0}, {"", p.id, 0}, {p.name, madeUpProducer, 0}, {p.name, p.id, 1}} {
				s.do(wrong.addPartitions(t, 0))
			}
			s.do(p.addPartitions(t, 0, 1))
			s.expecting(repeatedName).do(p.addPartitions(t, 1, 1))
			if version >= 4 {
				s.do(with(p.addPartitions(t, 1, 2), func(r *kmsg.AddPartitionsToTxnRequest) { r.Transactions[0].VerifyOnly = true }))
			}
			s.do(describeTransactions(p.name))
		}
	}},
	{name: "KIP-890 bumps the epoch and adds partitions itself", run: func(s session) {
		t, group := s.topic("t", 2), s.name("g")
		s.implicitTransactions()
		s.since(kmsg.OffsetFetch, 7)
		p := s.transactionalProducer("p")
		for range s.versions(kmsg.Produce) {
			for _, commit := range []bool{true, false} {
				s.do(p.produce(t, 0, 3, s.records("not from 0")))
				s.do(p.produce(t, 0, 0, s.records("a")))
				s.do(p.commitOffset(group, t, 0, int64(p.epoch)))
				s.do(t.describeProducers(0, 1))
				late := p
				p.finish(s, commit)
				s.do(late.produce(t, 0, 1, s.records("late")))
				s.do(late.produce(t, 1, 0, s.records("late")))
				s.do(late.end(commit))
				s.do(late.end(!commit))
				s.do(p.produce(t, 1, 0, s.records("next")))
				s.do(late.end(commit))
				s.do(describeTransactions(p.name))
				p.finish(s, true)
				s.do(with(t.offsets(group, 0), stably))
			}
		}
		s.do(with(fetch(t.from(0, 0), t.from(1, 0)), func(r *kmsg.FetchRequest) { r.IsolationLevel = readCommitted }))
	}},
	{name: "read_committed stops at the last stable offset", run: func(s session) {
		t := s.topic("t", 1)
		s.explicitTransactions()
		s.since(kmsg.ListOffsets, 2)
		a, b := s.transactionalProducer("a"), s.transactionalProducer("b")
		look := func() {
			for offset := range s.offsetAt(t, 0, latest) + 1 {
				s.do(t.fetchCommitted(0, offset))
			}
			s.do(t.fetch(0, 0))
			s.do(t.lastStableOffset(latest))
			s.do(t.lastStableOffset(s.recordMillis))
		}
		s.do(t.produce(0, s.plain("outside")))
		a.write(s, t, 0, "a1")
		b.write(s, t, 0, "b1")
		a.write(s, t, 1, "a2")
		look()
		s.expecting(readableMaxTimestamp).at(7).do(t.lastStableOffset(maxTimestamp))
		s.do(a.end(false))
		look()
		a.write(s, t, 2, "a3")
		s.do(b.end(false))
		parked := s.as("consumer").send(with(t.fetchCommitted(0, 5), waiting(1, forever)))
		s.do(a.end(true))
		parked.receive()
		look()
		for range s.versions(kmsg.Fetch) {
			s.do(t.fetchCommitted(0, 3))
		}
		s.do(with(t.fetchCommitted(0, 0), func(r *kmsg.FetchRequest) { r.MaxBytes = 1 }))
	}},
	{name: "pending offsets are unstable", run: func(s session) {
		t, group := s.topic("t", 2), s.name("g")
		s.limit(kmsg.EndTxn, 0, 4)
		for version := range s.versions(kmsg.TxnOffsetCommit) {
			p := s.transactionalProducer(fmt.Sprint("p", version))
			s.do(p.commitOffset(group, t, 0, 1))
			s.do(p.addOffsets(group))
			s.do(p.commitOffset(group, t, 0, int64(10+version)))
			s.do(p.commitOffset(group, t, 2, 1))
			s.do(p.commitOffset(group, s.missingTopic(), 0, 1))
			s.do(t.offsets(group, 0, 1))
			for _, fetchVersion := range []int16{7, 9} {
				s.at(fetchVersion).do(with(t.offsets(group, 0, 1), stably))
				s.at(fetchVersion).do(with(allOffsets(group), stably))
			}
			s.do(p.end(version%2 == 1))
			s.do(with(t.offsets(group, 0, 1), stably))
		}
	}},
	{name: "transactional commits are fenced by the group", run: func(s session) {
		t := s.topic("t", 1)
		s.knowInstances()
		s.since(kmsg.TxnOffsetCommit, 3)
		leader, _ := s.stablePair(s.name("g"), static)
		p := s.transactionalProducer("p")
		for range s.versions(kmsg.AddOffsetsToTxn) {
			s.do(producer{s.name("absent"), p.id, 0}.addOffsets(leader.group))
			s.do(p.addOffsets(leader.group))
		}
		s.do(p.addOffsets(s.name("absent")))
		for range s.versions(kmsg.TxnOffsetCommit) {
			for _, m := range []member{
				*leader, {group: leader.group, generation: -1}, {group: leader.group, id: leader.id, generation: 9},
				{group: leader.group, id: "stranger", generation: leader.generation},
				{group: leader.group, id: "stranger", generation: leader.generation, instance: leader.instance},
				{group: s.name("absent"), id: "stranger", generation: 1},
			} {
				s.do(with(p.commitOffset(m.group, t, 0, 1), func(r *kmsg.TxnOffsetCommitRequest) {
					r.MemberID, r.Generation, r.InstanceID = m.id, m.generation, m.instance
				}))
			}
		}
	}},
	{name: "listing and describing transactions", run: func(s session) {
		t := s.topic("t", 1)
		s.explicitTransactions()
		idle, open, done := s.transactionalProducer("idle"), s.transactionalProducer("open"), s.transactionalProducer("done")
		open.write(s, t, 0, "a")
		done.write(s, t, 0, "b")
		s.do(done.end(true))
		s.do(t.describeProducers(0))
		for range s.versions(kmsg.DescribeTransactions) {
			s.do(describeTransactions(idle.name, open.name, done.name, s.name("absent"), ""))
		}
		for range s.versions(kmsg.ListTransactions) {
			for _, edit := range []func(*kmsg.ListTransactionsRequest){
				func(*kmsg.ListTransactionsRequest) {},
				func(r *kmsg.ListTransactionsRequest) { r.StateFilters = []string{"Ongoing", "Empty", "ongoing"} },
				func(r *kmsg.ListTransactionsRequest) { r.StateFilters = []string{"Sleepy"} },
				func(r *kmsg.ListTransactionsRequest) { r.ProducerIDFilters = []int64{done.id, madeUpProducer} },
				func(r *kmsg.ListTransactionsRequest) { r.DurationFilterMillis = longMillis },
				func(r *kmsg.ListTransactionsRequest) { r.TransactionalIDPattern = new(".*-(idle|open)") },
				func(r *kmsg.ListTransactionsRequest) { r.TransactionalIDPattern = new("idle") },
				func(r *kmsg.ListTransactionsRequest) { r.TransactionalIDPattern = new("(") },
			} {
				s.do(with(kmsg.NewPtrListTransactionsRequest(), edit))
			}
		}
	}},
	{name: "an operator aborts a transaction with a marker", run: func(s session) {
		t := s.topic("t", 1)
		s.explicitTransactions()
		for version := range s.versions(kmsg.WriteTxnMarkers) {
			s.transactionalProducer(fmt.Sprint("p", version))
			p := s.transactionalProducer(fmt.Sprint("p", version))
			p.write(s, t, 0, "hanging")
			s.do(producer{id: p.id}.marker(t, 0, false, 5))
			s.do(p.marker(t, 1, false, 5))
			s.do(p.marker(s.missingTopic(), 0, false, 5))
			s.do(p.marker(t, 0, false, 5))
			s.do(p.marker(t, 0, false, 4))
			s.do(t.describeProducers(0))
			s.do(t.fetchCommitted(0, 0))
		}
	}},
}
