package load

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Produce writes to the workload's topic, which must be empty or just primed, with acks=all until the limit is reached.
// Every answer must report success and the next offset of its partition.
func (w *Workload) Produce(ctx context.Context, to Endpoint, limit Limit) (Result, error) {
	return w.produce(ctx, to, w.traffic.Interval, limit)
}

// prime writes one cycle of batches to each partition. A follower may take a second to start on a new partition, and
// that is no part of a run.
func (w *Workload) prime(ctx context.Context, to Endpoint) error {
	_, err := w.produce(ctx, to, 0, Limit{Bytes: 1}) // every window is filled before the first answer is read
	w.primed = w.traffic.InFlight
	return err
}

func (w *Workload) produce(ctx context.Context, to Endpoint, interval time.Duration, limit Limit) (Result, error) {
	scripts := make([]script, w.traffic.Connections)
	for partition := range scripts {
		p := w.newProducer(int32(partition), to.Canned)
		p.sent, p.answered = w.primed, w.primed
		scripts[partition] = p
	}
	return w.drive(ctx, to, scripts, pace{w.traffic.InFlight, interval}, limit)
}

// CannedProduce is the answer that a canned endpoint must give to Produce. It is as long as a broker's.
func (w *Workload) CannedProduce() []byte { return w.produceAnswer(0, 0) }

type producer struct {
	traffic    Traffic
	canned     bool
	partition  int32
	frames     []byte // the cycle twice over, so that any window of requests is one slice
	frameBytes int
	sent       int
	answered   int

	// expected is patched into the usual answer to each request, which saves decoding it.
	expected         []byte
	baseOffsetAtByte int
}

func (w *Workload) newProducer(partition int32, canned bool) *producer {
	var cycle []byte
	for slot, records := range w.cycles[partition] {
		req := kmsg.NewPtrProduceRequest()
		req.Version, req.Acks, req.TimeoutMillis = produceVersion, -1, timeoutMillis
		req.Topics = []kmsg.ProduceRequestTopic{{
			Topic:      w.topic,
			Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records}},
		}}
		cycle = append(cycle, requestFrame(req, int32(slot))...)
	}
	p := &producer{traffic: w.traffic, canned: canned, frames: bytes.Repeat(cycle, 2), frameBytes: len(cycle) / w.traffic.InFlight}
	if !canned {
		p.partition = partition
	}
	p.expected = w.produceAnswer(p.partition, 0)
	p.baseOffsetAtByte = firstDifference(p.expected, w.produceAnswer(p.partition, -1))
	return p
}

func (w *Workload) produceAnswer(partition int32, baseOffset int64) []byte {
	answer := kmsg.NewProduceResponseTopicPartition()
	answer.Partition, answer.BaseOffset, answer.LogStartOffset = partition, baseOffset, 0
	resp := kmsg.NewPtrProduceResponse()
	resp.Version = produceVersion
	resp.Topics = []kmsg.ProduceResponseTopic{{Topic: w.topic, Partitions: []kmsg.ProduceResponseTopicPartition{answer}}}
	return answerFrame(resp)
}

func firstDifference(a, b []byte) int {
	i := 0
	for a[i] == b[i] {
		i++
	}
	return i
}

func (p *producer) requests(room int) ([]byte, int) {
	if p.traffic.SendSingly {
		room = 1
	}
	slot := p.sent % p.traffic.InFlight
	p.sent += room
	return p.frames[slot*p.frameBytes : (slot+room)*p.frameBytes], room
}

func (p *producer) check(answer []byte) (int64, error) {
	records := int64(p.traffic.RecordsPerBatch)
	correlationID, baseOffset := int32(p.answered%p.traffic.InFlight), int64(p.answered)*records
	if p.canned {
		correlationID, baseOffset = 0, 0
	}
	p.answered++
	binary.BigEndian.PutUint32(p.expected[lengthBytes:], uint32(correlationID))
	binary.BigEndian.PutUint64(p.expected[p.baseOffsetAtByte:], uint64(baseOffset))
	if bytes.Equal(answer, p.expected) {
		return records, nil
	}
	return records, p.checkUnusual(answer, correlationID, baseOffset)
}

// checkUnusual lets harmless differences pass, such as a log start offset that retention has moved.
func (p *producer) checkUnusual(answer []byte, correlationID int32, baseOffset int64) error {
	resp := kmsg.ProduceResponse{Version: produceVersion}
	if err := decodeAnswer(answer, correlationID, &resp); err != nil {
		return err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 || resp.Topics[0].Partitions[0].Partition != p.partition {
		return errWrongPartitions
	}
	got := &resp.Topics[0].Partitions[0]
	if err := refusal(got.ErrorCode, got.ErrorMessage); err != nil {
		return fmt.Errorf("produce: %w", err)
	}
	if got.BaseOffset != baseOffset {
		return fmt.Errorf("a batch was acknowledged at offset %d, not %d", got.BaseOffset, baseOffset)
	}
	return nil
}
