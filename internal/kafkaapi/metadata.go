package kafkaapi

// Metadata, versions 0-13. At 0 an empty list asks for all topics; from 1 a null
// list does. From 4 the client says whether to create missing topics, from 8 it
// may ask what it is allowed to do, and from 12 it may name topics by id.
//
// Kafka creates a missing topic in the background and reports it as unknown.
// Penstock waits and reports the new topic, which saves the client a retry.
// Kafka ignores the names in a request that also has ids; Penstock answers both.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// With no authorizer, a client may do everything that applies to a resource.
const (
	sharedOperations = 1<<kmsg.ACLOperationCreate | 1<<kmsg.ACLOperationAlter | 1<<kmsg.ACLOperationDescribe |
		1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs
	topicOperations   = sharedOperations | 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationWrite | 1<<kmsg.ACLOperationDelete
	clusterOperations = sharedOperations | 1<<kmsg.ACLOperationClusterAction | 1<<kmsg.ACLOperationIdempotentWrite
)

func (s *Server) metadata(from *caller, request *kmsg.MetadataRequest) *kmsg.MetadataResponse {
	refs, valid := metadataRefs(request)
	if !valid {
		return refuseMetadata(refs)
	}
	if request.Version < 4 || request.AllowAutoTopicCreation {
		s.autoCreate(from.ctx, refs)
	}

	image := s.broker.Cluster.Image()
	response := kmsg.NewPtrMetadataResponse()
	response.ClusterID, response.ControllerID = &image.ClusterID, image.LiveController(s.broker.Cluster.ControllerID())
	for _, b := range image.Brokers {
		if b.Fenced {
			continue
		}
		listed := kmsg.MetadataResponseBroker{NodeID: b.ID, Host: b.Host, Port: b.Port}
		if b.Rack != "" {
			listed.Rack = &b.Rack
		}
		response.Brokers = append(response.Brokers, listed)
	}
	if request.Topics == nil || request.Version == 0 && len(request.Topics) == 0 {
		for _, t := range image.SortedTopics() {
			response.Topics = append(response.Topics, topicMetadata(image, t, request.Version))
		}
	}
	for _, ref := range refs {
		if t, err := image.Find(ref); err != nil {
			response.Topics = append(response.Topics, missingTopicMetadata(ref, errcode.Of(err)))
		} else {
			response.Topics = append(response.Topics, topicMetadata(image, t, request.Version))
		}
	}

	if request.IncludeClusterAuthorizedOperations {
		response.AuthorizedOperations = clusterOperations
	}
	for i := range response.Topics {
		if t := &response.Topics[i]; request.IncludeTopicAuthorizedOperations && t.Topic != nil {
			t.AuthorizedOperations = topicOperations
		}
	}
	return response
}

// metadataRefs returns each requested topic once, so that repeating a name cannot multiply the answer.
func metadataRefs(request *kmsg.MetadataRequest) (refs []cluster.TopicRef, valid bool) {
	valid = true
	seen := make(map[cluster.TopicRef]bool)
	for _, t := range request.Topics {
		ref := topicRef(t.Topic, t.TopicID)
		hasID := ref.ID != cluster.TopicID{}
		switch {
		case hasID && request.Version >= 12:
			ref = cluster.TopicRef{ID: ref.ID}
		case hasID || !ref.ByName:
			valid = false
		}
		if !seen[ref] {
			seen[ref] = true
			refs = append(refs, ref)
		}
	}
	return refs, valid
}

func topicRef(name *string, id cluster.TopicID) cluster.TopicRef {
	if name == nil {
		return cluster.TopicRef{ID: id}
	}
	return cluster.TopicRef{Name: *name, ByName: true, ID: id}
}

func refuseMetadata(refs []cluster.TopicRef) *kmsg.MetadataResponse {
	response := kmsg.NewPtrMetadataResponse()
	response.ErrorCode = int16(errcode.InvalidRequest)
	for _, ref := range refs {
		t := kmsg.NewMetadataResponseTopic()
		t.Topic, t.TopicID, t.ErrorCode = &ref.Name, ref.ID, response.ErrorCode
		response.Topics = append(response.Topics, t)
	}
	return response
}

func (s *Server) autoCreate(ctx context.Context, refs []cluster.TopicRef) {
	var missing []string
	for _, ref := range refs {
		if ref.ByName && s.broker.Cluster.Image().Topic(ref.Name) == nil {
			missing = append(missing, ref.Name)
		}
	}
	s.broker.AutoCreate(ctx, missing)
}

func topicMetadata(image *cluster.Image, t *cluster.Topic, version int16) kmsg.MetadataResponseTopic {
	described := kmsg.NewMetadataResponseTopic()
	described.Topic, described.TopicID, described.IsInternal = &t.Name, t.ID, cluster.IsInternal(t.Name)
	described.Partitions = make([]kmsg.MetadataResponseTopicPartition, len(t.Partitions))
	for i := range t.Partitions {
		p, listed := &t.Partitions[i], &described.Partitions[i]
		*listed = kmsg.MetadataResponseTopicPartition{
			Partition: int32(i), Leader: image.LiveLeader(p), LeaderEpoch: p.LeaderEpoch,
			Replicas: p.Replicas, ISR: p.ISR, OfflineReplicas: image.Offline(p.Replicas),
		}
		// Clients of version 0 expect to find every replica among the brokers.
		if version == 0 && len(listed.OfflineReplicas) > 0 {
			listed.Replicas, listed.ISR, listed.ErrorCode = image.LiveOnly(p.Replicas), image.LiveOnly(p.ISR), int16(errcode.ReplicaNotAvailable)
		}
		if listed.Leader == cluster.NoLeader {
			listed.ErrorCode = int16(errcode.LeaderNotAvailable)
		}
	}
	return described
}

func missingTopicMetadata(ref cluster.TopicRef, code errcode.Code) kmsg.MetadataResponseTopic {
	described := kmsg.NewMetadataResponseTopic()
	described.TopicID, described.ErrorCode = ref.ID, int16(code)
	if ref.ByName {
		described.Topic, described.IsInternal = &ref.Name, cluster.IsInternal(ref.Name)
		if err := cluster.CheckTopicName(ref.Name); err != nil {
			described.ErrorCode = int16(errcode.Of(err))
		}
	}
	return described
}
