//go:build conformance

package conformance

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

// transactionModel interleaves two producers' transactions, in one of the two protocols.
type transactionModel struct {
	session
	topic     topic
	group     string
	implicit  bool
	producers []producer
	sequences map[producerPlace]int32
}

func generateTransactions(s session) {
	m := &transactionModel{session: s, topic: s.topic("t", 2), group: s.name("g"), implicit: s.oneIn(2), sequences: map[producerPlace]int32{}}
	if m.implicit {
		s.implicitTransactions()
	} else {
		s.explicitTransactions()
	}
	m.producers = []producer{s.transactionalProducer("p"), s.transactionalProducer("q")}
	s.act(generatedSteps, m.write, m.write, m.write, m.commitOffset, m.end, m.end, m.restart, m.read, m.read, m.read)
}

func (m *transactionModel) someProducer() *producer {
	return &m.producers[m.random.IntN(len(m.producers))]
}

// posing is mostly the producer as it is.
func (m *transactionModel) posing() producer {
	p := *m.someProducer()
	p.epoch = mostly(m.session, p.epoch, max(p.epoch-1, 0))
	return p
}

func (m *transactionModel) write() {
	p := m.posing()
	t, index := m.somePartition(m.topic)
	if !m.implicit && !m.oneIn(8) {
		m.do(p.addPartitions(t, index))
	}
	place := producerPlace{p, partitionKey{t.name, index}}
	sequence := m.sequences[place]
	if sequence > 0 && m.oneIn(8) {
		sequence++
	}
	request := p.produce(t, index, sequence, m.records("k=v"))
	if !succeeded(m.do(request)) {
		return
	}
	if m.sequences[place] = sequence + 1; m.oneIn(8) {
		m.do(request)
	}
}

func (m *transactionModel) commitOffset() {
	p := m.posing()
	if !m.implicit && !m.oneIn(8) {
		m.do(p.addOffsets(m.group))
	}
	t, index := m.somePartition(m.topic)
	m.do(pick[kmsg.Request](m.session, p.commitOffset(m.group, t, index, m.random.Int64N(100)), t.commit(m.group, index, m.random.Int64N(100))))
}

func (m *transactionModel) end() {
	if m.oneIn(6) {
		late := *m.someProducer()
		late.epoch = max(late.epoch-1, 0)
		m.do(late.end(m.oneIn(2)))
	}
	m.someProducer().finish(m.session, m.oneIn(2))
}

func (m *transactionModel) restart() {
	if !m.oneIn(3) {
		return
	}
	p := m.someProducer()
	if given := ask[*kmsg.InitProducerIDResponse](m.session, pick(m.session, initProducerID(&p.name), p.resume())); given.ErrorCode == 0 {
		p.id, p.epoch = given.ProducerID, given.ProducerEpoch
	}
	m.awaitMarkers(p.name)
}

func (m *transactionModel) read() {
	t, index := m.topic, m.random.Int32N(m.topic.partitions)
	m.do(pick[kmsg.Request](m.session,
		t.fetchCommitted(index, m.random.Int64N(m.offsetAt(t, index, latest)+1)), t.fetchCommitted(index, 0), t.lastStableOffset(latest),
		t.describeProducers(index), describeTransactions(m.someProducer().name), with(t.offsets(m.group, 0, 1), stably),
	))
}
