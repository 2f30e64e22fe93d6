package replica

import (
	"slices"
	"testing"
	"time"
)

// pair is a leader whose follower has fetched once, at time 0, when the log was empty.
type pair struct {
	Replica
	log    Log
	maxLag time.Duration
}

func newPair(t *testing.T, maxLag time.Duration, isr ...int32) *pair {
	p := &pair{Replica: New(1, 0), log: Log{Epochs: new(Epochs)}, maxLag: maxLag}
	p.settle(0, isr...)
	if _, err := p.Fetched(Fetch{Position: Position{LastEpoch: -1}, Member: Member{ID: 2}}, p.log, 0); err != nil {
		t.Fatal(err)
	}
	return p
}

func (p *pair) settle(now time.Duration, isr ...int32) {
	p.Place(Placement{Leader: 1, PartitionEpoch: p.placement.PartitionEpoch + 1, Replicas: []int32{1, 2}, ISR: isr, MinInSync: 2}, p.log, now)
}

func (p *pair) wantProposal(t *testing.T, now time.Duration, want ...int32) {
	t.Helper()
	p.Review(p.log, now, p.maxLag, func(Member) bool { return true })
	var got []int32
	if proposal := p.Proposal(); proposal != nil {
		for _, member := range proposal.ISR {
			got = append(got, member.ID)
		}
	}
	if !slices.Equal(got, want) {
		t.Fatalf("at %v the leader proposes %v, want %v", now, got, want)
	}
}

func TestADroppedFollowerStaysOutUntilItFetches(t *testing.T) {
	for _, maxLag := range []time.Duration{joinPatience / 2, 30 * time.Second} {
		p, late := newPair(t, maxLag, 1, 2), maxLag+time.Millisecond
		p.log.EndOffset, p.log.DurableOffset = 1, 1
		p.wantProposal(t, late, 1)
		p.settle(late, 1)
		p.wantProposal(t, late)
	}
}

func TestAFollowerAdmittedWhileIdleGetsItsFullTimeForTheNextWrite(t *testing.T) {
	p := newPair(t, time.Second, 1)
	p.wantProposal(t, time.Minute, 1, 2)
	p.settle(time.Minute, 1, 2)
	p.log.EndOffset, p.log.DurableOffset = 1, 1
	p.wantProposal(t, time.Minute+time.Second)
	p.wantProposal(t, time.Minute+2*time.Second, 1)
}
