package broker

import (
	"context"
	"slices"

	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/group"
	"github.com/penstock-broker/penstock/internal/partition"
	"github.com/penstock-broker/penstock/internal/txn"
)

const writeMarkersMethod = "txn.write_markers"

var errNoLeader = errcode.New(errcode.LeaderNotAvailable, "the partition has no leader")

type markersRequest struct {
	Marker     txn.Marker           `json:"marker"`
	Partitions []txn.TopicPartition `json:"partitions"`
}

// markerRouter takes a coordinator's markers to the leaders of their partitions.
type markerRouter struct{ *Broker }

// WriteMarkers implements txn.MarkerWriter.
func (r markerRouter) WriteMarkers(ctx context.Context, marker txn.Marker, targets []txn.TopicPartition) []error {
	errs := askLeaders(r.newest.Load(), targets, func(leader *cluster.Broker, led []txn.TopicPartition) []error {
		switch {
		case leader == nil:
			return slices.Repeat([]error{errNoLeader}, len(led))
		case leader.ID == r.self.ID:
			return r.Broker.WriteMarkers(ctx, marker, led)
		}
		return callForEach(ctx, r.Broker, leader, writeMarkersMethod, &markersRequest{marker, led}, len(led), errcode.LeaderNotAvailable)
	})
	// Only this broker's metadata may say that a partition is gone: a leader's can be behind it.
	for i, image := 0, r.newest.Load(); i < len(errs); i++ {
		if !exists(image, targets[i]) {
			errs[i] = errUnknownPartition
		} else if errcode.Of(errs[i]) == errcode.UnknownTopicOrPartition {
			errs[i] = errNoLeader
		}
	}
	return errs
}

func (b *Broker) serveWriteMarkers(ctx context.Context, _ int32, request *markersRequest) (*outcomes, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return outcomesOf(b.WriteMarkers(ctx, request.Marker, request.Partitions)), nil
}

// WriteMarkers ends a transaction in partitions that this broker leads. It
// appends every marker before it waits for any to commit.
func (b *Broker) WriteMarkers(ctx context.Context, marker txn.Marker, targets []txn.TopicPartition) []error {
	errs := make([]error, len(targets))
	partitions, appended := make([]*partition.Partition, len(targets)), make([]partition.Appended, len(targets))
	for i, target := range targets {
		if partitions[i], errs[i] = b.Leader(target.Topic, target.Partition, -1); errs[i] == nil && target.Topic != group.OffsetsTopic {
			appended[i], errs[i] = partitions[i].AppendMarker(marker.Marker, marker.Bumped)
		}
	}
	for i, target := range targets {
		switch p := partitions[i]; {
		case errs[i] != nil:
		case target.Topic == group.OffsetsTopic:
			errs[i] = b.Groups.EndTransaction(ctx, target.Partition, marker.ProducerID, marker.Commit, func() (int64, error) {
				written, err := p.AppendMarker(marker.Marker, marker.Bumped)
				return written.EndOffset, err
			})
		default:
			errs[i] = p.Await(ctx, appended[i])
		}
	}
	return errs
}
