package conformance

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// await polls until the condition holds.
func (s session) await(what string, condition func() bool) {
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !condition(); pause = min(2*pause, 50*time.Millisecond) {
		select {
		case <-s.ctx.Done():
		case <-time.After(pause):
		}
		if s.ctx.Err() != nil || time.Now().After(deadline) {
			s.fail("gave up waiting until %s", what)
		}
	}
}

func errorCodes(response kmsg.Response) (codes []errcode.Code) {
	eachField(reflect.ValueOf(response), "", func(name string, value reflect.Value) {
		if name == "ErrorCode" && value.Int() != 0 {
			codes = append(codes, errcode.Code(value.Int()))
		}
	})
	return codes
}

func succeeded(response kmsg.Response) bool { return len(errorCodes(response)) == 0 }

// asksForRetry recognises a coordinator that is starting or finishing something.
func asksForRetry(response kmsg.Response) bool {
	return slices.ContainsFunc(errorCodes(response), func(code errcode.Code) bool {
		return code == errcode.CoordinatorLoadInProgress || code == errcode.CoordinatorNotAvailable ||
			code == errcode.NotCoordinator || code == errcode.ConcurrentTransactions
	})
}

// settle waits for the effects that may follow an answer.
func (s session) settle(request kmsg.Request, response kmsg.Response) {
	switch request := request.(type) {
	case *kmsg.CreateTopicsRequest, *kmsg.DeleteTopicsRequest, *kmsg.CreatePartitionsRequest,
		*kmsg.AlterConfigsRequest, *kmsg.IncrementalAlterConfigsRequest, *kmsg.ElectLeadersRequest, *kmsg.AlterPartitionAssignmentsRequest,
		*kmsg.CreateACLsRequest, *kmsg.DeleteACLsRequest, *kmsg.AlterUserSCRAMCredentialsRequest, *kmsg.AlterClientQuotasRequest:
		if changedSomething(request, response) {
			clear(s.routes)
			s.awaitMetadata()
		}
	case *kmsg.EndTxnRequest:
		s.awaitMarkers(request.TransactionalID)
	case *kmsg.JoinGroupRequest:
		if slices.Contains(errorCodes(response), errcode.MemberIDRequired) {
			s.awaitGroup(request.Group, "exists", func(g kmsg.DescribeGroupsResponseGroup) bool { return g.State != "Dead" })
		}
	case *kmsg.ProduceRequest:
		if produced, ok := response.(*kmsg.ProduceResponse); ok && len(s.cluster.brokers) > 1 {
			s.awaitReplication(request, produced)
		}
	}
}

func changedSomething(request kmsg.Request, response kmsg.Response) (changed bool) {
	if dry := reflect.ValueOf(request).Elem().FieldByName("ValidateOnly"); dry.IsValid() && dry.Bool() {
		return false
	}
	eachField(reflect.ValueOf(response), "", func(name string, value reflect.Value) {
		changed = changed || name == "ErrorCode" && value.Int() == 0
	})
	return changed
}

// awaitMetadata returns once every broker has acted on all changes so far.
// Kafka shows a change before it acts on it, but finishes with one set of
// changes before it shows the next: so two later changes are waited for in turn.
func (s session) awaitMetadata() {
	if !s.cluster.lags {
		return
	}
	for range 2 {
		value := s.moveBeacon()
		for _, b := range s.cluster.brokers {
			s.await("a change of metadata is visible", func() bool {
				if b.NodeID == s.cluster.stopped {
					return true
				}
				request := describeConfigs(kmsg.ConfigResourceTypeTopic, s.cluster.beacon.topic, beaconSetting)
				configs := ask[*kmsg.DescribeConfigsResponse](s.aside().to(b.NodeID), request).Resources[0].Configs
				if len(configs) == 0 {
					return false
				}
				shown, err := strconv.ParseInt(*configs[0].Value, 10, 64)
				return err == nil && shown >= value
			})
		}
	}
}

// beaconSetting counts up from its default of 0, in a topic that holds nothing.
const beaconSetting = "segment.jitter.ms"

// moveBeacon returns a value that was set after the call began. Scenarios that
// call at the same time share a change.
func (s session) moveBeacon() int64 {
	beacon := &s.cluster.beacon
	next := beacon.value.Load() + 1
	beacon.Lock()
	defer beacon.Unlock()
	if beacon.value.Load() >= next {
		return next
	}
	// Others wait for this change, so it must not be cut off with the scenario.
	ctx, cancel := context.WithCancel(context.WithoutCancel(s.ctx))
	defer cancel()
	s = newSession(ctx, s.cluster, s.prefix, s.emit).aside()
	if beacon.topic == "" {
		beacon.topic = "beacon-" + s.prefix
		s.send(createTopics(newTopic(beacon.topic, 1))).read()
	}
	change := topic{name: beacon.topic}.alter(fmt.Sprint(beaconSetting, "=", beacon.value.Add(1)))
	if answer := s.send(change).read(); !succeeded(answer.response) {
		s.fail("change %s: %v", beacon.topic, errorCodes(answer.response))
	}
	return next
}

func (s session) awaitMarkers(transactionalID string) {
	s.await("the markers of "+transactionalID+" are written", func() bool {
		return !strings.HasPrefix(s.transactionState(transactionalID), "Prepare")
	})
}

func (s session) transactionState(transactionalID string) string {
	return ask[*kmsg.DescribeTransactionsResponse](s.aside(), describeTransactions(transactionalID)).TransactionStates[0].State
}

func (s session) awaitGroup(group, what string, condition func(kmsg.DescribeGroupsResponseGroup) bool) {
	s.await("group "+group+" "+what, func() bool {
		return condition(ask[*kmsg.DescribeGroupsResponse](s.aside(), describeGroups(group)).Groups[0])
	})
}

// awaitReplication waits until consumers can see what was written with acks=1.
func (s session) awaitReplication(request *kmsg.ProduceRequest, response *kmsg.ProduceResponse) {
	for _, answered := range response.Topics {
		for _, sent := range request.Topics {
			if response.Version < 13 && answered.Topic != sent.Topic || response.Version >= 13 && answered.TopicID != sent.TopicID {
				continue
			}
			for _, p := range answered.Partitions {
				s.await("a batch is replicated", func() bool {
					return request.Acks == -1 || p.ErrorCode != 0 || s.offsetAt(topic{name: sent.Topic}, p.Partition, latest) > p.BaseOffset
				})
			}
		}
	}
}
