package load

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
)

// kafkaFetcher has one request in flight, without a session. It allocates only when its partitions change, since
// collecting garbage would show in the latencies.
type kafkaFetcher struct {
	*kafkaDialect
	reader   *reader
	flexible bool
	waiting  bool

	asked, wanted []int // positions of cursors
	frame         []byte
	// The offsets in frame start at offsetAtByte and lie entryBytes apart.
	offsetAtByte, entryBytes int
	in                       kbin.Reader
}

func (d *kafkaDialect) reading(r *reader) readWire {
	f := &kafkaFetcher{kafkaDialect: d, reader: r, flexible: (&kmsg.FetchRequest{Version: d.versions[kmsg.Fetch]}).IsFlexible()}
	f.entryBytes = len(f.encode([]int{0, 0}, 0)) - len(f.encode([]int{0}, 0))
	return f
}

func (f *kafkaFetcher) encode(cursors []int, offset int64) []byte {
	topic := kmsg.FetchRequestTopic{Topic: f.topic}
	for _, at := range cursors {
		wanted := kmsg.NewFetchRequestTopicPartition()
		wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = f.reader.cursors[at].index, offset, partitionMaxBytes
		topic.Partitions = append(topic.Partitions, wanted)
	}
	req := kmsg.NewPtrFetchRequest()
	req.ReplicaID, req.SessionEpoch, req.Topics = -1, -1, []kmsg.FetchRequestTopic{topic}
	req.MinBytes, req.MaxBytes, req.MaxWaitMillis = 1, fetchMaxBytes, fetchWaitMillis
	return f.requestFrame(req)
}

func (f *kafkaFetcher) request() []byte {
	if f.waiting {
		return nil
	}
	f.wanted = f.wanted[:0]
	for at := range f.reader.cursors {
		if f.reader.wants(at) {
			f.wanted = append(f.wanted, at)
		}
	}
	if len(f.wanted) == 0 {
		return nil
	}
	if !slices.Equal(f.wanted, f.asked) {
		f.asked, f.frame = slices.Clone(f.wanted), f.encode(f.wanted, 0)
		f.offsetAtByte = firstDifference(f.frame, f.encode(f.wanted, -1))
	}
	for i, at := range f.asked {
		binary.BigEndian.PutUint64(f.frame[f.offsetAtByte+i*f.entryBytes:], uint64(f.reader.cursors[at].offset))
	}
	f.waiting = true
	return f.frame
}

func (f *kafkaFetcher) answer(frame []byte, take func(int, batch.Batch) error) error {
	if !f.waiting {
		return errUnasked
	}
	f.waiting, f.in = false, kbin.Reader{Src: frame[answerHeaderBytes:]}
	f.skipTags()
	f.in.Int32() // throttle time
	if err := refusal(f.in.Int16(), ""); err != nil {
		return fmt.Errorf("fetch: %w", err)
	}
	f.in.Int32() // session id
	for topics := f.length(); topics > 0 && f.in.Ok(); topics-- {
		if f.flexible {
			f.in.CompactBytes()
		} else {
			f.in.Span(int(f.in.Int16()))
		}
		for partitions := f.length(); partitions > 0 && f.in.Ok(); partitions-- {
			if err := f.takePartition(take); err != nil {
				return err
			}
		}
		f.skipTags()
	}
	if !f.in.Ok() {
		return fmt.Errorf("decode the answer to Fetch: %w", f.in.Complete())
	}
	return nil
}

func (f *kafkaFetcher) takePartition(take func(int, batch.Batch) error) error {
	index, code := f.in.Int32(), f.in.Int16()
	f.in.Span(3 * 8) // high watermark, last stable offset and log start offset
	for aborted := f.length(); aborted > 0 && f.in.Ok(); aborted-- {
		f.in.Span(2 * 8)
		f.skipTags()
	}
	f.in.Int32() // preferred replica
	var batches []byte
	if f.flexible {
		batches = f.in.CompactNullableBytes()
	} else {
		batches = f.in.NullableBytes()
	}
	f.skipTags()
	at, asked := slices.BinarySearchFunc(f.reader.cursors, index, func(c cursor, index int32) int { return int(c.index - index) })
	switch {
	case f.at.Canned:
		at = 0
	case !asked:
		return errWrongPartitions
	}
	if err := refusal(code, ""); err != nil {
		return fmt.Errorf("fetch partition %d at offset %d: %w", index, f.reader.cursors[at].offset, err)
	}
	return take(at, batches)
}

func (f *kafkaFetcher) length() int32 {
	if f.flexible {
		return f.in.CompactArrayLen()
	}
	return f.in.ArrayLen()
}

func (f *kafkaFetcher) skipTags() {
	if f.flexible {
		kmsg.SkipTags(&f.in)
	}
}

// CannedFetch is an answer that a canned endpoint may give to Fetch, in three pieces. It has that many batches or,
// for 0, as many as a broker would send from a full log.
func (w *Workload) CannedFetch(batches int) (head, records, tail []byte) {
	first := w.cycleOf(0)[0]
	if batches == 0 {
		batches = max(1, partitionMaxBytes/len(first))
	}
	answer := kmsg.NewFetchResponseTopicPartition()
	answer.RecordBatches = bytes.Repeat(first, batches)
	resp := &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{Topic: w.topic, Partitions: []kmsg.FetchResponseTopicPartition{answer}}}}
	head, tail, _ = bytes.Cut(newestKafka(w).answerFrame(resp), answer.RecordBatches)
	return head, answer.RecordBatches, tail
}
