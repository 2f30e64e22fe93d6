package kafkaapi_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func TestApiVersionsTellsAClientThatItReachedAnotherBroker(t *testing.T) {
	conn := brokertest.Start(t).Dial()
	cluster := brokertest.Do[*kmsg.MetadataResponse](conn, &kmsg.MetadataRequest{Version: 4, Topics: []kmsg.MetadataRequestTopic{}})
	nodeID := cluster.Brokers[0].NodeID
	for _, c := range []struct {
		clusterID *string
		nodeID    int32
		want      errcode.Code
	}{
		{nil, -1, errcode.None},
		{cluster.ClusterID, nodeID, errcode.None},
		{cluster.ClusterID, nodeID + 1, errcode.RebootstrapRequired},
		{new("another"), nodeID, errcode.RebootstrapRequired},
		{cluster.ClusterID, -1, errcode.InvalidRequest},
		{nil, nodeID, errcode.InvalidRequest},
	} {
		request := &kmsg.ApiVersionsRequest{Version: 5, ClientSoftwareName: "test", ClientSoftwareVersion: "1", ClusterID: c.clusterID, NodeID: c.nodeID}
		if got := errcode.Code(brokertest.Do[*kmsg.ApiVersionsResponse](conn, request).ErrorCode); got != c.want {
			t.Errorf("cluster %s, node %d: %v, want %v", textOrNull(c.clusterID), c.nodeID, got, c.want)
		}
	}
}
