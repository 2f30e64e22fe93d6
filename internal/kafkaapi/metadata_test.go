package kafkaapi_test

import (
	"math"
	"reflect"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func metadataFor(version int16, names ...string) *kmsg.MetadataRequest {
	request := &kmsg.MetadataRequest{Version: version, Topics: []kmsg.MetadataRequestTopic{}}
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return request
}

func askMetadata(conn *brokertest.Conn, request *kmsg.MetadataRequest) *kmsg.MetadataResponse {
	return brokertest.Do[*kmsg.MetadataResponse](conn, request)
}

func topicIsListed(conn *brokertest.Conn, name string) bool {
	return askMetadata(conn, metadataFor(13, name)).Topics[0].ErrorCode == 0
}

func TestMetadataListsTheBrokerAndEveryPartitionInEveryVersion(t *testing.T) {
	b := brokertest.Start(t)
	topic, conn := b.CreateTopic(3), b.Dial()
	for version := range int16(14) {
		response := askMetadata(conn, metadataFor(version, topic.Name))
		if len(response.Brokers) != 1 || len(response.Topics) != 1 || response.ErrorCode != 0 {
			t.Fatalf("v%d: %+v", version, response)
		}
		self, got := response.Brokers[0], response.Topics[0]
		if addr := self.Host + ":" + strconv.Itoa(int(self.Port)); addr != b.KafkaAddr || self.Rack != nil {
			t.Errorf("v%d: broker = %+v, want %s", version, self, b.KafkaAddr)
		}
		if version >= 1 && response.ControllerID != self.NodeID || version >= 2 && len(*response.ClusterID) != 22 {
			t.Errorf("v%d: controller %d of cluster %v", version, response.ControllerID, response.ClusterID)
		}
		if got.ErrorCode != 0 || *got.Topic != topic.Name || got.IsInternal || version >= 10 && got.TopicID != topic.ID || len(got.Partitions) != 3 {
			t.Fatalf("v%d: topic = %+v", version, got)
		}
		slices.SortFunc(got.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return int(a.Partition - b.Partition) })
		for i, p := range got.Partitions {
			alone := []int32{self.NodeID}
			if p.ErrorCode != 0 || p.Partition != int32(i) || p.Leader != self.NodeID || version >= 7 && p.LeaderEpoch != 0 ||
				!slices.Equal(p.Replicas, alone) || !slices.Equal(p.ISR, alone) || len(p.OfflineReplicas) != 0 {
				t.Errorf("v%d: partition %d = %+v", version, i, p)
			}
		}
	}
}

func TestMetadataAuthorizedOperationsAreTheMinimumUnlessAskedFor(t *testing.T) {
	b := brokertest.Start(t)
	request, conn := metadataFor(10, b.CreateTopic(1).Name, brokertest.UniqueName("missing")), b.Dial()
	for asked, want := range map[bool][3]int32{false: {math.MinInt32, math.MinInt32, math.MinInt32}, true: {8096, 3576, 3576}} {
		request.IncludeClusterAuthorizedOperations, request.IncludeTopicAuthorizedOperations = asked, asked
		r := askMetadata(conn, request)
		if got := [3]int32{r.AuthorizedOperations, r.Topics[0].AuthorizedOperations, r.Topics[1].AuthorizedOperations}; got != want {
			t.Errorf("asked = %v: operations = %v, want %v", asked, got, want)
		}
	}
}

func TestMetadataNullAndEmptyTopicListsDiffer(t *testing.T) {
	b := brokertest.Start(t)
	topic, conn := b.CreateTopic(1), b.Dial()
	for version := range int16(14) {
		lists := func(request *kmsg.MetadataRequest) bool {
			return slices.ContainsFunc(askMetadata(conn, request).Topics, func(t kmsg.MetadataResponseTopic) bool { return *t.Topic == topic.Name })
		}
		if got := lists(metadataFor(version)); got != (version == 0) {
			t.Errorf("v%d: an empty list gives all topics = %v", version, got)
		}
		if version > 0 && !lists(&kmsg.MetadataRequest{Version: version}) {
			t.Errorf("v%d: a null list does not give all topics", version)
		}
	}
}

func TestMetadataLooksUpByIDFromVersion12(t *testing.T) {
	b := brokertest.Start(t)
	topic, conn := b.CreateTopic(1), b.Dial()
	byID := func(version int16, id [16]byte) kmsg.MetadataResponseTopic {
		return askMetadata(conn, &kmsg.MetadataRequest{Version: version, Topics: []kmsg.MetadataRequestTopic{{TopicID: id}}}).Topics[0]
	}
	if got := byID(12, topic.ID); got.ErrorCode != 0 || *got.Topic != topic.Name {
		t.Errorf("known id: %+v", got)
	}
	unknown := [16]byte{9, 9}
	if got := byID(12, unknown); errcode.Code(got.ErrorCode) != errcode.UnknownTopicID || got.Topic != nil || got.TopicID != unknown {
		t.Errorf("unknown id: %+v", got)
	}
	if got := byID(11, topic.ID); errcode.Code(got.ErrorCode) != errcode.InvalidRequest || *got.Topic != "" {
		t.Errorf("id at v11: %+v", got)
	}
}

func TestMetadataAnswersARepeatedTopicOnce(t *testing.T) {
	b := brokertest.Start(t)
	names := slices.Repeat([]string{b.CreateTopic(1).Name, brokertest.UniqueName("missing")}, 1000)
	if got := askMetadata(b.Dial(), metadataFor(13, names...)).Topics; len(got) != 2 {
		t.Errorf("%d topics", len(got))
	}
}

func TestMetadataAutoCreatesWhenTheRequestAllowsOrCannotSay(t *testing.T) {
	conn := brokertest.Start(t).Dial()
	forbidden := brokertest.UniqueName("forbidden")
	if got := askMetadata(conn, metadataFor(4, forbidden)).Topics[0]; errcode.Code(got.ErrorCode) != errcode.UnknownTopicOrPartition {
		t.Errorf("without the flag: %+v", got)
	}
	for version, allow := range map[int16]bool{0: false, 3: false, 4: true, 13: true} {
		name := brokertest.UniqueName("auto")
		request := metadataFor(version, name)
		request.AllowAutoTopicCreation = allow
		if code := errcode.Code(askMetadata(conn, request).Topics[0].ErrorCode); code != errcode.None && code != errcode.UnknownTopicOrPartition {
			t.Errorf("v%d: %v", version, code)
		}
		brokertest.Eventually(t, name+" exists", func() bool { return topicIsListed(conn, name) })
	}
	if topicIsListed(conn, forbidden) {
		t.Error("a topic was created without the flag")
	}
}

func TestMetadataAutoCreationFollowsTheBrokerSettings(t *testing.T) {
	for setting, wantPartitions := range map[string]int{"true": 4, "false": 0} {
		conn := brokertest.StartPenstock(t, map[string]string{"auto.create.topics.enable": setting, "num.partitions": "4"}).Dial()
		askMetadata(conn, metadataFor(1, "a"))
		// A creation that is still under way is ahead of this in the controller's queue.
		askDeleteTopics(conn, 6, kmsg.DeleteTopicsRequestTopic{Topic: new("other")})
		if got := askMetadata(conn, metadataFor(13, "a")).Topics[0]; len(got.Partitions) != wantPartitions {
			t.Errorf("auto.create.topics.enable=%s: %+v", setting, got)
		}
	}
}

func TestMetadataAutoCreatesTheOffsetsTopicAsCompactedAndInternal(t *testing.T) {
	const name = "__consumer_offsets"
	conn := brokertest.Start(t).Dial()
	brokertest.Eventually(t, "the offsets topic exists", func() bool {
		got := askMetadata(conn, metadataFor(1, name)).Topics[0]
		return got.ErrorCode == 0 && got.IsInternal
	})
	if policy := topicConfigs(conn, name)["cleanup.policy"]; *policy.Value != "compact" {
		t.Errorf("cleanup.policy = %s", *policy.Value)
	}
}

func TestMetadataReportsIllegalNames(t *testing.T) {
	conn := brokertest.Start(t).Dial()
	for _, version := range []int16{1, 13} {
		got := askMetadata(conn, metadataFor(version, illegalTopicNames...)).Topics
		if len(got) != len(illegalTopicNames) {
			t.Errorf("v%d: %d topics", version, len(got))
		}
		for _, topic := range got {
			if errcode.Code(topic.ErrorCode) != errcode.InvalidTopic {
				t.Errorf("v%d: %q got %v", version, *topic.Topic, errcode.Code(topic.ErrorCode))
			}
		}
	}
}

func TestMetadataGivesTheAdvertisedAddressAndRack(t *testing.T) {
	b := brokertest.StartPenstock(t, map[string]string{"advertised.listeners": "PLAINTEXT://localhost:7", "broker.rack": "east", "node.id": "5"})
	response := askMetadata(b.Dial(), metadataFor(13))
	if want := []kmsg.MetadataResponseBroker{{NodeID: 5, Host: "localhost", Port: 7, Rack: new("east")}}; !reflect.DeepEqual(response.Brokers, want) || response.ControllerID != 5 {
		t.Errorf("response = %+v", response)
	}
}

func TestMetadataKeepsIDsAndRaisesLeaderEpochsAcrossRestarts(t *testing.T) {
	b := brokertest.StartPenstock(t, nil)
	request := metadataFor(13, b.CreateTopic(1).Name)
	before := askMetadata(b.Dial(), request)
	b.Restart()
	after := askMetadata(b.Dial(), request)
	if was, is := before.Topics[0], after.Topics[0]; *before.ClusterID != *after.ClusterID || is.TopicID != was.TopicID ||
		is.Partitions[0].LeaderEpoch <= was.Partitions[0].LeaderEpoch {
		t.Errorf("before: %+v\nafter: %+v", before, after)
	}
}
