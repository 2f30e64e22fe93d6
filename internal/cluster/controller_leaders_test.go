package cluster

import (
	"testing"

	"github.com/penstock-broker/penstock/internal/errcode"
)

func TestAnEligibleReplicaLeadsAndAStaleOneDoesNot(t *testing.T) {
	r := rigWith(t, 3, ids(1, 2, 3))
	r.kill(3)
	r.expect("leader 1, isr [1 2]")
	r.kill(2, 1)
	r.expect("no leader, eligible [1 2]")
	r.start(3, clean)
	r.expect("no leader, eligible [1 2]")
	r.start(1, crashed)
	r.expect("no leader, eligible [2], last known [1]")
	r.start(2, clean)
	r.expect("leader 2, isr [2], last known [1]")
	r.propose(2, 3)
	r.expect("leader 2, isr [2 3]")
}

func TestWhenAllHaveCrashedTheLastLeaderIsAwaited(t *testing.T) {
	r := rigWith(t, 3, ids(1, 2, 3))
	r.kill(1, 2, 3)
	r.start(1, crashed)
	r.start(2, crashed)
	must(t, r.register(r.registration(3, crashed)))
	r.expect("no leader, last known [2 3]")
	r.beat(3, PhaseReady)
	r.expect("leader 3, isr [3], last known [2]")
}

func TestALeaderThatRestartsWithinItsSessionStepsDown(t *testing.T) {
	for _, how := range []ending{clean, crashed} {
		r := rigWith(t, 3, ids(1, 2, 3))
		r.start(1, how)
		r.expect("leader 2, isr [2 3]")
	}
}

func TestAWipedLeaderGivesWayToAnyReplicaWithData(t *testing.T) {
	r := rigWith(t, 3, ids(1, 2, 3))
	r.kill(3, 2, 1)
	r.start(1, wiped)
	r.start(3, clean)
	r.expect("no leader, eligible [2], wiped [1]")
	lastKnown := *r
	lastKnown.start(2, crashed)
	lastKnown.expect("leader 2, isr [2], wiped [1]")

	r.start(2, wiped)
	r.expect("no leader, wiped [1 2]")
	must(t, r.elect(true))
	r.expect("leader 3, isr [3], wiped [1 2]")
	r.propose(3, 1)
	r.expect("leader 3, isr [1 3], wiped [2]")
}

func TestAPartitionWithNoDataLeftStartsAfresh(t *testing.T) {
	r := rigWith(t, 2, ids(1, 2))
	r.kill(1, 2)
	r.start(2, wiped)
	r.start(1, wiped)
	r.expect("leader 2, isr [2], wiped [1]")

	for _, how := range []ending{clean, crashed, wiped} {
		r = rigWith(t, 2, ids(1))
		r.kill(1)
		r.expect("no leader, eligible [1]")
		r.start(1, how)
		r.expect("leader 1, isr [1]")
		r.expectEpochs(2, 2)
	}
}

func TestUncleanElectionsBySettingAndByRequest(t *testing.T) {
	r := rigWith(t, 3, ids(1, 2, 3))
	r.expectCode(r.elect(true), errcode.ElectionNotNeeded)
	r.kill(3, 2, 1)
	r.expectCode(r.elect(true), errcode.EligibleLeadersNotAvailable)
	r.start(3, clean)
	r.tick()
	r.expect("no leader, eligible [1 2]")

	asked := *r
	must(t, asked.elect(true))
	asked.expect("leader 3, isr [3]")

	r.set("unclean.leader.election.enable", "true")
	r.tick()
	r.expect("leader 3, isr [3]")
}

func TestLoweringMinInSyncEndsEligibility(t *testing.T) {
	r := rigWith(t, 3, ids(1, 2, 3))
	r.propose(1)
	r.tick()
	r.expect("leader 1, isr [1], eligible [2 3]")
	r.set("min.insync.replicas", "1")
	r.tick()
	r.expect("leader 1, isr [1]")
}

func TestARefusedProposalIsAnsweredAndAStaleOneIsNot(t *testing.T) {
	r := rigWith(t, 4, ids(1, 2, 3))
	r.propose(1, 2)
	beforeRestart := r.proposal(1, 2, 3)
	r.start(3, crashed)
	r.send(beforeRestart)
	r.expectEpochs(0, 2)

	unheardOf := r.proposal(1, 2, 3)
	unheardOf.ISR[2].Epoch = -1
	r.send(unheardOf)
	r.propose(1, 2, 4) // no replica
	r.expect("leader 1, isr [1 2]")
	r.expectEpochs(0, 4)

	for _, alter := range []func(*ISRChange){
		func(c *ISRChange) { c.PartitionEpoch-- }, func(c *ISRChange) { c.LeaderEpoch++ },
		func(c *ISRChange) { c.Partition = 1 }, func(c *ISRChange) { c.Partition = -1 }, func(c *ISRChange) { c.Topic = TopicID{} },
	} {
		change := r.proposal(1, 2, 3)
		alter(&change)
		r.send(change)
		r.expectNoRecords()
	}
	r.commit(r.c.ChangeISR(r.im, 2, []ISRChange{r.proposal(2)}))
	r.expectNoRecords()

	r.send(r.proposal(1, 2, 3, 3), r.proposal(1))
	r.expect("leader 1, isr [1 2 3]")
}

func TestALeaderMayResignIfAnotherCanLead(t *testing.T) {
	r := rigWith(t, 2, ids(1, 2))
	r.propose(2)
	r.expect("leader 2, isr [2], last known [1]")
	r.propose()
	r.expect("leader 2, isr [2], last known [1]")
	r.expectEpochs(1, 2)
}

func TestPreferredLeadersReturn(t *testing.T) {
	r := rigWith(t, 2, ids(1, 2), "leader.imbalance.check.interval.seconds=5")
	r.expectCode(r.elect(false), errcode.ElectionNotNeeded)
	r.start(1, clean)
	r.expectCode(r.elect(false), errcode.PreferredLeaderNotAvailable)
	r.propose(1, 2)

	asked, disabled := *r, *r
	must(t, asked.elect(false))
	asked.expect("leader 1, isr [1 2]")

	disabled.im, disabled.c = startedWith(t, r.im, "auto.leader.rebalance.enable=false"), NewController(outsider, r.now)
	disabled.wait(400, 1, 2)
	disabled.expect("leader 2, isr [1 2]")

	r.wait(4, 1, 2)
	r.expect("leader 2, isr [1 2]")
	r.wait(1, 1, 2)
	r.expect("leader 1, isr [1 2]")
}

func TestPreferredLeadersReturnAFewAtATime(t *testing.T) {
	r := newRig(t, 2, "leader.imbalance.check.interval.seconds=5")
	misled := make([]Partition, maxReturnsPerTick+1)
	for i := range misled {
		misled[i] = Partition{Leader: 2, Replicas: ids(1, 2), ISR: ids(1, 2)}
	}
	r.commit([]record{topicCreated(&Topic{Name: "t", ID: TopicID{1}, Partitions: misled})})
	r.wait(5, 1, 2)
	if p := r.im.Topic("t").Partitions[maxReturnsPerTick-1:]; p[0].Leader != 1 || p[1].Leader != 2 {
		t.Errorf("after one tick: %+v", p)
	}
	r.tick()
	if p := r.im.Topic("t").Partitions[maxReturnsPerTick]; p.Leader != 1 {
		t.Errorf("after two: %+v", p)
	}
}

func TestElectionResults(t *testing.T) {
	r := rigWith(t, 2, ids(1, 2))
	must(t, r.create(NewTopic{Name: "u", Partitions: UseDefault, ReplicationFactor: UseDefault, Assignments: []Assignment{{0, ids(2, 1)}}}))
	r.kill(1)
	results, _ := r.c.Elect(r.im, Election{All: true})
	if len(results) != 1 || results[0].Topic != "t" || errcode.Of(results[0].Err) != errcode.PreferredLeaderNotAvailable {
		t.Errorf("for all: %v", results)
	}
	results, _ = r.c.Elect(r.im, Election{Partitions: []PartitionRef{{"none", 0}, {"t", 1}, {"t", -1}}})
	for i := range 3 {
		r.expectCode(results[i].Err, errcode.UnknownTopicOrPartition)
	}
}
