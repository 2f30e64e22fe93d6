//go:build conformance

package conformance

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// restartScenario runs alone and last, since it leaves the coordinators at unlike epochs.
var restartScenario = scenario{name: "state survives a restart", tuned: true, run: func(s session) {
	t := s.topic("t", 1, "retention.ms=-1")
	s.explicitTransactions()
	idempotent, aborted, open := s.idempotentProducer(), s.transactionalProducer("aborted"), s.transactionalProducer("open")
	first := t.produce(0, idempotent.batch(0, s.records("a", "b")))
	s.do(first)
	aborted.write(s, t, 0, "aborted")
	s.do(aborted.end(false))
	open.write(s, t, 0, "undecided")
	leader, follower := s.stablePair(s.name("g"))
	s.do(leader.commit(t, 0, 1))
	s.do(open.addOffsets(leader.group))
	s.do(open.commitOffset(leader.group, t, 0, 2))
	s.do(t.deleteRecords(0, 1))
	epoch := s.lookUp(t.name).Partitions[0].LeaderEpoch

	// The other scenarios need the broker even if this one is cut off.
	if err := errors.Join(s.cluster.processes[0].Stop(), s.cluster.processes.Restart(context.WithoutCancel(s.ctx))); err != nil {
		s.fail("restart: %w", err)
	}
	clear(s.conns)
	s.await("the partition has a leader", func() bool { return s.offsetAt(t, 0, latest) > 0 })

	// By how much a restart raises the leader epoch is each broker's own affair.
	after := s.lookUp(t.name)
	s.observe("the topic has its id, and no lower an epoch", after.TopicID == t.id && after.Partitions[0].LeaderEpoch >= epoch)
	s.do(t.describeConfigs("retention.ms"))
	s.do(t.endOfEpoch(0, -1, epoch))
	s.do(first)
	s.do(t.describeProducers(0))
	s.do(t.fetchCommitted(0, 1))
	s.do(describeTransactions(aborted.name, open.name))
	s.do(follower.heartbeat())
	s.do(describeGroups(leader.group))
	s.since(kmsg.OffsetFetch, 7)
	s.do(with(t.offsets(leader.group, 0), stably))
	s.do(open.end(true))
	s.do(with(t.offsets(leader.group, 0), stably))
	s.idempotentProducer()
}}
