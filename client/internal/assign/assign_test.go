package assign

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

func member(id string, topics ...string) Member {
	return Member{ID: id, Subscription: Subscription{Topics: topics, Generation: -1}}
}

func owning(m Member, generation int32, owned ...Partition) Member {
	m.Owned, m.Generation = owned, generation
	return m
}

func describe(shares map[string][]Partition) string {
	var words []string
	for _, id := range slices.Sorted(maps.Keys(shares)) {
		words = append(words, id+":")
		for _, p := range shares[id] {
			words = append(words, fmt.Sprint(p.Topic, p.Partition))
		}
	}
	return strings.Join(words, " ")
}

func TestExamples(t *testing.T) {
	static := member("z", "a")
	static.InstanceID = "i"
	a0, a1, a2 := Partition{"a", 0}, Partition{"a", 1}, Partition{"a", 2}
	for name, test := range map[string]struct {
		assignor string
		members  []Member
		want     string
	}{
		"ranges":                   {Range, []Member{member("y", "a", "b"), member("x", "a", "b", "gone")}, "x: a0 a1 b0 y: a2 b1"},
		"static members first":     {Range, []Member{member("x", "a"), static}, "x: a2 z: a0 a1"},
		"a topic named twice":      {Range, []Member{member("x", "a", "a"), member("y", "a")}, "x: a0 a1 y: a2"},
		"in turn across topics":    {RoundRobin, []Member{member("x", "a", "b"), member("y", "a", "b")}, "x: a0 a2 b1 y: a1 b0"},
		"in turn, if subscribed":   {RoundRobin, []Member{member("x", "a", "b"), member("y", "a")}, "x: a0 a2 b0 b1 y: a1"},
		"a move waits a round":     {CooperativeSticky, []Member{owning(member("x", "a"), 1, a0, a1, a2), member("y", "a")}, "x: a0 a1 y:"},
		"the later claim wins":     {CooperativeSticky, []Member{owning(member("x", "a"), 1, a0, a1), owning(member("y", "a"), 2, a1)}, "x: a0 a2 y: a1"},
		"a dispute waits a round":  {CooperativeSticky, []Member{owning(member("x", "a"), 1, a0, a1), owning(member("y", "a"), 1, a1, a2)}, "x: a0 y: a2"},
		"owned but not subscribed": {CooperativeSticky, []Member{owning(member("x"), 1, a0), member("y", "a")}, "x: y: a1 a2"},
	} {
		if got := describe(Assign(test.assignor, test.members, map[string]int32{"a": 3, "b": 2})); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

// Members come and go, and after each change the group rebalances until nobody has a partition to give up.
func TestStickySettlesWithoutSharingAPartition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		topics, uniform := []string{"a", "b", "c"}, rapid.Bool().Draw(t, "uniform")
		counts := map[string]int32{}
		for _, topic := range topics {
			counts[topic] = rapid.Int32Range(1, 9).Draw(t, "partitions")
		}
		var members []Member
		for step := range 10 {
			switch {
			case len(members) > 1 && rapid.IntRange(0, 2).Draw(t, "action") == 0:
				leaver := rapid.IntRange(0, len(members)-1).Draw(t, "leaver")
				members = slices.Delete(members, leaver, leaver+1)
			case uniform:
				members = append(members, member(fmt.Sprint(step), topics...))
			default:
				members = append(members, member(fmt.Sprint(step), rapid.SliceOfN(rapid.SampledFrom(topics), 1, 3).Draw(t, "topics")...))
			}
			for round := 1; rebalance(t, members, counts); round++ {
				if uniform && round > 1 || round > 5 {
					t.Fatalf("partitions are still being revoked in round %d", round)
				}
			}
			checkBalance(t, members, counts)
		}
	})
}

func rebalance(t *rapid.T, members []Member, counts map[string]int32) (revoked bool) {
	shares := Assign(CooperativeSticky, members, counts)
	for _, m := range members {
		for _, p := range m.Owned {
			revoked = revoked || !slices.Contains(shares[m.ID], p)
			for id, share := range shares {
				if id != m.ID && slices.Contains(share, p) {
					t.Fatalf("%v went to %s while %s owned it", p, id, m.ID)
				}
			}
		}
	}
	for i := range members {
		members[i].Owned = shares[members[i].ID]
	}
	return revoked
}

func checkBalance(t *rapid.T, members []Member, counts map[string]int32) {
	owners := map[Partition]int{}
	for _, m := range members {
		for _, p := range m.Owned {
			owners[p]++
			if !slices.Contains(m.Topics, p.Topic) {
				t.Fatalf("%s did not ask for %v", m.ID, p)
			}
			for _, other := range members {
				if slices.Contains(other.Topics, p.Topic) && len(other.Owned)+1 < len(m.Owned) {
					t.Fatalf("%s could take %v from %s", other.ID, p, m.ID)
				}
			}
		}
	}
	for _, m := range members {
		for _, topic := range m.Topics {
			for partition := range counts[topic] {
				if n := owners[Partition{topic, partition}]; n != 1 {
					t.Fatalf("%s-%d has %d owners", topic, partition, n)
				}
			}
		}
	}
}

func TestSubscriptionsOfOtherClients(t *testing.T) {
	owned := []kmsg.ConsumerMemberMetadataOwnedPartition{{Topic: "a", Partitions: []int32{1, 2}}}
	want := Subscription{Topics: []string{"a"}, Owned: []Partition{{"a", 1}, {"a", 2}}, Generation: 7}
	for name, data := range map[string][]byte{
		"ours":     want.Encode(CooperativeSticky),
		"franz-go": kgo.CooperativeStickyBalancer().JoinGroupMetadata(want.Topics, map[string][]int32{"a": {1, 2}}, 7),
		"old Java": (&kmsg.ConsumerMemberMetadata{Version: 1, Topics: want.Topics, UserData: []byte{0, 0, 0, 7}, OwnedPartitions: owned}).AppendTo(nil),
	} {
		if got, err := DecodeSubscription(data); err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
	if _, err := DecodeSubscription([]byte{0, 1, 0x7f}); err == nil {
		t.Error("a cut subscription was accepted")
	}
}
