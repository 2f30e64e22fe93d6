package compat

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

const (
	password          = "a fixture's pässword"
	openTransactionID = "open"
	abortsTopic       = "aborts"
)

// fill gives a new broker something of everything that it stores.
func (b *broker) fill() {
	b.fillMetadata("early")
	b.forceSnapshot()
	b.fillMetadata("late")
	b.fillRecords()
	b.fillTable()
	b.fillGroups()
	b.fillTransactions()
	b.fillAborts()
}

// fillMetadata makes a topic, users, ACLs, quotas and settings that have the given name.
func (b *broker) fillMetadata(name string) {
	t, ctx := b.t, fixture.Context(b.t)
	fixture.CreateTopic(t, b.Process, name, 1, map[string]string{"max.message.bytes": "500000"})
	fixture.Must(t, "add a partition", try(b.admin.CreatePartitions(ctx, 1, name)).or(t).Error())
	fixture.CreateTopic(t, b.Process, name+"-deleted", 1, nil)
	b.produce(name+"-deleted", 0, nil, batchOf(batch.Options{}, "", "gone"))
	try(b.admin.DeleteTopic(ctx, name+"-deleted")).or(t)

	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		user := []kadm.UpsertSCRAM{{User: name, Mechanism: mechanism, Iterations: 4096, Password: password}}
		fixture.Must(t, "make a user", try(b.admin.AlterUserSCRAMs(ctx, nil, user)).or(t).Error())
	}
	for _, acl := range []*kadm.ACLBuilder{
		kadm.NewACLs().Allow("User:" + name).AllowHosts("*").Topics(name[:3]).ResourcePatternType(kadm.ACLPatternPrefixed).Operations(kadm.OpRead),
		kadm.NewACLs().Deny("User:*").DenyHosts("192.0.2.1").Groups(name).ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpAll),
	} {
		fixture.Must(t, "make an ACL", try(b.admin.CreateACLs(ctx, acl)).or(t)[0].Err)
	}
	for _, altered := range try(b.admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{
		{Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: &name}}, Ops: []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 1}}},
		{Entity: kadm.ClientQuotaEntity{{Type: "user", Name: &name}, {Type: "client-id"}}, Ops: []kadm.AlterClientQuotaOp{{Key: "request_percentage", Value: 250.5}}},
	})).or(t) {
		fixture.Must(t, "set a quota", altered.Err)
	}
	b.set(kmsg.ConfigResourceTypeGroupConfig, name, "consumer.heartbeat.interval.ms", "6000")
	if name == "early" {
		b.set(kmsg.ConfigResourceTypeBroker, "", "log.cleaner.min.cleanable.ratio", "0.25")
	} else {
		b.set(kmsg.ConfigResourceTypeBroker, "1", "max.connections.per.ip", "5000")
	}
}

func (b *broker) set(kind kmsg.ConfigResourceType, resource, name, value string) {
	b.wantSuccess("set "+name, ask[*kmsg.IncrementalAlterConfigsResponse](b, &kmsg.IncrementalAlterConfigsRequest{
		Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kind, ResourceName: resource, Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: name, Value: &value}},
		}},
	}).Resources[0].ErrorCode)
}

// forceSnapshot changes a setting until what came before is in a snapshot, and no longer in the raft log.
func (b *broker) forceSnapshot() {
	for i := range 10_000 {
		if b.has("metadata", "snapshot") {
			return
		}
		b.set(kmsg.ConfigResourceTypeTopic, "early", "segment.jitter.ms", strconv.Itoa(i))
	}
	b.t.Fatal("the broker takes no snapshot")
}

func (b *broker) fillRecords() {
	t := b.t
	fixture.CreateTopic(t, b.Process, "records", 2, map[string]string{"internal.segment.bytes": "100000"})
	for _, compression := range []batch.Compression{batch.None, batch.Gzip, batch.Snappy, batch.LZ4, batch.Zstd} {
		b.produce("records", 0, nil, batchOf(batch.Options{Compression: compression}, "codec", strings.Repeat(fmt.Sprint(compression), 100), "", "no key"))
	}
	for i := range int64(12) { // large enough for index entries and rolls
		var builder batch.Builder
		builder.Add(&batch.Record{
			Timestamp: firstTimestamp + 1000*i, Value: []byte(strings.Repeat(fmt.Sprint(i%10), 20_000)),
			Headers: []batch.Header{{Key: []byte("serial"), Value: []byte{byte(i)}}, {Key: []byte("null")}},
		})
		b.produce("records", 0, nil, builder.Finish(batch.Options{}))
	}
	trim := kadm.OffsetsList{{Topic: "records", At: 1}}.Offsets()
	fixture.Must(t, "delete records", try(b.admin.DeleteRecords(fixture.Context(t), trim)).or(t).Error())

	producer := b.newProducer(nil)
	for sequence := range int32(2) {
		b.produce("records", 1, nil, idempotentBatch(producer.ProducerID, sequence))
	}
}

func idempotentBatch(producerID int64, sequence int32) []byte {
	return batchOf(batch.Options{Idempotent: true, ProducerID: producerID, BaseSequence: sequence}, "sequence", fmt.Sprint(sequence))
}

// newProducer asks for a timeout that has passed at any date.
func (b *broker) newProducer(transactionalID *string) *kmsg.InitProducerIDResponse {
	producer := ask[*kmsg.InitProducerIDResponse](b, &kmsg.InitProducerIDRequest{
		TransactionalID: transactionalID, TransactionTimeoutMillis: 1, ProducerID: -1, ProducerEpoch: -1,
	})
	b.wantSuccess("get a producer id", producer.ErrorCode)
	return producer
}

func (b *broker) fillTable() {
	fixture.CreateTopic(b.t, b.Process, "table", 1, map[string]string{
		"cleanup.policy": "compact", "internal.segment.bytes": "1024", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "100000000000000",
	})
	const keys = 5
	for i := range 30 {
		b.produce("table", 0, nil, batchOf(batch.Options{}, fmt.Sprint("key", i%keys), fmt.Sprint("value", i)))
	}
	b.produce("table", 0, nil, batchOf(batch.Options{}, "key1", ""))
	b.produce("table", 0, nil, batchOf(batch.Options{}, "alone in the active segment", strings.Repeat("x", 900)))
	fixture.Eventually(b.t, "compaction", func() error {
		stored, err := fixture.Fetch(b.t.Context(), b.Process, "table", 0)
		if len(stored.Records) != keys+1 {
			return errors.Join(err, fmt.Errorf("%d records are left", len(stored.Records)))
		}
		return err
	})
}

func (b *broker) fillGroups() {
	t := b.t
	for _, group := range []string{"classic", "modern", "idle"} {
		offsets := kadm.OffsetsList{{Topic: "records", At: 7, LeaderEpoch: 0, Metadata: "of " + group}, {Topic: "records", Partition: 1, At: 1, LeaderEpoch: -1}}
		fixture.Must(t, "commit", b.admin.CommitAllOffsets(fixture.Context(t), group, offsets.Offsets()))
	}

	joined := ask[*kmsg.JoinGroupResponse](b, &kmsg.JoinGroupRequest{
		Group: "classic", InstanceID: new("static"), SessionTimeoutMillis: 1_800_000, RebalanceTimeoutMillis: 60_000, ProtocolType: "consumer",
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: (&kmsg.ConsumerMemberMetadata{Topics: []string{"records"}}).AppendTo(nil)}},
	})
	b.wantSuccess("join", joined.ErrorCode)
	assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "records", Partitions: []int32{0, 1}}}}
	b.wantSuccess("sync", ask[*kmsg.SyncGroupResponse](b, &kmsg.SyncGroupRequest{
		Group: "classic", InstanceID: new("static"), MemberID: joined.MemberID, Generation: joined.Generation, ProtocolType: joined.ProtocolType, Protocol: joined.Protocol,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: joined.MemberID, MemberAssignment: assignment.AppendTo(nil)}},
	}).ErrorCode)

	heartbeat := &kmsg.ConsumerGroupHeartbeatRequest{
		Group: "modern", MemberID: "member", RebalanceTimeoutMillis: 60_000,
		SubscribedTopicNames: []string{"records"}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
	fixture.Eventually(t, "an assignment", func() error {
		answer := ask[*kmsg.ConsumerGroupHeartbeatResponse](b, heartbeat)
		if heartbeat.MemberEpoch = answer.MemberEpoch; answer.Assignment == nil || len(answer.Assignment.Topics) == 0 {
			return errors.Join(errors.New("there is none"), kerr.ErrorForCode(answer.ErrorCode))
		}
		return nil
	})
}

// fillTransactions writes records and an offset in each. The offset belongs to a group of the transaction's name.
func (b *broker) fillTransactions() {
	fixture.CreateTopic(b.t, b.Process, "ledger", 1, nil)
	for _, id := range []string{"committed", "aborted", openTransactionID} {
		producer := b.newProducer(&id)
		producerID, epoch := producer.ProducerID, producer.ProducerEpoch
		b.wantSuccess("add a partition", ask[*kmsg.AddPartitionsToTxnResponse](b, &kmsg.AddPartitionsToTxnRequest{
			TransactionalID: id, ProducerID: producerID, ProducerEpoch: epoch, Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: "ledger", Partitions: []int32{0}}},
		}).Topics[0].Partitions[0].ErrorCode)
		b.produce("ledger", 0, &id, batchOf(batch.Options{Idempotent: true, Transactional: true, ProducerID: producerID, ProducerEpoch: epoch}, "a", id, "b", id))
		b.wantSuccess("add a group", ask[*kmsg.AddOffsetsToTxnResponse](b, &kmsg.AddOffsetsToTxnRequest{
			TransactionalID: id, ProducerID: producerID, ProducerEpoch: epoch, Group: id,
		}).ErrorCode)
		b.commitInTransaction(id, producerID, epoch)
		if id != openTransactionID {
			b.endTransaction(id, producerID, epoch, id == "committed")
		}
	}
	b.produce("ledger", 0, nil, batchOf(batch.Options{}, "", "behind the open transaction"))
}

// fillAborts aborts so many transactions that the older ones move to a file of their own.
func (b *broker) fillAborts() {
	t, ctx := b.t, fixture.Context(b.t)
	fixture.CreateTopic(t, b.Process, abortsTopic, 1, nil)
	client := fixture.Client(t, b.Process, kgo.TransactionalID("aborter"), kgo.ProducerLinger(0), kgo.ConcurrentTransactionsBackoff(time.Millisecond))
	for !b.has(abortsTopic+"-0", "aborted.index") {
		fixture.Must(t, "begin", client.BeginTransaction())
		fixture.Must(t, "produce", client.ProduceSync(ctx, &kgo.Record{Topic: abortsTopic}).FirstErr())
		fixture.Must(t, "abort", client.EndTransaction(ctx, kgo.TryAbort))
	}
	b.awaitEnd("aborter")
}

func (b *broker) has(dir, file string) bool {
	_, err := os.Stat(filepath.Join(b.DataDir, dir, file))
	return err == nil
}

const offsetInTransaction = 9

func (b *broker) commitInTransaction(id string, producerID int64, epoch int16) {
	b.wantSuccess("commit in a transaction", exchange[*kmsg.TxnOffsetCommitResponse](b, &kmsg.TxnOffsetCommitRequest{
		Version: 2, TransactionalID: id, ProducerID: producerID, ProducerEpoch: epoch, Group: id,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: "records", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offsetInTransaction, LeaderEpoch: -1}}}},
	}).Topics[0].Partitions[0].ErrorCode)
}

// endTransaction returns once the markers are written.
func (b *broker) endTransaction(id string, producerID int64, epoch int16, commit bool) {
	b.wantSuccess("end the transaction", ask[*kmsg.EndTxnResponse](b, &kmsg.EndTxnRequest{
		TransactionalID: id, ProducerID: producerID, ProducerEpoch: epoch, Commit: commit,
	}).ErrorCode)
	b.awaitEnd(id)
}

func (b *broker) awaitEnd(id string) {
	fixture.Eventually(b.t, "the transaction to end", func() error {
		if state := try(b.admin.DescribeTransactions(b.t.Context(), id)).or(b.t)[id].State; !strings.HasPrefix(state, "Complete") {
			return errors.New(state)
		}
		return nil
	})
}
