package kafkaapi

// DescribeLogDirs, versions 1-5. A null list asks for all partitions. From 4 the
// answer has the size of the disk, and from 5 whether a directory is cordoned.
//
// Penstock has one directory, which is never cordoned. A size counts records, not the space reserved ahead of them.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func (s *Server) describeLogDirs(from *caller, request *kmsg.DescribeLogDirsRequest) *kmsg.DescribeLogDirsResponse {
	if denial := from.Need(auth.Describe, auth.Cluster); denial != nil {
		return &kmsg.DescribeLogDirsResponse{ErrorCode: int16(errcode.Of(denial))}
	}
	dir := kmsg.NewDescribeLogDirsResponseDir()
	disk, err := s.broker.Disk()
	if dir.Dir = disk.Path; err != nil {
		dir.ErrorCode = int16(errcode.KafkaStorageError)
	} else {
		dir.TotalBytes, dir.UsableBytes, dir.Topics = disk.TotalBytes, disk.UsableBytes, s.partitionSizes(request.Topics)
	}
	return &kmsg.DescribeLogDirsResponse{Dirs: []kmsg.DescribeLogDirsResponseDir{dir}}
}

// partitionSizes leaves out the partitions that this broker does not have.
func (s *Server) partitionSizes(asked []kmsg.DescribeLogDirsRequestTopic) (topics []kmsg.DescribeLogDirsResponseDirTopic) {
	type key struct {
		topic string
		index int32
	}
	wanted := make(map[key]bool)
	for _, t := range asked {
		for _, index := range t.Partitions {
			wanted[key{t.Topic, index}] = true
		}
	}
	for _, t := range s.broker.Cluster.Image().SortedTopics() {
		described, open := kmsg.DescribeLogDirsResponseDirTopic{Topic: t.Name}, s.broker.TopicByID(t.ID)
		for index := range int32(len(t.Partitions)) {
			if p, err := open.Partition(index); err == nil && (asked == nil || wanted[key{t.Name, index}]) {
				described.Partitions = append(described.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: index, Size: p.SizeBytes()})
			}
		}
		if len(described.Partitions) > 0 {
			topics = append(topics, described)
		}
	}
	return topics
}
