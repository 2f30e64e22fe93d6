package kafkaapi

// DescribeTopicPartitions, version 0, lists topics in order of name, a page of
// partitions at a time. An empty list asks for all of them. It creates no topic.

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func (s *Server) describeTopicPartitions(from *caller, request *kmsg.DescribeTopicPartitionsRequest) *kmsg.DescribeTopicPartitionsResponse {
	image := s.broker.Cluster.Image()
	response := kmsg.NewPtrDescribeTopicPartitionsResponse()
	names, first, valid := pageStart(from, image, request)
	if !valid {
		for _, t := range request.Topics {
			refused := kmsg.NewDescribeTopicPartitionsResponseTopic()
			refused.Topic, refused.ErrorCode = &t.Topic, int16(errcode.InvalidRequest)
			response.Topics = append(response.Topics, refused)
		}
		return response
	}

	var denied []kmsg.DescribeTopicPartitionsResponseTopic
	names = slices.DeleteFunc(names, func(name string) bool {
		denial := from.Need(auth.Describe, auth.Topic(name))
		if denial != nil {
			refused := kmsg.NewDescribeTopicPartitionsResponseTopic()
			refused.Topic, refused.ErrorCode = &name, int16(errcode.Of(denial))
			if denied = append(denied, refused); request.Cursor != nil && request.Cursor.Topic == name {
				first = 0
			}
		}
		return denial != nil
	})
	room := max(1, min(int(request.ResponsePartitionLimit), image.Settings.MaxDescribedPartitions))
	for _, name := range names {
		if room == 0 {
			response.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name}
			break
		}
		described := kmsg.DescribeTopicPartitionsResponseTopic{Topic: &name, IsInternal: cluster.IsInternal(name), AuthorizedOperations: from.Operations(auth.Topic(name))}
		t := image.Topic(name)
		if t == nil {
			described.ErrorCode = int16(cmp.Or(errcode.Of(cluster.CheckTopicName(name)), errcode.UnknownTopicOrPartition))
			response.Topics, first = append(response.Topics, described), 0
			continue
		}
		end := min(first+room, len(t.Partitions))
		described.TopicID, described.Partitions = t.ID, describePartitions(image, t, first, end)
		response.Topics = append(response.Topics, described)
		if end < len(t.Partitions) {
			response.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: int32(end)}
			break
		}
		room, first = room-len(described.Partitions), 0
	}
	response.Topics = append(response.Topics, denied...)
	return response
}

// pageStart returns the names from the cursor on, and the partition to begin with in the first of them.
func pageStart(from *caller, image *cluster.Image, request *kmsg.DescribeTopicPartitionsRequest) (names []string, first int, valid bool) {
	for _, t := range request.Topics {
		names = append(names, t.Topic)
	}
	if len(names) == 0 {
		for _, t := range from.VisibleTopics(image) {
			names = append(names, t.Name)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	cursor := request.Cursor
	if cursor == nil {
		return names, 0, true
	}
	i, found := slices.BinarySearch(names, cursor.Topic)
	if found {
		first = int(cursor.Partition)
	}
	// In a list of all topics, the cursor's may have been deleted since the last page.
	return names[i:], first, cursor.Partition >= 0 && (found || len(request.Topics) == 0)
}

func describePartitions(image *cluster.Image, t *cluster.Topic, first, end int) (described []kmsg.DescribeTopicPartitionsResponseTopicPartition) {
	for i := first; i < end; i++ {
		p := &t.Partitions[i]
		described = append(described, kmsg.DescribeTopicPartitionsResponseTopicPartition{
			Partition: int32(i), LeaderID: image.LiveLeader(p), LeaderEpoch: p.LeaderEpoch, Replicas: p.Replicas, ISR: p.ISR,
			OfflineReplicas: image.Offline(p.Replicas),
			// Null would say that they are unknown.
			EligibleLeaderReplicas: append([]int32{}, p.Eligible...), LastKnownELR: append([]int32{}, p.LastKnownEligible...),
		})
	}
	return described
}
