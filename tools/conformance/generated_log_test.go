//go:build conformance

package conformance

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
)

type partitionKey struct {
	topic string
	index int32
}

// logModel knows enough about some partitions to make requests that are mostly valid.
type logModel struct {
	session
	topics    []topic
	producers []producer
	ends      map[partitionKey]int64
	sequences map[producerPlace]int32
	sent      []*kmsg.ProduceRequest

	sessionID, sessionEpoch int32
	sessionVersion          int16
}

type producerPlace struct {
	producer  producer
	partition partitionKey
}

func generateLog(s session) {
	m := &logModel{session: s, ends: map[partitionKey]int64{}, sequences: map[producerPlace]int32{}, sessionVersion: 7 + int16(s.random.IntN(12))}
	m.topics = []topic{s.topic("a", 2), s.topic("b", 1, "max.message.bytes=400")}
	m.producers = []producer{s.idempotentProducer(), s.idempotentProducer()}
	for _, t := range m.topics {
		for index := range t.partitions {
			m.append(t, index, s.plain("first"))
		}
	}
	s.act(2*generatedSteps,
		m.produce, m.produce, m.produceIdempotently, m.produceIdempotently, m.resend,
		m.fetch, m.fetch, m.fetchInSession, m.fetchInSession, m.listOffsets, m.listOffsets, m.inspect,
	)
}

func (m *logModel) someRecords() []batch.Record {
	texts := make([]string, 2+m.random.IntN(3))
	for i := range texts {
		texts[i] = pick(m.session, "", "k=", fmt.Sprint("k", i, "=")) + strings.Repeat("v", pick(m.session, 0, 1, 20, 150))
	}
	records := m.records(texts...)
	for i := range records {
		records[i].Timestamp -= mostly[int64](m.session, 0, 15, 500)
	}
	return records
}

func (m *logModel) append(t topic, index int32, data []byte) (accepted bool) {
	answer := ask[*kmsg.ProduceResponse](m.allowing(severalFaults), with(t.produce(index, data), func(r *kmsg.ProduceRequest) { r.Acks = mostly[int16](m.session, -1, 1, 1, 3) }))
	result := answer.Topics[0].Partitions[0]
	if result.ErrorCode == 0 {
		key := partitionKey{t.name, index}
		m.ends[key] = max(m.ends[key], result.BaseOffset+int64(batch.Batch(data).RecordCount()))
	}
	return result.ErrorCode == 0
}

func (m *logModel) produce() {
	t, index := m.somePartition(m.topics...)
	data := build(batch.Options{Compression: pick(m.session, codecs...)}, m.someRecords())
	if m.oneIn(4) {
		data = pick(m.session, damages...)(data)
	}
	m.append(t, index, data)
}

func (m *logModel) produceIdempotently() {
	t, index := m.somePartition(m.topics...)
	p := &m.producers[m.random.IntN(len(m.producers))]
	if m.oneIn(15) {
		p.epoch++
	}
	sender := *p
	sender.epoch = mostly(m.session, p.epoch, max(p.epoch-1, 0))
	place := producerPlace{sender, partitionKey{t.name, index}}
	due := m.sequences[place]
	sequence, records := mostly(m.session, due, 0, due+1, max(due-2, 0)), m.someRecords()
	data := sender.batch(sequence, records)
	if m.append(t, index, data) {
		m.sequences[place] = max(due, sequence+int32(len(records)))
		m.sent = append(m.sent, t.produce(index, data))
	}
}

func (m *logModel) resend() {
	if len(m.sent) > 0 {
		m.do(pick(m.session, m.sent...))
	}
}

func (m *logModel) someOffset(t topic, index int32) int64 {
	end := m.ends[partitionKey{t.name, index}]
	return mostly(m.session, max(end-m.random.Int64N(12), 0), -1, 0, end, end+1)
}

// someFetch limits either the partitions or the whole. With both, Kafka counts
// the piece of a batch that it sends after the whole ones.
func (m *logModel) someFetch(partitions int) *kmsg.FetchRequest {
	request := fetch()
	request.IsolationLevel, request.MaxBytes = pick[int8](m.session, 0, readCommitted), mostly[int32](m.session, ampleBytes, 0, 1)
	for range partitions {
		t, index := m.somePartition(m.topics...)
		asked := t.from(index, m.someOffset(t, index))
		asked.Partitions[0].PartitionMaxBytes = pick[int32](m.session, 1, 200, 600, ampleBytes)
		asked.Partitions[0].CurrentLeaderEpoch = mostly[int32](m.session, -1, 0, 1)
		request.Topics = append(request.Topics, asked)
	}
	return request
}

func (m *logModel) fetch() { m.do(m.someFetch(1 + m.random.IntN(3))) }

func (m *logModel) fetchInSession() {
	if m.oneIn(12) {
		m.sessionEpoch = 0
	}
	request := with(m.someFetch(m.random.IntN(3)), inSession(m.sessionID, mostly(m.session, m.sessionEpoch, m.sessionEpoch+1)))
	if t, index := m.somePartition(m.topics...); m.sessionEpoch > 0 && m.oneIn(4) {
		t.forget(index)(request)
	}
	switch answer := ask[*kmsg.FetchResponse](m.at(m.sessionVersion), request); {
	case answer.ErrorCode != 0:
	case answer.SessionID == 0:
		m.sessionID, m.sessionEpoch = 0, 0
	default:
		m.sessionID, m.sessionEpoch = answer.SessionID, request.SessionEpoch+1
	}
}

func (m *logModel) listOffsets() {
	t, index := m.somePartition(m.topics...)
	timestamp := pick(m.session, latest, earliest, maxTimestamp, -4, m.recordMillis-m.random.Int64N(600))
	if timestamp == maxTimestamp && m.offsetAt(t, index, earliest) > 0 {
		return // see readableMaxTimestamp
	}
	m.do(with(t.listOffsets(index, timestamp), func(r *kmsg.ListOffsetsRequest) {
		r.IsolationLevel = pick[int8](m.session, 0, readCommitted)
	}))
}

func (m *logModel) inspect() {
	t, index := m.somePartition(m.topics...)
	m.do(pick[kmsg.Request](m.session,
		t.describeProducers(index), t.endOfEpoch(index, mostly[int32](m.session, -1, 0, 1), mostly[int32](m.session, 0, -1, 1)),
		t.deleteRecords(index, m.someOffset(t, index)),
	))
}
