package kafkaapi

// Produce, versions 3-13. zstd is allowed from 7, and topics go by id from 13.
//
// Unlike Kafka, the broker appends a connection's next batches while earlier
// ones wait for their sync or their replicas. The answers still leave in order.

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/codec/kafka"
	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/partition"
	"github.com/penstock-broker/penstock/internal/probe"
	"github.com/penstock-broker/penstock/internal/quota"
)

const (
	produceStorageErrorVersion = 4
	produceZstdVersion         = 7

	allReplicas = -1 // as acks

	// A larger request would hold up the reactor's other connections for milliseconds.
	maxLoopProduceBytes      = 8 << 20
	maxLoopProducePartitions = 1024
)

var errInvalidAcks = errcode.New(errcode.InvalidRequiredAcks, "acks must be -1, 0 or 1")

func (c *connection) produce(frame []byte) progress {
	if c.acks.full() {
		return postponed
	}
	request := &c.work.produceRequest
	header, err := decodeProduce(frame, request)
	if err != nil {
		return c.refuse(malformed(&header, err))
	}
	if c.throttle.Begin(header.ClientID) && c.throttle.Postpones(quota.Produce) {
		return postponed
	}
	c.request.Decoded(probe.Handle, header.ClientID)
	answer := c.work.newAnswer(&header, request.Acks)
	answer.request = c.request
	answer.deadlineMillis = c.now() + int64(max(request.TimeoutMillis, 0))
	options := partition.AppendOptions{
		NowMillis: c.now(), AllowZstd: header.APIVersion >= produceZstdVersion, EpochPerTransaction: header.APIVersion >= produceBumpsVersion,
		AllReplicas: request.Acks == allReplicas, Span: c.request.Span,
	}
	answer.denial = c.transactionDenial(request)
	appended := len(frame) <= maxLoopProduceBytes && len(request.Partitions) <= maxLoopProducePartitions && c.appendAll(request, answer, options)
	if answer.response.ThrottleMillis = c.throttle.Settle(quota.Produce, len(frame)); appended {
		return c.finishProduce(answer)
	}
	return c.produceOffLoop(len(frame), len(request.Partitions), answer, options)
}

// postponesUpload takes the start of a Produce, which may end before its client id does.
func (c *connection) postponesUpload(start []byte) bool {
	var header kafka.RequestHeader
	_, err := header.Decode(start[lengthBytes:])
	return err == nil && c.throttle.PostponesUpload(header.ClientID)
}

// produceOffLoop appends the batches that answer has no result for yet.
func (c *connection) produceOffLoop(frameBytes, partitions int, answer *produceAnswer, options partition.AppendOptions) progress {
	options.MayBlock = true
	options.Span.Enter(probe.Queue)
	c.conn.Offload(func(unread []byte) {
		defer options.Span.Enter(probe.Queue)
		if partitions > maxLoopProducePartitions {
			defer c.server.gate.Widen()()
		}
		options.Span.Enter(probe.Handle)
		var request kafka.ProduceRequest
		_, _ = decodeProduce(unread[:frameBytes], &request) // it has decoded before
		defer c.admitAll(&request, answer)()
		c.appendAll(&request, answer, options)
	}, func() { c.finishProduce(answer) })
	return offloaded
}

func decodeProduce(frame []byte, request *kafka.ProduceRequest) (kafka.RequestHeader, error) {
	header, body, err := splitFrame(frame, kafka.ProduceFlexibleVersion)
	if err != nil {
		return header, err
	}
	return header, request.Decode(body, header.APIVersion)
}

// appendAll carries on from the first batch without a result, and reports
// whether it reached the end without having to block.
func (c *connection) appendAll(request *kafka.ProduceRequest, answer *produceAnswer, options partition.AppendOptions) bool {
	topics := topicResolver{broker: c.server.broker, byID: answer.version >= topicIDVersion}
	for i := len(answer.response.Partitions); i < len(request.Partitions); i++ {
		sent := &request.Partitions[i]
		topics.resolve(&sent.Topic)
		p, appended, err := appendOne(&topics, sent, request.Acks, c.writeDenial(answer, &topics), answer.transactionRefusal(request, i), options)
		if err != nil && errors.Is(err, partition.ErrWouldBlock) {
			return false
		}

		result := kafka.ProduceResult{Topic: topics.owned, Index: sent.Index, LogStartOffset: -1}
		if p != nil {
			result.LogStartOffset = p.StartOffset()
		}
		if err == nil {
			result.BaseOffset, result.LogAppendTimeMillis = appended.BaseOffset, appended.TimestampMillis
			answer.appendedBytes += len(sent.Records)
			answer.topic = p.ID.Topic
			answer.awaitCommit(i, p, &appended)
		} else {
			setProduceError(&result, answer.version, err)
			c.redirectProduce(answer, &result, topics.id())
		}
		answer.response.Partitions = append(answer.response.Partitions, result)
	}
	return true
}

// writeDenial returns why the client may not write to the topic that was last resolved, or nil.
func (c *connection) writeDenial(answer *produceAnswer, topics *topicResolver) error {
	if answer.denial != nil {
		return answer.denial
	}
	return topics.need(c.caller, auth.Write, &c.mayWrite)
}

func appendOne(topics *topicResolver, sent *kafka.ProducePartition, acks int16, denial, refusal error, options partition.AppendOptions) (*partition.Partition, partition.Appended, error) {
	if denial != nil {
		return nil, partition.Appended{}, denial
	}
	if err := topics.unknownID(); err != nil {
		return nil, partition.Appended{}, err
	}
	p, err := topics.topic.Writable(sent.Index)
	if err != nil {
		return nil, partition.Appended{}, err
	}
	if acks < -1 || acks > 1 {
		return nil, partition.Appended{}, errInvalidAcks
	}
	if refusal != nil {
		return nil, partition.Appended{}, refusal
	}
	appended, err := p.Append(sent.Records, options)
	return p, appended, err
}

func setProduceError(result *kafka.ProduceResult, version int16, err error) {
	code := errcode.Of(err)
	if code == errcode.KafkaStorageError && version < produceStorageErrorVersion {
		code = errcode.NotLeaderOrFollower
	}
	result.ErrorCode, result.ErrorMessage = int16(code), errcode.MessageOf(err)
	result.BaseOffset, result.LogAppendTimeMillis = -1, -1
	for blamed, _ := errors.AsType[*batch.RecordError](err); blamed != nil; blamed = blamed.Next {
		result.RecordErrors = append(result.RecordErrors, kafka.RecordError{Index: blamed.Index, Message: blamed.Error()})
	}
}

// produced counts an answer that has been queued, or is not wanted.
func (c *connection) produced(answer *produceAnswer, sizeBytes int) {
	for i := range answer.response.Partitions {
		c.work.counters.CountError(int(kmsg.Produce), errcode.Code(answer.response.Partitions[i].ErrorCode))
	}
	c.answered(answer.request, kmsg.Produce, sizeBytes, false)
}

func (c *connection) finishProduce(answer *produceAnswer) progress {
	c.work.counters.ProducedBytes.Add(uint64(answer.appendedBytes))
	if answer.acks != 0 {
		c.acknowledge(answer)
		return handled
	}
	defer c.work.recycle(answer)
	answer.enter(probe.Handle)
	c.produced(answer, 0)
	// Closing is the only way to make a client that expects no answer look at
	// the metadata again.
	for i := range answer.response.Partitions {
		if result := &answer.response.Partitions[i]; result.ErrorMessage != nil {
			return c.refuse(fmt.Errorf("a Produce with acks=0 failed: %s", *result.ErrorMessage))
		}
	}
	return handled
}
