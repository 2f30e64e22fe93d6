package nativeapi

import (
	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/group"
	"github.com/penstock-broker/penstock/segment"
)

var (
	errUnknownPosition = errcode.New(errcode.InvalidRequest, "a negative time must be -1, -2 or -3")
	errRepeatedSearch  = errcode.New(errcode.InvalidRequest, "the request searches this partition more than once")
)

func (s *Server) listOffsets(from *caller, request *native.OffsetQueries) (native.Message, error) {
	answer := &native.FoundOffsets{Offsets: make([]native.FoundOffset, len(request.Queries))}
	// A search may read the disk and inflate a batch, so repeating one must not multiply that.
	searched := map[native.TopicPartition]bool{}
	for i, query := range request.Queries {
		found, err := findOffset(from, &query, request.CommittedOnly, searched)
		if err != nil {
			found = segment.Found{Offset: -1, TimestampMillis: -1, LeaderEpoch: -1}
		}
		answer.Offsets[i] = native.FoundOffset{Outcome: outcomeOf(err), Offset: found.Offset, TimestampMillis: found.TimestampMillis, LeaderEpoch: found.LeaderEpoch}
	}
	return answer, nil
}

func findOffset(from *caller, query *native.OffsetQuery, committedOnly bool, searched map[native.TopicPartition]bool) (segment.Found, error) {
	p, err := from.Leader(auth.Describe, query.Topic, query.Partition, -1)
	if err == nil {
		err = checkLeader(p, query.LeaderEpoch)
	}
	switch when := query.TimestampMillis; {
	case err != nil:
		return segment.Found{}, err
	case when < native.MaxTimestamp:
		return segment.Found{}, errUnknownPosition
	case when == native.Latest || when == native.Earliest:
	case searched[query.TopicPartition]:
		return segment.Found{}, errRepeatedSearch
	default:
		searched[query.TopicPartition] = true
	}
	if committedOnly {
		return p.FindStableOffset(query.TimestampMillis)
	}
	return p.FindOffset(query.TimestampMillis)
}

func (s *Server) commitOffsets(from *caller, request *native.Commit) (native.Message, error) {
	commit := &group.CommitRequest{Group: request.Group, Identity: identityOf(&request.Membership), Generation: request.Generation}
	for _, o := range request.Offsets {
		commit.Offsets = append(commit.Offsets, group.Offset{
			TopicPartition: group.TopicPartition(o.TopicPartition), Offset: o.Offset, LeaderEpoch: o.LeaderEpoch, Metadata: o.Metadata,
		})
	}
	answer := &native.Outcomes{}
	for _, err := range from.Commit(from.ctx, commit) {
		answer.Outcomes = append(answer.Outcomes, outcomeOf(err))
	}
	return answer, nil
}

func (s *Server) fetchOffsets(from *caller, request *native.CommittedQuery) (native.Message, error) {
	fetch := &group.FetchRequest{Group: request.Group, All: request.All, RequireStable: request.Stable}
	for _, asked := range request.Partitions {
		fetch.Partitions = append(fetch.Partitions, group.TopicPartition(asked))
	}
	offsets, err := from.FetchOffsets(from.ctx, fetch)
	answer := &native.Committed{Offsets: make([]native.GroupOffset, len(offsets))}
	for i, o := range offsets {
		if o.Err != nil {
			return nil, o.Err
		}
		answer.Offsets[i] = native.GroupOffset{
			TopicPartition: native.TopicPartition(o.TopicPartition), Offset: o.Offset, LeaderEpoch: o.LeaderEpoch, Metadata: o.Metadata,
		}
	}
	return answer, err
}
