package load

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
)

const correlationAtByte = 8 // of a request

type kafkaProducer struct {
	*kafkaDialect
	writer          *writer
	ring            frameRing
	partitionAtByte int
	oldest          int64 // the request that the next answer is to

	// usual is patched into the answer that each request should get, which saves decoding it.
	usual                                   []byte
	usualPartitionAtByte, usualOffsetAtByte int
}

func (d *kafkaDialect) producing(w *writer) produceWire {
	usual := d.produceAnswer(0, 0)
	return &kafkaProducer{
		kafkaDialect: d, writer: w, oldest: w.sent,
		ring:            newFrameRing(w, func(records batch.Batch) []byte { return d.produceFrame(0, records) }),
		partitionAtByte: firstDifference(d.produceFrame(0, nil), d.produceFrame(-1, nil)),
		usual:           usual, usualPartitionAtByte: firstDifference(usual, d.produceAnswer(-1, 0)),
		usualOffsetAtByte: firstDifference(usual, d.produceAnswer(0, -1)),
	}
}

var kafkaAcks = map[Acks]int16{AcksAll: -1, AcksLeader: 1, AcksNone: 0}

func (d *kafkaDialect) produceFrame(partition int32, records batch.Batch) []byte {
	return d.requestFrame(&kmsg.ProduceRequest{Acks: kafkaAcks[d.traffic.Acks], TimeoutMillis: timeoutMillis, Topics: []kmsg.ProduceRequestTopic{{
		Topic: d.topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records}},
	}}})
}

func (d *kafkaDialect) produceAnswer(partition int32, baseOffset int64) []byte {
	answer := kmsg.NewProduceResponseTopicPartition()
	answer.Partition, answer.BaseOffset, answer.LogStartOffset = partition, baseOffset, 0
	return d.answerFrame(&kmsg.ProduceResponse{Topics: []kmsg.ProduceResponseTopic{{Topic: d.topic, Partitions: []kmsg.ProduceResponseTopicPartition{answer}}}})
}

// CannedProduce is the answer that a canned endpoint must give to Produce. It is as long as a broker's.
func (w *Workload) CannedProduce() []byte { return newestKafka(w).produceAnswer(0, 0) }

func firstDifference(a, b []byte) int {
	i := 0
	for a[i] == b[i] {
		i++
	}
	return i
}

func (p *kafkaProducer) frames(first int64, count int) []byte {
	return p.ring.window(first, count, func(frame []byte, request int64) {
		_, partition := p.writer.partitionOf(request)
		binary.BigEndian.PutUint32(frame[correlationAtByte:], uint32(request))
		binary.BigEndian.PutUint32(frame[p.partitionAtByte:], uint32(partition))
	})
}

func (p *kafkaProducer) acks(into []ack, frame []byte) ([]ack, error) {
	got, id := ack{id: uint32(p.oldest)}, uint32(p.oldest)
	_, partition := p.writer.partitionOf(p.oldest)
	if p.oldest++; p.at.Canned {
		id, partition = 0, 0
	}
	if len(frame) == len(p.usual) {
		got.baseOffset = int64(binary.BigEndian.Uint64(frame[p.usualOffsetAtByte:]))
		binary.BigEndian.PutUint32(p.usual[lengthBytes:], id)
		binary.BigEndian.PutUint32(p.usual[p.usualPartitionAtByte:], uint32(partition))
		binary.BigEndian.PutUint64(p.usual[p.usualOffsetAtByte:], uint64(got.baseOffset))
	}
	var err error
	if !bytes.Equal(frame, p.usual) {
		got.baseOffset, err = p.decodeUnusual(frame, id, partition)
	}
	return append(into, got), err
}

// decodeUnusual lets harmless differences pass, such as a log start offset that retention has moved, and expects them again.
func (p *kafkaProducer) decodeUnusual(frame []byte, id uint32, partition int32) (baseOffset int64, err error) {
	if got := binary.BigEndian.Uint32(frame[lengthBytes:]); got != id {
		return 0, fmt.Errorf("the answer to request %d has correlation id %d", id, got)
	}
	var resp kmsg.ProduceResponse
	if err := p.decodeAnswer(frame, &resp); err != nil {
		return 0, err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 || resp.Topics[0].Partitions[0].Partition != partition {
		return 0, errWrongPartitions
	}
	got := &resp.Topics[0].Partitions[0]
	if err := refusal(got.ErrorCode, textOf(got.ErrorMessage)); err != nil {
		return 0, fmt.Errorf("produce: %w", err)
	}
	if len(frame) == len(p.usual) {
		copy(p.usual, frame)
	}
	return got.BaseOffset, nil
}
