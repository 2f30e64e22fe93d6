package kafkaapi_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/quota"
)

var (
	quotaOfAlice = quota.Entity{User: quota.Named("alice")}
	openToAll    = map[string]string{"allow.everyone.if.no.acl.found": "true"}
)

func TestAProducerOverItsQuotaIsToldAndHeldBack(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartSecured(t, openToAll)
	topic, alice := broker.CreateTopic(1), broker.DialAs("alice")
	broker.SetQuota(quotaOfAlice, quota.Produce, 10_000)
	request, began := topic.ProduceRequest(9, plainBatch(strings.Repeat("x", 102_000))), time.Now()
	answer := brokertest.Do[*kmsg.ProduceResponse](alice, request)
	if brokertest.Codes(answer) != nil || answer.ThrottleMillis < 200 || answer.ThrottleMillis > 250 {
		t.Errorf("10.2 seconds' worth: errors %v, throttled for %d ms", brokertest.Codes(answer), answer.ThrottleMillis)
	}
	if askMetadata(alice, metadataFor(1)); time.Since(began) < 200*time.Millisecond {
		t.Errorf("the next request was served after %v", time.Since(began))
	}
	if millis := brokertest.Do[*kmsg.ProduceResponse](broker.DialAs("bob"), request).ThrottleMillis; millis != 0 {
		t.Errorf("another user is throttled for %d ms", millis)
	}
}

func TestReconnectingDoesNotEscapeAQuota(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartSecured(t, openToAll)
	topic := broker.CreateTopic(1)
	broker.SetQuota(quotaOfAlice, quota.Produce, 1)
	broker.DialAs("alice").Append(topic, strings.Repeat("x", 10_000))
	again, request := broker.DialAs("alice"), topic.ProduceRequest(9, plainBatch("late"))
	again.Send(request)
	brokertest.Eventually(t, "the request is put off", func() bool {
		seconds, _ := broker.Metrics().Sum("throttled_seconds_total")
		return seconds > 30
	})
	if end := broker.Dial().ListOffset(topic, 1, -1).Offset; end != 1 {
		t.Errorf("the log ends at %d", end)
	}
	broker.SetQuota(quotaOfAlice, quota.Produce, 0)
	if codes := brokertest.Codes(brokertest.Receive[kmsg.Response](again, request)); codes != nil {
		t.Errorf("without the quota: errors %v", codes)
	}
}

func TestAConsumerGetsASecondsWorthAtATime(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartSecured(t, openToAll)
	topic, root, alice := broker.CreateTopic(1), broker.Dial(), broker.DialAs("alice")
	root.Append(topic, strings.Repeat("x", 20_000))
	root.Append(topic, "beyond the portion")
	broker.SetQuota(quota.Entity{ClientID: quota.Part{Default: true}}, quota.Fetch, 1000)
	answer := brokertest.Do[*kmsg.FetchResponse](alice, topic.FetchRequest(12, 0))
	if values := alice.Values(answer.Topics[0].Partitions[0].RecordBatches); len(values) != 1 || answer.ThrottleMillis/1000 != 10 {
		t.Errorf("%d records, throttled for %d ms", len(values), answer.ThrottleMillis)
	}
}

func TestRequestTimeIsCharged(t *testing.T) {
	type throttled interface {
		kmsg.Response
		kmsg.ThrottleResponse
	}
	t.Parallel()
	broker := brokertest.StartSecured(t, openToAll)
	topic := broker.CreateTopic(1)
	broker.SetQuota(quota.Entity{User: quota.Part{Default: true}}, quota.Requests, 1e-9)
	for user, request := range map[string]kmsg.Request{"alice": metadataFor(9), "bob": topic.ProduceRequest(9, plainBatch("v"))} {
		if millis, _ := brokertest.Do[throttled](broker.DialAs(user), request).Throttle(); millis != 1000 {
			t.Errorf("%s is throttled for %d ms", kmsg.NameForKey(request.Key()), millis)
		}
	}
}

func TestCreationsBeyondTheMutationRateAreRefused(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartSecured(t, openToAll)
	broker.SetQuota(quotaOfAlice, quota.Mutations, 0.01)
	answer := brokertest.Do[*kmsg.CreateTopicsResponse](broker.DialAs("alice"), &kmsg.CreateTopicsRequest{Version: 7, Topics: []wantedTopic{wantTopic(5, 9), wantTopic(2, 1), wantTopic(1, 1)}})
	if codes := brokertest.Codes(answer); !slices.Equal(codes, []errcode.Code{errcode.InvalidReplicationFactor, errcode.ThrottlingQuotaExceeded}) || answer.ThrottleMillis < 150_000 {
		t.Errorf("errors %v, throttled for %d ms", codes, answer.ThrottleMillis)
	}
	if created := askCreateTopics(broker.DialAs("alice"), 5, false, wantTopic(1, 1)); created[0].ErrorCode != 0 {
		t.Errorf("a client too old for the refusal got error %d", created[0].ErrorCode)
	}
}

func TestAnAddressOverItsConnectionRateIsClosed(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartPenstock(t, nil)
	broker.SetQuota(quota.Entity{IP: quota.Named("127.0.0.1")}, quota.Connections, 1)
	brokertest.Eventually(t, "a connection is closed", func() bool {
		_ = broker.Dial().Close()
		return strings.Contains(broker.Log(), "over its connection_creation_rate")
	})
}

func TestAnOverdrawnProducerWaitsOutsideTheSharedMemory(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartSecured(t, openToAll)
	topic, large := broker.CreateTopic(1), strings.Repeat("x", 900_000)
	broker.SetQuota(quotaOfAlice, quota.Produce, 1)
	broker.DialAs("alice").Append(topic, large)
	kafkaConn, nativeConn := broker.DialAs("alice"), broker.DialNativeAs("alice")
	brokertest.Do[kmsg.Response](kafkaConn, &kmsg.MetadataRequest{Version: 9})
	nativeConn.Open(0, topic.Name, 0)
	request := topic.ProduceRequest(9, plainBatch(large))
	go func() { _, _ = kafkaConn.Write(kafkaConn.Frames(request)) }()
	header := []byte{byte(native.OpProduce), 0, 0, 0, 0, 9, 0, 0x0e, 0, 0}
	go func() { _, _ = nativeConn.Write(append(header, make([]byte, 0x0e0000)...)) }()
	brokertest.Eventually(t, "both have been put off for a while", func() bool {
		seconds, _ := broker.Metrics().Sum("throttled_seconds_total")
		return seconds > 33
	})
	if used, _ := broker.Metrics().Sum(`budget_used_bytes budget="small_frames"`); used != 0 {
		t.Errorf("they hold %.0f bytes", used)
	}
}

func TestHeldConnectionsMakeWayForOthers(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartSecured(t, openToAll)
	topic := broker.CreateTopic(1)
	broker.SetQuota(quotaOfAlice, quota.Produce, 1)
	broker.DialAs("alice").Append(topic, strings.Repeat("x", 1000))
	request := topic.ProduceRequest(9, plainBatch(strings.Repeat("x", 900_000)))
	brokertest.Eventually(t, "one is closed", func() bool {
		for range 10 {
			conn := broker.DialAs("alice")
			go func() { _, _ = conn.Write(conn.Frames(request)) }()
		}
		brokertest.Do[kmsg.Response](broker.DialAs("bob"), request)
		return strings.Contains(broker.Log(), "others need the memory")
	})
	if !strings.Contains(broker.Log(), "are being held back") {
		t.Error("they were given the patience that a slow request gets")
	}
}

func TestNoWayOfCreatingEscapesTheMutationRate(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartSecured(t, openToAll)
	broker.SetQuota(quotaOfAlice, quota.Mutations, 0.001)
	request := &kmsg.MetadataRequest{Version: 9, AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: new("a")}, {Topic: new("b")}}}
	if codes := brokertest.Codes(brokertest.Do[kmsg.Response](broker.DialAs("alice"), request)); !slices.Equal(codes, []errcode.Code{errcode.UnknownTopicOrPartition}) {
		t.Errorf("asking for two topics: errors %v", codes)
	}
	code := broker.DialNativeAs("alice").Try(native.OpCreateTopic, &native.CreateTopic{Name: "c", Partitions: 1, ReplicationFactor: 1}, &native.Topic{})
	if code != errcode.ThrottlingQuotaExceeded {
		t.Errorf("on the native port: %v", code)
	}
}
