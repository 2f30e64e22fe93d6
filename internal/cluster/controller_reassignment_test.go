package cluster

import (
	"slices"
	"testing"

	"github.com/penstock-broker/penstock/internal/errcode"
)

func (r *rig) expectReplicas(want ...int32) {
	r.t.Helper()
	if got := r.partition().Replicas; !slices.Equal(got, want) {
		r.t.Fatalf("replicas = %v, want %v", got, want)
	}
}

func TestOldReplicasGoOnceTheNewAreInSync(t *testing.T) {
	r := rigWith(t, 5, ids(1, 2, 3))
	must(t, r.reassign(5, 4, 3))
	r.propose(1, 2, 3, 4)
	r.expect("leader 1, replicas [5 4 3 1 2], isr [4 3 1 2], adding [5 4], removing [1 2]")
	r.expectEpochs(0, 2)
	r.propose(1, 2, 3, 4, 5)
	r.expect("leader 5, isr [5 4 3]")
	r.expectReplicas(5, 4, 3)
	r.expectEpochs(1, 3)
}

func TestReorderingReplicasMovesNothing(t *testing.T) {
	r := rigWith(t, 3, ids(1, 2, 3))
	must(t, r.reassign(1, 2, 3))
	r.expectNoRecords()
	must(t, r.reassign(3, 2, 1))
	r.expect("leader 1, isr [3 2 1]")
	r.expectEpochs(0, 1)
}

func TestTheReplicationFactorCanChange(t *testing.T) {
	r := rigWith(t, 3, ids(1))
	must(t, r.reassign(1, 2, 3))
	if got := r.partition().MinInSync(r.im.Topic("t").Config); got != 1 {
		t.Errorf("while replicas are added, %d must be in sync", got)
	}
	r.propose(1, 2, 3)
	r.expect("leader 1, isr [1 2 3]")

	r.kill(2)
	must(t, r.reassign(1, 2))
	r.expect("leader 1, replicas [1 2 3], isr [1 3], removing [3]") // writes would stop without it
	r.start(2, clean)
	r.propose(1, 2, 3)
	r.expect("leader 1, isr [1 2]")
	r.expectReplicas(1, 2)
	r.expectEpochs(1, 5)
}

func TestADeadBrokerCanBeReplaced(t *testing.T) {
	r := rigWith(t, 3, ids(1, 2))
	r.kill(1)
	must(t, r.reassign(3, 2))
	r.expect("leader 2, replicas [3 2 1], isr [2], eligible [1], adding [3], removing [1]")
	r.propose(2, 3)
	r.expect("leader 2, isr [3 2]")
}

func TestARedirectedReassignmentStartsFromTheOriginalReplicas(t *testing.T) {
	r := rigWith(t, 4, ids(1, 2))
	must(t, r.reassign(1, 3))
	must(t, r.move(Reassignment{PartitionRef{"t", 0}, ids(4, 2), true}))
	r.expect("leader 1, replicas [4 2 1], isr [2 1], adding [4], removing [1]")
}

func TestCancelling(t *testing.T) {
	r := rigWith(t, 4, ids(1, 2))
	r.expectCode(r.reassign(), errcode.NoReassignmentInProgress)
	must(t, r.reassign(3, 4))
	r.propose(1, 2, 3)

	healthy := *r
	must(t, healthy.reassign())
	healthy.expect("leader 1, isr [1 2]")
	healthy.expectReplicas(1, 2)

	r.kill(2)
	reliant := *r
	must(t, reliant.reassign())
	reliant.expect("leader 1, replicas [1 2 3], isr [1 3], removing [3]")

	r.kill(1)
	r.expectCode(r.reassign(), errcode.InvalidReplicaAssignment)
	r.expectNoRecords()
}

func TestReassignmentsThatAreRefused(t *testing.T) {
	r := rigWith(t, 3, ids(1, 2))
	here := PartitionRef{"t", 0}
	for want, moves := range map[errcode.Code][]Reassignment{
		errcode.UnknownTopicOrPartition:  {{PartitionRef{"none", 0}, ids(1), false}, {PartitionRef{"t", 1}, ids(1), false}},
		errcode.InvalidReplicaAssignment: {{here, []int32{}, false}, {here, ids(1, 1), false}, {here, ids(1, 4), false}, {here, ids(-1), false}},
		errcode.InvalidReplicationFactor: {{here, ids(1), true}, {here, ids(1, 2, 3), true}},
	} {
		for _, move := range moves {
			r.expectCode(r.move(move), want)
			r.expectNoRecords()
		}
	}
}
