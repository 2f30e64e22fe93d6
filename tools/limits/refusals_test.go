package limits

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

// numbers returns the fixed values of a row, and then the defaults of its settings.
func (r row) numbers() (all []int) {
	for _, m := range fixedValue.FindAllStringSubmatch(r.limit, -1) {
		all = append(all, int(number(m[1], m[2])))
	}
	for _, m := range setting.FindAllStringSubmatch(r.limit, -1) {
		all = append(all, int(number(m[2], "")))
	}
	return all
}

// answer is an error code, with its message where the response has room for one.
type answer struct {
	code    int16
	message *string
}

type asker struct {
	t      *testing.T
	client *kgo.Client
}

func ask[Response kmsg.Response](a asker, request kmsg.Request) Response {
	a.t.Helper()
	response, err := a.client.Request(fixture.Context(a.t), request)
	fixture.Must(a.t, "send "+kmsg.NameForKey(request.Key()), err)
	return response.(Response)
}

func (a asker) createTopic(topic kmsg.CreateTopicsRequestTopic) answer {
	topic.ReplicationFactor = 1
	r := ask[*kmsg.CreateTopicsResponse](a, &kmsg.CreateTopicsRequest{TimeoutMillis: 120_000, ValidateOnly: true, Topics: []kmsg.CreateTopicsRequestTopic{topic}}).Topics[0]
	return answer{r.ErrorCode, r.ErrorMessage}
}

func (a asker) createUser(name string, iterations, saltBytes int) answer {
	r := ask[*kmsg.AlterUserSCRAMCredentialsResponse](a, &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{{
		Name: name, Mechanism: 1, Iterations: int32(iterations), Salt: make([]byte, saltBytes), SaltedPassword: make([]byte, 32),
	}}}).Results[0]
	return answer{r.ErrorCode, r.ErrorMessage}
}

func (a asker) setQuotas(validateOnly bool, names ...string) (refusal answer) {
	request := &kmsg.AlterClientQuotasRequest{ValidateOnly: validateOnly}
	for _, name := range names {
		request.Entries = append(request.Entries, kmsg.AlterClientQuotasRequestEntry{
			Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user", Name: &name}}, Ops: []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: 1}},
		})
	}
	for _, r := range ask[*kmsg.AlterClientQuotasResponse](a, request).Entries {
		if r.ErrorCode != 0 {
			refusal = answer{r.ErrorCode, r.ErrorMessage}
		}
	}
	return refusal
}

// setListenerLimits asks for broker settings whose names and values come to sizeBytes.
func (a asker) setListenerLimits(sizeBytes int) answer {
	var resource kmsg.IncrementalAlterConfigsRequestResource
	const prefix, suffix, usualBytes = "listener.name.l", ".max.connections", 64
	for i := range sizeBytes / usualBytes {
		digits := usualBytes - len(prefix+suffix+"9")
		if i == 0 {
			digits += sizeBytes % usualBytes
		}
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: fmt.Sprintf("%s%0*d%s", prefix, digits, i, suffix), Value: new("9")})
	}
	resource.ResourceType = kmsg.ConfigResourceTypeBroker
	r := ask[*kmsg.IncrementalAlterConfigsResponse](a, &kmsg.IncrementalAlterConfigsRequest{
		ValidateOnly: true, Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource},
	}).Resources[0]
	return answer{r.ErrorCode, r.ErrorMessage}
}

func (a asker) commit(group, metadata string) answer {
	return answer{code: ask[*kmsg.OffsetCommitResponse](a, &kmsg.OffsetCommitRequest{Group: group, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{{
		Topic: "t", TopicID: ask[*kmsg.MetadataResponse](a, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new("t")}}}).Topics[0].TopicID,
		Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Metadata: &metadata}},
	}}}).Topics[0].Partitions[0].ErrorCode}
}

func (a asker) initProducer(id string, timeoutMillis int) answer {
	return answer{code: ask[*kmsg.InitProducerIDResponse](a, &kmsg.InitProducerIDRequest{
		TransactionalID: &id, TransactionTimeoutMillis: int32(timeoutMillis), ProducerID: -1, ProducerEpoch: -1,
	}).ErrorCode}
}

func produce(t *testing.T, broker *harness.Process, compression batch.Compression, valueBytes int) answer {
	var builder batch.Builder
	builder.Add(&batch.Record{Timestamp: -1, Value: make([]byte, valueBytes)})
	conn := dial(t, broker.KafkaAddr)
	response, err := harness.Exchange(conn, &kmsg.ProduceRequest{Version: 8, Acks: 1, Topics: []kmsg.ProduceRequestTopic{{
		Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: builder.Finish(batch.Options{Compression: compression})}},
	}}})
	fixture.Must(t, "produce", err)
	r := response.(*kmsg.ProduceResponse).Topics[0].Partitions[0]
	return answer{r.ErrorCode, r.ErrorMessage}
}

func dial(t *testing.T, address string) net.Conn {
	conn, err := net.Dial("tcp", address)
	fixture.Must(t, "connect", err)
	t.Cleanup(func() { _ = conn.Close() })
	fixture.Must(t, "set a deadline", conn.SetDeadline(time.Now().Add(2*time.Minute)))
	return conn
}

func text(sizeBytes int) string { return strings.Repeat("x", sizeBytes) }

// Each request is made at the manual's limit, which must be served, and one past it, which must get the manual's error.
func TestRefusalsAreAsTheManualSays(t *testing.T) {
	broker := fixture.Penstock(t, harness.PenstockOptions{Settings: map[string]string{
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:ANONYMOUS",
		"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1", "group.initial.rebalance.delay.ms": "0",
	}})
	fixture.CreateTopic(t, broker, "t", 1, nil)
	a, rows := asker{t, fixture.Client(t, broker)}, manual(t)
	const recordOverheadBytes, batchHeaderBytes = 11, 61 // for a value near 1 MiB; 2 more near 64 MiB
	for _, c := range []struct {
		what  string
		which int // of the row's numbers
		try   func(n int) answer
	}{
		{"A batch", 0, func(n int) answer { return produce(t, broker, batch.None, n-batchHeaderBytes-recordOverheadBytes) }},
		{"A batch after decompression", 0, func(n int) answer { return produce(t, broker, batch.LZ4, n-recordOverheadBytes-2) }},
		{"A topic's name", 0, func(n int) answer {
			return a.createTopic(kmsg.CreateTopicsRequestTopic{Topic: text(n), NumPartitions: 1})
		}},
		{"Partitions created by one request", 0, func(n int) answer {
			return a.createTopic(kmsg.CreateTopicsRequestTopic{Topic: "wide", NumPartitions: int32(n)})
		}},
		{"A setting's value", 0, func(n int) answer {
			return a.createTopic(kmsg.CreateTopicsRequestTopic{Topic: "long", NumPartitions: 1, Configs: []kmsg.CreateTopicsRequestTopicConfig{
				{Name: "retention.ms", Value: new(strings.Repeat("0", n))},
			}})
		}},
		{"Stored settings of a broker, or the defaults of all", 0, a.setListenerLimits},
		{"A group's id", 0, func(n int) answer { return a.commit(text(n), "") }},
		{"An offset's metadata", 0, func(n int) answer { return a.commit("g", text(n)) }},
		{"A classic member's session timeout", 1, func(n int) answer {
			return answer{code: ask[*kmsg.JoinGroupResponse](a, &kmsg.JoinGroupRequest{
				Group: fmt.Sprint(n), InstanceID: new("i"), SessionTimeoutMillis: int32(n), RebalanceTimeoutMillis: 60_000,
				ProtocolType: "p", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "p"}},
			}).ErrorCode}
		}},
		{"A subscription's regular expression", 0, func(n int) answer {
			r := ask[*kmsg.ConsumerGroupHeartbeatResponse](a, &kmsg.ConsumerGroupHeartbeatRequest{
				Group: "regex", MemberID: fmt.Sprint(n), RebalanceTimeoutMillis: 60_000, SubscribedTopicRegex: new(text(n)), Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
			})
			return answer{r.ErrorCode, r.ErrorMessage}
		}},
		{"A transactional id", 0, func(n int) answer { return a.initProducer(text(n), 1000) }},
		{"A transaction's timeout", 0, func(n int) answer { return a.initProducer("x", n) }},
		{"The pattern of ListTransactions", 0, func(n int) answer {
			response, err := a.client.Broker(1).Request(fixture.Context(t), &kmsg.ListTransactionsRequest{DurationFilterMillis: -1, TransactionalIDPattern: new(text(n))})
			fixture.Must(t, "list transactions", err)
			return answer{code: response.(*kmsg.ListTransactionsResponse).ErrorCode}
		}},
		{"A user's name", 0, func(n int) answer { return a.createUser(text(n), 4096, 16) }},
		{"A credential", 1, func(n int) answer { return a.createUser("u", n, 16) }},
		{"A credential", 2, func(n int) answer { return a.createUser("u", 4096, n) }},
		{"An ACL's name, principal or host", 0, func(n int) answer {
			r := ask[*kmsg.CreateACLsResponse](a, &kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{{
				ResourceType: kmsg.ACLResourceTypeGroup, ResourceName: text(n), ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
				Principal: "User:u", Host: "*", Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
			}}}).Results[0]
			return answer{r.ErrorCode, r.ErrorMessage}
		}},
		{"A name in an entity", 0, func(n int) answer { return a.setQuotas(true, text(n)) }},
		{"Entities with quotas", 0, func(n int) answer {
			names := make([]string, n)
			for i := range names {
				names[i] = strconv.Itoa(i)
			}
			return a.setQuotas(false, names...)
		}},
	} {
		limit := rows[c.what].numbers()[c.which]
		if got := c.try(limit); got.code != 0 {
			t.Errorf("%s, at %d: got %v", c.what, limit, kerr.ErrorForCode(got.code))
		}
		got := c.try(limit + 1)
		if got.code == 0 || !strings.Contains(rows[c.what].pastIt, "`"+kerr.TypedErrorForCode(got.code).Message+"`") {
			t.Errorf("%s, past %d: got %v, want %s", c.what, limit, kerr.ErrorForCode(got.code), rows[c.what].pastIt)
		} else if got.message != nil && !strings.Contains(*got.message, strconv.Itoa(limit)) && !strings.Contains(*got.message, fmt.Sprint(limit>>10, " KiB")) {
			t.Errorf("%s: the message %.200q does not give the limit of %d", c.what, *got.message, limit)
		}
	}
}

func TestALongFrameIsRefusedByItsHeader(t *testing.T) {
	broker := fixture.Penstock(t, harness.PenstockOptions{
		Settings: map[string]string{"sasl.enabled.mechanisms": "SCRAM-SHA-256"}, Listeners: map[string]string{"GUARDED": "SASL_PLAINTEXT"},
	})
	rows := manual(t)
	for _, c := range []struct {
		address string
		request kmsg.Request
		limit   int
	}{
		{broker.KafkaAddr, &kmsg.ProduceRequest{Version: 8}, rows["Produce"].numbers()[0]},
		{broker.KafkaAddr, &kmsg.MetadataRequest{Version: 4}, rows["Other requests"].numbers()[0]},
		{broker.KafkaAddr, &kmsg.HeartbeatRequest{Version: 3}, rows["Other requests"].numbers()[1]},
		{broker.Listeners["GUARDED"], &kmsg.ApiVersionsRequest{}, slices.Min(rows["A frame before login"].numbers())},
	} {
		start, conn := harness.Frame(c.request), dial(t, c.address)
		binary.BigEndian.PutUint32(start, uint32(c.limit+1))
		_, err := conn.Write(start)
		fixture.Must(t, "send the start of a frame", err)
		if _, err := conn.Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%T over %d bytes: got %v, want the connection closed", c.request, c.limit, err)
		}
		fixture.Eventually(t, "the cause in the log", func() error {
			if cause := fmt.Sprintf("of %d bytes is over", c.limit+1); !strings.Contains(broker.Output(), cause) {
				return fmt.Errorf("no line has %q", cause)
			}
			return nil
		})
	}
}
