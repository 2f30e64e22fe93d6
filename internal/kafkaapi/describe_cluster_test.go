package kafkaapi_test

import (
	"fmt"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func TestDescribeClusterAgreesWithMetadata(t *testing.T) {
	conn := brokertest.Start(t).Dial()
	want := askMetadata(conn, &kmsg.MetadataRequest{Version: 10, Topics: []kmsg.MetadataRequestTopic{}, IncludeClusterAuthorizedOperations: true})
	self := want.Brokers[0]
	for version := range int16(3) {
		for asked, operations := range map[bool]int32{false: math.MinInt32, true: want.AuthorizedOperations} {
			got := brokertest.Do[*kmsg.DescribeClusterResponse](conn, &kmsg.DescribeClusterRequest{
				Version: version, EndpointType: 1, IncludeClusterAuthorizedOperations: asked,
			})
			if got.ErrorCode != 0 || got.ErrorMessage != nil || got.ClusterID != *want.ClusterID || got.ControllerID != self.NodeID ||
				got.EndpointType != 1 || got.ClusterAuthorizedOperations != operations ||
				!reflect.DeepEqual(got.Brokers, []kmsg.DescribeClusterResponseBroker{{NodeID: self.NodeID, Host: self.Host, Port: self.Port}}) {
				t.Errorf("v%d: %+v", version, got)
			}
		}
	}
	for endpoint, code := range []errcode.Code{0: errcode.UnsupportedEndpointType, 2: errcode.MismatchedEndpointType, 3: errcode.UnsupportedEndpointType} {
		got := brokertest.Do[*kmsg.DescribeClusterResponse](conn, &kmsg.DescribeClusterRequest{Version: 2, EndpointType: int8(endpoint)})
		if errcode.Code(got.ErrorCode) != code {
			t.Errorf("endpoint type %d: %+v", endpoint, got)
		}
	}
}

func listedResources(conn *brokertest.Conn, version int16, kinds ...int8) (listed []string) {
	response := brokertest.Do[*kmsg.ListConfigResourcesResponse](conn, &kmsg.ListConfigResourcesRequest{Version: version, ResourceTypes: kinds})
	if response.ErrorCode != 0 {
		return []string{errcode.Code(response.ErrorCode).String()}
	}
	for _, r := range response.ConfigResources {
		listed = append(listed, fmt.Sprint(r.Type, " ", r.Name))
	}
	return listed
}

func TestListConfigResourcesListsTheTypesAskedFor(t *testing.T) {
	b := brokertest.Start(t)
	conn, topic := b.Dial(), "2 "+b.CreateTopic(1).Name
	if all := listedResources(conn, 1); !slices.Contains(all, topic) || !slices.Contains(all, "4 1") {
		t.Errorf("all = %v", all)
	}
	if topics := listedResources(conn, 1, 2); !slices.Contains(topics, topic) || slices.Contains(topics, "4 1") {
		t.Errorf("topics = %v", topics)
	}
	got := [][]string{listedResources(conn, 0), listedResources(conn, 1, 16), listedResources(conn, 1, 4, 4), listedResources(conn, 1, 4, 3)}
	if want := [][]string{nil, nil, {"4 1"}, {"UNSUPPORTED_VERSION"}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestDescribeTopicPartitionsPages(t *testing.T) {
	b := brokertest.Start(t)
	conn, prefix := b.Dial(), brokertest.UniqueName("page")+"-"
	for name, count := range map[string]int32{"a": 3, "c": 2} {
		wanted := wantTopic(count, 1)
		wanted.Topic = prefix + name
		askCreateTopics(conn, 7, false, wanted)
		expectPartitionCount(t, conn, wanted.Topic, count)
	}
	page := func(limit int32, cursor string, from int32, names ...string) (text string) {
		request := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: limit}
		for _, name := range names {
			request.Topics = append(request.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: prefix + name})
		}
		if cursor != "" {
			request.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: prefix + cursor, Partition: from}
		}
		response := brokertest.Do[*kmsg.DescribeTopicPartitionsResponse](conn, request)
		for _, topic := range response.Topics {
			text += fmt.Sprintf("%s:%d[", *topic.Topic, topic.ErrorCode)
			for _, p := range topic.Partitions {
				text += fmt.Sprint(p.Partition)
			}
			text += "] "
		}
		if next := response.NextCursor; next != nil {
			text += fmt.Sprint("next ", next.Topic, next.Partition)
		}
		return strings.TrimSpace(strings.ReplaceAll(text, prefix, ""))
	}
	for i, c := range [][2]string{
		{page(100, "", 0, "c", "b", "a", "a", "d d"), "a:0[012] b:3[] c:0[01] d d:17[]"},
		{page(2, "", 0, "a", "c"), "a:0[01] next a2"},
		{page(2, "a", 2, "a", "c"), "a:0[2] c:0[0] next c1"},
		{page(3, "", 0, "a", "b", "c"), "a:0[012] next b0"},
		{page(2, "c", 0, "a", "c"), "c:0[01]"},
		{page(0, "", 0, "a"), "a:0[0] next a1"},
		{page(9, "a", 99, "a", "c"), "a:0[] c:0[01]"},
		{page(9, "b", 0, "a", "c"), "a:42[] c:42[]"},
		{page(9, "a", -1, "a"), "a:42[]"},
		{page(3, "a", 1), "a:0[12] c:0[0] next c1"},
		{page(1, "b", 1), "c:0[0] next c1"},
	} {
		if c[0] != c[1] {
			t.Errorf("case %d: got %q, want %q", i, c[0], c[1])
		}
	}
}

func TestDescribeTopicPartitionsAgreesWithMetadata(t *testing.T) {
	b := brokertest.Start(t)
	conn, topic := b.Dial(), b.CreateTopic(1)
	request := metadataFor(12, topic.Name)
	request.IncludeTopicAuthorizedOperations = true
	want := kmsg.DescribeTopicPartitionsResponseTopic{
		Topic: &topic.Name, TopicID: topic.ID, AuthorizedOperations: askMetadata(conn, request).Topics[0].AuthorizedOperations,
		Partitions: []kmsg.DescribeTopicPartitionsResponseTopicPartition{
			{LeaderID: 1, Replicas: []int32{1}, ISR: []int32{1}, EligibleLeaderReplicas: []int32{}, LastKnownELR: []int32{}},
		},
	}
	got := brokertest.Do[*kmsg.DescribeTopicPartitionsResponse](conn, &kmsg.DescribeTopicPartitionsRequest{
		ResponsePartitionLimit: 10, Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: topic.Name}},
	}).Topics[0]
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v", got)
	}
}

func TestDescribeLogDirsGivesSizesInEveryVersion(t *testing.T) {
	b := brokertest.Start(t)
	conn, topic := b.Dial(), b.CreateTopic(3)
	stored := brokertest.Batch(batch.Options{}, "a", "b")
	conn.Produce(topic, stored)
	ask := func(version int16, topics []kmsg.DescribeLogDirsRequestTopic) kmsg.DescribeLogDirsResponseDir {
		return brokertest.Do[*kmsg.DescribeLogDirsResponse](conn, &kmsg.DescribeLogDirsRequest{Version: version, Topics: topics}).Dirs[0]
	}
	sizes := func(dir kmsg.DescribeLogDirsResponseDir) map[int32]int64 {
		sizes := map[int32]int64{}
		for _, described := range dir.Topics {
			for _, p := range described.Partitions {
				if described.Topic == topic.Name {
					sizes[p.Partition] += p.Size
				}
			}
		}
		return sizes
	}
	for version := int16(1); version <= 5; version++ {
		dir := ask(version, []kmsg.DescribeLogDirsRequestTopic{
			{Topic: topic.Name, Partitions: []int32{0, 2, 0, 9, -1}}, {Topic: brokertest.UniqueName("missing"), Partitions: []int32{0}},
		})
		if dir.ErrorCode != 0 || len(dir.Topics) != 1 || !reflect.DeepEqual(sizes(dir), map[int32]int64{0: int64(len(stored)), 2: 0}) ||
			!filepath.IsAbs(dir.Dir) || b.DataDir != "" && dir.Dir != b.DataDir {
			t.Errorf("v%d: %+v", version, dir)
		}
		if version >= 4 && (dir.UsableBytes <= 0 || dir.TotalBytes < dir.UsableBytes) {
			t.Errorf("v%d: %d of %d bytes are usable", version, dir.UsableBytes, dir.TotalBytes)
		}
	}
	if all, none := ask(5, nil), ask(5, []kmsg.DescribeLogDirsRequestTopic{}); len(sizes(all)) != 3 || len(none.Topics) != 0 {
		t.Errorf("a null list gives %v, and an empty one %+v", sizes(all), none)
	}
}
