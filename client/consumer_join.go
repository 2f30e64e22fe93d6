package client

import (
	"context"
	"slices"

	"github.com/penstock-broker/penstock/client/internal/assign"
	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// plan is what the leader's assignment rests on.
type plan struct {
	topics          []string
	partitionCounts map[string]int32 // of the topics that exist
}

// join makes one attempt to get into the group's next generation, and returns the member's partitions in it.
func (m *member) join(ctx context.Context) ([]TopicPartition, error) {
	m.setJoining(true)
	defer m.setJoining(false)
	// Both answers wait for the slowest member.
	timeout := m.MaxPollInterval + m.client.config.RequestTimeout

	request := m.joinRequest()
	joined := native.Joined{Generation: noGeneration}
	for joined.Generation == noGeneration {
		if err := m.coordinator.callWithin(ctx, timeout, native.OpJoinGroup, &request, &joined); err != nil {
			return nil, err
		}
		request.MemberID, request.Generation = joined.MemberID, joined.Generation
		m.mu.Lock()
		m.Membership = request.Membership
		m.mu.Unlock()
	}

	sync := native.Sync{Membership: request.Membership}
	if m.plan = nil; joined.LeaderID == joined.MemberID {
		var err error
		if sync.Assignments, err = m.lead(ctx, &joined); err != nil {
			return nil, err
		}
	}
	var synced native.Synced
	if err := m.coordinator.callWithin(ctx, timeout, native.OpSyncGroup, &sync, &synced); err != nil {
		return nil, err
	}
	m.ownedGeneration = joined.Generation
	return decodeAssignment(synced.Assignment)
}

// finishJoin answers a commit that was refused because the group went on with a join that Close
// had cut short. The partitions are still the member's, and it may commit once it has caught up.
func (m *member) finishJoin(ctx context.Context, refusal error) error {
	m.finishing.Lock()
	defer m.finishing.Unlock()
	if code := codeOf(refusal); !m.joinCutShort || code != errcode.IllegalGeneration && code != errcode.RebalanceInProgress {
		return refusal
	}
	if _, err := m.join(ctx); err != nil && codeOf(err) != errcode.RebalanceInProgress {
		return err
	}
	return transientError{refusal}
}

func (m *member) setJoining(joining bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.joining = joining
}

func (m *member) joinRequest() native.Join {
	subscription := assign.Subscription{Topics: m.Topics, Generation: m.ownedGeneration}
	for _, tp := range m.assignment() {
		subscription.Owned = append(subscription.Owned, assign.Partition(tp))
	}
	request := native.Join{
		Membership: m.Membership, ProtocolType: assign.ProtocolType,
		SessionTimeoutMillis: millis(m.SessionTimeout), RebalanceTimeoutMillis: millis(m.MaxPollInterval),
	}
	for _, assignor := range m.Assignors {
		request.Protocols = append(request.Protocols, native.NamedBytes{Name: string(assignor), Bytes: subscription.Encode(string(assignor))})
	}
	return request
}

// lead shares out the partitions, and notes in m.plan what to watch for changes.
func (m *member) lead(ctx context.Context, joined *native.Joined) ([]native.NamedBytes, error) {
	if !assign.Known(joined.Protocol) {
		return nil, protocolErrorf("the group chose the assignor %q, which this member did not offer", joined.Protocol)
	}
	var members []assign.Member
	var topics []string
	for _, other := range joined.Members {
		subscription, err := assign.DecodeSubscription(other.Metadata)
		if err != nil {
			m.client.log.Warn("a member of the group gets no partitions", "member", other.MemberID, "error", err)
		}
		members = append(members, assign.Member{ID: other.MemberID, InstanceID: other.InstanceID, Subscription: subscription})
		topics = append(topics, subscription.Topics...)
	}
	slices.Sort(topics)
	topics = slices.Compact(topics)
	counts, err := m.countPartitions(ctx, topics)
	if err != nil {
		return nil, err
	}
	if m.plan = (&plan{topics, counts}); joined.SkipAssignment {
		return nil, nil
	}
	var assignments []native.NamedBytes
	for id, partitions := range assign.Assign(joined.Protocol, members, counts) {
		assignments = append(assignments, native.NamedBytes{Name: id, Bytes: assign.EncodeAssignment(partitions)})
	}
	return assignments, nil
}

func (m *member) countPartitions(ctx context.Context, names []string) (map[string]int32, error) {
	topics, err := existingTopics(ctx, m.client.metadata, names)
	counts := map[string]int32{}
	for name, topic := range topics {
		counts[name] = int32(len(topic.Partitions))
	}
	return counts, err
}
