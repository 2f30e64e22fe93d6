package group

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// checkInvariants holds after every event, whatever the clients and the disk do.
func checkInvariants(r *rig) {
	var wantBytes int
	var parked []ticket
	for _, g := range r.m.groups.entries {
		wantBytes += recountBytes(g)
		if g.consumer != nil {
			wantBytes += checkConsumers(r.t, g.consumer)
		}
		parked = append(parked, checkClassic(r.t, g.classic)...)
	}
	if r.m.usedBytes != int64(wantBytes) || r.m.memory.usedBytes.Load() != r.m.usedBytes {
		r.t.Fatalf("%d bytes are charged for %d held", r.m.usedBytes, wantBytes)
	}
	slices.Sort(parked)
	if unanswered := slices.Sorted(maps.Keys(r.unanswered)); !slices.Equal(parked, unanswered) {
		r.t.Fatalf("requests %v are unanswered, but %v are parked", unanswered, parked)
	}
	checkMemoryEquals(r, r.replayed())
}

func recountBytes(g *group) int {
	size := groupBytes(g.id) + len(g.classic.protocolType)
	for partition, offset := range g.offsets.entries {
		size += offsetBytes(partition.Topic, offset.metadata)
	}
	for partition, byProducer := range g.pending.entries {
		for _, offset := range byProducer.entries {
			size += pendingOffsetBytes(partition.Topic, offset.metadata)
		}
	}
	for id := range g.classic.pending.entries {
		size += pendingBytes(id)
	}
	for _, mb := range g.classic.members.entries {
		size += mb.sizeBytes() + len(mb.assignment)
	}
	return size
}

func checkClassic(t failer, g *classicGroup) (parked []ticket) {
	joining, unsynced, static := 0, 0, 0
	supporters := map[string]int{}
	for id, mb := range g.members.entries {
		if mb.join != 0 {
			joining++
			parked = append(parked, mb.join)
		}
		if mb.sync != 0 {
			parked = append(parked, mb.sync)
		}
		if mb.owesSync {
			unsynced++
		}
		if mb.InstanceID != nil {
			static++
		}
		for _, protocol := range mb.protocols {
			supporters[protocol.Name]++
		}
		switch {
		case mb.join != 0 && g.state != PreparingRebalance, mb.sync != 0 && g.state != CompletingRebalance:
			t.Fatalf("%s is parked in a group that is %s", id, g.state)
		case mb.join == 0 && mb.sync == 0 && mb.session.position == 0:
			t.Fatalf("%s would never expire", id)
		case !slices.ContainsFunc(mb.protocols, g.allSupport):
			t.Fatalf("%s shares no protocol with the rest", id)
		}
	}
	switch {
	case joining != g.joining || unsynced != g.unsynced || static != g.static.size() || !maps.Equal(supporters, g.supporters.entries):
		t.Fatalf("the counts are off in %+v", g)
	case g.state != PreparingRebalance && (g.state == Empty) != (g.leader == nil), g.state == Empty && g.members.size() > 0:
		t.Fatalf("the group is %s with %d members and leader %v", g.state, g.members.size(), g.leader)
	case (g.state == PreparingRebalance || g.state == CompletingRebalance) && g.deadline.position == 0:
		t.Fatalf("the group could stay %s for ever", g.state)
	}
	return parked
}

func checkMemoryEquals(r *rig, replayed *machine) {
	if replayed.groups.size() != r.m.groups.size() {
		r.t.Fatalf("the log has %d groups and memory has %d", replayed.groups.size(), r.m.groups.size())
	}
	for id, live := range r.m.groups.entries {
		stored := replayed.groups.get(id)
		if !maps.EqualFunc(live.offsets.entries, stored.offsets.entries, sameWhenStored) {
			r.t.Fatalf("the log has offsets %v and memory has %v", stored.offsets.entries, live.offsets.entries)
		}
		if got, want := dumpConsumers(stored.consumer), dumpConsumers(live.consumer); got != want {
			r.t.Fatalf("the log has %s and memory has %s", got, want)
		}
		if stored.pending.size() != live.pending.size() {
			r.t.Fatalf("the log has pending offsets %v and memory has %v", stored.pending.entries, live.pending.entries)
		}
		g := live.classic
		settled := g.state == Stable || (g.state == Empty && g.deadline.position == 0)
		if got, want := stored.classic.record(), g.record(); settled && !bytes.Equal(got.appendValue(nil), want.appendValue(nil)) {
			r.t.Fatalf("the log has %+v and memory has %+v", got.value, want.value)
		}
	}
}

func sameWhenStored(live, stored storedOffset) bool {
	if live.expireMillis != noTimestamp {
		live.topicID = [16]byte{} // that format has none
	}
	return live == stored
}

// randomCommand is mostly what a client would do next, and sometimes not.
func randomCommand(random *rand.Rand, consumers bool) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	rarely := func(choices ...string) string {
		if random.IntN(8) > 0 {
			return ""
		}
		return " " + pick(choices...)
	}
	who := pick("a", "b", "c", "s instance=i", "s2 instance=i", "z instance=j", "y group=h") +
		rarely("id=", "id=", "id=stranger", "generation=-1", "generation=1", "group=h")
	switch roll := random.IntN(140); {
	case roll >= 135:
		return pick("end 1 commit", "end 1 abort", "end 2 commit", "delete-group g", "delete-group h", "delete-offsets g t/0 u/1", "grow t", "wait 200h",
			"set migration upgrade", "set migration bidirectional", "set assignment-interval 1s")
	case roll >= 100 && consumers:
		return "beat " + who + rarely("generation=0", "leave=-1", "leave=-1", "leave=-2") + rarely("owned=", "owned=t/0,t/1", "owned=null") +
			rarely("topics=t,u", "topics=", "regex=.*", "regex=t", "regex=", "assignor=range")
	case roll < 35 && consumers:
		return "join " + who + " topics=" + pick("t", "t,u") + rarely("version=9", "owned=t/0", "protocols=sticky,range", "protocols=sticky")
	case roll < 60 && consumers:
		return "sync " + who + " a=t/0 s=" + pick("t/1,t/2", "t/0")
	case roll < 35:
		return "join " + who + " version=" + pick("3", "3", "9") + rarely("session=1m", "rebalance=0s", "rebalance=10m", "type=connect") +
			rarely("protocols=range:x", "protocols=sticky,range", "protocols=sticky", "protocols=range,range:y,sticky")
	case roll < 60 || roll >= 100:
		return "sync " + who + " a=" + pick("", "p0", "p0p1") + " s=p2" + rarely("protocol=sticky")
	case roll < 66:
		return "heartbeat " + who
	case roll < 70:
		return "leave " + who
	case roll < 80:
		return fmt.Sprintf("commit %s %s=%d u/1=7%s", who, pick("t/0", "t/1", "t/9", "u/1"), random.IntN(100),
			rarely("metadata=300", "metadata=5000", "retention=1h", "producer=1", "producer=1", "producer=2"))
	case roll < 92:
		return "wait " + pick("1s", "4s", "11s", "31s")
	}
	return pick("restart", "disk full", "disk free", "disk free", "delete t", "delete t unnoticed", "create t",
		"set max-size 2", "set max-size 9", "set initial-delay 3s", "set spare-bytes 100", "set spare-bytes 1000000")
}

// history fails with the commands so far, in the form of a scenario.
type history struct {
	t     *testing.T
	seed  uint64
	lines []string
}

func (h *history) Fatalf(format string, args ...any) {
	h.t.Fatalf("seed %d: %s\n%s", h.seed, fmt.Sprintf(format, args...), strings.Join(h.lines, "\n"))
}

func playRandom(t *testing.T, seed uint64) []string {
	h := &history{t: t, seed: seed}
	r := newRig(h)
	do := func(line string) {
		h.lines = append(h.lines, line)
		for _, output := range r.do(line) {
			h.lines = append(h.lines, "  "+output)
		}
		checkInvariants(r)
	}
	random := rand.New(rand.NewPCG(seed, 0))
	for range 200 {
		// A full disk is tried again each second, which makes for a long week.
		if command := randomCommand(random, seed%2 == 1); !r.diskFull || command != "wait 200h" {
			do(command)
		}
	}
	do("disk free")
	do("set spare-bytes 1000000")
	do("wait 1h")
	if len(r.m.timers.heap) > 1 || len(r.unanswered) > 0 {
		h.Fatalf("an hour after the last request, %d are unanswered and %d timers run", len(r.unanswered), len(r.m.timers.heap))
	}
	for id, g := range r.m.groups.entries {
		if !g.isEmpty() {
			h.Fatalf("an hour after the last request, %s is %s", id, g.summary().State)
		}
	}
	do("end 1 commit")
	do("end 2 abort")
	do("wait 200h")
	if r.m.usedBytes != 0 || len(compacted(r.log, len(r.log), true)) > 0 {
		h.Fatalf("after the retention time, %d bytes are held, or the log does not compact to nothing", r.m.usedBytes)
	}
	return h.lines
}

func TestRandomHistoriesKeepMemoryEqualToTheLogAndComeToRest(t *testing.T) {
	assignments := 0
	const seeds = 300
	for seed := range uint64(seeds) {
		assignments += strings.Count(strings.Join(playRandom(t, seed), "\n"), ": assigned")
	}
	if assignments < seeds {
		t.Errorf("only %d assignments were handed out, so the histories seldom reach a stable group", assignments)
	}
}

func TestTheSameEventsHaveTheSameEffects(t *testing.T) {
	for seed := range uint64(30) {
		if !slices.Equal(playRandom(t, seed), playRandom(t, seed)) {
			t.Errorf("seed %d played out in two ways", seed)
		}
	}
}
