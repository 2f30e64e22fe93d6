package kafkaapi

// WriteTxnMarkers, versions 1-2. Coordinators send it, and so does an operator
// who aborts a hanging transaction. Version 2 adds the transaction version.

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/txn"
)

func (s *Server) writeTxnMarkers(from *caller, request *kmsg.WriteTxnMarkersRequest) *kmsg.WriteTxnMarkersResponse {
	ctx, cancel := from.within(manyTransactionsTimeoutMillis)
	defer cancel()
	response := kmsg.NewPtrWriteTxnMarkersResponse()
	var denial error
	if !from.May(auth.Alter, auth.Cluster) {
		denial = from.Need(auth.ClusterAction, auth.Cluster)
	}
	for _, sent := range request.Markers {
		var targets []txn.TopicPartition
		for _, topic := range sent.Topics {
			for _, index := range topic.Partitions {
				targets = append(targets, txn.TopicPartition{Topic: topic.Topic, Partition: index})
			}
		}
		errs := slices.Repeat([]error{denial}, len(targets))
		if denial == nil {
			errs = s.broker.WriteMarkers(ctx, txn.Marker{
				Marker: batch.Marker{ProducerID: sent.ProducerID, ProducerEpoch: sent.ProducerEpoch, Commit: sent.Committed, CoordinatorEpoch: sent.CoordinatorEpoch},
				Bumped: sent.TransactionVersion >= 2,
			}, targets)
		}

		answer := kmsg.WriteTxnMarkersResponseMarker{ProducerID: sent.ProducerID}
		for _, topic := range sent.Topics {
			results := make([]kmsg.WriteTxnMarkersResponseMarkerTopicPartition, len(topic.Partitions))
			for i, index := range topic.Partitions {
				results[i].Partition, results[i].ErrorCode = index, int16(markerCode(errs[i]))
			}
			errs = errs[len(results):]
			answer.Topics = append(answer.Topics, kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: topic.Topic, Partitions: results})
		}
		response.Markers = append(response.Markers, answer)
	}
	return response
}

// markerCode hides that the markers of the offsets topic pass through the group coordinator.
func markerCode(err error) errcode.Code {
	if coordinatorUnavailable(err) {
		return errcode.NotLeaderOrFollower
	}
	return errcode.Of(err)
}

func coordinatorUnavailable(err error) bool {
	code := errcode.Of(err)
	return code == errcode.CoordinatorLoadInProgress || code == errcode.CoordinatorNotAvailable || code == errcode.NotCoordinator
}
