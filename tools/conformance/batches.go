package conformance

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"reflect"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
)

const (
	deleteHorizonFlag = 0x40
	maxInflatedBytes  = 64 << 20
)

// storedBatch is what is compared of a batch: all but its compressed bytes,
// which depend on the compressor, and so its length and CRC.
type storedBatch struct {
	FirstOffset                  int64
	LeaderEpoch                  int32
	Attributes                   int16
	LastOffsetDelta              int32
	FirstTimestamp, MaxTimestamp int64
	ProducerID                   int64
	ProducerEpoch                int16
	FirstSequence                int32
	Intact                       bool
	Records                      []batch.Record
}

// splitBatches skips, as clients do, a last batch that a size limit cut short.
func splitBatches(data batch.Batch) (whole []batch.Batch) {
	for len(data) >= batch.HeaderBytes && data.Size() >= batch.HeaderBytes && data.Size() <= len(data) {
		whole, data = append(whole, data[:data.Size()]), data[data.Size():]
	}
	return whole
}

// dropIrrelevantAborts keeps the aborted transactions that begin before the end
// of the fetched batches. Kafka often lists later ones too, to no effect.
func dropIrrelevantAborts(response *kmsg.FetchResponse) {
	for _, t := range response.Topics {
		for i := range t.Partitions {
			p := &t.Partitions[i]
			batches := splitBatches(p.RecordBatches)
			if len(batches) == 0 {
				p.AbortedTransactions = nil
			}
			p.AbortedTransactions = slices.DeleteFunc(p.AbortedTransactions, func(aborted kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
				return aborted.FirstOffset > batches[len(batches)-1].LastOffset()
			})
		}
	}
}

func decodeBatch(b batch.Batch) storedBatch {
	var header kmsg.RecordBatch
	err := header.ReadFrom(b)
	stored := storedBatch{
		FirstOffset: header.FirstOffset, LeaderEpoch: header.PartitionLeaderEpoch, Attributes: header.Attributes,
		LastOffsetDelta: header.LastOffsetDelta, FirstTimestamp: header.FirstTimestamp, MaxTimestamp: header.MaxTimestamp,
		ProducerID: header.ProducerID, ProducerEpoch: header.ProducerEpoch, FirstSequence: header.FirstSequence,
	}
	if header.Attributes&deleteHorizonFlag != 0 {
		stored.FirstTimestamp = 0 // the time of cleaning plus a setting
	}
	var reader batch.Reader
	if err == nil {
		err = reader.Reset(b, maxInflatedBytes)
	}
	for record := (batch.Record{}); err == nil && reader.Next(&record); {
		record.Headers = append([]batch.Header(nil), record.Headers...)
		stored.Records = append(stored.Records, record)
	}
	stored.Intact = err == nil && reader.Err() == nil && b.CRCValid()
	return stored
}

func (m *masker) batches(data []byte) *node {
	stored := []storedBatch{}
	for _, b := range splitBatches(data) {
		stored = append(stored, decodeBatch(b))
	}
	if m.inRequest && len(stored) == 0 {
		return &node{value: m.quote(string(data))}
	}
	return m.list("", reflect.ValueOf(stored), reflect.Value{})
}

// records makes a record of each text: "key=value", a tombstone "key=", or a
// "value" without a key. Their timestamps count up, well before the present.
func (s session) records(texts ...string) []batch.Record {
	records := make([]batch.Record, len(texts))
	for i, text := range texts {
		s.recordMillis += 10
		records[i] = batch.Record{Timestamp: s.recordMillis, Value: []byte(text)}
		if key, value, keyed := strings.Cut(text, "="); keyed {
			records[i].Key, records[i].Value = []byte(key), []byte(value)
			if value == "" {
				records[i].Value = nil
			}
		}
	}
	return records
}

// plain returns an uncompressed batch from no particular producer.
func (s session) plain(texts ...string) []byte { return build(batch.Options{}, s.records(texts...)) }

func build(options batch.Options, records []batch.Record) []byte {
	var builder batch.Builder
	for i := range records {
		builder.Add(&records[i])
	}
	return builder.Finish(options)
}

// forge returns a batch with an edited header, and a length and CRC to match.
func forge(data []byte, edit func(*kmsg.RecordBatch)) []byte {
	const lengthAt, lengthEnd, crcAt, crcEnd = 8, 12, 17, 21
	var header kmsg.RecordBatch
	if err := header.ReadFrom(bytes.Clone(data)); err != nil {
		panic(err)
	}
	edit(&header)
	data = header.AppendTo(nil)
	binary.BigEndian.PutUint32(data[lengthAt:], uint32(len(data)-lengthEnd))
	binary.BigEndian.PutUint32(data[crcAt:], crc32.Checksum(data[crcEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return data
}
