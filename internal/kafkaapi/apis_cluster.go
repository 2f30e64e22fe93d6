package kafkaapi

import (
	"iter"

	"github.com/penstock-broker/penstock/internal/cluster"
)

var clusterAPIs = []api{
	control(0, 2, largeRequestBytes, (*Server).electLeaders).changing(),
	control(0, 1, largeRequestBytes, (*Server).alterPartitionReassignments).changing(),
	control(0, 0, largeRequestBytes, (*Server).listPartitionReassignments).widening(),
	control(0, 2, smallRequestBytes, (*Server).describeQuorum),
	control(0, 0, smallRequestBytes, (*Server).unregisterBroker),
}

// resultsByTopic yields each of the topics once, in order, with its results if it has any.
func resultsByTopic(topics []string, results []cluster.PartitionResult) iter.Seq2[string, []cluster.PartitionResult] {
	grouped := make(map[string][]cluster.PartitionResult)
	for _, r := range results {
		if grouped[r.Topic] == nil {
			topics = append(topics, r.Topic)
		}
		grouped[r.Topic] = append(grouped[r.Topic], r)
	}
	return func(yield func(string, []cluster.PartitionResult) bool) {
		for _, topic := range distinct(topics) {
			if !yield(topic, grouped[topic]) {
				return
			}
		}
	}
}
