package partition

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/replica"
)

// pair is two replicas of one partition, with the test as controller and network.
type pair struct {
	t                *testing.T
	leader, follower *compactRig
	placement        replica.Placement
}

func newPair(t *testing.T, settings ...string) *pair {
	p := &pair{t: t, leader: newCompactRig(t, settings...), follower: newCompactRig(t, settings...)}
	p.follower.close()
	p.follower.nodeID, p.follower.placement = 1, replica.Placement{Leader: 0, Replicas: []int32{0, 1}}
	p.follower.open(p.leader.Settings())
	p.placement = replica.Placement{Replicas: []int32{0, 1}, ISR: []int32{0, 1}, MinInSync: 1}
	p.place()
	return p
}

func (p *pair) place() {
	p.placement.PartitionEpoch++
	for _, r := range []*compactRig{p.leader, p.follower} {
		r.placement = p.placement
		r.Place(r.Settings(), p.placement)
	}
}

func (p *pair) setISR(ids ...int32) {
	p.placement.ISR = ids
	p.place()
}

// failOver elects the follower. Producers go on from what it knows of them.
func (p *pair) failOver() {
	p.leader, p.follower = p.follower, p.leader
	p.placement.Leader = p.leader.nodeID
	p.placement.LeaderEpoch++
	p.place()
	clear(p.leader.sequences)
	for _, producer := range p.leader.Producers() {
		p.leader.sequences[producer.ID] = producer.LastSequence + 1
	}
}

// fetch makes one round trip, and reports whether it changed the follower's log.
func (p *pair) fetch(maxBytes int) bool {
	p.t.Helper()
	var at replica.Position
	p.leader.must(p.follower.await(p.t.Context(), func() (durable bool, _ error) {
		at, durable = p.follower.Position()
		return durable, nil
	}))
	mismatch, err := p.leader.Fetched(&replica.Fetch{Position: at, Member: replica.Member{ID: p.follower.nodeID}}, Now())
	if p.leader.must(err); mismatch != nil {
		p.leader.must(p.follower.Rewind(at, mismatch))
		return true
	}
	fetched, err := p.leader.Read(ReadOptions{Offset: at.EndOffset, MaxBytes: maxBytes, AtLeastOne: true, MayBlock: true, Uncommitted: true})
	p.leader.must(err)
	defer fetched.Release()
	answer := &Copy{at.LeaderEpoch, fetched.HighWatermark, fetched.StartOffset, make([]byte, fetched.Records.SizeBytes)}
	if len(answer.Records) > 0 {
		p.leader.must(fetched.Records.CopyTo(answer.Records))
	}
	if err = p.follower.Replicate(answer, time.Now().UnixMilli(), false); errors.Is(err, ErrWouldBlock) {
		err = p.follower.Replicate(answer, time.Now().UnixMilli(), true)
	}
	p.leader.must(err)
	p.follower.store.checkpoints.wait()
	return len(answer.Records) > 0
}

func (p *pair) catchUp() {
	p.t.Helper()
	for p.fetch(1 << 20) {
		continue
	}
}

func (r *compactRig) contents() (all []byte) {
	r.must(r.Scan(r.t.Context(), func(b batch.Batch) error {
		all = append(all, b...)
		return nil
	}))
	return all
}

func (r *compactRig) summary() string {
	var aborted []AbortedTransaction
	r.must(r.VisitAborted(r.StartOffset(), noOffset, func(t AbortedTransaction) { aborted = append(aborted, t) }))
	return fmt.Sprint("offsets ", r.StartOffset(), r.LastStableOffset(), r.HighWatermark(), r.EndOffset(), " aborted ", aborted)
}

func (p *pair) wantAlike() {
	p.t.Helper()
	if got, want := p.follower.summary(), p.leader.summary(); got != want {
		p.t.Fatalf("the follower has\n%s\nand the leader\n%s", got, want)
	}
	if !bytes.Equal(p.follower.contents(), p.leader.contents()) {
		p.t.Fatal("the logs differ")
	}
}

func TestAFormerLeaderEndsUpLikeItsSuccessor(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			random, p := rand.New(rand.NewPCG(seed, 1)), newPair(t, "cleanup.policy", "delete", "internal.segment.bytes", "40000")
			write := func(count int) {
				for range count {
					if id := random.Int64N(4); random.IntN(2) == 0 {
						p.leader.put(transactionOf(id), "a")
					} else {
						p.leader.end(id, random.IntN(4) == 0)
					}
				}
			}
			for range 8 {
				write(random.IntN(5 * maxRecentAborts))
				for range random.IntN(3) {
					p.fetch(random.IntN(50_000))
				}
				switch random.IntN(3) {
				case 0:
					p.leader.checkpointNow()
				case 1:
					p.leader.kill()
				}
				p.failOver()
				write(random.IntN(100))
				p.catchUp()
				p.wantAlike()
				if got, want := p.follower.Producers(), p.leader.Producers(); !reflect.DeepEqual(got, want) {
					t.Fatalf("the follower knows the producers %v, and the leader %v", got, want)
				}
				if random.IntN(3) == 0 {
					p.follower.kill()
					p.catchUp()
					p.wantAlike()
				}
			}
		})
	}
}

func (r *compactRig) appendAll(key string) (Appended, error) {
	var builder batch.Builder
	builder.Add(&batch.Record{Timestamp: -1, Key: []byte(key), Value: []byte("value")})
	return r.Append(builder.Finish(batch.Options{}), AppendOptions{MayBlock: true, AllReplicas: true})
}

func wantOutcome(t *testing.T, what string, judge func(*Appended) (bool, error), a Appended, done bool, code errcode.Code) {
	t.Helper()
	if got, err := judge(&a); got != done || errcode.Of(err) != code {
		t.Fatalf("%s: got %v and %v, want %v and %v", what, got, err, done, code)
	}
}

func TestAnOffsetCommittedByAnotherLeaderAcknowledgesNothing(t *testing.T) {
	p := newPair(t)
	first := p.leader
	kept, _ := first.appendAll("a")
	wantOutcome(t, "acks=1", first.Durable, kept, true, errcode.None)
	wantOutcome(t, "before the follower has it", first.Committed, kept, false, errcode.None)
	p.catchUp()
	lost, _ := first.appendAll("b")

	p.failOver()
	p.leader.put(batch.Options{}, "cd")
	p.catchUp()
	first.want("acd")
	wantOutcome(t, "what was committed", first.Committed, kept, true, errcode.None)
	wantOutcome(t, "what was cut", first.Committed, lost, false, errcode.NotLeaderOrFollower)
	wantOutcome(t, "what was cut, under acks=1", first.Durable, lost, false, errcode.NotLeaderOrFollower)
	p.failOver()
	wantOutcome(t, "once it leads again", first.Committed, lost, false, errcode.NotLeaderOrFollower)
}

func TestTooFewReplicasCommitNothing(t *testing.T) {
	p := newPair(t)
	p.placement.MinInSync = 2
	waiting, _ := p.leader.appendAll("a")
	p.setISR(0)
	wantOutcome(t, "a batch that waits", p.leader.Committed, waiting, false, errcode.NotEnoughReplicasAfterAppend)
	if _, err := p.leader.appendAll("b"); errcode.Of(err) != errcode.NotEnoughReplicas {
		t.Fatalf("acks=all got %v", err)
	}
	p.leader.put(batch.Options{}, "c")
	p.leader.want("ac")
	if p.catchUp(); p.leader.HighWatermark() != 0 {
		t.Fatalf("the high watermark has moved to %d", p.leader.HighWatermark())
	}
	if p.setISR(0, 1); p.leader.HighWatermark() != 2 {
		t.Fatalf("with enough replicas the high watermark is %d", p.leader.HighWatermark())
	}
}

func TestTheLatestOffsetIsWithheldUntilANewLeaderKnowsIt(t *testing.T) {
	p := newPair(t)
	p.leader.put(batch.Options{}, "ab")
	p.fetch(1 << 20)
	p.failOver()
	if _, err := p.leader.FindOffset(Latest); errcode.Of(err) != errcode.OffsetNotAvailable {
		t.Fatalf("got %v", err)
	}
	_, err := p.leader.FindOffset(Earliest)
	p.leader.must(err)
	p.catchUp()
	if found, err := p.leader.FindOffset(Latest); found.Offset != 2 || err != nil {
		t.Fatalf("got offset %d and %v", found.Offset, err)
	}
}

func TestARestartKeepsUncommittedRecordsHidden(t *testing.T) {
	p := newPair(t)
	p.leader.put(batch.Options{}, "ab")
	p.catchUp()
	p.leader.put(batch.Options{}, "c")
	p.leader.checkpointNow()
	if p.leader.kill(); p.leader.HighWatermark() != 2 {
		t.Fatalf("the high watermark is %d, want 2", p.leader.HighWatermark())
	}
}

func TestAnEmptyFollowerCopiesACompactedLogWithItsGaps(t *testing.T) {
	p := newPair(t)
	p.setISR(0)
	p.leader.put(batch.Options{}, "aabacbd")
	p.leader.roll()
	p.leader.put(batch.Options{}, "e")
	p.leader.cleansTo(time.Second, "acbde")
	p.catchUp()
	p.wantAlike()
	p.follower.kill()
	p.catchUp()
	p.wantAlike()
}

func TestAFollowerStartsWhereItsLeaderDoes(t *testing.T) {
	for _, copiedFirst := range []bool{false, true} {
		p := newPair(t, "cleanup.policy", "delete")
		p.setISR(0)
		p.leader.put(batch.Options{}, "a")
		p.catchUp()
		p.leader.send(batch.Options{}, slices.Repeat([]batch.Record{{Key: []byte("b")}}, 4)...)
		if p.leader.put(batch.Options{}, "c"); copiedFirst {
			p.catchUp()
		}
		_, err := p.leader.DeleteRecords(3) // inside a batch
		p.leader.must(err)
		p.catchUp()
		p.fetch(0)
		p.wantAlike()
		low, err := p.leader.AwaitDeleted(t.Context(), 3, func(int32) bool { return true })
		if p.leader.must(err); low != 3 {
			t.Fatalf("the lowest start is %d", low)
		}
	}
}

func TestAFollowerVouchesOnlyForWhatItHasSynced(t *testing.T) {
	p := newPair(t, "flush.messages", "1")
	p.leader.put(batch.Options{}, "a")
	p.follower.durability.syncing = true // as if a slow sync were under way
	p.fetch(1 << 20)
	if _, durable := p.follower.Position(); durable {
		t.Fatal("the follower would fetch before its sync")
	}
	p.follower.sync()
	if at, durable := p.follower.Position(); !durable || at.EndOffset != 1 {
		t.Fatalf("after the sync it is at %d, durable: %v", at.EndOffset, durable)
	}
}

func TestAFollowerRefusesWhatItMustNotStore(t *testing.T) {
	p := newPair(t)
	p.leader.put(batch.Options{}, "a")
	good := p.leader.contents()
	damaged := slices.Clone(good)
	damaged[len(damaged)-1] ^= 1
	for name, c := range map[string]struct {
		copy Copy
		want errcode.Code
	}{
		"a damaged batch":  {Copy{Records: damaged}, errcode.CorruptMessage},
		"half a batch":     {Copy{Records: good[:len(good)/2]}, errcode.CorruptMessage},
		"another epoch's":  {Copy{LeaderEpoch: 1, Records: good}, errcode.FencedLeaderEpoch},
		"just its offsets": {Copy{LeaderEpoch: 1, HighWatermark: 1}, errcode.FencedLeaderEpoch},
	} {
		if err := p.follower.Replicate(&c.copy, 0, true); errcode.Of(err) != c.want || p.follower.EndOffset() != 0 {
			t.Errorf("%s: got %v, and the log ends at %d", name, err, p.follower.EndOffset())
		}
	}
	if _, err := p.follower.appendAll("b"); !errors.Is(err, ErrNotLeader) {
		t.Errorf("a producer got %v", err)
	}
}

func TestALateMismatchCutsNothing(t *testing.T) {
	p := newPair(t)
	p.leader.put(batch.Options{}, "a")
	p.failOver()
	judged, _ := p.follower.Position()
	mismatch, _ := p.leader.Fetched(&replica.Fetch{Position: judged, Member: replica.Member{ID: 0}}, Now())
	p.leader.put(batch.Options{}, "bc")
	p.catchUp()
	p.leader.must(p.follower.Rewind(judged, mismatch))
	p.follower.want("bc")
}

func TestAFollowerKeepsNothingThatTheLeaderCanNoLongerVouchFor(t *testing.T) {
	p := newPair(t, "cleanup.policy", "delete")
	p.leader.put(transactionOf(1), "ab")
	p.failOver()
	p.setISR(1)
	p.leader.put(batch.Options{}, "cde")
	_, err := p.leader.DeleteRecords(2)
	p.leader.must(err)
	p.catchUp()
	p.wantAlike()
	if producers := p.follower.Producers(); len(producers) > 0 {
		t.Fatalf("the follower remembers %v", producers)
	}
}
