package cluster

import (
	"fmt"
	"math"
	"runtime"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func TestABrokerIsFencedUntilItIsReady(t *testing.T) {
	r := newRig(t, 1)
	registration := r.registration(2, clean)
	must(t, r.register(registration))
	r.beat(2, PhaseStarting)
	if b := r.im.Broker(2); b.Active() || b.Epoch != 2 {
		t.Fatalf("broker = %+v", b)
	}
	r.beat(2, PhaseReady)

	epoch, records, err := r.c.Register(r.im, registration, r.now)
	if epoch != 2 || len(records) > 0 || err != nil || !r.im.Broker(2).Active() {
		t.Errorf("a repeated registration gives epoch %d, %d records and the error %v", epoch, len(records), err)
	}
}

func TestRegistrationsThatAreRefused(t *testing.T) {
	r := newRig(t, 2)
	r.start(2, crashed)
	for want, alter := range map[errcode.Code][]func(*Registration){
		errcode.InconsistentClusterID: {func(g *Registration) { g.ClusterID = "other" }},
		errcode.InvalidRegistration:   {func(g *Registration) { g.Broker.ID = -1 }},
		errcode.DuplicateBrokerRegistration: {
			func(g *Registration) { g.Broker.DirectoryID = "another" },
			func(g *Registration) { g.Broker.Incarnation = 1 }, // the late message of an earlier run
			func(g *Registration) { g.Broker.ID = outsider.ID },
		},
	} {
		for _, alter := range alter {
			registration := r.registration(2, clean)
			alter(&registration)
			r.expectCode(r.register(registration), want)
			r.expectNoRecords()
		}
	}

	// A new disk belongs to no cluster, and may have the id once the session is over.
	r.wait(10, 1)
	registration := r.registration(2, wiped)
	registration.ClusterID = ""
	must(t, r.register(registration))
	if b := r.im.Broker(2); b.Epoch != 4 {
		t.Errorf("broker = %+v", b)
	}
}

func TestHeartbeatsNeedTheCurrentEpoch(t *testing.T) {
	r := newRig(t, 1)
	r.start(1, clean)
	_, err := r.c.Heartbeat(r.im, Heartbeat{1, 1, PhaseStopped}, r.now)
	r.expectCode(err, errcode.StaleBrokerEpoch)
	_, err = r.c.Heartbeat(r.im, Heartbeat{2, 1, PhaseReady}, r.now)
	r.expectCode(err, errcode.BrokerIDNotRegistered)
	r.commit(r.c.Dead(r.im, 1, 1))
	r.expectNoRecords()
}

func TestASilentBrokerIsFencedAndMayComeBack(t *testing.T) {
	r := rigWith(t, 3, ids(1, 2, 3), "broker.session.timeout.ms=9000")
	r.wait(9, 2, 3)
	r.expect("leader 1, isr [1 2 3]")
	r.wait(1, 2, 3)
	r.expect("leader 2, isr [2 3]")
	r.expectEpochs(1, 1)
	r.beat(1, PhaseReady)
	r.propose(1, 2, 3)
	r.expect("leader 2, isr [1 2 3]")
	r.expectEpochs(1, 2)
}

func TestAControllerBlamesNobodyForItsOwnPause(t *testing.T) {
	r := rigWith(t, 3, ids(1, 2, 3), "broker.session.timeout.ms=9000")
	r.now = r.now.Add(time.Hour)
	r.tick()
	r.expectNoRecords()
	r.wait(9, 2, 3)
	r.expect("leader 2, isr [2 3]")
}

func TestANewControllerGivesWholeSessionsUnlessToldBetter(t *testing.T) {
	r := rigWith(t, 3, ids(1, 2, 3), "broker.session.timeout.ms=9000")
	r.now = r.now.Add(time.Minute)
	r.c = NewController(*r.im.Broker(3), r.now)
	r.c.LastHeard(1, r.now.Add(-8*time.Second))
	r.wait(2)
	r.expect("leader 2, isr [2 3]")
	r.wait(20)
	r.expect("leader 3, isr [3], eligible [2]") // it never fences itself
}

func TestAStoppingBrokerHandsOverWhereItCan(t *testing.T) {
	r := rigWith(t, 3, ids(1, 2, 3))
	r.beat(1, PhaseStopping)
	r.expect("leader 2, isr [2 3]")
	r.beat(1, PhaseReady) // overtaken on its way
	r.propose(1, 2, 3)
	r.expect("leader 2, isr [2 3]")

	r.beat(3, PhaseStopping)
	r.beat(2, PhaseStopping)
	r.expect("leader 2, isr [2], eligible [3]")
	r.start(1, clean)
	r.propose(2, 1)
	r.expect("leader 1, isr [1], eligible [2 3]")
	r.beat(1, PhaseStopped)
	r.expect("no leader, eligible [1 2 3]")
}

func TestTheNextTickFinishesADecisionThatWasCutShort(t *testing.T) {
	for _, sameController := range []bool{true, false} {
		r := rigWith(t, 3, ids(1, 2, 3))
		r.tick()
		r.commit(r.c.Dead(r.im, 1, 1)[:1])
		r.expect("leader 1, isr [1 2 3]")
		if !sameController {
			r.c = NewController(outsider, r.now)
		}
		r.tick()
		r.expect("leader 2, isr [2 3]")
	}
}

func TestUnregistering(t *testing.T) {
	r := rigWith(t, 2, ids(2))
	unregister := func(id int32) error {
		records, err := r.c.Unregister(r.im, id)
		r.commit(records)
		return err
	}
	records, err := r.im.Alteration(setting(config.ScopeBroker, "2", "log.retention.ms", "5"))
	must(t, err)
	r.commit(records)
	r.expectCode(unregister(3), errcode.BrokerIDNotRegistered)
	r.expectCode(unregister(2), errcode.InvalidRequest)
	must(t, r.reassign(1))
	r.expectCode(unregister(2), errcode.InvalidRequest)
	r.propose(1, 2)
	must(t, unregister(2))
	if r.im.Broker(2) != nil || len(r.im.brokerOverrides) > 0 {
		t.Errorf("left behind: %+v, %v", r.im.Broker(2), r.im.brokerOverrides)
	}
	removal := r.records

	r.im, err = r.im.Restored(r.im.Settings)
	must(t, err)
	r.start(2, clean)
	if r.commit(removal); r.im.Broker(2).Epoch != 3 {
		t.Errorf("the broker came back as %+v", r.im.Broker(2))
	}

	r = newRig(t, 1)
	r.expectCode(unregister(1), errcode.InvalidRequest)
}

func TestNewPartitionsAvoidBrokersThatAreDown(t *testing.T) {
	r := newRig(t, 3)
	r.kill(1)
	must(t, r.create(NewTopic{Name: "narrow", Partitions: 6, ReplicationFactor: 2}))
	if load := r.im.load[1]; load.replicas > 0 {
		t.Errorf("the fenced broker got %+v", load)
	}
	must(t, r.create(NewTopic{Name: "t", Partitions: 1, ReplicationFactor: 3}))
	r.expect("leader 2, isr [2 3]")

	byHand := NewTopic{Name: "a", Partitions: UseDefault, ReplicationFactor: UseDefault, Assignments: []Assignment{{0, ids(1)}}}
	r.expectCode(r.create(byHand), errcode.InvalidReplicaAssignment)
	r.kill(2, 3)
	r.expectCode(r.create(topicOf("b", 1)), errcode.InvalidReplicationFactor)
}

func encodedBytes(t testing.TB, records []record) int {
	sealed, _, err := encodeRecords(records, math.MaxInt)
	must(t, err)
	return len(sealed)
}

func TestALoneBrokerRestartsInOneSmallEntry(t *testing.T) {
	r := newRig(t, 1)
	for i := range 100 {
		must(t, r.create(topicOf(fmt.Sprint(i), 10)))
	}
	must(t, r.create(topicOf("t", 1)))
	for i, how := range []ending{clean, crashed} {
		must(t, r.register(r.registration(1, how)))
		records := r.records
		r.tick()
		r.expectNoRecords()
		r.beat(1, PhaseReady)
		if bytes := encodedBytes(t, append(records, r.records...)); bytes > 300 {
			t.Errorf("a start takes %d bytes", bytes)
		}
		r.expect("leader 1, isr [1]")
		r.expectEpochs(int32(i+1), int32(i+1))
	}
}

// wideRig has three brokers and 50,000 partitions of three replicas.
func wideRig(t testing.TB, topics int) *rig {
	r := newRig(t, 3, "default.replication.factor=3", "max.partitions=50000")
	for i := range topics {
		result := planCreation(r.im, []NewTopic{topicOf(fmt.Sprint(i), int32(50_000/topics))}, func() TopicID { return TopicID{1, byte(i), byte(i >> 8)} })[0]
		must(t, result.Err)
		r.im.put(result.Topic)
	}
	return r
}

func TestAFailoverOfWideTopicsIsCheap(t *testing.T) {
	r := wideRig(t, 5)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	r.kill(1)
	runtime.ReadMemStats(&after)
	if each := (after.TotalAlloc - before.TotalAlloc) / 50_000; each > 2000 {
		t.Errorf("%d bytes were allocated for each partition", each)
	}
	if bytes := encodedBytes(t, r.records); bytes > 10*50_000 {
		t.Errorf("the records take %d bytes", bytes)
	}
	for i := range r.records {
		if bytes := encodedBytes(t, r.records[i:i+1]); bytes > entryTargetBytes {
			t.Errorf("one record takes %d bytes", bytes)
		}
	}
	leaders := make(map[int32]int)
	for topic := range r.im.Topics() {
		for _, p := range topic.Partitions {
			leaders[p.Leader]++
		}
	}
	if len(leaders) != 2 || leaders[2] < 24_900 || leaders[3] < 24_900 {
		t.Errorf("the leaders are shared as %v", leaders)
	}
	r.tick()
	if allocs := testing.AllocsPerRun(5, r.tick); allocs > 10 {
		t.Errorf("a tick with nothing to do, and its commit, allocate %v times", allocs)
	}
}

func BenchmarkFailover(b *testing.B) {
	for _, topics := range []int{5, 5000} {
		b.Run(fmt.Sprint(topics, " topics"), func(b *testing.B) {
			r := wideRig(b, topics)
			for b.Loop() {
				r.im.With(r.c.Dead(r.im, 1, 1)...)
			}
		})
	}
}
