package remote

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// Operator looks at and changes where a cluster keeps its replicas, and its users, ACLs and quotas. Only Kafka's
// protocol has the requests for that. It is for one goroutine.
type Operator struct {
	cluster *kafkaCluster
	// through takes every request after Layout has chosen it, so that a change is seen by the next look.
	through *kgo.Broker
}

func (c *kafkaCluster) Operator(context.Context) (*Operator, error) {
	return &Operator{cluster: c}, nil
}

// Layout is a cluster's brokers and partitions at one moment.
type Layout struct {
	ID      string
	Brokers []Broker // by id, with those that are down
	Topics  []Topic  // by name
	Moving  map[Partition]Move
}

// Broker is a registered broker.
type Broker struct {
	ID            int32
	Address, Rack string
	Live          bool
}

// Move is a partition's replicas before and after a reassignment.
type Move struct{ From, To []int32 }

// Fresh returns the replicas that the move has to copy.
func (m Move) Fresh() []int32 { return without(m.To, m.From) }

func without(ids, unwanted []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return slices.Contains(unwanted, id) })
}

// Placement returns where a partition is, if it exists.
func (l *Layout) Placement(p Partition) (placed Placement, exists bool) {
	i, found := slices.BinarySearchFunc(l.Topics, p.Topic, func(t Topic, name string) int { return cmp.Compare(t.Name, name) })
	if !found || int(p.Index) >= len(l.Topics[i].Placements) {
		return Placement{}, false
	}
	return l.Topics[i].Placements[p.Index], true
}

// Placements yields every partition in order.
func (l *Layout) Placements(yield func(Partition, Placement) bool) {
	for _, t := range l.Topics {
		for i, placed := range t.Placements {
			if !yield(Partition{t.Name, int32(i)}, placed) {
				return
			}
		}
	}
}

// refusal returns nil for no error.
func refusal(code int16, message *string) error {
	return coded(kerr.ErrorForCode(code), *cmp.Or(message, new("")))
}

// Layout describes the cluster. Call it before the other methods, and again after one has failed.
func (o *Operator) Layout(ctx context.Context) (*Layout, error) {
	described, err := (&kmsg.DescribeClusterRequest{EndpointType: 1, IncludeFencedBrokers: true}).RequestWith(ctx, o.cluster.client)
	if err != nil {
		return nil, err
	}
	if err := refusal(described.ErrorCode, described.ErrorMessage); err != nil {
		return nil, err
	}
	l := &Layout{ID: described.ClusterID}
	for _, b := range described.Brokers {
		l.Brokers = append(l.Brokers, Broker{b.NodeID, net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port))), *cmp.Or(b.Rack, new("")), !b.IsFenced})
	}
	slices.SortFunc(l.Brokers, func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })

	// Without a quorum nobody is fenced, and the broker named as controller may be dead.
	candidates := []int32{described.ControllerID}
	for _, b := range l.Brokers {
		if b.Live && b.ID != described.ControllerID {
			candidates = append(candidates, b.ID)
		}
	}
	for _, id := range candidates {
		o.through = o.cluster.client.Broker(int(id))
		if err = o.readPartitions(ctx, l); err == nil {
			return l, nil
		}
	}
	return nil, err
}

// readPartitions asks for the moves first: one that ends in between is then still taken to be under way.
func (o *Operator) readPartitions(ctx context.Context, l *Layout) error {
	listed, err := kmsg.NewPtrListPartitionReassignmentsRequest().RequestWith(ctx, o.through)
	if err != nil {
		return err
	}
	if err := refusal(listed.ErrorCode, listed.ErrorMessage); err != nil {
		return err
	}
	l.Moving = make(map[Partition]Move)
	for _, t := range listed.Topics {
		for _, p := range t.Partitions {
			l.Moving[Partition{t.Topic, p.Partition}] = Move{without(p.Replicas, p.AddingReplicas), without(p.Replicas, p.RemovingReplicas)}
		}
	}
	l.Topics, err = topicsAt(ctx, o.through)
	slices.SortFunc(l.Topics, func(a, b Topic) int { return cmp.Compare(a.Name, b.Name) })
	return err
}

// Quorum is the brokers that keep the metadata.
type Quorum struct {
	Leader            int32
	Voters, Observers map[int32]int64 // by how many entries each trails the leader, or -1 if that is not known
}

// Quorum fails while there is no controller.
func (o *Operator) Quorum(ctx context.Context) (*Quorum, error) {
	response, err := (&kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{
		{Topic: "__cluster_metadata", Partitions: make([]kmsg.DescribeQuorumRequestTopicPartition, 1)},
	}}).RequestWith(ctx, o.through)
	if err != nil {
		return nil, err
	}
	if err := refusal(response.ErrorCode, response.ErrorMessage); err != nil {
		return nil, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, errMiscounted
	}
	p := response.Topics[0].Partitions[0]
	lags := func(replicas []kmsg.DescribeQuorumResponseTopicPartitionReplicaState) map[int32]int64 {
		byID := make(map[int32]int64)
		for _, r := range replicas {
			if byID[r.ReplicaID] = -1; r.LogEndOffset >= 0 {
				byID[r.ReplicaID] = max(p.HighWatermark-r.LogEndOffset, 0)
			}
		}
		return byID
	}
	return &Quorum{p.LeaderID, lags(p.CurrentVoters), lags(p.Observers)}, refusal(p.ErrorCode, p.ErrorMessage)
}

// Sizes is the bytes that each broker holds of each partition.
type Sizes map[int32]map[Partition]int64

// Sizes leaves out the brokers that do not answer.
func (o *Operator) Sizes(ctx context.Context, brokers []Broker) Sizes {
	sizes := make(Sizes)
	var asking sync.WaitGroup
	for _, b := range brokers {
		if !b.Live {
			continue
		}
		held := make(map[Partition]int64)
		sizes[b.ID] = held
		asking.Go(func() {
			response, err := kmsg.NewPtrDescribeLogDirsRequest().RequestWith(ctx, o.cluster.client.Broker(int(b.ID)))
			if err != nil {
				return
			}
			for _, dir := range response.Dirs {
				for _, t := range dir.Topics {
					for _, p := range t.Partitions {
						held[Partition{t.Topic, p.Partition}] = p.Size
					}
				}
			}
		})
	}
	asking.Wait()
	return sizes
}

// itemsPerRequest keeps a request about partitions well within what a broker accepts.
const itemsPerRequest = 5000

// Reassign starts moves, and cancels those whose target is nil. It passes over
// partitions that have been deleted, and moves that have ended before they could be cancelled.
func (o *Operator) Reassign(ctx context.Context, targets map[Partition][]int32) error {
	for some := range slices.Chunk(slices.SortedFunc(maps.Keys(targets), Partition.Compare), itemsPerRequest) {
		request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
		for topic, indexes := range byTopic(some) {
			asked := kmsg.AlterPartitionAssignmentsRequestTopic{Topic: topic}
			for _, index := range indexes {
				asked.Partitions = append(asked.Partitions, kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: index, Replicas: targets[Partition{topic, index}]})
			}
			request.Topics = append(request.Topics, asked)
		}
		response, err := request.RequestWith(ctx, o.through)
		if err != nil {
			return err
		}
		err = refusal(response.ErrorCode, response.ErrorMessage)
		for _, t := range response.Topics {
			for _, p := range t.Partitions {
				if code := errcode.Code(p.ErrorCode); code != errcode.UnknownTopicOrPartition && code != errcode.NoReassignmentInProgress {
					err = cmp.Or(err, about(Partition{t.Topic, p.Partition}.String(), refusal(p.ErrorCode, p.ErrorMessage)))
				}
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// about puts what a refusal concerns in front of its message.
func about(subject string, err error) error {
	if refused, ok := errors.AsType[*errcode.Error](err); ok {
		return errcode.New(refused.Code, "%s: %s", subject, refused.Message)
	}
	return err
}

func byTopic(partitions []Partition) map[string][]int32 {
	indexes := make(map[string][]int32)
	for _, p := range partitions {
		indexes[p.Topic] = append(indexes[p.Topic], p.Index)
	}
	return indexes
}

// ElectPreferred gives partitions to their first replica. It counts those that
// changed leader, and those whose first replica is down or out of sync.
func (o *Operator) ElectPreferred(ctx context.Context, partitions []Partition) (elected, unavailable int, err error) {
	for some := range slices.Chunk(partitions, itemsPerRequest) {
		request := kmsg.NewPtrElectLeadersRequest()
		for topic, indexes := range byTopic(some) {
			request.Topics = append(request.Topics, kmsg.ElectLeadersRequestTopic{Topic: topic, Partitions: indexes})
		}
		response, err := request.RequestWith(ctx, o.through)
		if err != nil {
			return 0, 0, err
		}
		err = refusal(response.ErrorCode, nil)
		for _, t := range response.Topics {
			for _, p := range t.Partitions {
				switch errcode.Code(p.ErrorCode) {
				case errcode.None:
					elected++
				case errcode.PreferredLeaderNotAvailable:
					unavailable++
				case errcode.ElectionNotNeeded, errcode.UnknownTopicOrPartition:
				default:
					err = about(Partition{t.Topic, p.Partition}.String(), refusal(p.ErrorCode, p.ErrorMessage))
				}
			}
		}
		if err != nil {
			return 0, 0, err
		}
	}
	return elected, unavailable, nil
}

// Unregister has the cluster forget a broker. One that it does not know is no fault.
func (o *Operator) Unregister(ctx context.Context, broker int32) error {
	response, err := (&kmsg.UnregisterBrokerRequest{BrokerID: broker}).RequestWith(ctx, o.through)
	if err != nil || errcode.Code(response.ErrorCode) == errcode.BrokerIDNotRegistered {
		return err
	}
	return refusal(response.ErrorCode, response.ErrorMessage)
}
