package load

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
)

const (
	// The Java consumer's defaults.
	partitionMaxBytes = 1 << 20
	fetchMaxBytes     = 50 << 20
	fetchWaitMillis   = 500

	// stampedBytes is the start of a batch that a broker rewrites: base offset, length and leader epoch.
	stampedBytes = 16
)

// Fetch reads each partition from its start to its end offset, again and again until the limit is reached, with one
// request in flight on each connection. With no limit it reads them once. Every batch must be the one produced.
func (w *Workload) Fetch(ctx context.Context, from Endpoint, endOffsets []int64, limit Limit) (Result, error) {
	scripts := make([]script, len(endOffsets))
	for partition, endOffset := range endOffsets {
		f := &fetcher{Workload: w, partition: int32(partition), endOffset: endOffset, repeat: limit != Limit{}, canned: from.Canned}
		if from.Canned {
			f.partition = 0
		}
		scripts[partition] = f
	}
	return w.drive(ctx, from, scripts, pace{inFlight: 1}, limit)
}

// CannedFetch is the answer that a canned endpoint must give to Fetch, in three pieces. Its records are as many whole
// batches as a broker would send.
func (w *Workload) CannedFetch() (head, records, tail []byte) {
	first := w.cycles[0][0]
	records = bytes.Repeat(first, max(1, partitionMaxBytes/len(first)))
	answer := kmsg.NewFetchResponseTopicPartition()
	answer.RecordBatches = records
	resp := kmsg.NewPtrFetchResponse()
	resp.Version = fetchVersion
	resp.Topics = []kmsg.FetchResponseTopic{{Topic: w.topic, Partitions: []kmsg.FetchResponseTopicPartition{answer}}}
	head, tail, _ = bytes.Cut(answerFrame(resp), records)
	return head, records, tail
}

type fetcher struct {
	*Workload
	partition int32
	offset    int64
	endOffset int64
	repeat    bool
	canned    bool
}

func (f *fetcher) requests(int) ([]byte, int) {
	if f.offset >= f.endOffset {
		if !f.repeat || f.endOffset == 0 {
			return nil, 0
		}
		f.offset = 0
	}
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = f.partition, f.offset, partitionMaxBytes
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.ReplicaID, req.SessionEpoch = fetchVersion, -1, -1
	req.MinBytes, req.MaxBytes, req.MaxWaitMillis = 1, fetchMaxBytes, fetchWaitMillis
	req.Topics = []kmsg.FetchRequestTopic{{Topic: f.topic, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	return requestFrame(req, 0), 1
}

func (f *fetcher) check(answer []byte) (int64, error) {
	records, err := f.recordsOf(answer)
	if err != nil {
		return 0, err
	}
	firstOffset := f.offset
	// A broker may end an answer with part of a batch, which a client drops.
	for len(records) >= batch.HeaderBytes && records.Size() <= len(records) {
		size, err := f.checkBatch(records)
		if err != nil {
			return 0, fmt.Errorf("partition %d, offset %d: %w", f.partition, f.offset, err)
		}
		records = records[size:]
		f.offset += int64(f.traffic.RecordsPerBatch)
	}
	if f.offset == firstOffset {
		return 0, fmt.Errorf("partition %d has no whole batch at offset %d, though it ends at %d", f.partition, f.offset, f.endOffset)
	}
	return f.offset - firstOffset, nil
}

func (f *fetcher) recordsOf(answer []byte) (batch.Batch, error) {
	resp := kmsg.FetchResponse{Version: fetchVersion}
	if err := decodeAnswer(answer, 0, &resp); err != nil {
		return nil, err
	}
	if err := refusal(resp.ErrorCode, nil); err != nil {
		return nil, fmt.Errorf("fetch: %w", err)
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 || resp.Topics[0].Partitions[0].Partition != f.partition {
		return nil, errWrongPartitions
	}
	got := &resp.Topics[0].Partitions[0]
	if err := refusal(got.ErrorCode, nil); err != nil {
		return nil, fmt.Errorf("fetch partition %d at offset %d: %w", f.partition, f.offset, err)
	}
	return got.RecordBatches, nil
}

// checkBatch compares the first batch of records with the one produced at this offset, and returns its size.
func (f *fetcher) checkBatch(records batch.Batch) (int, error) {
	baseOffset := f.offset
	if f.canned {
		baseOffset = 0
	}
	if records.BaseOffset() != baseOffset {
		return 0, fmt.Errorf("the batch starts at offset %d", records.BaseOffset())
	}
	cycle := f.cycles[f.partition]
	want := cycle[baseOffset/int64(f.traffic.RecordsPerBatch)%int64(len(cycle))]
	if records.Size() != len(want) || !bytes.Equal(records[stampedBytes:len(want)], want[stampedBytes:]) {
		return 0, errors.New("the batch differs from the one produced")
	}
	return len(want), nil
}
