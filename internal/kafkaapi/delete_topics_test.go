package kafkaapi_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// askDeleteTopics uses only the names below version 6.
func askDeleteTopics(conn *brokertest.Conn, version int16, topics ...kmsg.DeleteTopicsRequestTopic) []kmsg.DeleteTopicsResponseTopic {
	request := &kmsg.DeleteTopicsRequest{Version: version, TimeoutMillis: int32(brokertest.Timeout.Milliseconds()), Topics: topics}
	for _, topic := range topics {
		if version < 6 {
			request.TopicNames = append(request.TopicNames, *topic.Topic)
		}
	}
	return brokertest.Do[*kmsg.DeleteTopicsResponse](conn, request).Topics
}

func TestDeleteTopicsByNameInEveryVersion(t *testing.T) {
	b := brokertest.Start(t)
	conn := b.Dial()
	for version := int16(1); version <= 6; version++ {
		topic := b.CreateTopic(1)
		byName := kmsg.DeleteTopicsRequestTopic{Topic: &topic.Name}
		got := askDeleteTopics(conn, version, byName)[0]
		if got.ErrorCode != 0 || got.ErrorMessage != nil || *got.Topic != topic.Name || version == 6 && got.TopicID != topic.ID {
			t.Errorf("v%d: %+v", version, got)
		}
		brokertest.Eventually(t, "the topic is gone", func() bool { return !topicIsListed(conn, topic.Name) })
		if again := askDeleteTopics(conn, version, byName)[0]; errcode.Code(again.ErrorCode) != errcode.UnknownTopicOrPartition || *again.Topic != topic.Name {
			t.Errorf("v%d, again: %+v", version, again)
		}
	}
}

func TestDeletedTopicComesBackWithANewID(t *testing.T) {
	b := brokertest.Start(t)
	topic, conn := b.CreateTopic(1), b.Dial()
	byID := kmsg.DeleteTopicsRequestTopic{TopicID: topic.ID}
	if got := askDeleteTopics(conn, 6, byID)[0]; got.ErrorCode != 0 || *got.Topic != topic.Name || got.TopicID != topic.ID {
		t.Fatalf("delete by id: %+v", got)
	}
	if got := askCreateTopics(conn, 7, false, wantTopicNamed(topic.Name))[0]; got.ErrorCode != 0 || got.TopicID == topic.ID {
		t.Errorf("created again: %+v", got)
	}
	if got := askDeleteTopics(conn, 6, byID)[0]; errcode.Code(got.ErrorCode) != errcode.UnknownTopicID || got.Topic != nil || got.TopicID != topic.ID {
		t.Errorf("delete by the old id: %+v", got)
	}
}

func TestDeleteTopicsKeepsATopicThatIsNamedUnclearly(t *testing.T) {
	b := brokertest.Start(t)
	topic, conn := b.CreateTopic(1), b.Dial()
	byName, byID := kmsg.DeleteTopicsRequestTopic{Topic: &topic.Name}, kmsg.DeleteTopicsRequestTopic{TopicID: topic.ID}
	for name, topics := range map[string][]kmsg.DeleteTopicsRequestTopic{
		"neither name nor id":    {{}},
		"both name and id":       {{Topic: &topic.Name, TopicID: topic.ID}},
		"the name twice":         {byName, byName},
		"the id twice":           {byID, byID},
		"by name and then by id": {byName, byID},
	} {
		if got := askDeleteTopics(conn, 6, topics...); len(got) != 1 || errcode.Code(got[0].ErrorCode) != errcode.InvalidRequest {
			t.Errorf("%s: %+v", name, got)
		}
	}
	if got := askDeleteTopics(conn, 6, byID)[0]; got.ErrorCode != 0 {
		t.Errorf("the topic was not kept: %+v", got)
	}
}

func TestDeleteTopicsCanBeDisabled(t *testing.T) {
	b := brokertest.StartPenstock(t, map[string]string{"delete.topic.enable": "false"})
	topic, conn := b.CreateTopic(1), b.Dial()
	for version, want := range map[int16]errcode.Code{2: errcode.InvalidRequest, 3: errcode.TopicDeletionDisabled} {
		got := askDeleteTopics(conn, version, kmsg.DeleteTopicsRequestTopic{Topic: &topic.Name})[0]
		if errcode.Code(got.ErrorCode) != want || !topicIsListed(conn, topic.Name) {
			t.Errorf("v%d: %+v", version, got)
		}
	}
}
