package kafkaapi

// Metadata, versions 0-13. At 0 an empty list asks for all topics; from 1 a null
// list does. From 4 the client says whether to create missing topics, from 8 it
// may ask what it is allowed to do, and from 12 it may name topics by id.
//
// Kafka creates a missing topic in the background and reports it as unknown.
// Penstock waits and reports the new topic, which saves the client a retry.
// Kafka ignores the names in a request that also has ids; Penstock answers both.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
)

const listenerNotFoundVersion = 6

func (s *Server) metadata(from *caller, request *kmsg.MetadataRequest) *kmsg.MetadataResponse {
	refs, valid := metadataRefs(request)
	if !valid {
		return refuseMetadata(refs)
	}

	image, found := from.FindTopics(from.ctx, refs, request.Version < 4 || request.AllowAutoTopicCreation, from.mutations.Gauges)
	listener := from.Entrance.Listener
	response := kmsg.NewPtrMetadataResponse()
	response.ClusterID, response.ControllerID = &image.ClusterID, image.LiveController(s.broker.Cluster.ControllerID())
	for _, b := range image.Brokers {
		at, listens := b.KafkaEndpoint(listener)
		if b.Fenced || !listens {
			continue
		}
		listed := kmsg.MetadataResponseBroker{NodeID: b.ID, Host: at.Host, Port: at.Port}
		if b.Rack != "" {
			listed.Rack = &b.Rack
		}
		response.Brokers = append(response.Brokers, listed)
	}
	if request.Topics == nil || request.Version == 0 && len(request.Topics) == 0 {
		for _, t := range from.VisibleTopics(image) {
			found = append(found, cluster.Result{Topic: t})
		}
	}
	for _, r := range found {
		described := missingTopicMetadata(r.Ref, errcode.Of(r.Err))
		if r.Err == nil {
			described = topicMetadata(image, r.Topic, request.Version, listener)
		}
		if request.IncludeTopicAuthorizedOperations && described.Topic != nil && errcode.Of(r.Err) != errcode.TopicAuthorizationFailed {
			described.AuthorizedOperations = from.Operations(auth.Topic(*described.Topic))
		}
		response.Topics = append(response.Topics, described)
	}
	if request.IncludeClusterAuthorizedOperations {
		response.AuthorizedOperations = clusterOperations(from)
	}
	return response
}

func clusterOperations(from *caller) int32 {
	if !from.May(auth.Describe, auth.Cluster) {
		return 0
	}
	return from.Operations(auth.Cluster)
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

func topicMetadata(image *cluster.Image, t *cluster.Topic, version int16, listener string) kmsg.MetadataResponseTopic {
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
		} else if _, listens := image.Broker(listed.Leader).KafkaEndpoint(listener); !listens {
			listed.Leader, listed.ErrorCode = cluster.NoLeader, int16(errcode.ListenerNotFound)
			if version < listenerNotFoundVersion {
				listed.ErrorCode = int16(errcode.LeaderNotAvailable)
			}
		}
	}
	return described
}

func missingTopicMetadata(ref cluster.TopicRef, code errcode.Code) kmsg.MetadataResponseTopic {
	described := kmsg.NewMetadataResponseTopic()
	described.TopicID, described.ErrorCode = ref.ID, int16(code)
	if ref.ByName {
		described.Topic, described.IsInternal = &ref.Name, cluster.IsInternal(ref.Name) && code != errcode.TopicAuthorizationFailed
	}
	return described
}
