//go:build conformance

package conformance

import (
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// replicationScenarios need the brokers 1, 2 and 3.
var replicationScenarios = []scenario{
	{name: "a follower and a broker without the partition", run: func(s session) {
		t := s.placed("t", [][]int32{{1, 2}})
		s.do(t.produce(0, s.plain("a", "b")))
		s.awaitCopy(t, 0, 2, 2)
		for _, wrong := range []session{s.to(2), s.to(3)} {
			for range s.versions(kmsg.Produce) {
				wrong.do(t.produce(0, s.plain("c")))
			}
			for range s.versions(kmsg.Fetch) {
				wrong.do(t.fetch(0, 0))
			}
			for range s.versions(kmsg.ListOffsets) {
				wrong.do(t.listOffsets(0, latest))
			}
			wrong.at(12).do(t.fetchCommitted(0, 1))
			wrong.at(12).do(t.fetch(0, 2))
			wrong.at(12).do(t.fetch(0, 3))
			wrong.do(t.endOfEpoch(0, -1, 0))
			wrong.do(t.deleteRecords(0, 1))
			wrong.do(t.describeProducers(0))
			wrong.do(producer{id: 7}.marker(t, 0, false, 0))
			wrong.do(&kmsg.DescribeLogDirsRequest{})
			wrong.do(metadata(t.name))
		}
		s.expecting(claimedReplica).at(12).do(with(t.fetch(0, 2), func(r *kmsg.FetchRequest) { r.ReplicaID = 2 }))
	}},
	{name: "a broker that is not the coordinator", run: func(s session) {
		t, p, m := s.topic("t", 1), s.transactionalProducer("p"), s.member(s.name("g"), "a")
		s.do(t.commit(m.group, 0, 1))
		for _, request := range []kmsg.Request{
			m.joinRequest(), m.syncRequest(), m.heartbeat(), m.leave(), t.commit(m.group, 0, 2), t.offsets(m.group, 0), allOffsets(m.group),
			t.deleteOffsets(m.group, 0), describeGroups(m.group), describeConsumerGroups(m.group), deleteGroups(m.group), &kmsg.ListGroupsRequest{},
			p.resume(), p.addPartitions(t, 0), p.addOffsets(m.group), p.end(true), describeTransactions(p.name), kmsg.NewPtrListTransactionsRequest(),
		} {
			for range s.versions(kmsg.Key(request.Key())) {
				s.to(s.cluster.other(s.route(request))).once().do(request)
			}
		}
	}},
	{name: "any broker takes admin requests", run: func(s session) {
		for _, b := range s.cluster.brokers {
			s, t := s.to(b.NodeID), topic{name: s.name(strconv.Itoa(int(b.NodeID)))}
			s.do(createTopics(replicated(newTopic(t.name, 3), 3)))
			s.do(createPartitions(t.name, 4))
			s.do(t.alter("retention.ms=-1"))
			s.do(t.describeConfigs("retention.ms"))
			s.do(metadata(t.name))
			s.idempotentProducer()
			s.do(deleteTopics(t.name))
			for _, name := range []string{"1", "2", "77"} {
				s.do(describeConfigs(kmsg.ConfigResourceTypeBroker, name, "node.id"))
				s.do(alterIncrementally(kmsg.ConfigResourceTypeBroker, name, "delete leader.replication.throttled.rate"))
			}
		}
	}},
	{name: "a preferred election starts an epoch", run: func(s session) {
		t, p := s.placed("t", [][]int32{{1, 2, 3}}), s.idempotentProducer()
		first := t.produce(0, p.batch(0, s.records("a", "b")))
		s.do(first)
		s.do(t.reassign(0, []int32{2, 3, 1}))
		s.do(describeTopicPartitions(10, t.name))
		s.do(t.elect(preferredElection, 0))
		s.do(t.elect(preferredElection, 0))
		s.do(describeTopicPartitions(10, t.name))
		s.await("the new leader knows its end", func() bool { return s.offsetAt(t, 0, latest) == 2 })
		s.do(first)
		s.do(t.produce(0, p.batch(2, s.records("c"))))
		s.at(13).to(1).do(t.produce(0, p.batch(3, s.records("d"))))
		s.awaitCopy(t, 0, 1, 3)
		s.since(kmsg.ListOffsets, 4)
		for epoch := range int32(4) {
			s.do(t.endOfEpoch(0, -1, epoch))
			for _, asked := range []session{s.to(2), s.to(1)} {
				asked.do(t.endOfEpoch(0, epoch, 0))
				asked.do(with(t.listOffsets(0, latest), func(r *kmsg.ListOffsetsRequest) { r.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch }))
				for _, version := range []int16{11, 12, 17} {
					asked.at(version).do(with(t.fetch(0, 0), func(r *kmsg.FetchRequest) { r.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch }))
				}
			}
			s.at(12).do(with(t.fetch(0, 3), func(r *kmsg.FetchRequest) { r.Topics[0].Partitions[0].LastFetchedEpoch = epoch }))
		}
	}},
	{name: "a partition moves with its records and its open transaction", run: func(s session) {
		t := s.placed("t", [][]int32{{1}})
		s.implicitTransactions()
		p := s.transactionalProducer("p")
		s.do(t.produce(0, s.plain("a", "b")))
		s.do(t.deleteRecords(0, 1))
		s.do(p.produce(t, 0, 0, s.records("undecided")))
		s.at(1).do(with(t.reassign(0, []int32{2, 3}), keepingFactor))
		s.do(t.reassign(0, []int32{2, 3}))
		s.awaitInSync(t, 2, 3)
		s.await("the new leader knows its end", func() bool { return s.offsetAt(t, 0, latest) == 3 })
		s.do(t.listReassignments(0))
		s.do(describeTopicPartitions(10, t.name))
		s.do(t.listOffsets(0, earliest))
		s.do(t.fetchCommitted(0, 1))
		s.do(t.describeProducers(0))
		p.finish(s, false)
		s.do(t.fetchCommitted(0, 1))
		s.to(1).do(t.fetch(0, 1))
		s.to(1).do(&kmsg.DescribeLogDirsRequest{})
		s.do(t.reassign(0, []int32{3}))
		s.awaitInSync(t, 3)
		s.do(describeTopicPartitions(10, t.name))
	}},
}

// outageScenario runs alone and last, since it stops a broker and holds elections for all partitions.
var outageScenario = scenario{name: "a broker goes away and comes back", tuned: true, run: func(s session) {
	sole, strict := s.placed("sole", [][]int32{{3}}), s.placed("strict", [][]int32{{1, 3}}, "min.insync.replicas=2")
	led, pair := s.placed("led", [][]int32{{3, 1, 2}}, "min.insync.replicas=2"), s.placed("pair", [][]int32{{1, 2}})
	all := []string{sole.name, strict.name, led.name, pair.name}
	for _, t := range []topic{sole, strict, led, pair} {
		s.do(t.produce(0, s.plain("before")))
	}
	s.do(led.commit(s.name("g"), 0, 1))

	s.stopBroker(3)
	s.awaitInSync(led, 1, 2)
	for range s.versions(kmsg.Metadata) {
		s.do(metadata(all...))
	}
	s.do(describeTopicPartitions(10, all...))
	for _, fenced := range []bool{false, true} {
		s.at(2).do(&kmsg.DescribeClusterRequest{EndpointType: 1, IncludeFencedBrokers: fenced})
	}
	s.do(led.offsets(s.name("g"), 0))
	s.do(createTopics(replicated(newTopic(s.name("three"), 1), 3), assigned(s.name("fenced"), map[int32][]int32{0: {3}})))
	s.do(describeTopicPartitions(10, s.placed("half", [][]int32{{3, 2}}).name))

	s.do(led.produce(0, s.plain("during")))
	s.do(led.fetch(0, 0))
	s.do(sole.produce(0, s.plain("refused")))
	s.do(sole.fetch(0, 0))
	s.do(sole.listOffsets(0, latest))
	// Below the minimum, acks=all is refused. A write with acks=1 is taken, and stays hidden.
	s.do(strict.produce(0, s.plain("refused")))
	s.send(with(strict.produce(0, s.plain("hidden")), func(r *kmsg.ProduceRequest) { r.Acks = 1 })).receive()
	s.do(strict.listOffsets(0, latest))
	for offset := range int64(4) {
		s.do(strict.fetch(0, offset))
	}
	s.do(strict.deleteRecords(0, 2))

	s.since(kmsg.ElectLeaders, 1)
	for _, kind := range []int8{preferredElection, uncleanElection} {
		s.do(led.elect(kind, 0))
		s.do(sole.elect(kind, 0))
	}
	for _, target := range [][]int32{{3, 1}, {2, 3}, nil, nil, {1, 2, 3}} {
		s.do(pair.reassign(0, target))
		s.do(&kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeoutMillis})
		s.do(describeTopicPartitions(10, pair.name))
	}
	s.do(pair.listReassignments(1, 0))

	s.startBroker(3)
	s.awaitInSync(sole, 3)
	s.awaitInSync(strict, 1, 3)
	s.awaitInSync(led, 1, 2, 3)
	s.awaitInSync(pair, 1, 2, 3)
	s.await("the hidden write is committed", func() bool { return s.offsetAt(strict, 0, latest) == 2 })
	s.do(describeTopicPartitions(10, all...))
	s.do(&kmsg.ElectLeadersRequest{TimeoutMillis: timeoutMillis})
	s.await("the new leader knows its end", func() bool { return s.offsetAt(led, 0, latest) == 2 })
	for _, t := range []topic{sole, strict, led, pair} {
		s.do(t.fetch(0, 0))
	}
	s.expecting(busyBroker).do(&kmsg.UnregisterBrokerRequest{BrokerID: 3})
}}

func (s session) stopBroker(id int32) {
	if err := s.cluster.processes.Node(id).Stop(); err != nil {
		s.fail("stop broker %d: %w", id, err)
	}
	s.cluster.stopped = id
	s.await("the broker is fenced", func() bool {
		return len(ask[*kmsg.MetadataResponse](s.aside(), metadata()).Brokers) < len(s.cluster.brokers)
	})
}

func (s session) startBroker(id int32) {
	if err := s.cluster.processes.Node(id).Restart(s.ctx); err != nil {
		s.fail("start broker %d: %w", id, err)
	}
	s.cluster.stopped = 0
	clear(s.conns)
}
