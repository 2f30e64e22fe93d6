package group

import (
	"crypto/sha256"
	"encoding/binary"
	"log/slog"
	"maps"
	"slices"
	"strconv"
)

// hashOf digests a list of strings. Sums of these stand for sets.
func hashOf(parts ...string) int64 {
	var joined []byte
	for _, part := range parts {
		joined = append(binary.AppendUvarint(joined, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(joined)
	return int64(binary.BigEndian.Uint64(sum[:]))
}

// hashInputs digests all that an assignment depends on. The epoch rises when
// this changes, so no change is missed however the broker stopped, nor one made
// to a topic while no broker led the group. A static member counts by its
// instance id, which lets it come back without a rebalance.
func (g *consumerGroup) hashInputs() (sum int64) {
	addTopic := func(name string) {
		if id, partitionCount := g.m.topics(name); partitionCount > 0 {
			sum += hashOf("topic", string(id[:]), strconv.Itoa(int(partitionCount)))
		}
	}
	for name := range g.subscribers.entries {
		addTopic(name)
	}
	for _, p := range g.patterns.entries {
		if p.subscribers > 0 {
			for _, name := range p.topics() {
				addTopic(name)
			}
		}
	}
	for _, mb := range g.members.entries {
		kind, name, regex := "member", mb.id, ""
		if mb.instanceID != nil {
			kind, name = "instance", *mb.instanceID
		}
		if p := g.patterns.get(mb.regex); p != nil && p.matches != nil {
			regex = mb.regex
		}
		if len(mb.topics) > 0 || regex != "" {
			sum += hashOf(kind, name, strconv.FormatInt(mb.topicsHash, 16), regex)
		}
	}
	if assignor := g.electAssignor(); assignor != g.m.settings.Consumer.Assignors[0] {
		sum += hashOf("assignor", assignor)
	}
	return sum
}

// advanceEpoch begins a new epoch if the assignment's inputs have changed.
func (g *consumerGroup) advanceEpoch(done func(error)) { g.rehash(g.epoch+1, done) }

// rehash stores a changed hash under the given epoch, and removes the patterns that nobody uses.
func (g *consumerGroup) rehash(epoch int32, done func(error)) {
	if g.checkedAt == g.m.topicsVersion+1 {
		done(nil)
		return
	}
	var records []record
	for _, regex := range slices.Sorted(maps.Keys(g.patterns.entries)) {
		if g.patterns.get(regex).subscribers == 0 {
			records = append(records, g.record(patternKeyType, regex, nil))
		}
	}
	if hash := g.hashInputs(); hash != g.hash {
		records = append(records, g.record(epochKeyType, "", &epochValue{epoch, hash}))
	}
	g.m.storeInBatches(records, func(err error) {
		if err == nil {
			g.checkedAt = g.m.topicsVersion + 1
		}
		done(err)
	})
}

// electAssignor returns the assignor that most members ask for. The order of
// group.consumer.assignors settles a tie.
func (g *consumerGroup) electAssignor() string {
	votes := map[string]int{}
	for _, mb := range g.members.entries {
		votes[orEmpty(mb.assignor)]++
	}
	return slices.MaxFunc(g.m.settings.Consumer.Assignors, func(a, b string) int { return votes[a] - votes[b] })
}

// assign gives each member its target for the group's epoch. With no memory
// for that, a newcomer is refused and the others keep the targets they have.
func (g *consumerGroup) assign(forNewcomer bool, done func(error)) {
	if g.assignment.epoch >= g.epoch || g.assignedTooRecently() {
		done(nil)
		return
	}
	members := g.sortedMembers()
	problem := g.problem(members)
	growth := problem.partitionCount()
	for _, mb := range members {
		growth -= len(mb.target)
	}
	if err := g.m.admit(g.id, growth*assignedPartitionBytes); err != nil {
		if !forNewcomer {
			err = nil
		}
		done(err)
		return
	}
	assignor := g.electAssignor()
	var records []record
	for i, partitions := range assignors[assignor](problem) {
		if target := newPartitionSet(partitions); !slices.Equal(target, members[i].target) {
			records = append(records, g.record(targetKeyType, members[i].id, &target))
		}
	}
	// The epoch comes last, so targets that are only partly stored are worked out again.
	records = append(records, g.record(assignmentKeyType, "", &assignmentValue{g.epoch, g.m.now.UnixMilli()}))
	g.m.storeInBatches(records, func(err error) {
		if err == nil {
			g.m.notify(slog.LevelInfo, "group has a new assignment", "group", g.id, "epoch", g.epoch, "members", len(members), "assignor", assignor)
		}
		done(err)
	})
}

// assignedTooRecently spaces assignments out, so that a fleet that starts
// together costs a few of them and not one a member. The first to join does not wait.
func (g *consumerGroup) assignedTooRecently() bool {
	if g.members.size() == 1 && g.sortedMembers()[0].epoch == joinEpoch {
		return false
	}
	elapsedMillis := g.m.now.UnixMilli() - g.assignment.millis
	return elapsedMillis >= 0 && elapsedMillis < g.m.groupSettings(g.id).AssignmentInterval.Milliseconds()
}

// problem puts the group to an assignor.
func (g *consumerGroup) problem(members []*consumer) *problem {
	type subscription struct {
		topicsHash int64
		regex      string
	}
	p := &problem{members: make([]assignee, len(members))}
	audiences, topics := map[subscription]int{}, map[string]*assignedTopic{}
	enrol := func(member int, key subscription, names []string) {
		audience, known := audiences[key]
		if !known {
			audience, audiences[key] = len(p.audiences), len(p.audiences)
			p.audiences = append(p.audiences, nil)
			for _, name := range names {
				if topics[name] == nil {
					topics[name] = new(assignedTopic)
					topics[name].id, topics[name].partitionCount = g.m.topics(name)
				}
				topics[name].audiences = append(topics[name].audiences, audience)
			}
		}
		p.audiences[audience] = append(p.audiences[audience], member)
		p.members[member].audiences = append(p.members[member].audiences, audience)
	}
	for i, mb := range members {
		p.members[i] = assignee{instanceID: mb.instanceID, previous: mb.target}
		enrol(i, subscription{topicsHash: mb.topicsHash}, mb.topics)
		if mb.regex != "" {
			enrol(i, subscription{regex: mb.regex}, g.patterns.get(mb.regex).topics())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(topics)) {
		if topics[name].partitionCount > 0 {
			p.topics = append(p.topics, topics[name])
		}
	}
	return p
}
