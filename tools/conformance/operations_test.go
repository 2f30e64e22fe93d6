//go:build conformance

package conformance

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

// operationScenarios hold for any number of brokers.
var operationScenarios = []scenario{
	{name: "ElectLeaders with nothing to elect", run: func(s session) {
		t := s.topic("t", 2)
		for version := range s.versions(kmsg.ElectLeaders) {
			s.do(t.elect(preferredElection, 1, 0, 2, -1))
			s.do(t.elect(preferredElection))
			s.do(t.elect(preferredElection, 0, 0))
			s.do(s.missingTopic().elect(preferredElection, 0))
			s.do(&kmsg.ElectLeadersRequest{Topics: []kmsg.ElectLeadersRequestTopic{}, TimeoutMillis: timeoutMillis})
			if version >= 1 {
				s.do(t.elect(uncleanElection, 0, 2))
				s.do(t.elect(9, 0))
			}
		}
	}},
	{name: "reassignments that are refused or change nothing", run: func(s session) {
		t, replicas, home := s.topic("t", 1), s.cluster.replicas(), s.cluster.home()
		for range s.versions(kmsg.AlterPartitionAssignments) {
			for _, target := range [][]int32{replicas, nil, {}, {77}, {-1}, {home, home}} {
				s.do(t.reassign(0, target))
			}
			s.do(t.reassign(1, replicas))
			s.do(t.reassign(-1, nil))
			s.do(s.missingTopic().reassign(0, replicas))
			s.do(with(t.reassign(0, replicas), keepingFactor))
			s.do(&kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: timeoutMillis})
		}
		s.do(t.listReassignments(0, 1))
		s.do(s.missingTopic().listReassignments(0))
		s.do(&kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeoutMillis})
		s.do(metadata(t.name))
	}},
	{name: "DescribeQuorum", run: func(s session) {
		const log = "__cluster_metadata"
		for range s.versions(kmsg.DescribeQuorum) {
			for _, b := range s.cluster.brokers {
				s.to(b.NodeID).do(describeQuorum(log, 0))
			}
			s.do(describeQuorum(log, 1))
			s.do(describeQuorum(log, 0, 1))
			s.do(describeQuorum(s.name("other"), 0))
			s.do(&kmsg.DescribeQuorumRequest{})
		}
	}},
	{name: "UnregisterBroker of a stranger", run: func(s session) {
		s.do(&kmsg.UnregisterBrokerRequest{BrokerID: 77})
		s.do(&kmsg.UnregisterBrokerRequest{BrokerID: -1})
	}},
}

func keepingFactor(r *kmsg.AlterPartitionAssignmentsRequest) { r.AllowReplicationFactorChange = false }
