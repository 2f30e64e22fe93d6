package kafkaapi

// DescribeQuorum, versions 0-2. From 1 each member has the times of its last
// contact, and from 2 a directory id and, for a voter, an address.
//
// Offsets are indexes of the raft log, and the epoch is its term.

import (
	"net"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// metadataTopic is the name that clients know the raft log by.
const metadataTopic = "__cluster_metadata"

var errNotTheMetadataLog = errcode.New(errcode.UnknownTopicOrPartition, "ask for partition 0 of %s and nothing else", metadataTopic)

func (s *Server) describeQuorum(from *caller, request *kmsg.DescribeQuorumRequest) *kmsg.DescribeQuorumResponse {
	if denial := from.Need(auth.Describe, auth.Cluster); denial != nil {
		return &kmsg.DescribeQuorumResponse{ErrorCode: int16(errcode.Of(denial)), ErrorMessage: errcode.MessageOf(denial)}
	}
	if t := request.Topics; len(t) != 1 || t[0].Topic != metadataTopic || len(t[0].Partitions) != 1 || t[0].Partitions[0].Partition != 0 {
		return refuseDescribeQuorum(request)
	}
	ctx, cancel := from.within(controllerTimeoutMillis)
	defer cancel()
	response := kmsg.NewPtrDescribeQuorumResponse()
	quorum, err := s.broker.Cluster.DescribeQuorum(ctx)
	if err != nil {
		response.ErrorCode, response.ErrorMessage = int16(errcode.Of(err)), errcode.MessageOf(err)
		return response
	}
	response.Topics = []kmsg.DescribeQuorumResponseTopic{{Topic: metadataTopic, Partitions: []kmsg.DescribeQuorumResponseTopicPartition{{
		LeaderID: quorum.Leader, LeaderEpoch: quorum.Epoch, HighWatermark: quorum.HighWatermark,
		CurrentVoters: memberStates(quorum.Voters), Observers: memberStates(quorum.Observers),
	}}}}
	for _, voter := range quorum.Voters {
		node := kmsg.DescribeQuorumResponseNode{NodeID: voter.ID}
		// A lone broker has no cluster port.
		host, portText, _ := net.SplitHostPort(voter.Address)
		if port, err := strconv.ParseUint(portText, 10, 16); err == nil {
			node.Listeners = []kmsg.DescribeQuorumResponseNodeListener{{Name: "CLUSTER", Host: host, Port: uint16(port)}}
		}
		response.Nodes = append(response.Nodes, node)
	}
	return response
}

func memberStates(members []cluster.QuorumMember) (states []kmsg.DescribeQuorumResponseTopicPartitionReplicaState) {
	for _, m := range members {
		states = append(states, kmsg.DescribeQuorumResponseTopicPartitionReplicaState{
			ReplicaID: m.ID, ReplicaDirectoryID: m.DirectoryID, LogEndOffset: m.LogEndOffset,
			LastFetchTimestamp: millisOrUnknown(m.LastFetch), LastCaughtUpTimestamp: millisOrUnknown(m.LastCaughtUp),
		})
	}
	return states
}

func millisOrUnknown(t time.Time) int64 {
	if t.IsZero() {
		return -1
	}
	return t.UnixMilli()
}

func refuseDescribeQuorum(request *kmsg.DescribeQuorumRequest) *kmsg.DescribeQuorumResponse {
	response := kmsg.NewPtrDescribeQuorumResponse()
	for _, t := range request.Topics {
		refused := kmsg.DescribeQuorumResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			refused.Partitions = append(refused.Partitions, kmsg.DescribeQuorumResponseTopicPartition{
				Partition: p.Partition, ErrorCode: int16(errcode.Of(errNotTheMetadataLog)), ErrorMessage: errcode.MessageOf(errNotTheMetadataLog),
			})
		}
		response.Topics = append(response.Topics, refused)
	}
	return response
}
