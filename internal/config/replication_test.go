package config

import (
	"testing"
	"time"
)

func TestClusterDefaultsFitTheVoters(t *testing.T) {
	type factors struct {
		offsets, transactions int16
		minInSync             int
	}
	for _, c := range []struct {
		given  string
		voters int
		want   factors
	}{
		{"", 1, factors{1, 1, 1}},
		{"", 2, factors{2, 2, 2}},
		{"", 5, factors{3, 3, 2}},
		{"offsets.topic.replication.factor=4 transaction.state.log.min.isr=1", 3, factors{4, 3, 1}},
	} {
		b, err := ParseForCluster(pairs(c.given), c.voters)
		if err != nil {
			t.Fatal(err)
		}
		b = b.With(Dynamic{Default: pairs("log.retention.ms=5")})
		got := factors{b.Groups.OffsetsTopicReplicas, b.Transactions.TopicReplicas, b.Transactions.TopicMinInSync}
		if got != c.want || b.Groups.InitialRebalanceDelay != 3*time.Second {
			t.Errorf("%q with %d voters: %+v and a delay of %v", c.given, c.voters, got, b.Groups.InitialRebalanceDelay)
		}
		if e := b.Describe([]string{"group.initial.rebalance.delay.ms"})[0]; *e.Value != "3000" || e.Source != SourceDefault {
			t.Errorf("the delay is described as %s from source %d", *e.Value, e.Source)
		}
	}
}

func TestThrottledReplicasMatchWholePairs(t *testing.T) {
	for list, want := range map[ThrottledReplicas]bool{
		"": false, "*": true, "1:2": true, "0:2,,01:002": true, "2:1": false, "11:2,1:22": false,
		"4294967297:2": false, "99999999999999999999999:2,1:2": true,
	} {
		var got bool
		if allocations := testing.AllocsPerRun(1, func() { got = list.Has(1, 2) }); got != want || allocations != 0 {
			t.Errorf("%q: Has(1, 2) = %v with %v allocations", list, got, allocations)
		}
	}
}
