package group

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/errcode"
)

func commaList(text string) []string {
	return append([]string{}, strings.FieldsFunc(text, func(r rune) bool { return r == ',' })...)
}

// partitionList parses text such as t/0,t/1.
func (c *command) partitionList(text string) []TopicPartition {
	return (&command{t: c.t, verb: c.verb, words: commaList(text)}).partitions()
}

// beat sends what a prompt client would: it joins if it is in no epoch, and
// owns what it was last told to.
func (r *rig) beat(to ticket, c *command, from *client, who Identity, epoch int32) {
	request := &ConsumerHeartbeatRequest{
		Group: c.group(), Identity: Identity{cmp.Or(who.MemberID, c.subject), who.InstanceID}, MemberEpoch: max(epoch, 0),
		ClientID: c.subject, RebalanceTimeoutMillis: unchangedTimeout, Regex: c.optional("regex"), Assignor: c.optional("assignor"),
		Owned: append([]PartitionID{}, from.assigned...),
	}
	if text := c.optional("leave"); text != nil {
		request.MemberEpoch = int32(c.number(*text))
	}
	if request.MemberEpoch == joinEpoch {
		request.RebalanceTimeoutMillis, request.Topics, request.Owned = 30_000, []string{"t"}, []PartitionID{}
	}
	if topics := c.optional("topics"); topics != nil {
		request.Topics = commaList(*topics)
	}
	if owned := c.optional("owned"); owned != nil && *owned == "null" {
		request.Owned = nil
	} else if owned != nil {
		request.Owned = r.identify(c.partitionList(*owned))
	}
	if err := request.check(&r.m.settings.Consumer); err != nil {
		r.m.answer(to, nil, err)
		return
	}
	r.m.consumerHeartbeat(to, request)
}

func (r *rig) identify(partitions []TopicPartition) []PartitionID {
	ids := []PartitionID{}
	for _, p := range partitions {
		ids = append(ids, PartitionID{r.topicIDs[p.Topic], p.Partition})
	}
	return ids
}

func (r *rig) name(ids []PartitionID) (partitions []TopicPartition) {
	for _, id := range ids {
		partitions = append(partitions, TopicPartition{r.topicNames[id.TopicID], id.Partition})
	}
	return partitions
}

func (r *rig) heard(c *client, result ConsumerHeartbeatResult, err error) string {
	if code := errcode.Of(err); code == errcode.UnknownMemberID || code == errcode.FencedMemberEpoch {
		c.generation, c.assigned = NoGeneration, nil
	}
	if err != nil {
		return showError(err)
	}
	c.identity.MemberID, c.generation = result.MemberID, result.MemberEpoch
	if !result.HasAssignment {
		return fmt.Sprint("epoch ", result.MemberEpoch)
	}
	c.assigned = result.Assignment
	return fmt.Sprintf("epoch %d with %s", result.MemberEpoch, r.showPartitions(c.assigned))
}

func (r *rig) showPartitions(ids []PartitionID) string {
	return cmp.Or(showNamed(r.name(ids)), "nothing")
}

func showNamed(partitions []TopicPartition) string {
	text := showEach(partitions, func(p TopicPartition) string { return fmt.Sprint(p.Topic, "/", p.Partition) })
	return strings.ReplaceAll(text, " ", ",")
}

func (r *rig) showConsumer(m ConsumerMember) string {
	return fmt.Sprintf("%s@%d=%s", m.MemberID, m.Epoch, r.showPartitions(m.Assignment))
}

func (r *rig) showConsumerRecord(part *consumerRecord) string {
	switch value := part.value.(type) {
	case *epochValue:
		return fmt.Sprint("epoch ", value.epoch)
	case *assignmentValue:
		return fmt.Sprint("assignment ", value.epoch)
	case *matchesValue:
		return fmt.Sprintf("%s matches %v", part.subject, value.topics)
	case *consumerProfile:
		return strings.TrimSpace(fmt.Sprintf("%s subscribes to %v %s", part.subject, value.topics, value.regex))
	case *partitionSet:
		return fmt.Sprintf("%s is to have %s", part.subject, r.showPartitions(*value))
	case *holding:
		text := fmt.Sprintf("%s has %s in epoch %d", part.subject, r.showPartitions(value.assigned.partitionSet), value.epoch)
		return text + map[progress]string{unrevoked: " and revokes " + r.showPartitions(value.revoking.partitionSet), unreleased: " and waits"}[value.progress]
	}
	return strings.TrimSpace("remove " + map[int16]string{
		epochKeyType: "consumer group", assignmentKeyType: "assignment", patternKeyType: "matches of",
		profileKeyType: "member", targetKeyType: "target of", holdingKeyType: "partitions of",
	}[part.keyType] + " " + part.subject)
}

func encodeSubscription(topics []string, owned []TopicPartition) []byte {
	s := subscription{Version: 1, Topics: topics}
	for _, p := range owned {
		s.OwnedPartitions = append(s.OwnedPartitions, kmsg.ConsumerMemberMetadataOwnedPartition{Topic: p.Topic, Partitions: []int32{p.Partition}})
	}
	return s.AppendTo(nil)
}

func encodeClassicAssignment(partitions []TopicPartition) []byte {
	var assignment kmsg.ConsumerMemberAssignment
	for _, p := range partitions {
		assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: p.Topic, Partitions: []int32{p.Partition}})
	}
	return assignment.AppendTo(nil)
}

func decodeClassicAssignment(encoded []byte) (partitions []TopicPartition, ok bool) {
	var assignment kmsg.ConsumerMemberAssignment
	err := assignment.ReadFrom(encoded)
	for _, topic := range assignment.Topics {
		for _, number := range topic.Partitions {
			partitions = append(partitions, TopicPartition{topic.Topic, number})
		}
	}
	return partitions, err == nil
}

func showAssignment(encoded []byte) string {
	if partitions, ok := decodeClassicAssignment(encoded); ok {
		return showNamed(partitions)
	}
	return string(encoded)
}

// compacted cleans the first entries of a log as the cleaner would: it keeps the
// last of each key, aborted records aside. The transactions there have all ended.
func compacted(log []logEntry, cleaned int, dropTombstones bool) []logEntry {
	var kept []logEntry
	seen, committed := map[string]bool{}, map[int64]bool{}
	for _, entry := range slices.Backward(log[:cleaned]) {
		switch {
		case entry.key == nil:
			committed[entry.producerID] = entry.commit
		case seen[string(entry.key)] || (entry.producerID != noProducerID && !committed[entry.producerID]):
		default:
			if seen[string(entry.key)] = true; entry.value != nil || !dropTombstones {
				kept = append(kept, logEntry{key: entry.key, value: entry.value, producerID: noProducerID})
			}
		}
	}
	slices.Reverse(kept)
	return append(kept, log[cleaned:]...)
}

// dumpConsumers shows all that is stored of a consumer group.
func dumpConsumers(g *consumerGroup) string {
	if g == nil {
		return "no consumer group"
	}
	dump := fmt.Sprint(g.epochValue, g.assignment, g.classicSize, slices.Sorted(maps.Keys(g.static.entries)))
	for _, mb := range g.sortedMembers() {
		dump += fmt.Sprintf(" %s %q %v %v", mb.id, mb.consumerProfile.appendTo(nil), mb.holding, mb.target)
	}
	for _, regex := range slices.Sorted(maps.Keys(g.patterns.entries)) {
		dump += fmt.Sprint(" ", regex, g.patterns.get(regex).matches)
	}
	return dump
}

// checkConsumers holds a group's tallies against its members, and returns the bytes that it should be charged.
func checkConsumers(t failer, g *consumerGroup) int {
	size := consumerGroupOverheadBytes
	holders, subscribers := map[PartitionID]int32{}, map[string]int{}
	for id, mb := range g.members.entries {
		size += mb.sizeBytes()
		for _, p := range mb.held() {
			holders[p]++
		}
		for _, topic := range mb.topics {
			subscribers[topic]++
		}
		switch {
		case !mb.session.isSet():
			t.Fatalf("%s would never expire", id)
		case mb.classic == nil && mb.progress == unrevoked && !mb.deadline.isSet():
			t.Fatalf("%s could put its revocation off for ever", id)
		case mb.classic != nil && !slices.ContainsFunc(mb.classic.protocols, g.allClassicSupport):
			t.Fatalf("%s shares no protocol with the rest", id)
		case mb.instanceID != nil && g.static.get(*mb.instanceID) != mb:
			t.Fatalf("%s shares its instance id", id)
		}
	}
	for _, p := range g.patterns.entries {
		size += p.sizeBytes()
	}
	if !maps.Equal(holders, g.holders.entries) || !maps.Equal(subscribers, g.subscribers.entries) || g.assignment.epoch > g.epoch {
		t.Fatalf("the counts are off in %+v", g)
	}
	return size
}
