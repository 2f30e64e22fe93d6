package group

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// fleet is a group of clients that follow their protocols faithfully, but
// slowly, over a network that loses answers.
type fleet struct {
	*rig
	history *history
	random  *rand.Rand
	agents  []*agent
	lossy   bool
	started int
}

// agent is one run of a client. owned is what it really consumes.
type agent struct {
	client
	*fleet
	kind     string // consumer, eager or cooperative
	topics   []string
	regex    string
	owned    partitionSet
	keep     partitionSet // all that it may go on owning
	waiting  bool
	next     string // for a classic member: join, sync or heartbeat
	assigned map[string][]byte
}

func (f *fleet) start(kinds ...string) *agent {
	f.started++
	a := &agent{fleet: f, kind: kinds[f.random.IntN(len(kinds))], next: "join"}
	a.client = client{name: fmt.Sprint(a.kind, f.started), hear: a.hearOrLose}
	a.subscribe()
	return a
}

func (a *agent) subscribe() {
	a.topics = [][]string{{"t"}, {"t", "u"}, {"t", "u"}, {"u", "v"}}[a.random.IntN(4)]
	if a.kind == "consumer" {
		a.regex = []string{"", "", "[uv]"}[a.random.IntN(3)]
	}
}

func (a *agent) act() {
	if a.waiting {
		return
	}
	if !a.lossy || a.random.IntN(2) == 0 {
		var revoked partitionSet
		if a.owned, revoked = a.owned.split(a.keep.has); len(revoked) > 0 {
			a.next = "join"
		}
	}
	a.waiting = true
	switch to := a.ticketFor(&a.client); {
	case a.kind == "consumer":
		a.m.consumerHeartbeat(to, &ConsumerHeartbeatRequest{
			Group: "g", Identity: Identity{MemberID: a.name}, MemberEpoch: a.generation, RebalanceTimeoutMillis: 30_000,
			Topics: a.topics, Regex: &a.regex, Owned: append([]PartitionID{}, a.owned...),
		})
	case a.next == "join":
		if a.owned, _ = a.owned.split(a.keep.has); a.kind == "eager" {
			a.owned = nil
		}
		request := newJoin()
		request.Identity, request.RequireMemberID = a.identity, true
		request.Protocols[0].Metadata = encodeSubscription(a.topics, a.rig.name(a.owned))
		a.m.join(to, request)
	case a.next == "sync":
		a.m.sync(to, &SyncRequest{Group: "g", Identity: a.identity, Generation: a.generation, Assignments: a.assigned})
	default:
		a.m.answer(to, nil, a.m.heartbeat(&HeartbeatRequest{"g", a.identity, a.generation}))
	}
}

func (a *agent) hearOrLose(heard answer) {
	if a.waiting = false; a.lossy && a.random.IntN(10) == 0 {
		return
	}
	switch errcode.Of(heard.err) {
	case errcode.None:
		a.succeed(heard.result)
	case errcode.MemberIDRequired:
		a.identity.MemberID = heard.result.(JoinResult).MemberID
	case errcode.UnknownMemberID, errcode.GroupIDNotFound:
		a.identity.MemberID = ""
		fallthrough
	case errcode.FencedMemberEpoch, errcode.IllegalGeneration:
		a.owned, a.keep, a.generation = nil, nil, 0
		fallthrough
	default:
		a.next = "join"
	}
}

func (a *agent) succeed(result any) {
	switch result := result.(type) {
	case ConsumerHeartbeatResult:
		a.identity.MemberID, a.generation, a.keep = result.MemberID, result.MemberEpoch, result.Assignment
		a.owned = newPartitionSet(a.owned, a.keep)
	case JoinResult:
		a.generation, a.next, a.assigned = result.Generation, "sync", a.lead(result.Members)
	case SyncResult:
		partitions, _ := decodeClassicAssignment(result.Assignment)
		a.keep, a.next = newPartitionSet(a.identify(partitions)), "heartbeat"
		a.owned = newPartitionSet(a.owned, a.keep)
	}
}

// lead deals partitions round, and holds back those that another member still owns.
func (a *agent) lead(members []Member) map[string][]byte {
	takers, owners := map[string][]string{}, map[PartitionID]string{}
	for _, member := range members {
		s, _ := decodeSubscription(member.Metadata)
		for _, topic := range s.Topics {
			takers[topic] = append(takers[topic], member.MemberID)
		}
		for _, p := range a.m.ownedPartitions(s) {
			owners[p] = member.MemberID
		}
	}
	dealt := map[string][]TopicPartition{}
	for topic, ids := range takers {
		topicID, partitionCount := a.m.topics(topic)
		for number := range partitionCount {
			if taker, owner := ids[int(number)%len(ids)], owners[PartitionID{topicID, number}]; owner == "" || owner == taker {
				dealt[taker] = append(dealt[taker], TopicPartition{topic, number})
			}
		}
	}
	assignments := map[string][]byte{}
	for id, partitions := range dealt {
		assignments[id] = encodeClassicAssignment(partitions)
	}
	return assignments
}

// owners fails if two members consume a partition. One that has been put out
// of the group and does not know it yet is fenced when it commits.
func (f *fleet) owners() map[PartitionID]*agent {
	owners := map[PartitionID]*agent{}
	g := f.m.groups.get("g")
	for _, a := range f.agents {
		id := a.identity.MemberID
		if g == nil || (g.classic.members.get(id) == nil && (g.consumer == nil || g.consumer.members.get(id) == nil)) {
			continue
		}
		for _, p := range a.owned {
			if owners[p] != nil {
				f.t.Fatalf("%s and %s both consume %v", owners[p].name, a.name, p)
			}
			owners[p] = a
		}
	}
	return owners
}

func (f *fleet) run(what string, event func()) {
	f.output = nil
	event()
	f.drain()
	f.history.lines = append(f.history.lines, what+"\n  "+strings.Join(f.output, "\n  "))
	f.owners()
}

// disturb has something happen other than a client's next request.
func (f *fleet) disturb(kinds []string) {
	i := f.random.IntN(len(f.agents))
	switch a := f.agents[i]; f.random.IntN(8) {
	case 0, 1, 2:
		f.agents[i] = f.start(kinds...)
		if f.random.IntN(4) > 0 { // or else it has crashed
			f.run(a.name+" leaves", func() { f.m.leave(f.ticketFor(&client{}), "g", []Identity{a.identity}) })
		}
	case 3:
		if a.kind == "consumer" {
			a.subscribe()
		}
	case 4:
		f.run("compact and restart", func() {
			f.log = compacted(f.log, f.random.IntN(len(f.log)+1), f.random.IntN(2) == 0)
			checkMemoryEquals(f.rig, f.replayed())
			f.restart()
		})
		for _, a := range f.agents {
			a.waiting = false
		}
	default:
		lines := []string{"wait 1s", "wait 1s", "wait 8s", "disk full", "disk free", "disk free", "grow u", "create v", "delete v"}
		line := lines[f.random.IntN(len(lines))]
		if line != "create v" || f.created == 2 { // a classic leader could not tell two of one name apart
			f.run(line, func() { f.do(line) })
		}
	}
}

// settle lets the clients work undisturbed, and then wants every subscribed partition consumed.
func (f *fleet) settle() {
	f.lossy, f.diskFull = false, false
	for round := range 100 {
		for _, a := range f.agents {
			if round == 0 {
				a.next = "join" // as it would on noticing that topics have changed
			}
			f.run(a.name, a.act)
		}
		f.run("wait 1s", func() { f.wait(time.Second) })
	}
	owners := f.owners()
	for _, topic := range f.m.topicNames() {
		reads := func(a *agent) bool { return slices.Contains(a.topics, topic) || strings.Contains(a.regex, topic) }
		id, partitionCount := f.m.topics(topic)
		for number := range partitionCount {
			if owner := owners[PartitionID{id, number}]; (owner != nil) != slices.ContainsFunc(f.agents, reads) || (owner != nil && !reads(owner)) {
				f.t.Fatalf("%s/%d ends up with %v", topic, number, owner)
			}
		}
	}
	if state := f.m.groups.get("g").summary().State; state != Stable {
		f.t.Fatalf("the group ends up %s", state)
	}
	checkInvariants(f.rig)
}

func TestNoPartitionHasTwoOwnersAndEveryGroupSettles(t *testing.T) {
	var conversions int
	const seeds = 150
	for seed := range uint64(seeds) {
		h := &history{t: t, seed: seed}
		f := &fleet{rig: newRig(h), history: h, random: rand.New(rand.NewPCG(seed, 1)), lossy: true}
		f.do("set assignment-interval " + []string{"0s", "1s"}[seed%2])
		f.do("set migration " + []string{"bidirectional", "bidirectional", "bidirectional", "upgrade"}[f.random.IntN(4)])
		kinds := [][]string{{"consumer"}, {"consumer", "eager", "eager"}, {"consumer", "cooperative", "cooperative"}}[seed%3]
		for range 2 + f.random.IntN(3) {
			f.agents = append(f.agents, f.start(kinds...))
		}
		for range 400 {
			if a := f.agents[f.random.IntN(len(f.agents))]; f.random.IntN(8) > 0 {
				f.run(a.name, a.act)
			} else {
				f.disturb(kinds)
			}
		}
		f.settle()
		conversions += strings.Count(strings.Join(h.lines, ""), "remove consumer group")
	}
	if conversions < seeds/3 {
		t.Errorf("only %d groups went back to the classic protocol", conversions)
	}
}
