package placement

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// brokersIn numbers brokers from 1, with a letter for the rack of each. A hyphen is no rack.
func brokersIn(racks string) (brokers []Broker) {
	for i, rack := range racks {
		brokers = append(brokers, Broker{int32(i + 1), strings.Trim(string(rack), "-")})
	}
	return brokers
}

// census counts by broker id.
type census struct{ replicas, leaders map[int32]int }

func censusOf(brokers []Broker, partitions []Partition) census {
	c := census{make(map[int32]int), make(map[int32]int)}
	for _, b := range brokers {
		c.replicas[b.ID], c.leaders[b.ID] = 0, 0
	}
	for _, p := range partitions {
		c.leaders[p.Replicas[0]]++
		for _, id := range p.Replicas {
			c.replicas[id]++
		}
	}
	return c
}

func spread(counts map[int32]int) int {
	all := slices.Collect(maps.Values(counts))
	return slices.Max(all) - slices.Min(all)
}

// grown returns the partitions and count more of a topic, as the controller would place them.
func grown(brokers []Broker, partitions []Partition, topic string, count, factor int, down ...int32) []Partition {
	c := censusOf(brokers, partitions)
	var candidates []Candidate
	for _, b := range brokers {
		candidates = append(candidates, Candidate{b, slices.Contains(down, b.ID), c.replicas[b.ID], c.leaders[b.ID]})
	}
	var siblings [][]int32
	for _, p := range ofTopic(partitions, topic) {
		siblings = append(siblings, p.Replicas)
	}
	for i, replicas := range Place(candidates, siblings, count, factor) {
		partitions = append(partitions, Partition{Topic: topic, Index: int32(len(siblings) + i), Replicas: replicas})
	}
	return partitions
}

func ofTopic(partitions []Partition, topic string) []Partition {
	return slices.DeleteFunc(slices.Clone(partitions), func(p Partition) bool { return p.Topic != topic })
}

// moved returns the partitions after the moves, and how many replicas those copy.
func moved(partitions []Partition, moves []Move) (after []Partition, copies int) {
	targets := make(map[string][]int32)
	for _, m := range moves {
		targets[fmt.Sprint(m.Topic, "-", m.Index)], copies = m.To, copies+m.Copies()
	}
	after = slices.Clone(partitions)
	for i, p := range after {
		if to := targets[fmt.Sprint(p.Topic, "-", p.Index)]; to != nil {
			after[i].Replicas = to
		}
	}
	return after, copies
}

// checkReplicas wants each partition on factor different brokers, in as many racks as can be.
func checkReplicas(t *testing.T, brokers []Broker, partitions []Partition, factor int) {
	t.Helper()
	rackOf, all := make(map[int32]string), make(map[string]bool)
	for _, b := range brokers {
		rackOf[b.ID], all[b.Rack] = b.Rack, true
	}
	for _, p := range partitions {
		holders, racks := make(map[int32]bool), make(map[string]bool)
		for _, id := range p.Replicas {
			if rack, known := rackOf[id]; known {
				holders[id], racks[rack] = true, true
			}
		}
		if len(p.Replicas) != factor || len(holders) != factor || len(racks) != min(factor, len(all)) {
			t.Fatalf("%+v, with factor %d on %v", p, factor, brokers)
		}
	}
}

var evenClusters = []string{"-", "--", "---", "----", "-----", "-------", "abc", "aabb", "abcabc", "aaabbbccc"}

func TestNewTopicsAreEvenAloneAndTogether(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	for range 300 {
		racks := evenClusters[rng.IntN(len(evenClusters))]
		brokers := brokersIn(racks)
		factor, widest := 1+rng.IntN(min(4, len(brokers))), 1+rng.IntN(2)*rng.IntN(30)
		var partitions []Partition
		for i := range 20 {
			topic := fmt.Sprint(i)
			partitions = grown(brokers, partitions, topic, 1+rng.IntN(widest), factor)
			own, all := censusOf(brokers, ofTopic(partitions, topic)), censusOf(brokers, partitions)
			// Racks can leave two brokers with no replica that one may give the other.
			if slack := min(1, strings.Count(racks, "a")); spread(own.replicas) > 1+slack || spread(own.leaders) > 1 || spread(all.replicas) > 3 || spread(all.leaders) > 1 {
				t.Fatalf("%s, factor %d: the topic has %v, and all have %v", racks, factor, own, all)
			}
		}
		checkReplicas(t, brokers, partitions, factor)
	}
}

func TestAGrowingTopicFillsANewBroker(t *testing.T) {
	partitions := grown(brokersIn("---"), nil, "t", 6, 1)
	c := censusOf(brokersIn("----"), grown(brokersIn("----"), partitions, "t", 2, 1))
	if spread(c.replicas) > 0 {
		t.Errorf("replicas = %v", c.replicas)
	}
}

func TestABrokerThatIsDownIsUsedOnlyForAnotherRack(t *testing.T) {
	for racks, want := range map[string]int{"----": 0, "abca": 0, "aabc": 12} {
		brokers := brokersIn(racks)
		partitions := grown(brokers, nil, "t", 12, 3, 4)
		checkReplicas(t, brokers, partitions, 3)
		if c := censusOf(brokers, partitions); c.replicas[4] != want || c.leaders[4] != 0 {
			t.Errorf("%s: %v", racks, c)
		}
	}
}

func TestAFailedLeadersPartitionsGoToAllTheOthers(t *testing.T) {
	for _, racks := range []string{"---", "----", "-----", "------", "abcabc"} {
		for factor := 2; factor <= 3; factor++ {
			heirs := make(map[int32]int)
			for _, p := range grown(brokersIn(racks), nil, "t", 120*len(racks), factor) {
				if p.Replicas[0] == 1 {
					heirs[p.Replicas[1]]++
				}
			}
			if others := len(racks) - max(1, strings.Count(racks, "a")); len(heirs) != others || spread(heirs) > 120/others {
				t.Errorf("%s, factor %d: the partitions of broker 1 go to %v", racks, factor, heirs)
			}
		}
	}
}

// scattered places partitions at random, on brokers 1 to most.
func scattered(rng *rand.Rand, most, factor int) (partitions []Partition) {
	for i := range rng.IntN(60) {
		p := Partition{Topic: fmt.Sprint(rng.IntN(4)), Index: int32(i)}
		for _, index := range rng.Perm(most)[:factor] {
			p.Replicas = append(p.Replicas, int32(index+1))
		}
		partitions = append(partitions, p)
	}
	return partitions
}

// fewestCopies is a lower bound: what the brokers lack of an even share, or hold beyond it.
func fewestCopies(before map[int32]int, total int) int {
	lacking, excess := 0, 0
	for _, count := range before {
		lacking += max(0, total/len(before)-count)
		excess += max(0, count-(total+len(before)-1)/len(before))
	}
	return max(lacking, excess)
}

func TestRebalanceEvensOutAnyPlacementAndThenRests(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 0))
	for range 1000 {
		racks := slices.Concat(evenClusters, []string{"aab", "aaab", "abbccc", "a-b-"})[rng.IntN(len(evenClusters)+4)]
		brokers := brokersIn(racks)
		used := 1 + rng.IntN(len(brokers))
		factor := 1 + rng.IntN(min(4, used))
		before := scattered(rng, used, factor)
		moves, err := Rebalance(brokers, before)
		if err != nil {
			t.Fatal(err)
		}
		after, copies := moved(before, moves)
		checkReplicas(t, brokers, after, factor)
		c := censusOf(brokers, after)
		if slices.Contains(evenClusters, racks) && (spread(c.replicas) > 1 || spread(c.leaders) > 1) {
			t.Fatalf("%s, factor %d: %v", racks, factor, c)
		}
		if fewest := fewestCopies(censusOf(brokers, before).replicas, len(before)*factor); strings.Trim(racks, "-") == "" && copies != fewest {
			t.Fatalf("%s, factor %d: %d copies where %d would do", racks, factor, copies, fewest)
		}
		if again, _ := Rebalance(brokers, after); len(again) > 0 {
			t.Fatalf("%s, factor %d: a second rebalance moves %v", racks, factor, again)
		}
		rng.Shuffle(len(before), func(i, j int) { before[i], before[j] = before[j], before[i] })
		if shuffled, _ := Rebalance(brokers, before); !reflect.DeepEqual(shuffled, moves) {
			t.Fatal("the plan depends on the order of the partitions")
		}
	}
}

func TestANewBrokerGetsItsShareOfEveryTopic(t *testing.T) {
	var partitions []Partition
	for _, topic := range []string{"a", "b", "c"} {
		partitions = grown(brokersIn("---"), partitions, topic, 24, 2)
	}
	brokers := brokersIn("----")
	moves, _ := Rebalance(brokers, partitions)
	after, _ := moved(partitions, moves)
	for _, topic := range []string{"a", "b", "c"} {
		if c := censusOf(brokers, ofTopic(after, topic)); spread(c.replicas) > 2 || spread(c.leaders) > 4 {
			t.Errorf("%s has %v", topic, c)
		}
	}
}

func TestRebalanceChangesTheReplicationFactor(t *testing.T) {
	brokers := brokersIn("abcabc")
	for _, c := range []struct{ from, to, copies int }{{1, 3, 24}, {3, 2, 0}} {
		partitions := grown(brokers, nil, "t", 12, c.from)
		for i := range partitions {
			partitions[i].Factor = c.to
		}
		moves, _ := Rebalance(brokers, partitions)
		after, copies := moved(partitions, moves)
		checkReplicas(t, brokers, after, c.to)
		if got := censusOf(brokers, after); copies != c.copies || spread(got.replicas) > 0 || spread(got.leaders) > 0 {
			t.Errorf("from %d to %d: %d copies give %v", c.from, c.to, copies, got)
		}
	}
}

func TestDecommissionMovesOnlyWhatItMust(t *testing.T) {
	for _, racks := range []string{"----", "------", "abcabc", "abcd"} {
		brokers := brokersIn(racks)
		partitions, staying := grown(brokers, nil, "t", 60, 3), brokers[1:]
		moves, err := Decommission(staying, partitions)
		after, copies := moved(partitions, moves)
		checkReplicas(t, staying, after, 3)
		if held := censusOf(brokers, partitions).replicas[1]; err != nil || copies != held || len(moves) != held {
			t.Errorf("%s: %d moves make %d copies of %d replicas; error %v", racks, len(moves), copies, held, err)
		}
		if c := censusOf(staying, after); racks != "abcabc" && spread(c.replicas) > 1 || spread(c.leaders) > 1 {
			t.Errorf("%s: %v", racks, c)
		}
	}
}

func TestImpossiblePlansAreRefused(t *testing.T) {
	two := brokersIn("--")
	for want, c := range map[string]struct {
		brokers   []Broker
		partition Partition
	}{
		"t-7 needs 3 brokers":     {two, Partition{"t", 7, []int32{1, 2, 3}, 0}},
		"there would be 0":        {nil, Partition{"t", 7, []int32{1}, 0}},
		"cannot have -1 replicas": {two, Partition{"t", 7, []int32{1}, -1}},
		"listed twice":            {slices.Concat(two, two), Partition{"t", 7, []int32{1}, 0}},
	} {
		if _, err := Decommission(c.brokers, []Partition{c.partition}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}

func BenchmarkRebalance(b *testing.B) {
	partitions := grown(brokersIn("abcabc"), nil, "t", 50_000, 3)
	for b.Loop() {
		if _, err := Rebalance(brokersIn("abcabcabcabc"), partitions); err != nil {
			b.Fatal(err)
		}
	}
}
