package metrics

import (
	"cmp"
	"maps"
	"slices"

	"github.com/penstock-broker/penstock/internal/metrics/tally"
)

// maxTopicSeries bounds the topics that are named.
const maxTopicSeries = 100

var (
	topics            = gauge("topics", "Topics with a replica on this broker, internal ones included.")
	partitions        = gauge("partitions", "Replicas on this broker.")
	offlinePartitions = gauge("offline_partitions", "Replicas out of service after a storage failure.")
	logSize           = gauge("log_size_bytes", "Batches in all of this broker's logs.")
	topicSize         = gauge("topic_size_bytes", "Batches in this broker's logs, for its 100 largest topics.", "topic")
	diskSize          = gauge("disk_size_bytes", "Size of the file system under the data directory.")
	diskAvailable     = gauge("disk_available_bytes", "Room left for the broker on that file system.")
	syncDuration      = histogram("sync_duration_seconds", "Time to sync a log to disk.")
)

func (c *collector) collectStorage(out scrape) {
	var held, offline int
	var totalBytes int64
	topicBytes := map[string]int64{}
	for p := range c.Partitions() {
		if held++; p.Err() != nil {
			offline++
		}
		sizeBytes := p.SizeBytes()
		topicBytes[p.ID.Topic] += sizeBytes
		totalBytes += sizeBytes
	}
	out.count(topics, len(topicBytes))
	out.count(partitions, held)
	out.count(offlinePartitions, offline)
	out.value(logSize, float64(totalBytes))

	maps.DeleteFunc(topicBytes, func(_ string, sizeBytes int64) bool { return sizeBytes == 0 })
	largest := slices.SortedFunc(maps.Keys(topicBytes), func(a, b string) int {
		return cmp.Or(cmp.Compare(topicBytes[b], topicBytes[a]), cmp.Compare(a, b))
	})
	for _, topic := range largest[:min(len(largest), maxTopicSeries)] {
		out.value(topicSize, float64(topicBytes[topic]), topic)
	}

	if disk, err := c.Disk(); err == nil {
		out.value(diskSize, float64(disk.TotalBytes))
		out.value(diskAvailable, float64(disk.UsableBytes))
	}
	var syncs tally.Snapshot
	syncs.Add(c.Syncs)
	out.histogram(syncDuration, &syncs)
}
