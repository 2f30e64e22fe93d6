package kafkaapi

// ListOffsets, versions 1-11. Leader epochs come in 4, and later versions each
// add a special timestamp. There is no tiered storage, so the whole log is local.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/partition"
	"github.com/penstock-broker/penstock/segment"
)

const (
	earliestLocal         = -4
	latestTiered          = -5
	earliestPendingUpload = -6
)

const offsetNotAvailableVersion = 5

// specialTimestampSince is the version that brought each special timestamp.
var specialTimestampSince = map[int64]int16{
	partition.Latest: 1, partition.Earliest: 1, partition.MaxTimestamp: 7,
	earliestLocal: 8, latestTiered: 9, earliestPendingUpload: 11,
}

var noOffset = segment.Found{Offset: -1, TimestampMillis: -1, LeaderEpoch: -1}

type topicPartition struct {
	topic string
	index int32
}

func (s *Server) listOffsets(from *caller, request *kmsg.ListOffsetsRequest) *kmsg.ListOffsetsResponse {
	mentions := map[topicPartition]int{}
	for _, topic := range request.Topics {
		for _, asked := range topic.Partitions {
			mentions[topicPartition{topic.Topic, asked.Partition}]++
		}
	}

	response := kmsg.NewPtrListOffsetsResponse()
	for _, topic := range request.Topics {
		answer, denial := kmsg.ListOffsetsResponseTopic{Topic: topic.Topic}, from.Need(auth.Describe, auth.Topic(topic.Topic))
		for _, asked := range topic.Partitions {
			found, code, key := noOffset, errcode.InvalidRequest, topicPartition{topic.Topic, asked.Partition}
			switch {
			case mentions[key] == 0:
				continue // a repeated partition is refused once
			case denial != nil:
				code = errcode.Of(denial)
			case mentions[key] == 1:
				found, code = s.findOffset(request, topic.Topic, &asked)
			}
			delete(mentions, key)
			answer.Partitions = append(answer.Partitions, kmsg.ListOffsetsResponseTopicPartition{
				Partition: asked.Partition, ErrorCode: int16(code),
				Offset: found.Offset, Timestamp: found.TimestampMillis, LeaderEpoch: found.LeaderEpoch,
			})
		}
		if len(answer.Partitions) > 0 {
			response.Topics = append(response.Topics, answer)
		}
	}
	return response
}

func (s *Server) findOffset(request *kmsg.ListOffsetsRequest, topic string, asked *kmsg.ListOffsetsRequestTopicPartition) (segment.Found, errcode.Code) {
	if request.IsolationLevel != 0 && request.IsolationLevel != readCommittedLevel {
		return noOffset, errcode.InvalidRequest
	}
	timestamp := asked.Timestamp
	if since, known := specialTimestampSince[timestamp]; timestamp < 0 && (!known || request.Version < since) {
		return noOffset, errcode.UnsupportedVersion
	}
	p, err := s.broker.Leader(topic, asked.Partition, asked.CurrentLeaderEpoch)
	if err != nil || timestamp == latestTiered || timestamp == earliestPendingUpload {
		return noOffset, errcode.Of(err)
	}
	if timestamp == earliestLocal {
		timestamp = partition.Earliest
	}
	find := p.FindOffset
	if request.IsolationLevel == readCommittedLevel {
		find = p.FindStableOffset
	}
	switch found, err := find(timestamp); {
	case err == nil:
		return found, errcode.None
	case errcode.Of(err) == errcode.OffsetNotAvailable && request.Version < offsetNotAvailableVersion:
		return noOffset, errcode.LeaderNotAvailable
	default:
		return noOffset, errcode.Of(err)
	}
}
