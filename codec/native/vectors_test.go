package native

import (
	"bytes"
	"encoding/hex"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/penstock-broker/penstock/codec/batch"
)

// documentedVectors returns the frames in the specification, by the first words of their comments.
func documentedVectors(tb testing.TB) map[string][]byte {
	page, err := os.ReadFile("../../docs/native-protocol.md")
	if err != nil {
		tb.Fatal(err)
	}
	_, block, _ := strings.Cut(string(page), "```vectors")
	block, _, _ = strings.Cut(block, "```")
	vectors := map[string][]byte{}
	for _, entry := range strings.Split(block, "\n# ")[1:] {
		comment, digits, _ := strings.Cut(entry, "\n")
		name, _, _ := strings.Cut(comment, ":")
		if vectors[name], err = hex.DecodeString(strings.Join(strings.Fields(digits), "")); err != nil {
			tb.Fatalf("%s: %v", name, err)
		}
	}
	return vectors
}

func TestDocumentedVectors(t *testing.T) {
	vectors := documentedVectors(t)
	// check compares an encoding with its vector, and what the vector decodes to with the value.
	check := func(name string, encoded []byte, want any, decode func(Header, []byte) (any, error)) {
		t.Helper()
		vector := vectors[name]
		delete(vectors, name)
		if !bytes.Equal(encoded, vector) {
			t.Errorf("%s encodes as\n%x, and the page has\n%x", name, encoded, vector)
		} else if got, err := decode(DecodeHeader(vector), vector[HeaderBytes:]); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s decodes as %+v (%v), want %+v", name, got, err, want)
		}
	}
	asMessage := func(like Message) func(Header, []byte) (any, error) {
		return func(_ Header, payload []byte) (any, error) {
			m := blank(like)
			return m, Decode(payload, m)
		}
	}
	message := func(name string, op Opcode, id uint32, m Message) {
		t.Helper()
		encoded, _ := AppendFrame(nil, op, id, m)
		check(name, encoded, m, asMessage(m))
	}

	topicID := [16]byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}
	message("Hello", OpHello, 1, &Hello{MinVersion: 1, MaxVersion: 1, ClientID: "c", PushWindowBytes: 1 << 20})
	message("Welcome", OpHello, 1, &Welcome{
		KafkaAddress: "h:9",
		Version:      1, BrokerID: 1, ClusterID: "k", MaxProduceBytes: 100 << 20, MaxRequestBytes: 2 << 20, MaxHandles: 16384, IdleTimeoutMillis: 600_000,
	})
	message("Ping", OpPing, 2, &Empty{})
	message("Authenticate", OpAuthenticate, 2, &Authenticate{"PLAIN", []byte("\x00u\x00p")})
	message("Authenticated", OpAuthenticate, 2, &Authenticated{Done: true, LifetimeMillis: 600_000})
	message("Delay", OpDelay, 0, &Delay{250})
	message("Open", OpOpen, 3, &Open{Handle: 7, Topic: "t", Partition: 3, LeaderEpoch: -1})
	message("Opened", OpOpen, 3, &Opened{TopicID: topicID, LeaderEpoch: 2, MaxBatchBytes: 1_048_588})
	message("Subscribe", OpSubscribe, 8, &Read{Handle: 7, Offset: 41, LastEpoch: 2, Bytes: 64 << 10, CommittedOnly: true})
	message("Metadata", OpMetadata, 9, &MetadataQuery{Create: true, Topics: []string{"t"}})
	message("Metadata answer", OpMetadata, 9, &Metadata{
		ControllerID: 1, Brokers: []Broker{{ID: 1, Host: "h", Port: 9192}},
		Topics: []Topic{{Name: "t", ID: topicID, Partitions: []Partition{{Leader: 1, LeaderEpoch: 2, Replicas: []int32{1}, InSync: []int32{1}}}}},
	})
	message("JoinGroup", OpJoinGroup, 10, &Join{
		Membership: Membership{Group: "g", Generation: -1}, SessionTimeoutMillis: 45_000, RebalanceTimeoutMillis: 300_000,
		ProtocolType: "consumer", Protocols: []NamedBytes{{"range", []byte{0xba, 0xba}}},
	})
	message("CommitOffsets", OpCommitOffsets, 11, &Commit{
		Membership: Membership{Group: "g", MemberID: "m", Generation: 5},
		Offsets:    []GroupOffset{{TopicPartition: TopicPartition{"t", 3}, Offset: 42, LeaderEpoch: 2}},
	})

	failure := Failure{Code: 6, Leader: 2, LeaderEpoch: 3, Message: "no"}
	check("Failure", AppendFailure(nil, OpProduce, 7, failure), &failure, asMessage(&failure))

	var builder batch.Builder
	builder.Add(&batch.Record{Timestamp: 1000, Value: []byte("v")})
	produce := Produce{Handle: 7, Acks: AckLeader, TimeoutMillis: 30_000, Batch: builder.Finish(batch.Options{})}
	check("Produce", produce.AppendFrame(nil, 4), produce, func(h Header, payload []byte) (any, error) { return DecodeProduce(h.Flags, payload) })

	for name, acks := range map[string][]Ack{"Acks": {{4, 41, -1}, {5, -1, -1}}, "Acks with times": {{6, 42, 1000}}} {
		check(name, packAcks(acks), acks, func(h Header, payload []byte) (any, error) { return unpackAcks(append(h.Append(nil), payload...)) })
	}

	push := Records{NextOffset: 42, HighWatermark: 44, LastStableOffset: 43, Aborted: []Aborted{{9, 40}}, Batches: []byte{0xba, 0xba}}
	check("Push", append(push.AppendPrefix(nil, OpPush, 8, 2), push.Batches...), push, func(_ Header, payload []byte) (any, error) {
		var records Records
		err := records.Decode(payload)
		return records, err
	})
	credit := Credit{Handle: 7, SubscriptionBytes: 69, ConnectionBytes: 138}
	check("Credit", credit.AppendFrame(nil), credit, func(_ Header, payload []byte) (any, error) { return DecodeCredit(payload) })

	for name := range vectors {
		t.Errorf("the vector %q is not checked", name)
	}
}
