package group

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// newProblem takes each topic's partition count, and each audience's topics and members.
func newProblem(memberCount int, partitionCounts []int32, topicsOf, audiences [][]int) *problem {
	p := &problem{members: make([]assignee, memberCount), audiences: audiences}
	for audience, members := range audiences {
		for _, member := range members {
			p.members[member].audiences = append(p.members[member].audiences, audience)
		}
	}
	for i, partitionCount := range partitionCounts {
		topic := &assignedTopic{id: [16]byte{byte(i >> 8), byte(i)}, partitionCount: partitionCount}
		for audience, topics := range topicsOf {
			if _, found := slices.BinarySearch(topics, i); found && len(audiences[audience]) > 0 {
				topic.audiences = append(topic.audiences, audience)
			}
		}
		if len(topic.audiences) > 0 {
			p.topics = append(p.topics, topic)
		}
	}
	return p
}

func upTo(n int) (all []int) {
	for i := range n {
		all = append(all, i)
	}
	return all
}

func randomProblem(random *rand.Rand, alike bool) *problem {
	some := func(n int) []int {
		return slices.DeleteFunc(upTo(n), func(int) bool { return !alike && random.IntN(2) == 0 })
	}
	memberCount, partitionCounts := 1+random.IntN(9), make([]int32, 1+random.IntN(5))
	for i := range partitionCounts {
		partitionCounts[i] = 1 + random.Int32N(12)
	}
	var topicsOf, audiences [][]int
	for range 1 + random.IntN(4) {
		topicsOf, audiences = append(topicsOf, some(len(partitionCounts))), append(audiences, some(memberCount))
	}
	p := newProblem(memberCount, partitionCounts, topicsOf, audiences)
	for topic := range byte(6) { // with topics and partitions that are gone
		for number := range int32(13) {
			if member := random.IntN(1 + random.IntN(memberCount+2)); member < memberCount {
				p.members[member].previous = append(p.members[member].previous, PartitionID{[16]byte{0, topic}, number})
			}
		}
	}
	return p
}

// ownersOf fails unless every partition has one owner, which subscribes to it.
func ownersOf(t *testing.T, p *problem, assigned [][]PartitionID) map[PartitionID]int {
	t.Helper()
	owners, total := map[PartitionID]int{}, 0
	for member, partitions := range assigned {
		for _, partition := range partitions {
			owners[partition] = member
			total++
		}
	}
	for _, topic := range p.topics {
		for number := range topic.partitionCount {
			if owner, owned := owners[PartitionID{topic.id, number}]; !owned || !p.members[owner].subscribesTo(topic) {
				t.Fatalf("partition %d of topic %d has no owner that subscribes to it", number, topic.id[1])
			}
		}
	}
	if total != p.partitionCount() {
		t.Fatalf("%d partitions were assigned of %d", total, p.partitionCount())
	}
	return owners
}

func TestUniformAssignmentsAreEvenAndStayPut(t *testing.T) {
	for seed := range uint64(3000) {
		p := randomProblem(rand.New(rand.NewPCG(seed, 2)), false)
		assigned := assignUniformly(p)
		owners := ownersOf(t, p, assigned)
		for _, topic := range p.topics {
			for number := range topic.partitionCount {
				for member := range p.members {
					if owner := owners[PartitionID{topic.id, number}]; p.members[member].subscribesTo(topic) && len(assigned[member])+1 < len(assigned[owner]) {
						t.Fatalf("seed %d: member %d could relieve member %d", seed, member, owner)
					}
				}
			}
		}
		for member := range p.members {
			p.members[member].previous = newPartitionSet(assigned[member])
		}
		for member, again := range assignUniformly(p) {
			if !slices.Equal(newPartitionSet(again), p.members[member].previous) {
				t.Fatalf("seed %d: partitions moved although nothing had changed", seed)
			}
		}
	}
}

func TestUniformAssignmentsMoveTheFewestPartitions(t *testing.T) {
	for seed := range uint64(3000) {
		p := randomProblem(rand.New(rand.NewPCG(seed, 3)), true)
		owners := ownersOf(t, p, assignUniformly(p))
		quota, spare := p.partitionCount()/len(p.members), p.partitionCount()%len(p.members)
		kept, keepable := 0, 0
		for member, assignee := range p.members {
			had := 0
			for _, partition := range assignee.previous {
				if owner, exists := owners[partition]; exists {
					if had++; owner == member {
						kept++
					}
				}
			}
			if keepable += min(had, quota); had > quota && spare > 0 {
				keepable, spare = keepable+1, spare-1
			}
		}
		if kept != keepable {
			t.Fatalf("seed %d: %d partitions stayed put, and %d could have", seed, kept, keepable)
		}
	}
}

func TestRangesAreCutAlikeWithStaticMembersFirst(t *testing.T) {
	for seed := range uint64(1000) {
		p := randomProblem(rand.New(rand.NewPCG(seed, 4)), false)
		ownersOf(t, p, assignRanges(p))
	}
	p := newProblem(3, []int32{5, 5, 2}, [][]int{upTo(3)}, [][]int{upTo(3)})
	p.members[1].instanceID, p.members[2].instanceID = new("y"), new("x")
	var got []string
	for _, partitions := range assignRanges(p) {
		for _, numbers := range ByTopic(partitions) {
			got = append(got, fmt.Sprint(numbers))
		}
		got = append(got, "|")
	}
	if want := "[[4] [4] | [2 3] [2 3] [1] | [0 1] [0 1] [0] |]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

// largeProblem has 1,000 members and 50,000 partitions in 500 topics.
func largeProblem(alike bool) *problem {
	partitionCounts := slices.Repeat([]int32{100}, 500)
	if alike {
		return newProblem(1000, partitionCounts, [][]int{upTo(500)}, [][]int{upTo(1000)})
	}
	var topicsOf, audiences [][]int
	for member := range 1000 {
		topicsOf, audiences = append(topicsOf, upTo(500)[member/4:]), append(audiences, []int{member})
	}
	return newProblem(1000, partitionCounts, topicsOf, audiences)
}

func TestAnAssignmentTooCostlyToBalanceIsStillWhole(t *testing.T) {
	p := largeProblem(false)
	ownersOf(t, p, assignUniformly(p))
}

func BenchmarkAssign(b *testing.B) {
	for name, assign := range assignors {
		for _, alike := range []bool{true, false} {
			b.Run(fmt.Sprint(name, "/alike=", alike), func(b *testing.B) {
				p := largeProblem(alike)
				for b.Loop() {
					assign(p)
				}
			})
		}
	}
}
