package cluster

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"
)

// The simulator checks that no record is lost. This checks the shape of the
// metadata, under any order of events, with decisions cut short and records repeated.
func TestMetadataStaysWellFormed(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			r := rigWith(t, 4, ids(1, 2, 3))
			must(t, r.create(NewTopic{Name: "u", Partitions: 4, ReplicationFactor: 2}))
			for range 150 {
				older := r.im
				text := fmt.Sprint(older.SortedTopics()[0].Partitions, older.Brokers, older.load)
				r.act(rng)
				if text != fmt.Sprint(older.SortedTopics()[0].Partitions, older.Brokers, older.load) {
					t.Fatal("a published image changed")
				}
				if rng.IntN(5) == 0 {
					r.im = older.With(r.records[:rng.IntN(len(r.records)+1)]...)
				} else {
					r.checkSame(r.im.With(r.records...), "repeating the records")
				}
				r.checkStep(older)
				if rng.IntN(4) == 0 {
					r.checkSettles()
				}
			}
			restored, err := r.im.Restored(r.im.Settings)
			must(t, err)
			r.checkSame(restored, "a snapshot")
		})
	}
}

// act makes one decision.
func (r *rig) act(rng *rand.Rand) {
	id := 1 + rng.Int32N(4)
	var some []int32
	for _, i := range rng.Perm(4)[:rng.IntN(5)] {
		some = append(some, int32(i+1))
	}
	switch rng.IntN(12) {
	case 0:
		r.kill(id)
	case 1:
		_ = r.register(r.registration(id, ending(rng.IntN(3))))
	case 2, 3, 4:
		r.beat(id, PhaseReady)
	case 5:
		r.beat(id, Phase(rng.IntN(4)))
	case 6:
		r.propose(some...)
	case 7, 8:
		r.propose(slices.Concat(r.partition().ISR, ids(id))...)
	case 9:
		_ = r.reassign(some...)
	case 10:
		_ = r.elect(rng.IntN(3) == 0)
	default:
		r.set("min.insync.replicas", strconv.Itoa(int(id)))
	}
}

func (r *rig) checkSame(other *Image, cause string) {
	same := reflect.DeepEqual(other.Brokers, r.im.Brokers) && maps.Equal(other.load, r.im.load) && other.lastBrokerEpoch == r.im.lastBrokerEpoch
	if !same || !reflect.DeepEqual(other.SortedTopics(), r.im.SortedTopics()) {
		r.t.Fatalf("%s changes the image", cause)
	}
}

func (r *rig) checkStep(older *Image) {
	for was, is := range r.im.ChangesSince(older) {
		for i := range is.Partitions {
			before, p := &was.Partitions[i], &is.Partitions[i]
			for rule, holds := range map[string]bool{
				"lists hold replicas, once each": wellListed(p),
				"roles do not overlap":           distinct(p.ISR, p.Eligible, p.LastKnownEligible, p.Wiped) && distinct(p.Adding, p.Removing),
				"the leader is in sync":          slices.Contains(p.ISR, p.Leader) || p.Leader == NoLeader && len(p.ISR) == 0,
				"a new leader is active":         p.Leader == before.Leader || p.Leader == NoLeader || r.im.Broker(p.Leader).Active(),
				"a change has a new epoch":       p.PartitionEpoch > before.PartitionEpoch || alike(p, before),
				"a new leader has a new epoch":   p.LeaderEpoch > before.LeaderEpoch || p.LeaderEpoch == before.LeaderEpoch && p.Leader == before.Leader,
				"some replica is no newcomer":    len(p.Adding) < len(p.Replicas),
			} {
				if !holds {
					r.t.Fatalf("%q is broken by\n%+v\n%+v", rule, *before, *p)
				}
			}
		}
	}
}

func wellListed(p *Partition) bool {
	lists := p.lists()
	return !slices.ContainsFunc(lists[:], func(list []int32) bool { return !distinct(list) || len(without(list, p.Replicas...)) > 0 })
}

func distinct(lists ...[]int32) bool {
	all := slices.Sorted(slices.Values(slices.Concat(lists...)))
	return len(all) == len(slices.Compact(all))
}

// checkSettles holds a tick, which looks only at what has changed, against a new controller's, which looks at everything.
func (r *rig) checkSettles() {
	r.tick()
	if left := NewController(outsider, r.now).Tick(r.im, r.now); len(left) > 0 {
		r.t.Fatalf("a tick leaves %+v as %+v", *r.partition(), *left[0].PartitionsChanged)
	}
	for topic := range r.im.Topics() {
		for _, p := range topic.Partitions {
			if len(p.Eligible) > 0 && len(p.ISR) >= p.MinInSync(topic.Config) {
				r.t.Fatalf("the high watermark of %+v stays frozen", p)
			}
			if slices.ContainsFunc(without(p.ISR, p.Leader), func(id int32) bool { return !r.im.Broker(id).Active() }) {
				r.t.Fatalf("%+v waits for an inactive follower", p)
			}
		}
	}
}
