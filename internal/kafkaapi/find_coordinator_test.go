package kafkaapi_test

import (
	"net"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func TestFindCoordinatorNamesTheBrokerForEachKey(t *testing.T) {
	forGroupVersions(t, brokertest.Start(t), 0, 6, func(g *wireGroup, version int16) {
		keys := []string{g.id, "", "another"}
		response := brokertest.Do[*kmsg.FindCoordinatorResponse](g.conn,
			&kmsg.FindCoordinatorRequest{Version: version, CoordinatorKey: g.id, CoordinatorKeys: keys})
		if version < 4 {
			keys = keys[:1]
			response.Coordinators = []kmsg.FindCoordinatorResponseCoordinator{
				{Key: g.id, NodeID: response.NodeID, Host: response.Host, Port: response.Port, ErrorCode: response.ErrorCode},
			}
		}
		node := brokertest.Do[*kmsg.MetadataResponse](g.conn, &kmsg.MetadataRequest{Version: 1, Topics: []kmsg.MetadataRequestTopic{}}).Brokers[0]
		g.want("answers", len(response.Coordinators), len(keys))
		for i, found := range response.Coordinators {
			g.wantCode(found.Key, found.ErrorCode, errcode.None)
			g.want("coordinator", []any{found.Key, found.NodeID, net.JoinHostPort(found.Host, strconv.Itoa(int(found.Port)))},
				[]any{keys[i], node.NodeID, g.broker.KafkaAddr})
		}
	})
}

func TestFindCoordinatorRefusesOtherKeyTypesForGood(t *testing.T) {
	g := newWireGroup(t, brokertest.Start(t))
	for _, keyType := range []int8{2, 9} {
		response := brokertest.Do[*kmsg.FindCoordinatorResponse](g.conn,
			&kmsg.FindCoordinatorRequest{Version: 3, CoordinatorType: keyType, CoordinatorKey: "key"})
		g.wantCode("key type "+strconv.Itoa(int(keyType)), response.ErrorCode, errcode.InvalidRequest)
		g.want("node", []any{response.NodeID, response.Host, response.Port}, []any{-1, "", -1})
	}
}
