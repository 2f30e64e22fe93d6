package behaviour

import (
	"github.com/penstock-broker/penstock/internal/errcode"
)

// port is what both protocols can do, on partition 0 unless one is given.
type port interface {
	createTopic(name string, partitions int32, settings map[string]string) errcode.Code
	deleteTopic(name string) errcode.Code
	partitionCount(name string, create bool) (int, errcode.Code)
	overrides(topic string) map[string]string

	initProducer() int64
	produce(topic string, index int32, batch []byte) (produced, errcode.Code)
	fetch(topic string, offset int64, maxBytes int32) (fetched, errcode.Code)
	offsetAt(topic string, timestampMillis int64) (int64, errcode.Code)

	findCoordinator(group string) errcode.Code
	// join takes the member's id first if it has none. It must not need to wait for others.
	join(m *member) errcode.Code
	// sync has a lone member assign to itself.
	sync(m *member, assignment string) (string, errcode.Code)
	heartbeat(m *member) errcode.Code
	leave(m *member) errcode.Code
	groupState(group string) (string, errcode.Code)
	commit(m *member, topic string, at position) errcode.Code
	committed(group, topic string) (position, errcode.Code)
}

type produced struct{ baseOffset, appendTimeMillis int64 }

type fetched struct {
	batches       []byte
	highWatermark int64
}

type member struct {
	group, id            string
	generation           int32
	sessionTimeoutMillis int32
}

type position struct {
	offset      int64
	leaderEpoch int32
	metadata    string
}
