package conformance

import (
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The key types of FindCoordinator.
const (
	groupKey       = 0
	transactionKey = 1
)

var (
	leaderAPIs = []kmsg.Key{
		kmsg.Produce, kmsg.Fetch, kmsg.ListOffsets, kmsg.OffsetForLeaderEpoch, kmsg.DeleteRecords,
		kmsg.DescribeProducers, kmsg.WriteTxnMarkers,
	}
	groupAPIs = []kmsg.Key{
		kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.LeaveGroup, kmsg.DescribeGroups, kmsg.DeleteGroups, kmsg.ListGroups,
		kmsg.OffsetCommit, kmsg.OffsetFetch, kmsg.OffsetDelete, kmsg.TxnOffsetCommit,
		kmsg.ConsumerGroupHeartbeat, kmsg.ConsumerGroupDescribe,
	}
	transactionAPIs = []kmsg.Key{
		kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.EndTxn, kmsg.DescribeTransactions, kmsg.ListTransactions,
	}
)

// destination is a partition, or the key of a coordinator.
type destination struct {
	name string
	// index is the partition or the key type.
	index       int32
	coordinated bool
}

// destinationOf goes by the first partition, group or transaction that a request names.
// For lists of groups and transactions to be alike on clusters of several
// brokers, each internal topic must have one partition and so one coordinator.
func destinationOf(request kmsg.Request) (to destination, found bool) {
	fields := reflect.ValueOf(request)
	var name reflect.Value
	switch key := kmsg.Key(request.Key()); {
	case slices.Contains(leaderAPIs, key):
		name = firstField(fields, "Topic")
		if index := firstField(fields, "Partition", "Partitions"); index.IsValid() {
			to.index = int32(index.Int())
		}
	case slices.Contains(groupAPIs, key):
		name, to = firstField(fields, "Group", "Groups"), destination{index: groupKey, coordinated: true}
	case slices.Contains(transactionAPIs, key):
		name, to = firstField(fields, "TransactionalID", "TransactionalIDs"), destination{index: transactionKey, coordinated: true}
	}
	if name.IsValid() {
		to.name = name.String()
	}
	return to, name.IsValid() || to.coordinated
}

// firstField returns the first string or number under one of the names.
func firstField(v reflect.Value, names ...string) (first reflect.Value) {
	eachField(v, "", func(name string, value reflect.Value) {
		if !first.IsValid() && slices.Contains(names, name) {
			first = value
		}
	})
	return first
}

// eachField visits the strings and numbers of a message in their order.
func eachField(v reflect.Value, name string, visit func(name string, value reflect.Value)) {
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			eachField(v.Field(i), v.Type().Field(i).Name, visit)
		}
	case reflect.Slice:
		for i := 0; i < v.Len() && v.Type().Elem().Kind() != reflect.Uint8; i++ {
			eachField(v.Index(i), name, visit)
		}
	case reflect.String, reflect.Int16, reflect.Int32, reflect.Int64:
		visit(name, v)
	}
}

// route returns the broker that a client would send the request to. What has
// no leader or coordinator goes to the home broker, to be refused there.
func (s session) route(request kmsg.Request) int32 {
	if s.broker != nil {
		return *s.broker
	}
	to, found := destinationOf(request)
	if !found {
		return s.cluster.home()
	}
	if _, known := s.routes[to]; !known {
		id := s.locate(to)
		if id < 0 {
			return s.cluster.home()
		}
		s.routes[to] = id
	}
	return s.routes[to]
}

// locate returns -1 if there is no such broker.
func (s session) locate(to destination) int32 {
	if to.coordinated {
		found := ask[*kmsg.FindCoordinatorResponse](s.aside(), findCoordinator(int8(to.index), to.name))
		return found.Coordinators[0].NodeID
	}
	for _, p := range s.lookUp(to.name).Partitions {
		if p.Partition == to.index {
			return p.Leader
		}
	}
	return -1
}

func (s session) lookUp(name string) kmsg.MetadataResponseTopic {
	return ask[*kmsg.MetadataResponse](s.aside(), metadata(name)).Topics[0]
}
